"""Walks libcst expressions in source order, and notes where each number and name goes."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import libcst as cst

from flakyfix.scan.facts import Flag, Loop, Scope, Slot, last_part
from flakyfix.scan.literals import Cursor, evaluate, string_value

INHERITED = Flag.RAISES | Flag.INNER
_OPTION_VALUE = r"(\d[\d_]*(?:\.\d*)?(?:[eE][-+]?\d+)?|\.\d+)"
_OPTION = re.compile(
    rf"(?:(?<![^\s\"'])--?([A-Za-z][\w.-]*)[= ]|(?<=[\"'])([A-Za-z][\w.]*)=){_OPTION_VALUE}(?=[\s\"'])"
)
_COUNTERS = ("range", "trange", "xrange")
_LOOP_WRAPPERS = ("tqdm", "enumerate", "reversed", "list", "progress_bar")


def dotted(node: cst.CSTNode) -> str:
    """`a.b.c` as text; empty for anything but a chain of names."""
    if type(node) is cst.Name:
        return node.value
    if type(node) is cst.Attribute:
        return (base := dotted(node.value)) and f"{base}.{node.attr.value}"
    return ""


def key_of(node: cst.Subscript) -> str | None:
    index = node.slice[0].slice
    return string_value(index.value) if type(index) is cst.Index else None


def apart(slot: Slot, role: str = "other", label: str = "", flags: int = 0) -> Slot:
    """A new slot inside the code of `slot`."""
    return _plain_slot(role, label, slot.flags & INHERITED | flags)


@lru_cache(maxsize=1024)
def _plain_slot(role: str, label: str, flags: int) -> Slot:
    return Slot(role, label, flags=flags)


class Expressions:
    """Has its own dispatch because a CSTVisitor, which rebuilds every node, takes five times as long."""

    def __init__(
        self, cursor: Cursor, call: Callable[["Expressions", cst.Call, Slot], None]
    ) -> None:
        self.cursor = cursor
        self._walk_call = call
        self.scope = Scope("statement", 0, 0)
        self.assertions = 0
        self.conditional = 0

    def walk(self, node: cst.CSTNode | None, slot: Slot) -> None:
        if handler := _HANDLERS.get(type(node)):
            handler(self, node, slot)
        elif isinstance(node, cst.BaseString):
            for name in re.findall(
                r"(?<![\w.])[^\W\d][\w.]*",
                self.cursor.skip_template(node).partition("{")[2],
            ):
                self.name(name, apart(slot))
        elif node is not None:
            for child in node.children:
                self.walk(child, apart(slot))

    def name(self, name: str, slot: Slot) -> None:
        if name not in ("True", "False", "None"):
            self.scope.references[name] = self.scope.references.get(name, 0) + 1
            self.scope.uses.setdefault(name, []).append(slot)

    def items(self, elements: Sequence[cst.BaseElement | cst.Arg], slot: Slot) -> None:
        option = None
        for index, element in enumerate(elements):
            if not option or not self.option_value(option, element.value, slot):
                self.walk(
                    element.value,
                    Slot(*slot[:4], (*slot.path, index), len(elements), slot.flags),
                )
            option = string_value(element.value)

    def option_value(self, option: str, node: cst.BaseExpression, slot: Slot) -> bool:
        """Take `node` if it is the `"10"` or `str(10)` after `"--epochs"`."""
        if not re.fullmatch(r"--?[A-Za-z][\w.-]*", option):
            return False
        named = apart(slot, "option", option.lstrip("-"), slot.flags & Flag.CHECKED)
        if (
            type(node) is cst.Call
            and dotted(node.func) == "str"
            and len(node.args) == 1
        ):
            self.walk(node.args[0].value, named)
            return True
        if type(node) is cst.SimpleString and re.fullmatch(
            _OPTION_VALUE, node.raw_value
        ):
            self._digits(
                self.cursor.skip(node.value) + node.value.index(node.raw_value),
                node.raw_value,
                named,
            )
            return True
        return False

    def iterate(
        self,
        target: cst.BaseExpression,
        iterable: cst.BaseExpression,
        slot: Slot,
        loop: int,
    ) -> None:
        """The head of a loop, after its target."""
        inner = iterable
        while (
            type(inner) is cst.Call
            and last_part(dotted(inner.func)) in _LOOP_WRAPPERS
            and inner.args
        ):
            inner = inner.args[0].value
        if (
            type(inner) is cst.Call
            and last_part(dotted(inner.func)) in _COUNTERS
            and inner.args
        ):
            self._count(
                iterable, inner, apart(slot, "loop", dotted(target))._replace(call=loop)
            )
        elif type(iterable) in (cst.List, cst.Tuple, cst.Name):
            names = (
                [dotted(item.value) for item in target.elements]
                if type(target) is cst.Tuple
                else [dotted(target)]
            )
            self.walk(iterable, apart(slot, "table", ",".join(names)))
        else:
            self.walk(iterable, apart(slot))

    def _count(self, node: cst.BaseExpression, counter: cst.Call, slot: Slot) -> None:
        assert isinstance(node, cst.Call)
        positionals = sum(argument.keyword is None for argument in node.args)
        for index, argument in enumerate(node.args):
            if node is not counter and index == 0:
                self._count(argument.value, counter, slot)
            else:
                is_stop = (
                    node is counter
                    and index == min(positionals, 2) - 1
                    and positionals < 3
                )
                self.walk(argument.value, slot if is_stop else apart(slot))

    def _attribute(self, node: cst.Attribute, slot: Slot) -> None:
        self.scope.fields_read.append(node.attr.value)
        if name := dotted(node):
            self.name(name, slot)
        else:
            self.walk(node.value, apart(slot))

    def _constant(self, node: cst.BaseExpression, slot: Slot) -> bool:
        if (value := evaluate(node)) is None:
            return False
        if literal := self.cursor.constant(node, value):
            self.scope.numbers.append((literal, slot))
        return True

    def _number(self, node: cst.Integer | cst.Float, slot: Slot) -> None:
        if not self._constant(node, slot):
            self.cursor.skip(node.value)

    def _string(self, node: cst.SimpleString, slot: Slot) -> None:
        start = self.cursor.skip(node.value)
        if (
            slot.role != "other"
            and len(node.value) < 2000
            and ("--" in node.value or slot.path)
        ):
            for found in _OPTION.finditer(node.value):
                named = apart(
                    slot, "option", found[1] or found[2], slot.flags & Flag.CHECKED
                )
                self._digits(start + found.start(3), found[3], named)

    def _strings(self, node: cst.BaseExpression, slot: Slot) -> None:
        while type(node) is cst.ConcatenatedString:
            self.walk(node.left, slot)
            node = node.right
        self.walk(node, slot)

    def _digits(self, start: int, text: str, slot: Slot) -> None:
        digits = text.replace("_", "")
        if (
            len(text) < 20
            and text.isascii()
            and (value := int(digits) if digits.isdigit() else float(digits)) < 1e18
        ):
            self.scope.numbers.append((self.cursor.literal(start, text, value), slot))

    def _binary(self, node: cst.BinaryOperation, slot: Slot) -> None:
        if self._constant(node, slot):
            return
        kind = type(node.operator)
        if kind is cst.BitOr and type(node.right) is cst.Dict:
            self._note_overrides([dotted(node.left)], node.right)
        flags = slot.flags | Flag.ARITHMETIC | (Flag.SUMMED if kind is cst.Add else 0)
        self.walk(node.left, Slot(*slot[:6], flags))
        self.walk(
            node.right,
            Slot(
                *slot[:6],
                flags | (Flag.DIVISOR if kind in (cst.Divide, cst.FloorDivide) else 0),
            ),
        )

    def _unary(self, node: cst.UnaryOperation, slot: Slot) -> None:
        if not self._constant(node, slot):
            self.walk(node.expression, Slot(*slot[:6], slot.flags | Flag.ARITHMETIC))

    def _comparison(self, node: cst.Comparison, slot: Slot) -> None:
        first = node.comparisons[0]
        operands = [node.left, *(target.comparator for target in node.comparisons)]
        flags = slot.flags & Flag.CHECKED | (
            Flag.EQUAL if type(first.operator) in (cst.Equal, cst.NotEqual) else 0
        )
        bounds_loop = slot.role == "bound" and type(first.operator) in (
            cst.LessThan,
            cst.LessThanEqual,
        )
        for index, operand in enumerate(operands):
            role = "bound" if bounds_loop and index == 1 else "compare"
            self.walk(
                operand, apart(slot, role, subject(operands[0 if index else 1]), flags)
            )

    def _call(self, node: cst.Call, slot: Slot) -> None:
        if not self._constant(node, slot):
            self._walk_call(self, node, slot)

    def _either(self, node: cst.BooleanOperation, slot: Slot) -> None:
        self.walk(node.left, slot)
        self.walk(node.right, slot)

    def _choice(self, node: cst.IfExp, slot: Slot) -> None:
        self.walk(node.body, slot)
        self.walk(node.test, apart(slot))
        self.walk(node.orelse, slot)

    def _subscript(self, node: cst.Subscript, slot: Slot) -> None:
        self.walk(node.value, apart(slot))
        if key := key_of(node):
            self.scope.fields_read.append(key)
        for element in node.slice:
            part = element.slice
            if type(part) is cst.Slice:
                for label, bound in (
                    ("lower", part.lower),
                    ("upper", part.upper),
                    ("step", part.step),
                ):
                    self.walk(bound, apart(slot, "slice", label))
            elif type(part) is cst.Index:
                self.walk(part.value, apart(slot, "index"))

    def _dict(self, node: cst.Dict, slot: Slot) -> None:
        self._note_overrides([], node)
        for element in node.elements:
            key = None
            if type(element) is cst.DictElement:
                key = string_value(element.key)
                self.walk(element.key, apart(slot))
            self.walk(element.value, entry(slot, key) if key else apart(slot))

    def _note_overrides(self, bases: list[str], node: cst.Dict) -> None:
        for element in node.elements:
            if type(element) is not cst.DictElement:
                bases = [*bases, dotted(element.value)]
            elif key := string_value(element.key):
                for base in bases:
                    self.override(base, key)

    def override(self, variable: str, field: str) -> None:
        is_untouched = all(
            slot.role == "target" for slot in self.scope.uses.get(variable, ())
        )
        if variable and is_untouched and not self.conditional:
            self.scope.overrides.append((variable, field))

    def _lambda(self, node: cst.Lambda, slot: Slot) -> None:
        for parameter in (
            *node.params.posonly_params,
            *node.params.params,
            *node.params.kwonly_params,
        ):
            self.walk(
                parameter.default,
                apart(slot, "default", parameter.name.value, Flag.INNER),
            )
        self.walk(node.body, apart(slot))

    def _comprehension(self, node: cst.ListComp | cst.DictComp, slot: Slot) -> None:
        first_call, loop = len(self.scope.calls), len(self.scope.loops)
        self.scope.loops.append(Loop(first_call, first_call, False))
        for part in (
            (node.key, node.value) if isinstance(node, cst.DictComp) else (node.elt,)
        ):
            self.walk(part, apart(slot, flags=slot.flags & Flag.CHECKED))
        self.scope.loops[loop] = Loop(first_call, len(self.scope.calls), False)
        clause: cst.CompFor | None = node.for_in
        while clause:
            if type(clause.target) is not cst.Name:
                self.walk(clause.target, apart(slot))
            self.iterate(clause.target, clause.iter, slot, loop)
            for condition in clause.ifs:
                self.walk(condition.test, apart(slot))
            clause = clause.inner_for_in


_HANDLERS: dict[type, Callable[[Expressions, Any, Slot], object]] = {
    cst.Name: lambda walker, node, slot: walker.name(node.value, slot),
    cst.Attribute: Expressions._attribute,
    cst.Integer: Expressions._number,
    cst.Float: Expressions._number,
    cst.Imaginary: lambda walker, node, slot: walker.cursor.skip(node.value),
    cst.SimpleString: Expressions._string,
    cst.ConcatenatedString: Expressions._strings,
    cst.Call: Expressions._call,
    cst.BinaryOperation: Expressions._binary,
    cst.UnaryOperation: Expressions._unary,
    cst.BooleanOperation: Expressions._either,
    cst.Comparison: Expressions._comparison,
    cst.IfExp: Expressions._choice,
    cst.Subscript: Expressions._subscript,
    cst.Dict: Expressions._dict,
    cst.Lambda: Expressions._lambda,
    **dict.fromkeys(
        (cst.List, cst.Tuple, cst.Set),
        lambda walker, node, slot: walker.items(node.elements, slot),
    ),
    **dict.fromkeys(
        (cst.ListComp, cst.SetComp, cst.GeneratorExp, cst.DictComp),
        Expressions._comprehension,
    ),
}


def entry(slot: Slot, key: str) -> Slot:
    """The slot of a value in the dict that fills `slot`."""
    kept = slot.flags & (Flag.CHECKED | Flag.EQUAL | Flag.CASE)
    if slot.role == "assignment" and "expect" in slot.label.lower():
        kept |= Flag.CHECKED
    return apart(slot, "entry", key, kept)


def subject(node: cst.CSTNode) -> str:
    """What an operand speaks of: `len` for `len(x)`, `shape` for `x.shape[0]`."""
    if type(node) is cst.Call:
        return subject(node.func)
    if type(node) is cst.Subscript:
        return key_of(node) or subject(node.value)
    return node.attr.value if type(node) is cst.Attribute else dotted(node)
