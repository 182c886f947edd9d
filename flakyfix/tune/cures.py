"""The pass that looks for a cure: more work, or another rate."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from flakyfix.core import ranges
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.margins import tightness
from flakyfix.core.records import CHEAP_SECONDS
from flakyfix.core.trials import failed
from flakyfix.lab import originals
from flakyfix.proof.change import SAMPLE_SEEDS
from flakyfix.tune import repeats
from flakyfix.tune.passes import Move, counts, moved
from flakyfix.tune.search import Result, Search

_CURE_STEP = 2
_MOST_CANDIDATES_TO_RAISE = 8
# A number is work if the time rises at one of these multiples. The first are small,
# because memory may grow with its square.
_MULTIPLES = (4, 32, 256, 2048, 16384)
_CLEAR_RISE = 2.0
_LEAST_RISE_SECONDS = 0.005
_SAYS_LIMIT_IS_REACHED = re.compile(r"converg|iterations|max\w* ?(iter|f?ev)", re.I)
# With this many times the work, sampling noise is under a quarter. If a run still uses
# this share of what it used, yet more work is unlikely to be the cure.
_WORK_THAT_HAS_TO_HELP = 16
_SHARE_THAT_SHOWS_HELP = 0.6


def more_work(search: Search) -> None:
    """Climb in every way at once, so that the cheapest cure is found first."""
    named = [knob for knob in counts(search) if not knob.is_candidate]
    rates = [knob for knob in search.bench.knobs if knob.kind == "rate"]
    moves: list[Move] = [{knob: 1} for knob in named]
    moves += [dict.fromkeys(named, 1)] if named[1:] else []
    for rate in rates[:1]:
        moves += [{rate: -1}, {rate: 1}, *({k: 1, rate: -1} for k in named[:1])]
    _climb(search, moves)
    if not search.best.values:
        others = [knob for knob in counts(search) if knob.is_candidate]
        work = [k for k in others[:_MOST_CANDIDATES_TO_RAISE] if _is_work(search, k)]
        together = [dict.fromkeys([k, *named], 1) for k in work if named]
        equal = dict.fromkeys(
            tuple(o for o in work if o.value == k.value) for k in work
        )
        together += [dict.fromkeys(group, 1) for group in equal if group[1:]]
        _climb(search, [*({knob: 1} for knob in work), *together])


def _climb(search: Search, moves: Iterable[Move]) -> None:
    settled = filter(None, (_with_true_repeats(search, move) for move in moves))
    ladders = [_ladder(search, move) for move in settled]
    while ladders:
        for ladder in list(ladders):
            values = next(ladder, None)
            if values is None:
                ladders.remove(ladder)
            elif search.consider(values) is Result.ACCEPTED:
                return


def _with_true_repeats(search: Search, move: Move) -> Move:
    """A flaky test needs more work before its runs can tell."""

    def settled(knob: Knob) -> Knob | None:
        more = ({knob: knob.value * multiple} for multiple in _MULTIPLES[:2])
        return next(
            filter(None, (repeats.settle(search.bench, knob, v) for v in more)), None
        )

    knobs = {settled(knob) if knob.repeats else knob: way for knob, way in move.items()}
    return {knob: way for knob, way in knobs.items() if knob}


def _ladder(search: Search, move: Move) -> Iterator[Values]:
    """Ever more, up to the most that a cure may add, and while a dear run helps."""
    bench = search.bench
    before = bench.baseline(bench.asked[0]).seconds
    most = before + bench.settings.max_added
    factor, seconds, last = 1.0, before, None
    last_factor = factor
    work = 1.0  # at which `seconds` was measured
    while True:
        factor *= _CURE_STEP
        values = moved(search, {}, move, factor)
        while seconds * ranges.growth(values) / work > most and factor > last_factor:
            factor /= math.sqrt(math.sqrt(_CURE_STEP))
            values = moved(search, {}, move, factor)
        is_new = values and values != last and factor > last_factor
        if not is_new or factor > _CURE_STEP * ranges.MAX_CURE:
            return
        is_dear = (
            seconds * _CURE_STEP > CHEAP_SECONDS and work >= _WORK_THAT_HAS_TO_HELP
        )
        if is_dear and last and not _helps(search, last):
            return
        yield values
        last, last_factor = values, factor
        tried = search.tried.get(values)
        if tried and tried.savings:
            seconds, work = before - min(tried.savings.values()), ranges.growth(values)


def _helps(search: Search, values: Values) -> bool:
    """Whether it does much better than the original, or beats all its runs."""
    bench = search.bench
    case = bench.asked[0]
    request = bench.change(values).on_seed(SAMPLE_SEEDS)
    after = tightness(bench.lab.series(case, request, originals.SPREAD_RUNS))
    before = bench.baseline(case).runs
    is_much_better = after <= _SHARE_THAT_SHOWS_HELP * tightness(before)
    return is_much_better or all(after < tightness([run]) for run in before)


def _is_work(search: Search, knob: Knob) -> bool:
    """Raising another number, such as the strength of a signal, would be no cure.

    A limit takes no more time once it is high enough. Nor does it change the result.
    """
    bench = search.bench
    if ranges.most(knob, curing=True) <= knob.value:
        return False
    if knob.form == "slice" and not knob.is_added:
        return True  # more rows of the same data, however little time they take
    case = bench.asked[0]
    usual = bench.baseline(case).seconds
    risen = max(_CLEAR_RISE * usual, usual + _LEAST_RISE_SECONDS)
    errors = (run.error for run in bench.baseline(case).runs if failed(run))
    may_be_limit, results = any(map(_SAYS_LIMIT_IS_REACHED.search, errors)), None
    for multiple in _MULTIPLES:
        request = bench.change({knob: knob.value * multiple}).on_seed(SAMPLE_SEEDS)
        runs = bench.lab.series(case, replace(request, limit=3 * risen + 1), 2)
        if any(run.status not in ("passed", "failed", "timed out") for run in runs):
            return False
        if min(run.total_seconds for run in runs) > risen:
            return True
        before, results = results, [run.fingerprint for run in runs if run.passed]
        if may_be_limit and results and results == before:
            return True
    return False
