"""Whether the count of a `range` loop is an amount of work."""

import re

from flakyfix.scan.facts import Role, last_part
from flakyfix.scan.link.flow import Flow, Use
from flakyfix.scan.names import DRAWS, TRAINING, words
from flakyfix.scan.rules.randomness import is_seed
from flakyfix.scan.rules.records import Classification, rejected

# A shorter training loop checks that training runs, and not where it ends.
_MIN_TRAINING_TURNS = 5
# A turn that only samples is much cheaper than one that trains.
_MIN_SAMPLING_TURNS = 30
# With no sign of training, shorter loops mostly go through cases or build data.
_MIN_PLAIN_TURNS = 100
# A shorter loop variable is an abbreviation, such as `it`, and makes a poor name.
_MIN_UNIT_LENGTH = 4

_UNITS = re.compile(
    r"epoch|step|iter(ation)?|itr?|episode|ep|gen(eration)?|trial|round|sweep|rep(eat)?"
)
# One turn of these is a whole run, so even a few are work.
_HEAVY_UNITS = re.compile("epoch|episode")
_CHEAP_CALLS = frozenset(
    "append add str int float len format range print list write".split()
)


def classify_count(turns: int, loop: Use) -> Classification:
    """`loop` is the use of a number as the stop of a loop's `range`."""
    variable = loop.slot.label
    verbs = _verbs_in_body(loop)
    training = [verb for verb in verbs if not TRAINING.isdisjoint(words(verb))]

    if any(_UNITS.fullmatch(word) for word in words(variable)):
        is_heavy = training and _HEAVY_UNITS.search(variable)
        if is_heavy or turns >= _MIN_TRAINING_TURNS:
            reason = f"it counts the turns of a loop over {variable}"
            return Classification("work", _name_of_count(variable), reason)

    if training and turns >= _min_turns(training):
        is_work = True
    else:
        is_work = turns >= _MIN_PLAIN_TURNS and _is_busy(loop, verbs)
    if is_work:
        reason = "it counts the turns of a loop that trains or samples"
        return Classification("work", "iterations", reason)
    return rejected("its loop is short, or neither trains nor samples")


def trains_or_samples(use: Use) -> bool:
    """Whether the value counts a loop that is work at a moderate length."""
    if use.slot.role is not Role.LOOP:
        return False
    return classify_count(_MIN_SAMPLING_TURNS, use).kind is not None


def counts_seeds(use: Use, flow: Flow) -> bool:
    """Whether the value counts a loop whose variable is a seed."""
    if use.slot.role is not Role.LOOP:
        return False
    variable = use.slot.label
    if "seed" in variable.lower():
        return True
    return any(map(is_seed, flow.uses_of(use.scope, variable)))


def _verbs_in_body(loop: Use) -> list[str]:
    body = loop.scope.loops[loop.slot.call]
    calls = loop.scope.calls[body.first_call : body.end_call]
    return [last_part(call.callee) for call in calls]


def _min_turns(training_verbs: list[str]) -> int:
    if all("sample" in verb for verb in training_verbs):
        return _MIN_SAMPLING_TURNS
    return _MIN_TRAINING_TURNS


def _is_busy(loop: Use, verbs: list[str]) -> bool:
    """Whether the body draws or computes, and does not just go through an array."""
    if any(verb in DRAWS or verb == "gauss" for verb in verbs):
        return True
    slots = loop.scope.uses.get(loop.slot.label, ())
    if any(slot.role is Role.INDEX for slot in slots):
        return False
    return not _CHEAP_CALLS.issuperset(verbs)


def _name_of_count(variable: str) -> str:
    """`epochs` for `epoch` or `i_epoch`."""
    unit = variable.strip("_").removeprefix("i_")
    return "iterations" if len(unit) < _MIN_UNIT_LENGTH else f"{unit}s"
