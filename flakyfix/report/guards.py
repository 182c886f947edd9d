"""What every format says about a test's guards."""

from collections import defaultdict

from flakyfix.core.results import Guard, GuardOutcome, TestResult
from flakyfix.report import wording

# One cause often stops the same guard on dozens of tests.
_SENTENCES_SHOWN = 5

_PARTS = {1: "reliable", 2: "not on a cliff", 3: "as strong as before", 4: "worth it"}
# JSON keeps the released name.
_NAMES_FOR_PEOPLE = {"licence": "sensitivity"}


def name(guard_name: str) -> str:
    """A guard's name as people read it."""
    return _NAMES_FOR_PEOPLE.get(guard_name, guard_name)


def with_outcome(test: TestResult, outcome: GuardOutcome) -> list[Guard]:
    """The guards that ended so, on this test or on one that its change reaches."""
    return [guard for guard in test.guards if guard.outcome == outcome]


def sentences(test: TestResult, outcome: GuardOutcome) -> list[str]:
    """One for each guard that ended so, unless the message gives its detail."""
    said = "" if outcome == "failed" else test.message.partition("\n")[2]
    unsaid = [each for each in with_outcome(test, outcome) if each.detail not in said]
    return wording.first_few([_sentence(test, g) for g in unsaid], _SENTENCES_SHOWN)


def passed(test: TestResult) -> dict[str, str]:
    """The guards that passed on all tests, with this test's detail if it has one."""
    not_passed = {guard.name for guard in test.guards if not guard.passed}
    own = {guard.name: guard.detail for guard in test.guards if guard.test == test.id}
    return {
        name(guard.name): own.get(guard.name, f"{guard.detail} in {guard.test}")
        for guard in test.guards
        if guard.name not in not_passed
    }


def by_test(test: TestResult) -> dict[str, list[Guard]]:
    """The guards of each other test that this one's change reaches."""
    others: dict[str, list[Guard]] = defaultdict(list)
    for guard in test.guards:
        if guard.test != test.id:
            others[guard.test].append(guard)
    return others


def _sentence(test: TestResult, guard: Guard) -> str:
    part = f"part {guard.part}"
    if guard.part in _PARTS:
        part += f" ({_PARTS[guard.part]})"
    subject = name(guard.name)
    if guard.test != test.id:
        subject += f" of {guard.test}"
    return f"{part}, {subject}: {guard.detail}"
