"""An earlier patch or draft goes only when a call has finished with its tests."""

from dataclasses import replace

import pytest
import reports
from projects import Project

from flakyfix.commands import patch_files
from flakyfix.core.results import Report, TestResult
from flakyfix.git.checkout import Checkout

DIFF, OTHER_DIFF = reports.DIFF.encode(), reports.DRAFT_DIFF.encode()


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path).commit({"tests/test_fit.py": reports.SOURCE})


def call(project, test, diff=b"", draft=b"", stopped=False):
    checkout, output = Checkout(project.root), project.root / "flakyfix.patch"
    report = Report(tests=[test])
    report = patch_files.write_patch(checkout, output, report, diff, stopped)
    return patch_files.write_draft(checkout, output, report, draft, stopped)


def files(project):
    return {file.name: file.read_bytes() for file in project.root.glob("*.patch")}


@pytest.mark.parametrize("is_draft", [False, True])
@pytest.mark.parametrize(
    ("suffix", "reason", "stopped", "stays"),
    [
        ("", "fault-missed", False, False),
        ("", "fault-missed", True, True),
        ("", "budget", False, True),
        ("", "always-fails", False, True),
        ("_other", "no-knobs", False, True),
    ],
)
def test_a_call_without_a_change(project, is_draft, suffix, reason, stopped, stays):
    test = reports.draft() if is_draft else reports.faster()
    call(project, test, **{"draft" if is_draft else "diff": DIFF})
    before = files(project)
    result = TestResult(test.id + suffix, "refused", reason)
    report = call(project, result, stopped=stopped)
    assert files(project) == (before if stays else {})
    assert (report.patch, report.draft_patch, bool(report.notes)) == (None, None, stays)


def test_a_change_for_other_tests_moves_the_earlier_one_aside(project):
    call(project, reports.faster("a"), DIFF)
    first = files(project)["flakyfix.patch"]
    (note,) = call(project, reports.faster("b"), OTHER_DIFF).notes
    second = files(project)["flakyfix.patch"]
    call(project, reports.faster("c"), DIFF)
    assert "kept as flakyfix.1.patch" in note and second.endswith(OTHER_DIFF)
    assert [files(project)[f"flakyfix.{n}.patch"] for n in (1, 2)] == [first, second]


def test_a_draft_replaces_that_of_its_own_test_only(project):
    call(project, reports.draft(), draft=DIFF)
    call(project, reports.draft(), draft=OTHER_DIFF)
    assert list(files(project)) == ["flakyfix.draft.patch"]
    call(project, replace(reports.draft(), id="other"), draft=DIFF)
    assert files(project)["flakyfix.draft.1.patch"].endswith(OTHER_DIFF)


def test_a_patch_that_is_applied_has_nothing_to_lose(project):
    call(project, reports.faster("a"), DIFF)
    project.git("apply", "flakyfix.patch")
    call(project, TestResult("b", "unchanged", "no-knobs"))
    assert files(project) == {}
