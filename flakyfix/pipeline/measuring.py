"""`measure`: the failure rate, time and margins of tests as they are."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from flakyfix.core.errors import BudgetSpent, Refusal
from flakyfix.core.knobs import edits_for
from flakyfix.core.results import Report, TestResult
from flakyfix.core.subject import Request
from flakyfix.core.trials import Case, failed, seed_of
from flakyfix.evidence.baseline import Baseline, is_seeded
from flakyfix.evidence.reliability import KEPT_RUNS
from flakyfix.pipeline import describing
from flakyfix.pipeline.catalogue import Catalogue, Target
from flakyfix.pipeline.lab import Lab
from flakyfix.report.reasons import REASONS


def measure(
    lab: Lab, targets: Sequence[Target], runs: int, replay: int | None
) -> Report:
    results = []
    for case in Catalogue(lab).select(targets):
        with lab.working_on(case.id, lab.budget_left()):
            try:
                baseline = lab.baseline(case)
                require_runnable(baseline, may_fail=True)
                one = (
                    _measure(lab, case, baseline, runs)
                    if replay is None
                    else _replay(lab, case, baseline, replay)
                )
            except Refusal as refusal:
                one = describing.refused(TestResult(case.id, "measured"), refusal)
            except BudgetSpent:
                one = describing.refused(
                    TestResult(case.id, "measured"), Refusal("budget")
                )
        results.append(one)
    return replace(describing.report(lab, results), command="measure")


def require_runnable(baseline: Baseline, may_fail: bool = False) -> None:
    first = baseline.runs[0]
    if len(baseline.runs) == 1 and first.status in ("skipped", "timed out"):
        raise Refusal(first.status.replace(" ", "-"), first.error)
    if not may_fail and baseline.failures == len(baseline.runs):
        (committed,) = baseline.subject.run([Request(None, "baseline", 0, "committed")])
        if not committed.passed:
            raise Refusal("always-fails", committed.error)


def _measure(lab: Lab, case: Case, baseline: Baseline, wanted: int) -> TestResult:
    kept = list(enumerate(baseline.runs[:wanted]))
    done, failures, notes = len(kept), sum(failed(run) for _, run in kept), []
    try:
        requests = ([Request(None, "baseline", index)] for index in range(done, wanted))
        for (outcome,) in baseline.subject.groups(requests):
            if done < KEPT_RUNS or (failed(outcome) and len(kept) < 2 * KEPT_RUNS):
                kept.append((done, outcome))
            done, failures = done + 1, failures + failed(outcome)
            lab.progress.stage(
                "measuring", f"{failures} failures in {done} of {wanted} runs"
            )
        if failures and is_seeded(baseline, partial(lab.subject, case)):
            notes.append(REASONS["seed-dependent"].sentence)
    except BudgetSpent:
        notes.append(
            f"The budget ran out after {done} of {wanted} runs. Repeat the command to continue."
        )
    sample = replace(baseline, runs=[run for _, run in kept])
    result = describing.of_baseline(lab, case, sample)
    random = baseline.random or sample.random
    replays = describing.replays(lab, case, "baseline", kept)[: None if random else 1]
    result = replace(
        result,
        replays=replays,
        notes=result.notes + notes,
        baseline_runs=done,
        baseline_failures=failures,
    )
    return describing.with_counts(result, failures, done, random)


def _replay(lab: Lab, case: Case, baseline: Baseline, seed: int) -> TestResult:
    index = seed - seed_of(lab.settings.seed, "baseline", 0)
    trial = lab.trial(
        case,
        baseline.seeding,
        lambda _: edits_for({}),
        Request(None, "baseline", index),
    )
    (outcome,) = lab.runner.submit([trial], anew=True).result()
    result = describing.of_baseline(lab, case, replace(baseline, runs=[outcome]))
    message = f"Seed {seed} {outcome.status}.\n{outcome.error}".strip()
    return replace(
        result,
        message=message,
        replays=describing.replays(lab, case, "baseline", [(index, outcome)]),
    )
