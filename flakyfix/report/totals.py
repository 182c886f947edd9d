"""What every format says about a call as a whole."""

from collections import Counter

from flakyfix.core.results import Report
from flakyfix.report import facts, wording

_BOUNDS = (
    "Each failure rate is an upper bound with 95% confidence, from runs on new seeds."
)
_POOLED = (
    "An average rate is over the cases of a test function, and is no bound for each."
)


def tally(report: Report) -> str:
    """How many tests got each verdict."""
    if not report.tests:
        return f"No test to {report.command}"
    if len(report.tests) == 1:
        return f"1 test: {facts.headline(report.tests[0])}"
    verdicts = Counter(test.verdict for test in report.tests)
    counts = [f"{amount:,} {verdict}" for verdict, amount in verdicts.items()]
    sentence = f"{wording.count(len(report.tests), 'test')}: {', '.join(counts)}"
    drafts = sum(test.draft is not None for test in report.tests)
    if drafts:
        sentence += f"; {drafts:,} with a draft"
    return sentence


def sentences(report: Report) -> list[str]:
    """What the confirmed changes save, and how to read their bounds."""
    found = []
    if report.seconds_saved:
        time = wording.duration(abs(report.seconds_saved))
        verb = "Saves {} per" if report.seconds_saved > 0 else "Adds {} to each"
        found.append(f"{verb.format(time)} run of the suite.")
    confirmed = [test for test in report.tests if test.verdict in facts.CONFIRMED]
    if any(test.random and test.flake_bound for test in confirmed):
        found.append(_BOUNDS)
    if any(each.pooled_cases > 1 for test in confirmed for each in test.confirmations):
        found.append(_POOLED)
    return found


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
    if report.payback_runs:
        payback = wording.count(report.payback_runs, "run")
        sentence += f"; it pays off after {payback} of the suite"
    return f"{sentence}."
