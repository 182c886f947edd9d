"""What every format says about a call as a whole."""

from collections import Counter

from flakyfix.config.settings import Settings
from flakyfix.core.results import Report
from flakyfix.report import facts, wording

_CONFIRMED = ("faster", "stabilised", "accepted")
# Readers take a wider bound for the failure rate that they should expect.
_WIDE_BOUND = 0.2


def tally(report: Report) -> str:
    """How many tests got each verdict."""
    if not report.tests:
        return f"No test to {report.command}"
    if len(report.tests) == 1:
        test = report.tests[0]
        if test.checks_little:
            return f"1 test: {facts.outcome(test)}; {facts.CHECKS_LITTLE}"
        return f"1 test: {facts.outcome(test)}"
    verdicts = Counter(test.verdict for test in report.tests)
    counts = [f"{amount:,} {verdict}" for verdict, amount in verdicts.items()]
    sentence = f"{wording.count(len(report.tests), 'test')}: {', '.join(counts)}"
    drafts = sum(test.draft is not None for test in report.tests)
    if drafts:
        sentence += f"; {drafts:,} with a draft"
    return sentence


def sentences(report: Report) -> list[str]:
    """What the confirmed changes save, what they risk, and what was not shown."""
    found = []
    if report.seconds_saved:
        found.append(_saving(report.seconds_saved, report.payback_runs))
    if report.any_failure_bound is not None:
        found.append(_any_failure(report.any_failure_bound))
    if report.quick and any(test.verdict in _CONFIRMED for test in report.tests):
        found += _quick_scope(report.max_flake)
    elif report.quick and any(test.draft for test in report.tests):
        found.append(quick_draft_scope())
    return found


def quick_draft_scope() -> str:
    """What a draft's bound means under --quick."""
    return (
        "Under --quick, a bound is for the failure rate averaged over the cases of"
        " a test function, not for each case."
    )


def cost(report: Report) -> str:
    """The time and the runs that the call took; empty if it ran nothing."""
    spent = report.cost
    runs = sum(spent.runs.values())
    if not runs and not spent.reused_runs:
        return ""
    wall = wording.duration(spent.wall_seconds)
    cpu = wording.duration(spent.cpu_seconds)
    sentence = f"Took {wall} ({cpu} of CPU) for {wording.count(runs, 'run')}"
    if spent.reused_runs:
        sentence += f", with {spent.reused_runs:,} more from the store"
    return f"{sentence}."


def _saving(seconds_saved: float, payback_runs: int | None) -> str:
    time = wording.duration(abs(seconds_saved))
    if seconds_saved < 0:
        return f"Adds {time} to each run of the suite."
    sentence = f"Saves {time} per run of the suite"
    if payback_runs:
        runs = wording.count(payback_runs, "run")
        sentence += f"; the tuning pays for itself after {runs}"
    return f"{sentence}."


def _any_failure(bound: float) -> str:
    sentence = (
        "The chance that any confirmed test fails in one run of the suite is"
        f" at most {wording.upper_bound(bound)}."
    )
    if bound > _WIDE_BOUND:
        sentence += (
            " That is no estimate: it takes every test to fail as often as its own"
            " bound allows. A lower --max-flake narrows it."
        )
    return sentence


def _quick_scope(max_flake: float) -> list[str]:
    shown = (
        "Shown by --quick: the failure rate, averaged over the cases of each test"
        f" function, is under {wording.percent(max_flake)}; every case ran, and the"
        " tightest ran most."
    )
    not_shown = "Not shown: a bound for each case"
    if max_flake > Settings.max_flake:
        not_shown += f", or a rate under {wording.percent(Settings.max_flake)}"
    return [shown, f"{not_shown}."]
