"""Tunes several tests into one patch. Every reached test is confirmed with all the changes that reach it."""

import math
from dataclasses import replace

from flakyfix.core.errors import Refusal
from flakyfix.core.knobs import Knob, Number, Values, edits_for
from flakyfix.core.results import Report, TestResult
from flakyfix.core.trials import Case
from flakyfix.evidence.judge import Defendant
from flakyfix.git import patches
from flakyfix.pipeline import describing
from flakyfix.pipeline.catalogue import Catalogue
from flakyfix.pipeline.choosing import Wish, choose
from flakyfix.pipeline.lab import Lab
from flakyfix.pipeline.tuning import Tuning

# These say nothing of another case with the same knobs.
_PARTICULAR = (
    "already-fast",
    "already-reliable",
    "no-effect",
    "no-knobs",
    "not-worth-it",
    "repeated-number",
)


def tune(lab: Lab, wish: Wish) -> tuple[Report, bytes]:
    """The report, and the diff as bytes."""
    catalogue = Catalogue(lab)
    choice = choose(lab, catalogue, wish)
    accepted: dict[Knob, Number] = {}
    evidence: dict[
        str, tuple[Defendant, TestResult]
    ] = {}  # the latest on each reached test, and whose tuning made it
    results: dict[Case, TestResult] = {}
    dead_ends: dict[tuple[str, frozenset[Knob]], TestResult] = {}
    for number, case in enumerate(choice.cases, 1):
        knobs = frozenset(
            knob for knob in choice.scan.knobs if catalogue.reaches(knob, case)
        )
        if case.id in evidence:
            results[case] = TestResult(case.id, "unchanged")
        elif earlier := dead_ends.get((case.function, knobs)):
            refusal = Refusal(
                "budget" if earlier.reason == "budget" else "shared-knob",
                f"See {earlier.id}.",
            )
            results[case] = describing.refused(
                TestResult(case.id, "unchanged"), refusal
            )
        elif lab.budget_left() <= 0:
            refusal = Refusal("budget", "--total-budget was spent on other tests.")
            results[case] = describing.refused(
                TestResult(case.id, "unchanged"), refusal
            )
        else:
            tuning = Tuning(
                lab,
                catalogue,
                choice.scan,
                case,
                dict(accepted),
                choice.seconds.get(case.id),
            )
            counter = (
                f"[{number}/{len(choice.cases)}] " if len(choice.cases) > 1 else ""
            )
            with lab.working_on(counter + case.id, lab.budget_left()):
                results[case] = result = tuning.run()
            for test in tuning.confirmed:
                accepted.update(test.values)
                evidence[test.id] = test, result
            if result.reason and result.reason not in _PARTICULAR:
                dead_ends[case.function, knobs] = result

    tests = [
        _final(lab, case, result, evidence.get(case.id))
        for case, result in results.items()
    ]
    report = replace(describing.report(lab, tests), notes=choice.notes)
    if not accepted:
        return report, b""
    confirmed = [test for test, _ in evidence.values()]
    bounds = [
        test.confirmation.flake_bound
        for test in confirmed
        if test.confirmation and test.confirmation.flake_bound
    ]
    saved = sum(
        test.timing.before - test.timing.after for test in confirmed if test.timing
    )
    diff = _diff(lab, accepted)
    return replace(
        report,
        diff=diff.decode(errors="replace"),
        any_failure_bound=1 - math.prod(1 - bound for bound in bounds)
        if bounds
        else None,
        seconds_saved=round(saved, 3),
        payback_runs=math.ceil(report.cost.cpu_seconds / saved) if saved > 0 else None,
    ), diff


def _final(
    lab: Lab,
    case: Case,
    result: TestResult,
    latest: tuple[Defendant, TestResult] | None,
) -> TestResult:
    """A test that another's change reaches is reported with that change and its own evidence."""
    if latest is None:
        return result
    test, source = latest
    if source.id != case.id:
        own = (
            result
            if result.changes
            else describing.of_baseline(lab, case, test.baseline)
        )
        result = replace(
            describing.with_evidence(own, test),
            verdict=result.verdict if result.changes else source.verdict,
            guards=[guard for guard in source.guards if guard.test == case.id],
            confirmations=[test.confirmation] if test.confirmation else [],
            notes=[
                *own.notes,
                f"It shares a knob with {source.id}, and was confirmed along with it.",
            ],
        )
    return replace(result, diff=_diff(lab, test.values).decode(errors="replace"))


def _diff(lab: Lab, values: Values) -> bytes:
    snapshot = lab.workspace.snapshot
    after = snapshot.edited(edits_for(values))
    return patches.diff(
        {path: snapshot.read(path) for path in after}, after, modes_from=snapshot.folder
    )
