"""The passes of the loop. Each proposes settings, and the loop judges them."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from flakyfix.core import ranges
from flakyfix.core.knobs import Knob, Number, Values
from flakyfix.core.ranges import is_free_count
from flakyfix.core.trials import failed
from flakyfix.proof.change import HEADROOM_SEEDS
from flakyfix.proof.guards.regime import is_size
from flakyfix.tune import repeats
from flakyfix.tune.search import Result, Search
from flakyfix.tune.tried import Tried
from flakyfix.tune.workbench import MOSTLY_FIXED

# How the numbers of a step move: 1 with the factor, and -1 against it.
Move = Mapping[Knob, int]
Group = tuple[Knob, ...]  # of counts that fall together

_FIRST_STEP = 0.1  # what a maintainer would try first
_FURTHER_STEP = 1 / 3
_DIVISORS = (10, 4, 3, 2)
_DIGITS_OF_LARGE_VALUE = 2
# If a cut to this share gains nothing, the number hardly matters.
_TELLING_SHARE = 0.6
# A new column in `parametrize` is worth its larger diff if the cases then take at most
# this share of the time that one value for all would leave them.
_WORTH_A_COLUMN = 0.6
_SHARE_FOR_EASY_CASES = 0.25
_STEP_AFTER_NEAR_MISS = 1.7
_ROOM_ABOVE_EDGE = 1.05  # of a regime
_STEEPEST_POWER = 3  # of a size, with which time may grow
_MOST_ROOM = 4  # if this many times the steps do not help, the rate is to blame


def tenth_of_each(search: Search) -> None:
    """The most promising first. Related numbers move together.

    Equal numbers, and those of one name, often belong to calls that are compared.
    Once a size has failed, all the sizes are tried in their exact proportions.
    """
    groups = _groups(search)
    related = {knob for group in groups for knob in group}
    moves = [*groups, *((knob,) for knob in counts(search) if knob not in related)]

    def rank(move: Group) -> tuple[bool, float]:
        is_part_of_named = any(
            set(move) < set(group) and not group[0].is_candidate for group in groups
        )
        return is_part_of_named, -max(_promise(search, knob) for knob in move)

    moves.sort(key=rank)
    if moves and search.bench.profile.fixed_share > MOSTLY_FIXED:
        moves = _from_first_that_matters(search, moves)  # one run may rule all out
    _each(search, moves, bisects=False)


def _scale_model(search: Search) -> None:
    """One divisor keeps what follows from ratios, such as a number of windows."""
    sizes = [knob for knob in counts(search) if knob.is_size]
    sizes = [knob for knob in sizes if knob.form == "slice" or not knob.is_added]
    has_failed = any(t.failures and t.values.keys() & sizes for t in search.tried)
    if not has_failed or search.best.values.keys() & sizes:
        return
    for divisor in _DIVISORS:
        values = {k: v for k in sizes if (v := ranges.divided(k, divisor))}
        is_whole = max(sizes, key=lambda knob: knob.value) in values
        if is_whole and len(set(values.values())) > 1:
            result = search.consider({**search.best.values, **values})
            if result is not Result.REJECTED:
                return


def milder_cuts(search: Search) -> None:
    """Bisect where a tenth was rejected, on top of what other numbers have saved.

    Numbers that have passed as committed are nearest to a cut, and go first.
    """
    held = held_back(search)
    moves = [*_groups(search), *((knob,) for knob in held)]
    near = {knob for t in search.tried if t.is_near_miss for knob in t.values}
    moves.sort(key=near.isdisjoint)
    related = {knob for group in _groups(search) for knob in group}
    for move in moves:
        is_apart = not move[1:] and move[0] in related
        if set(move) <= set(held) and not is_apart:
            shrink(search, dict.fromkeys(move, 1))


def the_rest_apart(search: Search) -> None:
    """Related numbers that did not move together, and any that may matter by now."""
    related = {knob for group in _groups(search) for knob in group}
    has_shrunk = search.best.cost < _TELLING_SHARE * search.bench.seconds
    held = held_back(search)
    waiting = [k for k in counts(search) if k in related or has_shrunk]
    apart = [(k,) for k in waiting if k in held or k not in related or has_shrunk]
    _each(search, apart, bisects=True)


def _each(search: Search, groups: Sequence[Group], bisects: bool) -> None:
    """A number that does nothing costs a whole run, so the rest then go together."""
    waiting = list(groups)
    while _has_more_to_gain(search):
        waiting = [
            group for group in waiting if search.best.values.keys().isdisjoint(group)
        ]
        if not waiting:
            return
        result = shrink(search, dict.fromkeys(waiting.pop(0), 1), bisects=bisects)
        if result is Result.REJECTED:
            _scale_model(search)
        if result is Result.NO_GAIN and waiting[1:]:
            waiting = _from_first_that_matters(search, waiting)


def _from_first_that_matters(search: Search, groups: list[Group]) -> list[Group]:
    """Found by bisection. None is left if they all together gain nothing."""

    def gains(count: int) -> bool:
        move = {knob: 1 for group in groups[:count] for knob in group}
        return search.would_gain(moved(search, search.best.values, move, _FIRST_STEP))

    idle, enough = 0, len(groups)
    if not gains(enough):
        return []
    while enough - idle > 1:
        middle = (idle + enough) // 2
        idle, enough = (idle, middle) if gains(middle) else (middle, enough)
    return groups[idle:]


def _groups(search: Search) -> list[Group]:
    groups: dict[object, list[Knob]] = defaultdict(list)
    for knob in counts(search):
        # Unrelated sizes get one name from the scan, so only a count's name is a link.
        if not knob.is_size:
            groups[knob.name, knob.is_candidate].append(knob)
        groups[knob.value, knob.name].append(knob)
        # A default that the test does not spell equals another number only by chance.
        if knob.form == "slice" or not knob.is_added:
            groups[knob.value].append(knob)
    # Sizes that are near each other keep their order only if they move together.
    lengths = search.bench.baseline(search.bench.asked[0]).look.lengths
    sizes = [knob for knob in counts(search) if is_size(knob, lengths)]
    sizes = [k for k in sizes if not any(ranges.slices(k, other) for other in sizes)]
    largest = max((knob.value for knob in sizes), default=0)
    groups["sizes"] = [knob for knob in sizes if knob.value >= _FIRST_STEP * largest]
    related = dict.fromkeys(tuple(group) for group in groups.values() if group[1:])
    return sorted(related, key=lambda g: (all(k.is_candidate for k in g), -len(g)))


def marked_numbers(search: Search) -> None:
    """One that is marked `# flakyfix: tune` is tried, though it may be no count."""
    for knob in search.bench.knobs:
        if knob.low is not None and not ranges.is_count(knob):
            for direction in (1, -1):
                values = moved(
                    search, search.best.values, {knob: direction}, _FIRST_STEP
                )
                if knob not in search.best.values:
                    search.consider(values)


def true_repeats_only(search: Search) -> None:
    """So far a number has changed with all that seem to repeat it."""
    for knob in [knob for knob in search.best.values if knob.repeats]:
        values = dict(search.best.values)
        settled = repeats.settle(search.bench, knob, values)
        value = values.pop(knob)
        search.restart_from({**values, settled: value} if settled else values)


def rate_for_steps(search: Search) -> None:
    """Where fewer steps fail, a higher rate may make up for them."""
    rates = [knob for knob in search.bench.knobs if knob.kind == "rate"]
    for count in held_back(search)[:1] if rates else ():
        # A milder cut of the count has used up its room, so this starts without one.
        others = {
            knob: value
            for knob, value in search.best.values.items()
            if knob != count and count.place not in knob.below
        }
        shrink(search, {count: 1, **dict.fromkeys(rates, -1)}, others, bisects=False)
        for raised, steps in _near_misses(search, count, rates).items():
            if search.best.values.keys().isdisjoint(rates):
                most = ranges.nearest_round(count, _MOST_ROOM * steps, False)
                shrink(search, {count: 1}, {**others, **dict(raised), count: most})


def _near_misses(
    search: Search, count: Knob, rates: Sequence[Knob]
) -> dict[tuple[tuple[Knob, Number], ...], Number]:
    """Higher rates that may only need some more steps, each with those that it had."""
    highest = moved(search, {}, dict.fromkeys(rates, -1), _FIRST_STEP)
    found: dict[tuple[tuple[Knob, Number], ...], Number] = {}
    for tried in search.tried:
        raised = tuple((k, tried.values[k]) for k in highest if k in tried.values)
        is_modest = all(k.value < value <= highest[k] for k, value in raised)
        if raised and is_modest and tried.is_near_miss and count in tried.values:
            found.setdefault(raised, tried.values[count])
    return found


def own_value_for_easy_cases(search: Search) -> None:
    """Where a few cases of a function hold the others back, they keep the old value."""
    bench, best = search.bench, search.best
    for knob in held_back(search)[:1]:
        less = moved(search, best.values, {knob: 1}, _SHARE_FOR_EASY_CASES)
        change = bench.change(less)
        cases = change.reached
        if not cases[1:] or bench.suite.per_case(knob, cases[:1]) is None:
            return
        runs = bench.lab.run(change.cases, change.on_seed(HEADROOM_SEEDS))
        against = [t.against.test for t in search.tried if t.against]
        hard = [c for c, run in runs.items() if failed(run) or c.id in against[-1:]]
        kept = sum(bench.baseline(case).seconds for case in hard)
        column = bench.suite.per_case(knob, hard)
        if column is None or kept > _WORTH_A_COLUMN * best.cost:
            return
        others = {k: value for k, value in best.values.items() if k != knob}
        shrink(
            search, {column: 1}, {**others, column: best.values.get(knob, knob.value)}
        )


def undo_idle_edits(search: Search) -> None:
    """An edit that saves next to nothing is only more to review."""
    for name in dict.fromkeys(knob.name for knob in search.best.values):
        values = search.best.values
        undone = {knob for knob in values if knob.name == name and not knob.below}
        rest = without(values, undone)
        if undone and (any(map(is_free_count, rest)) or (search.is_cure and rest)):
            search.consider(rest)


def without(values: Values, undone: Collection[Knob]) -> Values:
    """The numbers that only followed them go back too."""
    places = {knob.place for knob in undone}
    return {
        knob: value
        for knob, value in values.items()
        if knob not in undone and places.isdisjoint(knob.below)
    }


def shrink(
    search: Search, move: Move, start: Values | None = None, bisects: bool = True
) -> Result:
    """Cut to a tenth, and then further. After a rejection, bisect to a milder cut.

    Unless it `bisects`, one milder cut is all. Returns what became of the first step.
    """
    start = search.best.values if start is None else start
    lead = next(iter(move))
    # The shares of the lead that are known to be too little, and to be enough.
    low, high = _largest_rejected_share(search, start, move), 1.0
    factor, results = _between(search, move, start, low, high) or _FIRST_STEP, []
    is_at_edge = False
    while _has_more_to_gain(search, 1 - (low / high) ** 2):
        values = moved(search, start, move, factor, is_at_edge)
        is_at_edge = False
        share = values.get(lead, lead.value) / start.get(lead, lead.value)
        if not low < share < high:
            break
        if not ranges.keeps_order(values):  # which no run has to show
            low, factor = share, math.sqrt(share * high)
            continue
        most = search.most_cost(values)
        if low and _least_cost(search, start, move, share, high) >= most:
            break
        results.append(search.consider(values))
        if results[-1] is Result.NO_GAIN and (
            not low or share <= _TELLING_SHARE * high
        ):
            break
        if not bisects and Result.REJECTED in results and results[1:]:
            break
        if lead.repeats and len(move) == len(results) == 1 and _fails(search, values):
            # One of its repeats may be equal only by chance.
            settled = repeats.settle(search.bench, lead, values)
            if settled and settled.sites != lead.sites:
                return shrink(
                    search, {settled: 1}, {k: start[k] for k in start if k != lead}
                )
        low, high = (share, high) if results[-1] is Result.REJECTED else (low, share)
        factor = _between(search, move, start, low, high) or high * _FURTHER_STEP
        tried = search.tried.get(values)
        if tried and tried.crossed_at and results[-1] is Result.REJECTED:
            # The run has shown where the regime ends, so there is no need to bisect.
            edge = tried.crossed_at * lead.value / start.get(lead, lead.value)
            if low < edge * _ROOM_ABOVE_EDGE < high:
                low, factor, is_at_edge = max(low, edge), edge * _ROOM_ABOVE_EDGE, True
    return results[0] if results else Result.REJECTED


def _between(
    search: Search, move: Move, start: Values, low: float, high: float
) -> float:
    """The next share to try. It stays near one that has only failed on other seeds.

    Every setting that such a witness lets through has cost many runs. But it keeps as
    far away as it can for the seconds of one step.
    """
    lead = next(iter(move))
    rejected = low * start.get(lead, lead.value)
    middle = math.sqrt(low * high)
    for tried in _rejected_moves(search, start, move):
        if tried.is_near_miss and math.isclose(tried.values[lead], rejected):
            room = 1.0
            if 0 < tried.cost < search.best.cost:  # time grows as a power of the number
                wanted = math.log1p(search.step / tried.cost)
                whole = math.log(search.best.cost / tried.cost)
                room = (high / low) ** min(1.0, wanted / whole)
            return min(middle, max(room, _STEP_AFTER_NEAR_MISS) * low)
    return middle


def _largest_rejected_share(search: Search, start: Values, move: Move) -> float:
    """Of the lead's value at `start`."""
    lead = next(iter(move))
    if lead not in start:
        return 0.0
    rejected = (
        max(tried.values[lead], (tried.crossed_at or 0) * lead.value)
        for tried in _rejected_moves(search, start, move)
    )
    return max((v / start[lead] for v in rejected if v < start[lead]), default=0.0)


def _least_cost(
    search: Search, start: Values, move: Move, share: float, high: float
) -> float:
    """What a `share` of the lead costs at best, if the best change has `high` of it.

    It saves only a part of what the nearest deeper cut would have saved.
    """
    lead, cost = next(iter(move)), search.best.cost
    lengths = search.bench.baseline(search.bench.asked[0]).look.lengths
    is_linear = not any(knob.is_size or is_size(knob, lengths) for knob in move)
    power = min(_STEEPEST_POWER, len(move) if is_linear else _STEEPEST_POWER)
    rejected = {
        tried.values[lead] / start.get(lead, lead.value): tried.cost
        for tried in _rejected_moves(search, start, move)
    }
    low = max((each for each in rejected if each < share), default=0.0)
    part = (1 - (share / high) ** power) / (1 - (low / high) ** power)
    floor = max(rejected.get(low, 0.0), cost * (low / high) ** power)
    return cost - part * (cost - floor)


def _rejected_moves(search: Search, start: Values, move: Move) -> list[Tried]:
    """Those that differ from `start` only in these numbers and their followers."""
    places = {knob.place for knob in move}
    kept = [k for k in start if k not in move and places.isdisjoint(k.below)]
    return [
        tried
        for tried in search.tried
        if tried.is_rejected
        and tried.values.keys() == {*start, *move}
        and all(tried.values[knob] == start[knob] for knob in kept)
    ]


def _fails(search: Search, values: Values) -> bool:
    tried = search.tried.get(values)
    return bool(tried and tried.failures)


def moved(
    search: Search, start: Values, move: Move, factor: float, is_at_edge: bool = False
) -> Values:
    """Round values. A burn-in falls with its count, and a split point follows it."""
    values: dict[Knob, Number] = dict(start)

    def put(knob: Knob, by: float) -> float:
        old = start.get(knob, knob.value)
        values[knob] = ranges.nearest_round(knob, old * by, search.is_cure)
        if is_at_edge and ranges.is_count(knob):
            values[knob] = ranges.round_up(knob, old * by)
        return values[knob] / old

    for knob, direction in move.items():
        share = put(knob, factor**direction)
        for follower in ranges.followers(knob, start, search.bench.knobs):
            if share < 1 or follower.is_size:
                put(follower, share)
    return ranges.changed(values)


def held_back(search: Search) -> list[Knob]:
    """The counts of which a deeper cut would have paid, but was rejected."""
    rejected = [tried.values for tried in search.tried if tried.is_rejected]
    best = search.best.values
    return [
        knob
        for knob in counts(search)
        if any(
            each.get(knob, math.inf) < best.get(knob, knob.value) for each in rejected
        )
    ]


def _has_more_to_gain(search: Search, share: float = 1 - _FURTHER_STEP) -> bool:
    return min(share, 1 - _FURTHER_STEP) * search.best.cost >= search.step


def counts(search: Search) -> list[Knob]:
    counts = filter(is_free_count, search.bench.knobs)
    return sorted(counts, key=lambda knob: (-_promise(search, knob), -knob.value))


def _promise(search: Search, knob: Knob) -> float:
    """A name for work counts most, then a large value, then a line that takes time."""
    is_limit = knob.is_added and not knob.is_size
    by_name = 2 if not knob.is_candidate else 1.5 if is_limit else 1
    by_value = min(1.0, math.log10(max(knob.value, 2)) / _DIGITS_OF_LARGE_VALUE)
    by_line = 1 + round(search.bench.profile.lines.get(knob.where, 0.0), 1) / 2
    return by_name * by_value * by_line
