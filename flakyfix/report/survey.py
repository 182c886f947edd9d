"""A survey as text for a terminal, and as one page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flakyfix.core.surveys import Prospect, Survey, SurveyedTest
from flakyfix.report import wording
from flakyfix.report.escaping import clip, inert, one_line
from flakyfix.report.templates import filled
from flakyfix.report.text import table_row

# These fill a screen. --verbose and JSON have all tests.
_SLOWEST_SHOWN = 10
_BEST_SHOWN = 5
_FLAKY_SHOWN = 10
_KNOBS_SHOWN = 3

FINDINGS = {
    Prospect.ROOMY: "has room",
    Prospect.CHECKS_LITTLE: "checks little: it passes with one step",
    Prospect.AT_LIMIT: "at its limit: with less work it fails, or checks less",
    Prospect.FIXED_COST: "fixed cost: no number was seen to move its time",
    Prospect.EASIER_WITH_LESS: "a cut would only make its statistical test easier",
    Prospect.FAILS: "fails as committed",
    Prospect.NOT_PROBED: "unknown: the survey had no time to finish its search",
}


class Row(NamedTuple):
    """One test function, in words."""

    test: SurveyedTest
    name: str
    finding: str
    details: list[str]


def rows(survey: Survey, verbose: bool = False) -> list[Row]:
    """The slowest functions, and any others that could save most."""
    slowest = sorted(survey.tests, key=lambda test: -test.seconds)
    best = {test.id for test in survey.tests[:_BEST_SHOWN] if test.expected_saving}
    return [
        Row(test, _name(test), _finding(test), list(_details(test)))
        for rank, test in enumerate(slowest)
        if verbose or rank < _SLOWEST_SHOWN or test.id in best
    ]


def summary(survey: Survey, shown: Sequence[Row]) -> list[str]:
    """The last sentence is the verdict."""
    functions = wording.count(len(survey.tests), "test function")
    whole = wording.duration(survey.seconds)
    lines = [f"One run of {functions} takes {whole}."]
    untimed = sum(not test.is_timed for test in survey.tests)
    if untimed:
        lines = [f"{untimed:,} of {functions} could not be timed to the end."]
        lines += [f"One run of all takes over {whole}."] if survey.seconds else []
    if len(shown) < len(survey.tests):
        rest = survey.seconds - sum(row.test.seconds for row in shown)
        others = len(survey.tests) - len(shown)
        left = wording.duration(max(0, rest))
        lines.append(f"Not listed: {others:,} others, which take {left} together.")
    unknown = sum(test.is_unknown for test in survey.tests)
    if unknown:
        line = f"The saving is unknown for {wording.count(unknown, 'test function')}"
        if not untimed:
            share = survey.unknown_seconds / (survey.seconds or 1)
            line += f", with {share:.0%} of the time"
        lines.append(f"{line}.")
    if survey.expected_saving:
        saving = wording.duration(survey.expected_saving)
        share = survey.expected_saving / survey.seconds
        lines.append(
            f"About {saving} ({share:.0%}) could be saved, as a few runs suggest."
        )
    elif not unknown:
        lines.append("No saving is expected.")
    return lines


def flaky(survey: Survey) -> list[str]:
    lines = [
        f"{one_line(test.id)} failed {test.failures:,} of"
        f" {wording.count(test.passes + test.failures, 'run')}"
        for test in survey.flaky
    ]
    return wording.first_few(lines, _FLAKY_SHOWN)


def text(survey: Survey, verbose: bool = False) -> str:
    """The whole survey, safe to print."""
    shown = rows(survey, verbose)
    lines = list(table_row("time", "saving", ["test"]))
    for test, name, finding, details in shown:
        lines += table_row(time(test), saving(test), [name, finding, *details])
    if survey.flaky:
        lines += ["", "Flaky in --durations (`tune --goal stable` starts with these):"]
        lines += [f"  {line}" for line in flaky(survey)]
    lines += ["", *summary(survey, shown)]
    if survey.next_command:
        lines.append(f"Next: {survey.next_command}")
    return inert("\n".join(lines))


def page(survey: Survey) -> str:
    """It loads nothing, and runs no script."""
    shown = rows(survey)
    return filled(
        "survey.html.jinja",
        survey=survey,
        rows=shown,
        longest=max((row.test.seconds for row in shown), default=0) or 1,
        summary=summary(survey, shown),
        flaky=flaky(survey),
        saving=saving,
        time=time,
    )


def time(test: SurveyedTest) -> str:
    if test.is_timed:
        return wording.duration(test.seconds)
    return f">{wording.duration(test.seconds)}" if test.seconds else "unknown"


def saving(test: SurveyedTest) -> str:
    if test.is_unknown:
        return "unknown"
    return wording.duration(test.expected_saving) if test.expected_saving else "none"


def _finding(test: SurveyedTest) -> str:
    if test.is_quick:
        return "too quick to be worth a patch"
    if test.reason:
        return f"unknown: its numbers could not be tried ({test.reason})"
    if test.is_unknown and test.knobs:
        return "unknown: a deep cut was turned down, and time ran out for milder ones"
    return FINDINGS[test.finding]


def _name(test: SurveyedTest) -> str:
    if test.cases == 1:
        return one_line(test.id)
    return f"{one_line(test.id)} ({test.cases:,} cases)"


def _details(test: SurveyedTest) -> Iterator[str]:
    if test.detail:
        yield from map(clip, map(one_line, test.detail.split("\n")))
    elif test.knobs:
        yield from _dependences(test)
    elif test.calls:
        shares: dict[str, float] = defaultdict(float)
        for call in test.calls:
            shares[call.name] += call.share
        calls = [f"{name} ({min(1, share):.0%})" for name, share in shares.items()]
        yield one_line(f"time goes to {', '.join(calls)}")
    if test.cost_seconds is not None:
        costs = test.draft_seconds, test.quick_seconds, test.cost_seconds
        draft, quick, proof = (wording.duration(max(1, each or 0)) for each in costs)
        yield f"a draft takes about {draft}, --quick {quick}, the proof {proof}"


def _dependences(test: SurveyedTest) -> list[str]:
    lines = [f"depends on {k.name}={k.value} ({k.path}:{k.line})" for k in test.knobs]
    return wording.first_few(list(map(one_line, lines)), _KNOBS_SHOWN)
