"""A cut number stays on its side of the numbers that it meets.

Vectorised code takes no branch that would show a lost block or threshold. Crossing one
is no witness, so the loop prefers a milder cut, and asks only if there is none.
"""

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from flakyfix.core.findings import lacks_evidence, passes
from flakyfix.core.knobs import Knob
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.trials import Case
from flakyfix.proof import sources
from flakyfix.proof.change import Change, Findings, Guard
from flakyfix.proof.guards import positions
from flakyfix.scan.names import Names

# Code compares all sorts of things with 0, 1 and 2, and halves them.
_LEAST_CONSTANT = 3
# A number that falls with the cut does so in proportion, give or take this factor.
_SLACK_OF_PROPORTION = 1.3


class Crossing(NamedTuple):
    case: Case
    question: Remark
    share: float  # of the old value, above which a cut would not cross; or 0


def check(change: Change) -> Findings:
    crossing = next(crossings(change), None)
    if crossing:
        yield crossing.case, lacks_evidence(Reason.NEEDS_ANSWER, crossing.question)
    elif change.cuts and change.cases:
        yield change.cases[0], passes(remark("regime.kept"))


def crossings(change: Change) -> Iterator[Crossing]:
    for case in change.cases:
        knobs = sources.open_cuts(change, case)
        if knobs:
            yield from _in_library(change, case, knobs)
        for knob in knobs:
            yield from _in_test(change, case, knob)


def _in_library(change: Change, case: Case, knobs: list[Knob]) -> Iterator[Crossing]:
    """On each line that compares or divides, one operand has fallen and one has not."""
    shares = [change.values[knob] / knob.value for knob in knobs]
    after = {where: found for where, _, found in change.committed[case].operands}
    for where, divides, before in change.baseline(case).look.operands:
        now = after.get(where, {})
        for text, other in permutations(before.keys() & now.keys(), 2):
            old, new, constant = before[text], now[text], before[other]
            is_met = _LEAST_CONSTANT <= constant == now[other] and old > constant
            if not is_met or not any(follows(old, new, share) for share in shares):
                continue
            facts = {"where": where, "old": old, "new": new, "constant": constant}
            # A middle block is neither the first nor the last.
            edge = constant * (2 if divides and old > 2 * constant else 1)
            if new <= edge:
                key = "question.blocks" if divides else "question.threshold"
                yield Crossing(case, remark(key, **facts), edge / old)
            elif divides and old % constant and not new % constant:
                yield Crossing(case, remark("question.remainder", **facts), 0)


def follows(old: int, new: int, share: float) -> bool:
    """As a length does, or the area of a square. Other operands differ by chance."""
    return any(
        1 / _SLACK_OF_PROPORTION < new / (old * share**power) < _SLACK_OF_PROPORTION
        for power in (1, 2)
    )


def _in_test(change: Change, case: Case, knob: Knob) -> Iterator[Crossing]:
    """A size stays above the test's smaller sizes, and above the positions it uses."""
    lengths = change.baseline(case).look.lengths
    if not is_size(knob, lengths):
        return
    new = change.values[knob]
    facts = {"name": knob.name, "old": knob.value, "new": new}
    for other in change.knobs:
        is_other_size = is_size(other, lengths) and change.suite.reaches(other, case)
        now = change.setting.get(other, other.value)
        if is_other_size and other.value < knob.value and new <= now:
            question = remark("question.order", **facts, other=other.name, value=now)
            yield Crossing(case, question, now / knob.value)
    edited = {
        (site.path, site.line, site.value): value
        for each, value in change.setting.items()
        for site in each.sites
    }
    for path, function in sources.functions(change, case, knob):
        for line, old in positions.in_function(function, knob, Names(change.settings)):
            position = edited.get((path, line, old), old)
            if old < knob.value and new <= position:
                facts |= {"position": position, "where": f"{path}:{line}"}
                question = remark("question.position", **facts)
                yield Crossing(case, question, position / knob.value)


def is_size(knob: Knob, lengths: tuple[int, ...]) -> bool:
    """Whatever its name says, it is a size if the code was given data that long."""
    return knob.kind == "work" and (
        knob.value in lengths or (knob.is_size and not lengths)
    )


GUARD = Guard("regime", 3, check)
