"""What a failure in the run of the whole files is put down to."""

import pytest

from flakyfix.core.file_runs import WholeFiles
from flakyfix.core.trials import Case, FilesOutcome
from flakyfix.proof.guards import files

TEST = "test_it.py::test_it"


def run_with(status):
    errors = {TEST: "assert 0.4 < 0.3"} if status == "failed" else {}
    return FilesOutcome({TEST: status}, errors, finished=True, seconds=1)


@pytest.mark.parametrize(
    ("before", "after", "reached", "reason"),
    [
        ("passed", ["passed"], [TEST], None),
        ("passed", ["failed", "passed"], [TEST], "file-broken"),
        ("passed", ["skipped"], [TEST], "file-broken"),
        ("passed", ["failed", "passed", "passed"], [], None),
        ("passed", ["failed", "failed", "passed"], [], "file-broken"),
        ("failed", ["failed", "failed"], [], None),
    ],
)
def test_only_a_test_that_is_not_reached_may_fail_by_chance(
    before, after, reached, reason
):
    whole = WholeFiles(
        before=lambda repetition: run_with(before),
        after=lambda repetition: run_with(after[repetition]),
        cases=[Case(TEST, TEST)],
        reached=reached,
    )
    assert files.judge(whole).reason == reason


@pytest.mark.parametrize(
    ("brief", "key"),
    [
        ({TEST: "passed"}, "files.most-pass"),
        ({TEST: "failed"}, "files.broken"),
        ({"test_it.py::test_renamed": "passed"}, "files.broken"),
    ],
)
def test_anything_amiss_in_a_brief_run_is_settled_by_the_whole_files(brief, key):
    whole = WholeFiles(
        before=lambda repetition: run_with("passed"),
        after=lambda repetition: run_with("failed"),
        cases=[Case(TEST, TEST)],
        reached=[TEST],
        briefly=lambda: FilesOutcome(brief, {}, finished=True, seconds=1, left_out=9),
    )
    assert files.judge(whole).remark.key == key
