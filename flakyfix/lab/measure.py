"""`measure`: the failure rate, time and margins of tests as they are."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, remark
from flakyfix.core.stages import Baseline, Measurement
from flakyfix.core.trials import Case, Outcome, seed_of, shows_randomness
from flakyfix.lab.catalogue import Target
from flakyfix.lab.project import WorkerRuns, catalogue_of, spending
from flakyfix.lab.subjects import Subjects
from flakyfix.proof import baseline as baselines
from flakyfix.proof.binomial import count_of
from flakyfix.proof.guards.confirmation import KEPT_RUNS
from flakyfix.proof.guards.randomness import DistinctRuns, unseen_sources
from flakyfix.report.progress import Progress
from flakyfix.run.runner import Runner
from flakyfix.run.workspace import Workspace
from flakyfix.tune.suite import budget_for_one


def measure(
    workspace: Workspace,
    settings: Settings,
    targets: Sequence[Target],
    runs: int,
    replay: int | None,
    total: Budget,
    progress: Progress,
) -> list[Measurement]:
    runner = workspace.runner
    subjects = Subjects(WorkerRuns(runner, settings.fork), workspace.ledger, settings)
    progress.stage("collecting tests")
    measurements = []
    for case in catalogue_of(workspace, progress).select(targets):
        budget = budget_for_one(settings, total)
        progress.start(case.id, budget)
        progress.stage("baseline")
        try:
            with spending(runner, budget):
                baseline = subjects.baseline(case)
                refusal = baselines.why_it_cannot_run(baseline)
                if refusal:
                    found = Measurement(case, refusal=refusal)
                elif replay is None:
                    found = _measure(subjects, case, baseline, runs, progress)
                else:
                    index = replay - seed_of(settings.seed, "baseline", 0)
                    found = _replay(runner, subjects, case, baseline, index)
        except BudgetSpent:
            found = Measurement(case, refusal=Refusal(Reason.BUDGET))
        if budget.was_interrupted:
            raise KeyboardInterrupt
        measurements.append(found)
    return measurements


def _measure(
    subjects: Subjects, case: Case, baseline: Baseline, wanted: int, progress: Progress
) -> Measurement:
    subjects.check_warm_start(case, None)
    subject = subjects.subject(case, baseline.seeding)
    kept: list[tuple[int, Outcome]] = []
    distinct = DistinctRuns()
    made = counted = failures = 0
    notes = []
    progress.stage("measuring")
    try:
        with closing(
            subject.stream(map(baselines.original, range(wanted)))
        ) as outcomes:
            for outcome in outcomes:
                # Beyond the first runs, there is room for as many failures again.
                room = KEPT_RUNS if outcome.passed else 2 * KEPT_RUNS
                if len(kept) < room:
                    kept.append((made, outcome))
                made += 1
                counted += distinct.admits(outcome)
                failures += not outcome.passed
                progress.count(made, wanted)
        sample = replace(baseline, runs=tuple(run for _, run in kept))
        if failures and baselines.is_seeded(sample, partial(subjects.subject, case)):
            notes.append(remark("note.seed-dependent"))
    except BudgetSpent:
        if not kept:
            raise
        notes.append(remark("note.measuring-stopped", made=made, wanted=wanted))
    sample = replace(baseline, runs=tuple(run for _, run in kept))
    differs = shows_randomness([*baseline.runs, *sample.runs])
    # Failing and passing runs differ, even if nothing else that we see does.
    is_countable = differs and (0 < failures < made or 2 * counted > made)
    if sample.random and not is_countable:
        sources = unseen_sources(sample.runs)
        notes.append(remark("note.not-varied", distinct=counted, sources=sources))
    count = count_of(made, failures, is_countable, tuple(kept))
    return Measurement(case, sample, count, notes=tuple(notes))


def _replay(
    runner: Runner, subjects: Subjects, case: Case, baseline: Baseline, index: int
) -> Measurement:
    trial = subjects.trial(case, baseline.seeding, baselines.original(index))
    (outcome,) = runner.submit([trial], anew=True).result()
    count = count_of(1, int(not outcome.passed), outcome.drawn, ((index, outcome),))
    sample = replace(baseline, runs=(outcome,))
    return Measurement(case, sample, count, replayed_seed=trial.seed)
