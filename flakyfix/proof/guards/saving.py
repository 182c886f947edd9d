"""The saving is real: times from interleaved runs, each pair on one worker and seed."""

import math
import statistics
from collections.abc import Iterator, Sequence

from scipy.special import stdtrit

from flakyfix.core.findings import Finding, Support, Timing
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.subject import Group, Request
from flakyfix.core.trials import Outcome
from flakyfix.proof.evidence import TIMING_SEEDS, Evidence, Guard

LEAST_SHARE = 0.15  # of the test's time; less is not worth a review

# Pairs are added until the saving is sure. A cheap test starts with several, for the
# sake of the reported speed-up.
_PAIRS = (1, 2, 4, 12)
_PAIRS_OF_CHEAP_TEST = (4, 12)
_PAIRS_FOR_T_TEST = 4
# Equal work has been seen to vary twofold in time. With too few pairs to estimate the
# noise, one pair is taken to be off by up to this factor.
_ASSUMED_NOISE = 2.5
_CONFIDENCE = 0.95
_SHORTEST_SECONDS = 1e-6  # keeps the logarithm defined

_Pair = tuple[Outcome, Outcome]  # before, after


def check(evidence: Evidence) -> Finding | None:
    if evidence.reviewing:
        return None  # someone else's change need not save anything
    if evidence.tightest and not evidence.must_save:
        # It only adds to the total, so the runs that were made anyway will do.
        timing = _timing([(evidence.baseline.runs[0], evidence.sample()[0])])
        return Finding(Support.PASSED, _described(timing), timing=timing)
    for pairs in _pair_counts(evidence):
        timing = _timing(_run_pairs(evidence, pairs))
        needed = max(LEAST_SHARE * timing.before, evidence.settings.min_saving)
        is_last = pairs == _PAIRS[-1]
        if not evidence.must_save or _saves(timing, needed, is_last):
            return Finding(Support.PASSED, _described(timing), timing=timing)
    detail = remark("saving.too-small", timing=_described(timing), needed=needed)
    return Finding(Support.FAILED, detail, Reason.NOT_WORTH_IT, timing)


def _saves(timing: Timing, needed: float, is_last: bool) -> bool:
    """A few pairs do when even their pessimistic reading is enough."""
    if timing.before - timing.before / timing.least_speedup >= needed:
        return True
    return is_last and timing.least_speedup > 1 and timing.saving >= needed


def _pair_counts(evidence: Evidence) -> Sequence[int]:
    if evidence.is_sibling:
        return _PAIRS
    if evidence.subject.width >= _PAIRS[-1]:  # they take no longer than one
        return _PAIRS[-1:]
    if evidence.baseline.is_cheap:
        return _PAIRS_OF_CHEAP_TEST
    return _PAIRS


def _groups(evidence: Evidence, pairs: int) -> Iterator[Group]:
    """Every other pair runs the original first, so that a drift cancels."""
    for index in range(pairs):
        before = Request(None, "guard", TIMING_SEEDS + index, "timed")
        after = Request(evidence.values, "guard", TIMING_SEEDS + index, "timed")
        yield [before, after] if index % 2 else [after, before]


def _run_pairs(evidence: Evidence, count: int) -> list[_Pair]:
    pairs = []
    results = evidence.subject.groups(_groups(evidence, count))
    for index, (first, second) in enumerate(results):
        pairs.append((first, second) if index % 2 else (second, first))
    # A run that fails may have stopped early.
    return [pair for pair in pairs if pair[0].passed and pair[1].passed] or pairs


def _timing(pairs: Sequence[_Pair]) -> Timing:
    ratios = [_log_seconds(before) - _log_seconds(after) for before, after in pairs]
    if len(pairs) >= _PAIRS_FOR_T_TEST:
        quantile = float(stdtrit(len(pairs) - 1, _CONFIDENCE))
        noise_of_one = quantile * statistics.stdev(ratios)
    else:
        noise_of_one = math.log(_ASSUMED_NOISE)
    least = statistics.fmean(ratios) - noise_of_one / math.sqrt(len(pairs))
    befores, afters = zip(*pairs, strict=True)
    return Timing(
        before=statistics.median(run.total_seconds for run in befores),
        speedup=math.exp(statistics.median(ratios)),
        least_speedup=math.exp(least),
        pairs=len(pairs),
        shared_before=_shared_seconds(befores),
        shared_after=_shared_seconds(afters),
    )


def _log_seconds(run: Outcome) -> float:
    return math.log(max(run.total_seconds, _SHORTEST_SECONDS))


def _shared_seconds(runs: Sequence[Outcome]) -> dict[str, float]:
    shared = {"": statistics.median(run.import_seconds for run in runs)}
    for name in runs[0].shared_seconds:
        shared[name] = statistics.median(r.shared_seconds.get(name, 0) for r in runs)
    return shared


def _described(timing: Timing) -> Remark:
    return remark(
        "saving.measured", before=timing.before, after=timing.after, pairs=timing.pairs
    )


def likely_runs(evidence: Evidence) -> Iterator[Group]:
    if not evidence.reviewing and not evidence.tightest:
        yield from _groups(evidence, _pair_counts(evidence)[0])


GUARD = Guard("saving", 4, check, likely_runs)
