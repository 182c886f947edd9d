"""Walks what a `for` loop or a comprehension iterates over."""

import libcst as cst

from flakyfix.scan.facts import Role, Slot, last_part
from flakyfix.scan.parse.lookups import is_dict_view
from flakyfix.scan.parse.nodes import dotted, target_names
from flakyfix.scan.parse.slots import inside
from flakyfix.scan.parse.walker import Walker

_COUNTERS = ("range", "trange", "xrange")
# These iterate over their first argument.
_WRAPPERS = ("tqdm", "enumerate", "reversed", "list", "progress_bar")
# The position of `stop` in range(stop) and range(start, stop). With a step as well,
# `stop` is not the number of turns.
_STOP_POSITION = {1: 0, 2: 1}


def walk_iterable(
    walker: Walker,
    target: cst.BaseExpression,
    iterable: cst.BaseExpression,
    slot: Slot,
    loop: int,
) -> None:
    """`loop` is the loop's index in `Scope.loops`."""
    counter = _counter_in(iterable)
    if counter is not None:
        count = inside(slot, Role.LOOP, dotted(target))._replace(call=loop)
        _walk_counted(walker, iterable, counter, count)
    elif type(iterable) in (cst.List, cst.Tuple, cst.Name) or is_dict_view(iterable):
        walker.walk(iterable, inside(slot, Role.TABLE, target_names(target)))
    else:
        walker.walk(iterable, inside(slot))


def _counter_in(node: cst.BaseExpression) -> cst.Call | None:
    """The `range(...)` in `tqdm(enumerate(range(...)))` and the like."""
    while type(node) is cst.Call and node.args:
        verb = last_part(dotted(node.func))
        if verb in _COUNTERS:
            return node
        if verb not in _WRAPPERS:
            break
        node = node.args[0].value
    return None


def _walk_counted(
    walker: Walker, call: cst.BaseExpression, counter: cst.Call, count: Slot
) -> None:
    """Walk `counter` and the wrappers around it. Its stop goes to the slot `count`."""
    assert isinstance(call, cst.Call)
    if call is not counter:
        wrapped, *others = call.args
        _walk_counted(walker, wrapped.value, counter, count)
        for argument in others:
            walker.walk(argument.value, inside(count))
        return
    positionals = sum(argument.keyword is None for argument in call.args)
    for index, argument in enumerate(call.args):
        if index == _STOP_POSITION.get(positionals):
            walker.walk(argument.value, count)
        else:
            walker.walk(argument.value, inside(count))
