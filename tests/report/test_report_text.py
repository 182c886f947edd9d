"""The summary for a terminal, the patch's header, and the figures in them."""

import re
from dataclasses import replace
from typing import Any

import pytest
import reports
from hypothesis import given
from inertness import assert_inert_log
from projects import Project

from flakyfix.core.remarks import remark
from flakyfix.core.results import Assertion, Replay, Report, Spread, TestResult
from flakyfix.report import margins, patch, text, wording
from flakyfix.report.remarks import words


def test_changes_come_first_and_then_drafts_and_the_rest() -> None:
    report = reports.with_draft(reports.tuned(reports.flaky(), reports.faster()))
    summary = text.render(report)
    in_order = [
        "1.6 s    0.41 s  tests/test_fit.py::test_fit\n",
        "steps 4000 -> 1000 (tests/test_fit.py:2)",
        "0 of 321 runs failed (rate at most 0.94%)",
        "test_slow: budget",
        "To finish the proof: flakyfix tune tests/test_fit.py::test_slow --budget 20m",
        "test_noisy: unchanged (no-cure)",
        "replay: flakyfix measure test_noisy --replay 0",
        "next: Look at the tolerance",
        "Saves 1.19 s per run of the suite.",
    ]
    assert sorted(in_order, key=summary.index) == in_order
    assert summary.endswith("from the repository root: git apply flakyfix.patch")
    for detail in ("caught 11 of 12", "must stay under", reports.DIFF):
        assert detail not in summary and detail in text.render(report, verbose=True)


def test_a_function_is_one_row_and_its_fixture_counts_once() -> None:
    timed = replace(reports.faster(), shared_seconds=1.0, shared_seconds_after=0.21)
    cases = [replace(timed, id=f"{reports.TEST}[{n}]") for n in range(100)]
    summary = text.render(reports.tuned(*cases))
    assert f"61 s    20.2 s  {reports.TEST} (100 cases)" in summary
    assert len(summary.splitlines()) < 12


def test_the_slowest_without_a_change_are_shown_with_their_witnesses() -> None:
    tests = [
        TestResult(f"t.py::test_{n}", "unchanged", "no-knobs", seconds=n)
        for n in range(50)
    ]
    witness = [Replay(0, "flakyfix replay abc", "")]
    tests[0] = replace(tests[0], replays=witness)
    tests[49] = replace(tests[49], message="Shared.\nSee t.py::test_0.")
    summary = text.render(Report(tests=tests))
    assert re.findall(r"test_(\d+):", summary) == ["49", "48", "47", "46", "45"]
    assert "replay: flakyfix replay abc" in summary
    assert (
        "Not listed: 45 more test functions (45 no-knobs), 16.5 min in all." in summary
    )


@pytest.mark.parametrize("command", ["tune", "measure", "verify"])
def test_thousands_of_functions_take_a_few_screens(command) -> None:
    verdict = {"tune": "faster", "measure": "measured", "verify": "accepted"}[command]
    tests = [TestResult(f"t.py::test_{n}", verdict) for n in range(5000)]
    summary = text.render(Report(command=command, tests=tests))
    assert len(summary.splitlines()) < 80
    assert "and 4,975 more" in summary and "--verbose" in summary


def test_a_short_detail_loses_the_traceback_and_keeps_the_advice() -> None:
    error = 'Traceback (most recent call last):\n  File "t.py"\n    f()\nKeyError: 3'
    items = [remark("own-seed.failed", error=error), remark("plain.text", text="Do.")]
    said = words(remark("plain.lines", items=items), brief=True)
    assert said == "It fails as committed:\nKeyError: 3\nDo."


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({"patch": "my $fix.patch"}, "git apply 'my $fix.patch'"),
        ({"patch": "-R"}, "git apply ./-R"),
        (
            {"applied": True},
            "The change is applied to your checkout. The patch is in flakyfix.patch.",
        ),
        ({"patch": None, "diff": ""}, "No patch was written."),
    ],
)
def test_the_last_line_says_what_to_do(fields: dict[str, Any], ending: str) -> None:
    assert text.render(replace(reports.tuned(), **fields)).endswith(ending)


def test_dozens_of_siblings_add_one_line() -> None:
    alone, shared = (
        text.render(reports.tuned(reports.faster(siblings=count)), True)
        for count in (0, 60)
    )
    assert len(shared.splitlines()) == len(alone.splitlines()) + 1
    assert "60 other tests: 0 of 19,260 runs failed" in shared


def test_a_flaky_test_gets_its_reason_spread_and_replays() -> None:
    summary = text.render(Report(tests=[reports.flaky()]), verbose=True)
    for expected in (
        "(no-cure)",
        "20 times the work",
        "must stay under 0.05",
        "--replay 2",
        "and 4 more",
        "tolerance",
    ):
        assert expected in summary


def test_measure_gives_the_interval_and_every_replay() -> None:
    summary = text.render(
        Report(command="measure", tests=[replace(reports.flaky(), verdict="measured")])
    )
    assert "7 of 100 runs: 7%, 95% interval 2.8% to 14%" in summary
    assert summary.count("--replay") == 7
    assert "patch" not in summary


def test_runs_that_were_not_made_for_a_bound_are_not_shown_as_one() -> None:
    test = TestResult("a", "unchanged", "no-effect", runs=1, flake_bound=0.95)
    assert "failures" not in text.render(Report(tests=[test]))
    reliable = replace(test, reason="already-reliable", runs=299, flake_bound=0.01)
    assert "0 of 299 runs; the rate is" in text.render(Report(tests=[reliable]), True)


def test_a_cure_states_its_cost() -> None:
    cure = replace(
        reports.faster(), verdict="stabilised", seconds_after=4.0, baseline_failures=6
    )
    summary = text.render(
        replace(reports.tuned(cure), seconds_saved=-2.4, payback_runs=None)
    )
    assert "1.6 s       4 s" in summary
    assert "6 of 20 runs failed before" in summary
    assert "Adds 2.4 s to each run of the suite." in summary


def test_no_bound_is_claimed_without_randomness() -> None:
    summary = text.render(Report(tests=[replace(reports.faster(), random=False)]))
    assert "its runs did not differ" in summary
    assert "at most" not in summary


def test_verify_names_the_part_that_fails() -> None:
    summary = text.render(reports.rejected())
    assert (
        "part 3 (as strong as before), faults: caught 11 of 12 before, 4 of 12 after"
        in summary
    )
    assert "git apply" not in summary


def test_bare_results_render() -> None:
    assert text.render(Report(command="verify")) == "No test to verify."
    assert (
        text.render(Report(command="measure", tests=[TestResult("t", "measured")]))
        == "t: measured"
    )


@pytest.mark.parametrize(
    ("share", "shown"),
    [
        (0.00997, "1%"),
        (0.01, "1%"),
        (0.010001, "1.1%"),
        (0.00931, "0.94%"),
        (0.07, "7%"),
        (1e-4, "0.01%"),
        (1, "100%"),
    ],
)
def test_a_bound_is_never_rounded_down(share: float, shown: str) -> None:
    assert wording.upper_bound(share) == shown


@pytest.mark.parametrize(
    ("share", "shown"),
    [(0.998, "99.8%"), (1.002, "100.2%"), (0.456, "46%"), (15.0, "1,500%")],
)
def test_a_share_shows_its_side_of_the_bound(share: float, shown: str) -> None:
    assert wording.percent(share, 2) == shown


def test_a_value_near_its_bound_gets_enough_digits() -> None:
    spread = Spread([0.99991, 0.99996], [0.9999, 0.9999], 0.9)
    (shown,) = margins.sentences(Assertion("t.py:1", "r > 0.9999", "lower", spread))
    assert shown.startswith("0.99991 to 0.99996, must stay over 0.9999;")


@pytest.mark.parametrize("hostile", reports.HOSTILE)
def test_users_text_is_inert_in_a_log(hostile: str) -> None:
    assert_inert_log(text.render(reports.filled_with(hostile), verbose=True))


@given(reports.markup)
def test_any_text_can_be_made_inert(anything: str) -> None:
    assert_inert_log(text.inert(anything))
    assert text.inert(text.inert(anything)) == text.inert(anything)


def test_ordinary_text_is_left_alone() -> None:
    ordinary = "tests/tést.py::Test::test[a-1]\n\tx[::2] ## 漢字"
    assert text.inert(ordinary) == ordinary


def test_git_applies_the_patch_whatever_the_header_holds(project: Project) -> None:
    project.commit({"tests/test_fit.py": reports.SOURCE, "b": "a\n"})
    header = "".join(
        patch.header(reports.filled_with(hostile))
        for hostile in [*reports.HOSTILE, "\udcff"]
    )
    (project.root.parent / "p").write_bytes((header + reports.DIFF).encode())
    project.git("apply", "../p")
    assert project.git("status", "--porcelain") == " M tests/test_fit.py\n"
    assert "steps=1000" in (project.root / "tests/test_fit.py").read_text()


def test_the_header_holds_the_evidence_of_changed_tests_only() -> None:
    header = patch.header(reports.tuned(reports.faster(), reports.flaky()))
    assert "0 of 321 runs" in header
    assert "test_noisy" not in header
    assert "margins" not in header
