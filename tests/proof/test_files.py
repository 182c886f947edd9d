"""What a failure in the run of the whole files is put down to."""

import pytest

from flakyfix.core.trials import FilesOutcome
from flakyfix.proof.guards import files

TEST = "test_it.py::test_it"


def run_with(status):
    errors = {TEST: "assert 0.4 < 0.3"} if status == "failed" else {}
    return FilesOutcome({TEST: status}, errors, finished=True, seconds=1)


@pytest.mark.parametrize(
    ("statuses", "reached", "reason"),
    [
        (["passed"], [TEST], None),
        (["failed", "passed"], [TEST], "not-reliable"),
        (["failed", "failed", "passed"], [TEST], "not-reliable"),
        (["failed", "failed", "failed"], [TEST], "file-broken"),
        (["failed", "passed", "passed"], [], None),
        (["failed", "failed", "passed"], [], "file-broken"),
    ],
)
def test_only_a_chance_failure_of_a_reached_test_calls_for_more_work(
    statuses, reached, reason
):
    whole = files.WholeFiles(
        before=lambda repetition: run_with("passed"),
        after=lambda repetition: run_with(statuses[repetition]),
        cases=1,
        reached=reached,
    )
    assert files.check(whole).reason == reason
