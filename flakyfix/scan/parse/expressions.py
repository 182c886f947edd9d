"""How each type of expression is walked: which slot each of its parts goes to."""

import libcst as cst

from flakyfix.scan import constants
from flakyfix.scan.facts import Flag, Loop, Role, Slot
from flakyfix.scan.parse.calls import walk_call
from flakyfix.scan.parse.lookups import walk_looked_up
from flakyfix.scan.parse.loops import walk_iterable
from flakyfix.scan.parse.nodes import dotted, evaluate, key_of, string_value, subject
from flakyfix.scan.parse.slots import entry, inside, option, with_flags
from flakyfix.scan.parse.walker import Handler, Walker

_PROPORTIONAL = (cst.Multiply, cst.Divide, cst.FloorDivide)
_COUNTING_CALLS = ("len", "int", "size", "numel", "prod")


def _name(walker: Walker, node: cst.Name, slot: Slot) -> None:
    walker.note_name(node.value, slot)


def _attribute(walker: Walker, node: cst.Attribute, slot: Slot) -> None:
    walker.scope.fields_read.append(node.attr.value)
    name = dotted(node)
    if name:
        walker.note_name(name, slot)
    else:
        walker.walk(node.value, inside(slot))


def _take_constant(walker: Walker, node: cst.BaseExpression, slot: Slot) -> bool:
    """Note `node` as one number if it is a constant, and say whether it is."""
    value = evaluate(node)
    if value is None:
        return False
    literal = walker.cursor.constant(node, value)
    if literal is not None:
        walker.note_number(literal, slot)
    return True


def _number(walker: Walker, node: cst.Integer | cst.Float, slot: Slot) -> None:
    if not _take_constant(walker, node, slot):  # imaginary or infinite
        walker.cursor.skip(node.value)


def _string(walker: Walker, node: cst.SimpleString, slot: Slot) -> None:
    start = walker.cursor.skip(node.value)
    # `-n 5` and `steps=5` are only taken for options in a list of arguments.
    may_be_command = "--" in node.value or slot.path
    if may_be_command and slot.role is not Role.OTHER:
        for found in constants.options_in(node.value):
            named = option(slot, found.name)
            walker.note_digits(start + found.start, found.digits, named)


def _adjacent_strings(walker: Walker, node: cst.BaseExpression, slot: Slot) -> None:
    # A loop, because there may be too many to recurse.
    while type(node) is cst.ConcatenatedString:
        walker.walk(node.left, slot)
        node = node.right
    walker.walk(node, slot)


def _binary(walker: Walker, node: cst.BinaryOperation, slot: Slot) -> None:
    if _take_constant(walker, node, slot):
        return
    operator = type(node.operator)
    if operator is cst.BitOr and type(node.right) is cst.Dict:
        _note_overrides(walker, node.right, [dotted(node.left)])
    operand = with_flags(slot, Flag.ARITHMETIC, removed=Flag.FACTOR)
    if operator in _PROPORTIONAL and not _scales_result(node):
        operand = with_flags(operand, Flag.FACTOR)
    elif operator is cst.Add:
        operand = with_flags(operand, Flag.SUMMED)
    walker.walk(node.left, operand)
    if operator is cst.Divide or operator is cst.FloorDivide:
        operand = with_flags(operand, Flag.DIVISOR, removed=Flag.FACTOR)
    if operator is cst.Multiply and type(node.left) is cst.List:
        operand = inside(slot, Role.LENGTH, slot.label, operand.flags)
    walker.walk(node.right, operand)


def _scales_result(node: cst.BinaryOperation) -> bool:
    """`randn(3) * 50` scales values, unlike `50 * len(data)` and `50 * dim`."""
    for operand in (node.left, node.right):
        if type(operand) is cst.Call and subject(operand) not in _COUNTING_CALLS:
            return True
    return False


def _unary(walker: Walker, node: cst.UnaryOperation, slot: Slot) -> None:
    if not _take_constant(walker, node, slot):
        walker.walk(node.expression, with_flags(slot, Flag.ARITHMETIC))


def _comparison(walker: Walker, node: cst.Comparison, slot: Slot) -> None:
    first, *chained = node.comparisons
    operator = type(first.operator)
    flags = slot.flags & Flag.CHECKED
    if operator in (cst.Equal, cst.NotEqual):
        flags |= Flag.EQUAL
    walker.walk(node.left, inside(slot, Role.COMPARE, subject(first.comparator), flags))

    left = subject(node.left)
    role = Role.COMPARE
    if slot.role is Role.BOUND and operator in (cst.LessThan, cst.LessThanEqual):
        role = Role.BOUND  # the 2000 of `while step < 2000`
    walker.walk(first.comparator, inside(slot, role, left, flags))
    for later in chained:
        walker.walk(later.comparator, inside(slot, Role.COMPARE, left, flags))


def _call(walker: Walker, node: cst.Call, slot: Slot) -> None:
    if not _take_constant(walker, node, slot):
        walk_call(walker, node, slot)


def _boolean(walker: Walker, node: cst.BooleanOperation, slot: Slot) -> None:
    walker.walk(node.left, slot)
    walker.walk(node.right, slot)


def _conditional(walker: Walker, node: cst.IfExp, slot: Slot) -> None:
    walker.walk(node.body, slot)
    walker.walk(node.test, inside(slot))
    walker.walk(node.orelse, slot)


def _subscript(walker: Walker, node: cst.Subscript, slot: Slot) -> None:
    first = node.slice[0].slice
    if len(node.slice) == 1 and type(first) is cst.Index:
        walk_looked_up(walker, node.value, first.value, slot)
    else:
        walker.walk(node.value, inside(slot))
    key = key_of(node)
    if key:
        walker.scope.fields_read.append(key)
    for element in node.slice:
        part = element.slice
        if type(part) is cst.Slice:
            walker.walk(part.lower, inside(slot, Role.SLICE, "lower"))
            walker.walk(part.upper, inside(slot, Role.SLICE, "upper"))
            walker.walk(part.step, inside(slot, Role.SLICE, "step"))
        elif type(part) is cst.Index:
            walker.walk(part.value, inside(slot, Role.INDEX))


def _sequence(walker: Walker, node: cst.List | cst.Tuple | cst.Set, slot: Slot) -> None:
    walker.walk_items(node.elements, slot)


def _dict(walker: Walker, node: cst.Dict, slot: Slot) -> None:
    _note_overrides(walker, node, [])
    for element in node.elements:
        value_slot = inside(slot)
        if type(element) is cst.DictElement:
            walker.walk(element.key, inside(slot))
            value_slot = entry(slot, string_value(element.key))
        walker.walk(element.value, value_slot)


def _note_overrides(walker: Walker, node: cst.Dict, bases: list[str]) -> None:
    """In `{**base, "steps": 5}` and `base | {"steps": 5}`, a key hides the base's."""
    for element in node.elements:
        if type(element) is not cst.DictElement:
            bases = [*bases, dotted(element.value)]
            continue
        key = string_value(element.key)
        if key:
            for base in bases:
                walker.note_override(base, key)


def _lambda(walker: Walker, node: cst.Lambda, slot: Slot) -> None:
    given = node.params
    for parameter in (*given.posonly_params, *given.params, *given.kwonly_params):
        default = inside(slot, Role.DEFAULT, parameter.name.value, Flag.INNER)
        walker.walk(parameter.default, default)
    walker.walk(node.body, inside(slot))


def _comprehension(
    walker: Walker, node: cst.ListComp | cst.DictComp, slot: Slot
) -> None:
    scope = walker.scope
    # Loops in the body come later in `scope.loops`, so this one takes its index now.
    loop = len(scope.loops)
    first_call = len(scope.calls)
    scope.loops.append(Loop(first_call, first_call))
    body = inside(slot, flags=slot.flags & Flag.CHECKED)
    if isinstance(node, cst.DictComp):
        walker.walk(node.key, body)
        walker.walk(node.value, body)
    else:
        walker.walk(node.elt, body)
    scope.loops[loop] = Loop(first_call, len(scope.calls))

    clause: cst.CompFor | None = node.for_in
    while clause is not None:
        if type(clause.target) is not cst.Name:
            walker.walk(clause.target, inside(slot))
        walk_iterable(walker, clause.target, clause.iter, slot, loop)
        for condition in clause.ifs:
            walker.walk(condition.test, inside(slot))
        clause = clause.inner_for_in


HANDLERS: dict[type, Handler] = {
    cst.Name: _name,
    cst.Attribute: _attribute,
    cst.Integer: _number,
    cst.Float: _number,
    cst.Imaginary: _number,
    cst.SimpleString: _string,
    cst.ConcatenatedString: _adjacent_strings,
    cst.Call: _call,
    cst.BinaryOperation: _binary,
    cst.UnaryOperation: _unary,
    cst.BooleanOperation: _boolean,
    cst.Comparison: _comparison,
    cst.IfExp: _conditional,
    cst.Subscript: _subscript,
    cst.List: _sequence,
    cst.Tuple: _sequence,
    cst.Set: _sequence,
    cst.Dict: _dict,
    cst.Lambda: _lambda,
    cst.ListComp: _comprehension,
    cst.SetComp: _comprehension,
    cst.GeneratorExp: _comprehension,
    cst.DictComp: _comprehension,
}
