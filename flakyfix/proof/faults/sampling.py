"""Chooses the faults that suit a change and its tests."""

import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

from flakyfix.core.requests import Fault, FaultKind
from flakyfix.core.syntax import parsed
from flakyfix.core.trials import Case
from flakyfix.probe.protocol import MOST_HITS
from flakyfix.proof.change import Change
from flakyfix.proof.faults import library
from flakyfix.proof.faults.calls import Call, calls_in
from flakyfix.proof.faults.library import Line, Term

Biasable = Term | Call

# Slight and gross errors alternate, so that a few faults hold some of each.
_FACTORS = (1.05, 0.5, 1.2, 0.99, 1.5, 0.9, 1.02)
_FACTORS_FOR_A_TERM = 3
_SHARE_THAT_NEEDS_SCALE = 0.25
_GROSS_BIAS = 100.0
_GROSS_TERMS = 4  # of the library, and as many of the test's calls
_LIBRARY_TERMS_BEFORE_CALLS = 5


def unreadable_files(change: Change, case: Case) -> list[str]:
    """Code that the test runs, and that this Python cannot parse."""
    paths = dict.fromkeys(path for path, *_ in change.baseline(case).look.arcs)
    sources = (path for path in paths if path.endswith(".py"))
    return [path for path in sources if library.is_unreadable(path, change.suite.read)]


def of_library(change: Change, cases: Sequence[Case], count: int) -> list[Fault]:
    """In random order, one to a line at first. Busy lines come sooner."""
    before: Counter[Line] = Counter()
    after: Counter[Line] = Counter()
    for case in cases:
        before.update(library.hits(change.baseline(case).look))
        after.update(library.hits(change.committed[case]))
    generator = random.Random(change.settings.seed)
    # A line that no longer runs is a matter for the guard on branches.
    terms = library.terms({k: before[k] for k in before if after[k]}, change.suite.read)
    generator.shuffle(terms)
    taken: Counter[tuple[Line, FaultKind]] = Counter()
    ranks = {}
    for term in terms:
        weight = (1 + math.log10(before[term.line])) ** 2
        ranks[term] = taken[term.line, term.kind], generator.expovariate(weight)
        taken[term.line, term.kind] += 1
    terms.sort(key=ranks.__getitem__)

    def of_kind(kind: FaultKind) -> list[Term]:
        return [term for term in terms if term.kind is kind and not term.is_result]

    # A loop that goes round as often as before has lost nothing by the change.
    scale = [
        term.broken()
        for term in of_kind(FaultKind.SCALE)
        if not term.is_loop or not before[term.line] == after[term.line] < MOST_HITS
    ][: math.ceil(_SHARE_THAT_NEEDS_SCALE * count)]
    # Where there are few terms, each gets further factors in turn.
    numeric = (
        term.times(_FACTORS[(position + shift) % len(_FACTORS)])
        for shift in range(_FACTORS_FOR_A_TERM)
        for position, term in enumerate(of_kind(FaultKind.NUMERIC))
    )
    structure = map(Term.broken, of_kind(FaultKind.STRUCTURE))
    mixed = filter(None, chain.from_iterable(zip_longest(numeric, structure)))
    return list(dict.fromkeys(islice(chain(scale, mixed), count)))


def gross(change: Change, case: Case) -> list[Fault]:
    """Results that are far off, to tell a loose test from one that checks nothing."""
    results = _library_terms(change, case)[:_GROSS_TERMS]
    faults = [term.plus(_GROSS_BIAS) for term in results]
    for call, factor in zip(
        _calls(change, case)[:_GROSS_TERMS], _FACTORS, strict=False
    ):
        faults += [call.plus(_GROSS_BIAS), call.shortened(), call.times(factor)]
    return faults


def terms_to_bias(change: Change, case: Case) -> Iterator[Biasable]:
    """Those nearest to the assertions first."""
    terms = _library_terms(change, case)
    yield from terms[:_LIBRARY_TERMS_BEFORE_CALLS]
    yield from _calls(change, case)
    yield from terms[_LIBRARY_TERMS_BEFORE_CALLS:]


def _library_terms(change: Change, case: Case) -> list[Term]:
    """Results first, then the least busy, then the outermost.

    Arcs come in the order of their first use, and an outer function returns last.
    """
    look = change.baseline(case).look
    hits = library.hits(look)
    files = list(dict.fromkeys(path for path, *_ in look.arcs))
    left_at = {(path, start): at for at, (path, start, _, _) in enumerate(look.arcs)}

    def distance(term: Term) -> tuple[bool, int, int, int]:
        line = term.line
        return (
            not term.is_result,
            hits[line],
            files.index(line[0]),
            -left_at.get(line, 0),
        )

    kept = library.hits(change.committed[case])
    terms = library.terms({k: hits[k] for k in hits if kept[k]}, change.suite.read)
    ordered = sorted((term for term in terms if term.is_biasable), key=distance)
    return list({(t.line, t.offset, t.source): t for t in ordered}.values())


def _calls(change: Change, case: Case) -> list[Call]:
    """In the functions of test code that assert, or that spell a changed number."""
    lines: dict[str, set[int]] = {}
    for text in change.baseline(case).look.reached.values():
        path, _, line = text.partition(": ")[0].rpartition(":")
        lines.setdefault(path, set()).add(int(line))
    for knob in change.values:
        lines.setdefault(knob.path, set()).add(knob.line)
    names = {knob.name for knob in change.values}
    calls: list[Call] = []
    for path, own in lines.items():
        tree = parsed(path, change.suite.read)
        if tree:
            calls += calls_in(tree, path, own, names)
    return calls
