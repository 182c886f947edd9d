"""What every format says about a test's guards."""

from collections import defaultdict
from typing import NamedTuple

from flakyfix.core.results import Guard, GuardOutcome, TestResult
from flakyfix.report import wording

# One cause often stops the same guard on dozens of tests.
SENTENCES_SHOWN = 5

_PARTS = {1: "reliable", 2: "not on a cliff", 3: "as strong as before", 4: "worth it"}
# JSON keeps the released name.
_NAMES_FOR_PEOPLE = {"licence": "sensitivity"}


class Passed(NamedTuple):
    """A kind of guard that passed on every test that it was tried on."""

    name: str
    detail: str


def name(guard_name: str) -> str:
    """A guard's name as people read it."""
    return _NAMES_FOR_PEOPLE.get(guard_name, guard_name)


def with_outcome(test: TestResult, outcome: GuardOutcome) -> list[Guard]:
    """The guards that ended so, on this test or on one that its change reaches."""
    return [guard for guard in test.guards if guard.outcome == outcome]


def failed(test: TestResult) -> list[str]:
    """A sentence for each guard that failed."""
    return _sentences(test, "failed")


def without_evidence(test: TestResult) -> list[str]:
    """A sentence for each guard that neither passed nor failed."""
    return _sentences(test, "no-evidence")


def passed(test: TestResult) -> list[Passed]:
    """One entry for each kind of guard, with this test's own detail if it has one."""
    by_name: dict[str, list[Guard]] = defaultdict(list)
    for guard in test.guards:
        by_name[guard.name].append(guard)
    return [
        Passed(name(guard_name), _shared_detail(test, guards))
        for guard_name, guards in by_name.items()
        if all(guard.outcome == "passed" for guard in guards)
    ]


def by_test(test: TestResult) -> dict[str, list[Guard]]:
    """The guards of each other test that this one's change reaches."""
    others: dict[str, list[Guard]] = defaultdict(list)
    for guard in test.guards:
        if guard.test != test.id:
            others[guard.test].append(guard)
    return others


def _sentences(test: TestResult, outcome: GuardOutcome) -> list[str]:
    sentences = [_sentence(test, guard) for guard in with_outcome(test, outcome)]
    return wording.first_few(sentences, SENTENCES_SHOWN)


def _sentence(test: TestResult, guard: Guard) -> str:
    part = f"part {guard.part}"
    if guard.part in _PARTS:
        part += f" ({_PARTS[guard.part]})"
    subject = name(guard.name)
    if guard.test != test.id:
        subject += f" of {guard.test}"
    return f"{part}, {subject}: {guard.detail}"


def _shared_detail(test: TestResult, guards: list[Guard]) -> str:
    own = [guard for guard in guards if guard.test == test.id]
    shown = (own or guards)[0]
    detail = shown.detail
    if not own:
        detail += f" in {shown.test}"
    others = len({guard.test for guard in guards}) - 1
    if others:
        detail += f" (also holds for {wording.count(others, 'other test')})"
    return detail
