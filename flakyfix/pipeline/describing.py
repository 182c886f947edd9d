"""Turns runs into the records of a report."""

import statistics
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from flakyfix import __version__
from flakyfix.core.errors import Refusal
from flakyfix.core.knobs import Values
from flakyfix.core.margins import by_check, rooms, share_used
from flakyfix.core.results import (
    Assertion,
    Candidate,
    Change,
    Cost,
    Replay,
    Report,
    Spread,
    TestResult,
)
from flakyfix.core.trials import STAGES, Case, Check, Outcome, Stage, failed, seed_of
from flakyfix.evidence import binomial
from flakyfix.evidence.baseline import Baseline
from flakyfix.evidence.judge import Defendant
from flakyfix.evidence.reliability import KEPT_RUNS
from flakyfix.pipeline.lab import Lab
from flakyfix.report.reasons import REASONS

_MAX_ASSERTIONS = 12
_MAX_REPLAYS = 100
_NOTABLE_PACKAGES = (
    "pytest",
    "numpy",
    "scipy",
    "torch",
    "jax",
    "tensorflow",
    "scikit-learn",
)


def assertions(
    before: Sequence[Outcome], after: Sequence[Outcome] = ()
) -> list[Assertion]:
    """Those that come nearest to their bounds."""
    room, old, new = (
        rooms([*before, *after]),
        by_check(before[:KEPT_RUNS]),
        by_check(after[:KEPT_RUNS]),
    )

    def spread(checks: list[Check] | None) -> Spread | None:
        if not checks:
            return None
        used = min(1e30, max(share_used(check, room.get(check.id)) for check in checks))
        return Spread(
            [float(f"{c.value:.6g}") for c in checks],
            [float(f"{c.bound:.6g}") for c in checks],
            used,
        )

    found = [
        Assertion(
            one.where,
            one.text,
            "upper" if one.upper else "lower",
            spread(old.get(name)),
            spread(new.get(name)),
        )
        for name, (one, *_) in (old | new).items()
    ]
    return sorted(found, key=lambda a: -max(s.used for s in (a.before, a.after) if s))[
        :_MAX_ASSERTIONS
    ]


def candidate(values: Values, runs: Sequence[Outcome], baseline: Baseline) -> Candidate:
    room = rooms([*baseline.runs, *runs])
    used = [
        min(1e30, share_used(check, room.get(check.id)))
        for run in runs
        for check in run.checks
    ]
    seconds = statistics.median(run.seconds for run in runs)
    return Candidate(
        named(values),
        seconds,
        max(used, default=None),
        len(runs),
        sum(map(failed, runs)),
    )


def named(values: Values) -> dict[str, int | float]:
    names = [knob.name for knob in values]
    return {
        k.name if names.count(k.name) == 1 else f"{k.name} (line {k.line})": v
        for k, v in values.items()
    }


def changes(values: Values) -> list[Change]:
    ordered = sorted(values, key=lambda knob: knob.place)
    return [
        Change(k.path, k.line, k.name, k.value, values[k], k.kind, k.is_added)
        for k in ordered
    ]


def replays(
    lab: Lab, case: Case, stage: Stage, runs: Iterable[tuple[int, Outcome]]
) -> list[Replay]:
    seeds = [
        (seed_of(lab.settings.seed, stage, index), run)
        for index, run in runs
        if failed(run)
    ][:_MAX_REPLAYS]
    return [
        Replay(seed, lab.replay_command(case, seed), run.error) for seed, run in seeds
    ]


def with_counts(
    result: TestResult, failures: int, runs: int, random: bool
) -> TestResult:
    bound = binomial.upper_bound(failures, runs) if random else None
    interval = binomial.interval(failures, runs) if random else None
    return replace(
        result,
        runs=runs,
        failures=failures,
        random=random,
        flake_bound=bound,
        flake_interval=interval,
    )


def of_baseline(lab: Lab, case: Case, baseline: Baseline) -> TestResult:
    notes = []
    if held := baseline.seeding.held:
        which = (
            "Its seeds are"
            if "*" in held
            else f"The seeds set at {', '.join(held)} are"
        )
        notes.append(
            f"{which} held: the test passes on no others, as when expected values are hard-coded."
        )
    if not baseline.seeding.instrumented:
        notes.append(
            "The test fails when its assertions are instrumented, so it counts by pass and fail alone."
        )
    result = TestResult(
        case.id,
        "measured",
        seconds=baseline.seconds,
        baseline_runs=len(baseline.runs),
        baseline_failures=baseline.failures,
        assertions=assertions(baseline.runs),
        replays=replays(lab, case, "baseline", enumerate(baseline.runs))[
            : None if baseline.random else 1
        ],
        notes=notes,
    )
    return with_counts(result, baseline.failures, len(baseline.runs), baseline.random)


def _fewer_repeats(before: Sequence[Outcome], after: Sequence[Outcome]) -> list[str]:
    """Injected faults show on most inputs, so no guard sees what a shorter loop over random inputs stops finding."""
    old, new = (
        next((run for run in runs if run.passed), None) for runs in (before, after)
    )
    if old is None or new is None:
        return []
    thinned = [
        name
        for name, count in old.repeats.items()
        if count >= 2 * new.repeats.get(name, 1)
    ]
    return [
        f"The assertion at {old.reached[name].partition(': ')[0]} runs {new.repeats.get(name, 1):,} of its former "
        f"{old.repeats[name]:,} times. If each time tries a new input, a bug on rare inputs is met less often."
        for name in thinned[:1]
    ]


def with_evidence(result: TestResult, test: Defendant) -> TestResult:
    """The result, speaking of the changed test."""
    result = replace(
        result,
        changes=changes(test.values),
        assertions=assertions(test.baseline.runs, test.runs),
    )
    result = replace(
        result, notes=[*result.notes, *_fewer_repeats(test.baseline.runs, test.runs)]
    )
    if timing := test.timing:
        result = replace(
            result,
            seconds=timing.before,
            seconds_after=timing.after,
            speedup=round(timing.speedup, 3),
        )
    count = test.confirmation
    failures, runs = (
        (count.failures, count.runs)
        if count
        else (sum(map(failed, test.runs)), len(test.runs))
    )
    return with_counts(replace(result, replays=[]), failures, runs, test.random)


def refused(result: TestResult, refusal: Refusal) -> TestResult:
    verdict, sentence, remedy = REASONS[refusal.reason]
    message = f"{sentence}\n{refusal.detail}".strip()
    return replace(
        result, verdict=verdict, reason=refusal.reason, message=message, remedy=remedy
    )


def report(lab: Lab, tests: list[TestResult]) -> Report:
    runner, interpreter, settings = lab.runner, lab.workspace.interpreter, lab.settings
    by_stage: dict[str, float] = {
        stage: round(runner.cpu_seconds[stage], 2) for stage in STAGES
    }
    by_stage["coordinator"] = round(time.process_time(), 2)
    runs: dict[str, int] = {stage: runner.runs[stage] for stage in STAGES}
    wall = round(time.monotonic() - lab.started, 1)
    environment = {
        "flakyfix": __version__,
        "python": interpreter.version,
        "platform": interpreter.platform,
        **{
            name: interpreter.packages[name]
            for name in _NOTABLE_PACKAGES
            if name in interpreter.packages
        },
        "commit": (lab.workspace.checkout.commit("HEAD") or "none")[:12],
        "jobs": str(runner.width),
        "seed": str(settings.seed),
    }
    cost = Cost(round(sum(by_stage.values()), 2), runs, by_stage, runner.reused, wall)
    return Report(
        tests=tests,
        cost=cost,
        environment=environment,
        max_flake=settings.max_flake,
        headroom=settings.headroom,
    )
