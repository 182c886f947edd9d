"""A survey as text for a terminal, and as one page."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flakyfix.core.surveys import Prospect, Survey, SurveyedTest
from flakyfix.report import marks, wording
from flakyfix.report.escaping import inert, one_line, printable
from flakyfix.report.templates import template

# These fill a screen. JSON has all tests.
TESTS_SHOWN = 15
_FLAKY_SHOWN = 10

FINDINGS = {
    Prospect.ROOMY: "has room",
    Prospect.CHECKS_LITTLE: "checks little: it passes with one step",
    Prospect.AT_LIMIT: "at its limit: half the work comes near to failing",
    Prospect.FIXED_COST: "fixed cost: no number that was tried moves its time",
    Prospect.EASIER_WITH_LESS: "a cut would only make its statistical test easier",
    Prospect.FAILS: "fails on another seed, or always",
    Prospect.NOT_PROBED: "not probed",
}


class Row(NamedTuple):
    """One test function, in words."""

    test: SurveyedTest
    name: str
    finding: str
    details: list[str]


def rows(survey: Survey) -> list[Row]:
    """The functions that could save most, and then the slowest."""
    shown = [
        test
        for test in survey.tests[:TESTS_SHOWN]
        if test.finding is not Prospect.NOT_PROBED
        or test.seconds >= survey.seconds / 100
    ]
    return [Row(t, _name(t), FINDINGS[t.finding], list(_details(t))) for t in shown]


def summary(survey: Survey) -> list[str]:
    functions = wording.count(len(survey.tests), "test function")
    lines = [f"One run of {functions} takes {wording.duration(survey.seconds)}."]
    shown = rows(survey)
    if len(shown) < len(survey.tests):
        rest = survey.seconds - sum(row.test.seconds for row in shown)
        others = len(survey.tests) - len(shown)
        time = wording.duration(max(0, rest))
        lines.append(f"Not listed: {others:,}, which take {time} together.")
    if not survey.expected_saving:
        return [*lines, "No saving is expected."]
    saving = wording.duration(survey.expected_saving)
    share = survey.expected_saving / survey.seconds
    estimate = f"About {saving} ({share:.0%}) could be saved, as a few runs suggest."
    return [*lines, estimate]


def flaky(survey: Survey) -> list[str]:
    lines = [
        f"{one_line(test.id)} failed {test.failures:,} of"
        f" {wording.count(test.passes + test.failures, 'run')}"
        for test in survey.flaky
    ]
    return wording.first_few(lines, _FLAKY_SHOWN)


def text(survey: Survey) -> str:
    """The whole survey, safe to print."""
    lines = [f"{'time':>9} {'saving':>9}  test"]
    for row in rows(survey):
        time = wording.duration(row.test.seconds)
        lines.append(f"{time:>9} {saving(row.test):>9}  {row.name}")
        lines += [f"{'':23}{line}" for line in (row.finding, *row.details)]
    if survey.flaky:
        lines += ["", "Flaky in --durations (`tune --goal stable` starts with these):"]
        lines += [f"  {line}" for line in flaky(survey)]
    lines += ["", *summary(survey)]
    if survey.next_command:
        lines.append(f"Next: {survey.next_command}")
    return inert("\n".join(lines))


def page(survey: Survey) -> str:
    """It loads nothing, and runs no script."""
    shown = rows(survey)
    content = template("survey.html.jinja").render(
        opening=marks.PAGE_OPENING,
        survey=survey,
        rows=shown,
        longest=max((row.test.seconds for row in shown), default=0) or 1,
        summary=summary(survey),
        flaky=flaky(survey),
        saving=saving,
        wording=wording,
    )
    return printable(content)


def saving(test: SurveyedTest) -> str:
    if test.expected_saving is None:
        return "?"
    return wording.duration(test.expected_saving) if test.expected_saving else "none"


def _name(test: SurveyedTest) -> str:
    if test.cases == 1:
        return one_line(test.id)
    return f"{one_line(test.id)} ({test.cases:,} cases)"


def _details(test: SurveyedTest) -> Iterator[str]:
    for knob in test.knobs:
        yield one_line(f"depends on {knob.name}={knob.value} ({knob.path}:{knob.line})")
    if test.calls and not test.knobs:
        calls = [f"{call.name} ({call.share:.0%})" for call in test.calls]
        yield one_line(f"time goes to {', '.join(calls)}")
    if test.cost_seconds is not None:
        costs = test.draft_seconds, test.quick_seconds, test.cost_seconds
        yield "a draft takes about {}, --quick {}, the proof {}".format(*_times(costs))


def _times(seconds: Sequence[float | None]) -> list[str]:
    return [wording.duration(max(1, each or 0)) for each in seconds]
