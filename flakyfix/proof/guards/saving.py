"""The saving is real: times from interleaved runs, each pair on one worker and seed."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from scipy.special import stdtrit

from flakyfix.core.findings import Timing, fails, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.records import CHEAP_SECONDS
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.requests import Request
from flakyfix.core.trials import Case, Outcome, suite_seconds
from flakyfix.lab import originals
from flakyfix.lab.lab import Job
from flakyfix.proof.change import TIMING_SEEDS, Change, Findings, Guard

LEAST_SHARE = 0.15  # of the tests' time; less is not worth a review
# Pairs are added until the saving is sure. Cheap tests start with several, for the sake
# of the reported speed-up.
_PAIRS = (1, 3, 6, 12)
_PAIRS_OF_CHEAP_TESTS = (4, 12)
_PAIRS_FOR_T_TEST = 3
# Equal work has been seen to vary twofold in time. With too few pairs to estimate the
# noise, one pair is taken to be off by up to this factor.
_ASSUMED_NOISE = 2.0
_MOST_PARTS = 9  # whose noise cancels in a sum, since some of it is common to all
_CONFIDENCE = 0.95
_TIMED_SHARE = 0.95  # of the time. For the quickest tests, runs made anyway will do.
_LONG_SECONDS = 2.0
_MANY_ASSERTIONS = 2000
_SHORTEST_SECONDS = 1e-6  # keeps the logarithm defined

_Runs = dict[Case, Outcome]


def check(change: Change) -> Findings:
    if change.purpose == "review":
        return  # someone else's change need not save anything
    looks = {case: change.baseline(case).look for case in change.cases}
    is_cheap = suite_seconds(looks) < CHEAP_SECONDS
    counts = (0, *_PAIRS) if _is_well_timed(change, looks) else _PAIRS
    for count in _PAIRS_OF_CHEAP_TESTS if is_cheap else counts:
        pairs = _pairs(change, looks, count)
        sums = [(suite_seconds(old), suite_seconds(new)) for old, new in pairs]
        total = _timing(sums, _parts(looks) if count else 1)
        needed = max(LEAST_SHARE * total.before, change.settings.min_saving)
        surely_saved = total.before - total.before / total.least_speedup
        if change.purpose == "cure" or surely_saved >= needed:
            break
        # The search chose its runs for being quick, and cheap tests can afford more.
        has_enough_pairs = count == _PAIRS[-1] or (count and not is_cheap)
        if has_enough_pairs and total.least_speedup > 1 and total.saving >= needed:
            break
        if count == _PAIRS[-1] or (count > 1 and total.saving < needed):
            detail = remark("saving.too-small", timing=_described(total), needed=needed)
            yield change.cases[0], fails(Reason.NOT_WORTH_IT, detail)
            return
    for case in change.cases:
        timing = _timing_of([(old[case], new[case]) for old, new in pairs])
        yield case, replace(passes(_described(timing)), timing=timing)


def _is_well_timed(change: Change, looks: _Runs) -> bool:
    """Whether the search's runs can stand in for a pair.

    Reading assertions slows a test that runs very many. A run on a later seed may find
    its code compiled already.
    """
    asserted = sum(sum(look.repeats.values()) for look in looks.values())
    is_on_first_seed = not any(change.baseline(case).look_index for case in looks)
    is_long = sum(change.baseline(case).seconds for case in looks) > _LONG_SECONDS
    return is_long and is_on_first_seed and asserted < _MANY_ASSERTIONS


def _pairs(change: Change, looks: _Runs, count: int) -> list[tuple[_Runs, _Runs]]:
    """With a `count` of 0, the runs on the look's seed are the one pair."""
    if not count and not originals.are_looks_fair(change.lab, change.cases):
        after = replace(change, mode="probed").committed
        return [(originals.untraced(change.lab, change.cases), after)]
    pairs = [(dict(looks), dict(change.committed)) for _ in range(count or 1)]
    for case, request, outcome in change.lab.in_turn(_jobs(change, looks, count)):
        if outcome.passed or not looks[case].passed:  # else it may have stopped early
            pair = pairs[request.index - TIMING_SEEDS]
            pair[request.values is not None][case] = outcome
    return pairs


def _jobs(change: Change, looks: _Runs, count: int) -> Iterator[Job]:
    """Every other pair runs the original first, so that a drift cancels."""
    timed, left = [], _TIMED_SHARE * sum(run.total_seconds for run in looks.values())
    for case in sorted(looks, key=lambda each: -looks[each].total_seconds):
        if left >= 0:
            timed.append(case)
        left -= looks[case].total_seconds
    # Neighbours share their fixtures, so each worker gets a run of them.
    timed.sort(key=lambda case: (case.path, case.order))
    size = math.ceil(len(timed) / change.lab.runs.width)
    for step in range(count):
        order = [change.setting, None][:: -1 if step % 2 else 1]
        index = TIMING_SEEDS + step
        for start in range(0, len(timed), size):
            yield [
                (case, Request(values, "guard", index, "timed", as_committed=True))
                for values in order
                for case in timed[start : start + size]
            ]


def _parts(looks: _Runs) -> float:
    """How many tests of equal time would make a sum that is as steady as theirs."""
    slowest = max(run.total_seconds for run in looks.values())
    return min(_MOST_PARTS, suite_seconds(looks) / slowest) if slowest else 1


def _timing(pairs: Sequence[tuple[float, float]], parts: float = 1) -> Timing:
    ratios = [_log(before) - _log(after) for before, after in pairs]
    noise_of_one = math.log(_ASSUMED_NOISE) / math.sqrt(parts)
    if len(pairs) >= _PAIRS_FOR_T_TEST:
        quantile = float(stdtrit(len(pairs) - 1, _CONFIDENCE))
        noise_of_one = quantile * statistics.stdev(ratios)
    least = statistics.fmean(ratios) - noise_of_one / math.sqrt(len(pairs))
    before = statistics.median(before for before, _ in pairs)
    speedup = math.exp(statistics.median(ratios))
    return Timing(before, speedup, math.exp(least), len(pairs), {}, {})


def _timing_of(pairs: Sequence[tuple[Outcome, Outcome]]) -> Timing:
    timing = _timing([(old.total_seconds, new.total_seconds) for old, new in pairs])
    before, after = map(_shared_seconds, zip(*pairs, strict=True))
    return replace(timing, shared_before=before, shared_after=after)


def _log(seconds: float) -> float:
    return math.log(max(seconds, _SHORTEST_SECONDS))


def _shared_seconds(runs: Sequence[Outcome]) -> Mapping[str, float]:
    shared = {"": statistics.median(run.import_seconds for run in runs)}
    for name in runs[0].shared_seconds:
        shared[name] = statistics.median(r.shared_seconds.get(name, 0) for r in runs)
    return shared


def _described(timing: Timing) -> Remark:
    return remark(
        "saving.measured", before=timing.before, after=timing.after, pairs=timing.pairs
    )


GUARD = Guard("saving", 4, check)
