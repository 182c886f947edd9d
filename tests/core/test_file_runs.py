import pytest

from flakyfix.core.file_runs import newly_failing
from flakyfix.core.trials import FilesOutcome, Status

STATUSES: dict[str, Status] = {"P": "passed", "F": "failed", "S": "skipped"}


def outcome(text: str, finished: bool = True) -> FilesOutcome:
    """From `name=P name=F`. The word `broken` is a file that was not collected."""
    pairs = [word.split("=") for word in text.split() if word != "broken"]
    statuses = {f"t.py::{name}": STATUSES[letter] for name, letter in pairs}
    errors = {name: "why" for name in statuses if statuses[name] == "failed"}
    if "broken" in text:
        errors["t.py"] = "ImportError"
    return FilesOutcome(statuses, errors, finished, 1.0)


@pytest.mark.parametrize(
    ("before", "after", "worse"),
    [
        ("a=P b=F c=S", "a=P b=F c=S", []),
        ("a=F b=S", "a=P b=P", []),
        ("a=P b=S", "a=F b=F", ["t.py::a", "t.py::b"]),
        ("a=P", "a=S", ["t.py::a"]),
        ("a=P b=P", "a=P", ["t.py::b"]),
        ("a[9]=F a[800]=P", "a[9]=F a[80]=P", []),
        ("a[9]=P a[800]=F", "a[9]=P a[80]=F", []),
        ("a[9]=F a[800]=P", "a[9]=F a[80]=F", ["t.py::a[80]"]),
        ("a_800=P b=P", "a_80=P b=P", []),
        ("a=P", "a=P b=F", ["t.py::b"]),
        ("a=P", "broken", ["t.py"]),
        ("broken", "broken", []),
    ],
)
def test_what_got_worse(before: str, after: str, worse: list[str]) -> None:
    assert newly_failing(outcome(before), outcome(after)) == worse


def test_an_unfinished_run_loses_no_test() -> None:
    after = outcome("a=F", finished=False)
    assert newly_failing(outcome("a=P b=P"), after) == ["t.py::a"]
