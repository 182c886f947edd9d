"""`measure`: the failure rate, time and margins of tests as they are."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from flakyfix.core.binomial import count_of
from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.reasons import Reason
from flakyfix.core.records import Measurement
from flakyfix.core.remarks import Refusal, remark
from flakyfix.core.trials import KEPT_RUNS, Case, Outcome, seed_of, shows_randomness
from flakyfix.lab import originals
from flakyfix.lab.catalogue import Target
from flakyfix.lab.lab import later
from flakyfix.lab.project import Project
from flakyfix.proof.bound import DistinctRuns
from flakyfix.proof.functions import each_case
from flakyfix.proof.guards.other_seeds import unseen_sources


def measure(
    project: Project,
    targets: Sequence[Target],
    runs: int,
    replay: int | None,
    total: Budget,
) -> list[Measurement]:
    def of_case(case: Case) -> Measurement:
        project.progress.stage("baseline")
        originals.look_at(project.lab, [case])
        refusal = originals.why_it_cannot_run(project.lab.baselines[case])
        if refusal:
            return Measurement(case, refusal=refusal)
        if replay is None:
            return _measure(project, case, runs)
        return _replay(project, case, replay)

    project.progress.stage("collecting tests")
    cases = project.catalogue.select(targets)
    return [
        found or Measurement(case, refusal=Refusal(Reason.BUDGET))
        for case, found in each_case(project, cases, total, of_case)
    ]


def _measure(project: Project, case: Case, wanted: int) -> Measurement:
    lab, first = project.lab, originals.ON_OTHER_SEEDS
    baseline = originals.settle_seeding(lab, case)
    lab.check_warm_starts([case], first, thoroughly=True)
    kept: list[tuple[int, Outcome]] = []
    distinct = DistinctRuns()
    made = counted = failures = 0
    notes = []
    project.progress.stage("measuring")
    batches = (([case], later(first, step)) for step in range(wanted))
    try:
        with closing(lab.stream(batches)) as runs:
            for _, _, outcome in runs:
                # Beyond the first runs, there is room for as many failures again.
                room = KEPT_RUNS if outcome.passed else 2 * KEPT_RUNS
                if len(kept) < room:
                    kept.append((made, outcome))
                made += 1
                counted += distinct.admits(outcome)
                failures += not outcome.passed
                project.progress.count(made, wanted)
    except BudgetSpent:
        if not kept:
            raise
        notes.append(remark("note.measuring-stopped", made=made, wanted=wanted))
    if failures and baseline.seeds_itself and baseline.look.passed:
        notes.append(remark("note.seed-dependent"))
    sample = replace(baseline, runs=tuple(run for _, run in kept))
    differs = shows_randomness([*baseline.runs, *sample.runs])
    # Failing and passing runs differ, even if nothing else that we see does.
    is_countable = differs and (0 < failures < made or 2 * counted > made)
    if sample.random and not is_countable:
        sources = unseen_sources(sample.runs)
        notes.append(remark("note.not-varied", distinct=counted, sources=sources))
    count = count_of(made, failures, is_countable, tuple(kept))
    return Measurement(case, sample, count, notes=tuple(notes))


def _replay(project: Project, case: Case, seed: int) -> Measurement:
    baseline = originals.settle_seeding(project.lab, case)
    index = seed - seed_of(project.settings.seed, "baseline", 0)
    trial = project.lab.trial(case, later(originals.ON_OTHER_SEEDS, index))
    (outcome,) = project.workspace.runner.submit([trial], anew=True).result()
    count = count_of(1, int(not outcome.passed), outcome.drawn, ((index, outcome),))
    sample = replace(baseline, runs=(outcome,))
    return Measurement(case, sample, count, replayed_seed=trial.seed)
