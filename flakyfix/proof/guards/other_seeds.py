"""A few runs on other seeds, which refuse a bad change before anything costly."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from flakyfix.core.findings import Finding, lacks_evidence, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.requests import Request, Run
from flakyfix.core.trials import Case, Outcome, failed, may_be_random, seed_of
from flakyfix.lab import originals
from flakyfix.proof.bound import distinct_runs, has_unseen_source
from flakyfix.proof.change import SAMPLE_SEEDS, Change, Findings, Guard

SAMPLE_RUNS = 6  # show a change that fails often, and how its checks vary


def _sample(change: Change) -> Findings:
    """Passing is not reported: it is the confirmation that supports a bound."""
    change.lab.check_warm_starts(change.cases, change.on_seed(SAMPLE_SEEDS))
    for run in _failures(change):
        # Someone else's change may still meet the bound after one failure.
        is_first = sum(map(failed, change.samples[run.case])) <= 1
        if change.purpose == "review" and is_first and change.is_random(run.case):
            continue
        finding = judge_failure(change, run)
        if finding:
            yield run.case, finding


def _failures(change: Change) -> Iterator[Run]:
    yield from _on_record(change)
    while run := change.extend_samples(dict.fromkeys(change.cases, 1)):
        yield run
    while run := change.extend_samples(_sample_sizes(change)):
        yield run


def _sample_sizes(change: Change) -> dict[Case, int]:
    sizes = change.shares(SAMPLE_RUNS // 2 if change.is_slow else SAMPLE_RUNS)
    for tightest, *others in change.pools:
        if not _is_seen_to_draw(change.samples[tightest]):
            sizes[tightest] = originals.RUNS_TO_SEE_RANDOMNESS
        for case in others:
            runs = change.samples[case]
            # In a pool, two runs that agree on different seeds are enough.
            is_plain = not may_be_random([change.committed[case], *runs])
            if not (is_plain or _is_seen_to_draw(runs)):
                sizes[case] = originals.RUNS_TO_SEE_RANDOMNESS
    return sizes


def _is_seen_to_draw(runs: Sequence[Outcome]) -> bool:
    return any(run.drawn and not has_unseen_source(run) for run in runs)


def _on_record(change: Change) -> Iterator[Run]:
    """Earlier failures of this setting, and of those that an old store cannot name."""
    lab, first = change.lab, change.on_seed(0)
    start = seed_of(change.settings.seed, first.stage, 0)
    for case in change.cases:
        trial = lab.trial(case, first)
        recorded = lab.ledger.failing_seeds(trial) if change.purpose != "review" else []
        for seed in [*recorded[:1], *lab.ledger.old_failures(case.id, trial).seeds]:
            request = replace(first, index=seed - start)
            outcome = lab.run_one(case, request)
            if outcome.passed and seed in recorded:
                outcome = replace(outcome, status="failed", error="It is on record.")
            if not outcome.passed:
                yield Run(case, request, outcome)


def judge_failure(change: Change, run: Run) -> Finding | None:
    """What a failure on another seed means. None if it is no witness.

    Many tests seed themselves, and fail on some other seed before any change.
    """
    case, request, outcome = run
    lab, before = change.lab, change.baseline(case)
    seed = lab.trial(case, request).seed
    detail = remark("confirmation.failed-on", seed=seed, error=outcome.error)
    witness = change.refusal(Reason.NOT_RELIABLE, detail, case, request)
    may_compare = change.settings.quick and change.purpose == "cut"
    may_compare &= before.seeds_itself
    if not (may_compare and before.fails_at_times):
        if change.purpose == "cure" and before.fails_at_times:
            return witness
        if lab.run_one(case, _of_original(request)).passed:
            return witness
        baseline = originals.settle_seeding(lab, case)
        if baseline.seeding != before.seeding:  # it compares with a stored result
            change.samples[case].clear()
            return None
        failing = baseline.failing_seeds | {seed}
        lab.baselines[case] = replace(baseline, failing_seeds=failing)
    if may_compare:
        change.compared.add(case)
        return None
    if change.purpose != "cut":
        return witness
    detail = remark("confirmation.fails-anyway", seed=seed, error=outcome.error)
    return replace(witness, reason=originals.flaky_reason(before), remark=detail)


def _of_original(request: Request) -> Request:
    return replace(request, values=None, limit=None)


def _randomness(change: Change) -> Findings:
    for case in change.cases:
        runs = change.samples[case]
        if not change.is_random(case):
            yield case, passes(remark("randomness.none"))
        elif _is_seen_to_draw(runs) or distinct_runs(runs) > 1:
            yield case, passes(remark("randomness.varied"))
        else:
            sources = unseen_sources([*runs, change.baseline(case).look])
            detail = remark("randomness.alike", runs=len(runs), sources=sources)
            yield case, lacks_evidence(Reason.RUNS_ALIKE, detail)


def unseen_sources(runs: Sequence[Outcome]) -> list[Remark]:
    hidden = sorted({source for run in runs for source in run.hidden})
    unvaried = sorted({seed for run in runs for seed in run.unvaried})
    sources = [remark(f"hidden.{source}") for source in hidden]
    sources += [remark("plain.text", text=seed) for seed in unvaried]
    return sources or [remark("hidden.unknown")]


SAMPLE = Guard("confirmation", 1, _sample)
RANDOMNESS = Guard("randomness", 1, _randomness)
