"""What every format says about one result, as plain strings that each one escapes."""

from dataclasses import replace
from typing import NamedTuple

from flakyfix.core.ids import function_of
from flakyfix.core.reasons import Reason
from flakyfix.core.results import Confirmation, Draft, TestResult
from flakyfix.report import guards, wording
from flakyfix.report.groups import Group, proposed

CONFIRMED = ("faster", "stabilised", "accepted")
# The wording has to hold also where no fault could be injected.
CHECKS_LITTLE = "the test checks little (it was not seen to catch any fault)"
NO_RANDOMNESS = "shows no randomness, so it has no failure bound"
# Enough to see what kind they are. JSON has them all.
_UNVARIED_SHOWN = 5
_MISSING_SHOWN = 5
_NOTICEABLE_SECONDS = 0.005  # less is within the noise of pytest's own work


class Fact(NamedTuple):
    """One labelled row of a result."""

    label: str
    text: str
    is_command: bool = False


def headline(test: TestResult) -> str:
    """What follows a test's id on the first line of its result."""
    line = outcome(test)
    if test.reason:
        line += f" ({test.reason})"
    if test.checks_little:
        line += f"; {CHECKS_LITTLE}"
    return line


def headline_of(group: Group, lead: TestResult) -> str:
    """With the speed-up of all the cases, since the lead may gain nothing itself."""
    before, after = group.seconds
    if group.tests[1:] and before and after:
        lead = replace(lead, speedup=before / after)
    return headline(lead)


def outcome(test: TestResult) -> str:
    """The verdict in a few words."""
    if test.draft:
        speedup = test.draft.speedup
        if speedup and speedup > 1:
            return f"draft, {speedup:,.1f}x faster, not confirmed"
        return "draft, not confirmed"
    if test.verdict == "faster" and test.speedup:
        return f"{test.speedup:,.1f}x faster"
    if test.verdict == "stabilised":
        return _cure(test)
    return test.verdict


def _cure(test: TestResult) -> str:
    """The failure rate before and after, and the cost."""
    parts = []
    if test.baseline_failures:
        rate = wording.percent(test.baseline_failures / test.baseline_runs, digits=2)
        after = "never"
        if test.flake_bound is not None:
            after = f"at most {wording.upper_bound(test.flake_bound)}"
        parts.append(f"failed {rate} of runs, now {after}")
    if test.seconds is not None and test.seconds_after is not None:
        added = test.seconds_after - test.seconds
        cost = "no noticeable time"
        if added >= _NOTICEABLE_SECONDS:
            cost = f"{wording.duration(added)} a run"
        parts.append(f"adds {cost}")
    return "; ".join(["stabilised", *parts])


def of(group: Group) -> list[Fact]:
    """Time and failures, of the test and of the others that its changes reach."""
    test = group.shown
    rows = [
        Fact("cases", _cases(group)),
        Fact("time", _time(test)),
        Fact("original", _original(test)),
        Fact("failures", failures(test)),
        Fact("also reaches", _others(test)),
        Fact("seeds", unvaried(test.unvaried)),
    ]
    if test.draft:
        rows += _unfinished(test, test.draft)
    return [row for row in rows if row.text]


def bound(confirmation: Confirmation) -> str:
    """A reached test's failure bound, for a table."""
    if confirmation.flake_bound is None:
        return "no randomness"
    shown = wording.upper_bound(confirmation.flake_bound)
    if confirmation.pooled_cases > 1:
        return f"{shown}, averaged over {confirmation.pooled_cases:,} cases"
    return shown


def _cases(group: Group) -> str:
    if len(group.tests) == 1:
        return ""
    sentence = f"{len(group.tests):,} have this result"
    failures = sum(test.failures for test in group.tests)
    if failures:
        runs = sum(test.runs for test in group.tests)
        sentence += f", and {out_of(failures, runs)} failed"
    return f"{sentence}; the figures here are those of {group.shown.id}"


def _time(test: TestResult) -> str:
    times = wording.times(test.seconds, test.seconds_after)
    is_half_known = proposed(test) and test.seconds_after is None
    return times and f"{times} a run{' before the change' if is_half_known else ''}"


def _original(test: TestResult) -> str:
    if not proposed(test) or not test.baseline_failures:
        return ""
    return f"{out_of(test.baseline_failures, test.baseline_runs)} failed"


def failures(test: TestResult) -> str:
    if test.draft:
        return draft_failures(test, test.draft)
    pooled = _pooled_confirmation(test)
    if pooled:
        return _pooled_failures(pooled)
    if not test.runs or _ran_only_in_passing(test):
        return ""
    seen = out_of(test.failures, test.runs)
    if not test.random and test.unvaried:
        return f"{seen}; they did not differ, so they give no failure bound"
    if not test.random:
        return f"{seen}; {NO_RANDOMNESS}"
    if test.runs == 1:  # what one run says of a rate is next to nothing
        return seen
    is_flaky_as_it_is = test.failures and not test.changes
    if test.flake_interval and (test.verdict == "measured" or is_flaky_as_it_is):
        low, high = test.flake_interval
        rate = wording.percent(test.failures / test.runs)
        interval = f"{wording.lower_bound(low)} to {wording.upper_bound(high)}"
        return f"{seen}: {rate}, 95% interval {interval}"
    if test.flake_bound is None or test.failures == test.runs:
        return seen
    return f"{seen}; the rate is {_at_most(test.flake_bound)}"


def _ran_only_in_passing(test: TestResult) -> bool:
    """Whether its runs were made to settle a doubt, and not to bound a rate."""
    is_about_rate = test.reason in (None, Reason.ALREADY_RELIABLE, Reason.RUNS_ALIKE)
    return not (is_about_rate or test.failures or test.changes)


def draft_failures(test: TestResult, draft: Draft) -> str:
    if not draft.runs:
        return "it has not yet run on new seeds, so it has no failure bound"
    seen = f"{out_of(0, draft.runs)} on new seeds"
    if draft.flake_bound is None:
        return f"{seen}; they support no failure bound"
    rate = "the rate"
    if _pooled_confirmation(test):
        rate = "the average rate of the function's cases"
    return f"{seen}; {rate} is {_at_most(draft.flake_bound)}"


def _pooled_confirmation(test: TestResult) -> Confirmation | None:
    for confirmation in test.confirmations:
        if confirmation.test == test.id and confirmation.pooled_cases > 1:
            return confirmation
    return None


def _pooled_failures(pooled: Confirmation) -> str:
    seen = out_of(pooled.failures, pooled.runs)
    seen += f" of the function's {pooled.pooled_cases:,} cases"
    if pooled.own_runs is not None:
        seen += f" ({pooled.own_runs:,} of this one)"
    if pooled.flake_bound is None:
        return seen
    return f"{seen}; their average rate is {_at_most(pooled.flake_bound)}"


def _others(test: TestResult) -> str:
    others = [each for each in test.confirmations if each.test != test.id]
    if not others:
        return ""
    tests = wording.count(len(others), "other test")
    highest = max(others, key=lambda each: each.flake_bound or 0)
    seen = out_of(*counted_once(others))
    return f"{tests}: {seen} failed; highest bound: {bound(highest)}"


def counted_once(confirmations: list[Confirmation]) -> tuple[int, int]:
    """Failures and runs. Each pooled case repeats the counts of its whole function."""
    distinct = {
        function_of(each.test) if each.pooled_cases > 1 else each.test: each
        for each in confirmations
    }
    failures = sum(each.failures for each in distinct.values())
    return failures, sum(each.runs for each in distinct.values())


def unvaried(seeds: list[str]) -> str:
    shown = "; ".join(wording.first_few(seeds, _UNVARIED_SHOWN))
    return f"these could not be varied: {shown}" if seeds else ""


def _unfinished(test: TestResult, draft: Draft) -> list[Fact]:
    names = ", ".join(map(guards.name, draft.missing))
    if not test.guards and len(draft.missing) > _MISSING_SHOWN:
        names = "the whole proof, which has not started"
    return [Fact("missing", names), Fact("finish", draft.finish, is_command=True)]


def out_of(failures: int, runs: int) -> str:
    return f"{failures:,} of {wording.count(runs, 'run')}"


def _at_most(flake_bound: float) -> str:
    return f"at most {wording.upper_bound(flake_bound)}, with 95% confidence"
