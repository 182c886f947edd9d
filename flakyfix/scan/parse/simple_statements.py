"""Walks the statements that hold no block: assignments, assertions, imports."""

import re

import libcst as cst

from flakyfix.scan.facts import Facts, Flag, Role, Slot, first_part
from flakyfix.scan.parse.nodes import (
    callee_of,
    dotted,
    key_of,
    string_value,
    target_names,
)
from flakyfix.scan.parse.slots import inside
from flakyfix.scan.parse.walker import Walker

_MODULE_NAME = re.compile(r"[\w.]+")


class SimpleStatements:
    """Notes what each statement binds, changes and imports."""

    def __init__(self, walker: Walker, facts: Facts) -> None:
        self._walker = walker
        self._facts = facts
        # Those of the function that is being walked; None outside functions.
        self.local_names: set[str] | None = None

    def walk(self, node: cst.CSTNode, slot: Slot) -> None:
        walker = self._walker
        if type(node) is cst.Assign:
            for target in node.targets:
                self.walk_target(target.target, slot)
            self._walk_value(node.targets[-1].target, node.value, slot)
        elif type(node) is cst.Expr:
            self._walk_expression(node.value, slot)
        elif type(node) is cst.Assert:
            walker.walk(node.test, inside(slot, flags=Flag.CHECKED | Flag.ASSERTED))
            walker.walk(node.msg, slot)
        elif type(node) is cst.Return:
            walker.walk(node.value, self._result_slot(slot))
        elif type(node) is cst.AnnAssign:
            self.walk_target(node.target, slot)
            walker.walk(node.annotation.annotation, slot)
            if node.value is not None:
                self._walk_value(node.target, node.value, slot)
        elif type(node) is cst.AugAssign:
            walker.scope.mutates.append(first_part(dotted(node.target)))
            walker.walk(node.target, slot)
            walker.walk(node.value, inside(slot, Role.UPDATE, flags=Flag.ARITHMETIC))
        elif type(node) is cst.Import or type(node) is cst.ImportFrom:
            self._note_import(node)
        elif type(node) is cst.Global:
            walker.scope.binds += [item.name.value for item in node.names]
        else:
            walker.walk(node, slot)

    def walk_target(self, node: cst.BaseExpression, slot: Slot) -> None:
        """Walk what an assignment, a `for` or a `with` assigns to."""
        if type(node) is cst.Name:
            self.bind(node.value, slot)
        elif type(node) is cst.Tuple or type(node) is cst.List:
            for element in node.elements:
                self.walk_target(element.value, slot)
        elif type(node) is cst.Attribute or type(node) is cst.Subscript:
            self._walk_field_target(node, slot)
        else:
            self._walker.walk(node, slot)

    def bind(self, name: str, slot: Slot) -> None:
        scope = self._walker.scope
        if self.local_names is None:
            scope.binds.append(name)
            return
        # A function binds its own name first, and then those that it declares global.
        is_global = name in scope.binds[1:]
        if not is_global and not slot.flags & Flag.INNER:
            self.local_names.add(name)

    def _walk_expression(self, node: cst.BaseExpression, slot: Slot) -> None:
        if type(node) is cst.Call and self.local_names is None:
            # `CONFIG.update(...)` is a part of the definition of CONFIG.
            self._walker.scope.mutates.append(first_part(callee_of(node.func)))
        if type(node) is cst.Yield and isinstance(node.value, cst.BaseExpression):
            self._walker.walk(node.value, self._result_slot(slot))
        else:
            self._walker.walk(node, slot)

    def _result_slot(self, slot: Slot) -> Slot:
        if slot.flags & Flag.INNER:  # it is not the result of the scope's function
            return slot
        return inside(slot, Role.RETURN, self._walker.scope.name)

    def _walk_field_target(
        self, node: cst.Attribute | cst.Subscript, slot: Slot
    ) -> None:
        walker = self._walker
        base = node.value
        while type(base) is cst.Attribute or type(base) is cst.Subscript:
            base = base.value
        walker.scope.mutates.append(dotted(base))
        field = _field_name(node)
        if not field:
            walker.walk(node, slot)
            return
        walker.scope.fields_set.append(field)
        walker.note_override(dotted(base), field)
        # A use of bare `self` would reach every member of the class.
        if dotted(node.value) not in ("self", "cls"):
            walker.walk(node.value, inside(slot, Role.TARGET))
        if type(node) is cst.Subscript:
            walker.walk(node.slice[0].slice, slot)

    def _walk_value(
        self, target: cst.BaseExpression, value: cst.BaseExpression, slot: Slot
    ) -> None:
        pairs = _unpacked(target, value)
        if pairs:
            for inner_target, inner_value in pairs:
                self._walk_value(inner_target, inner_value, slot)
            return
        name = dotted(target)
        if name == "pytest_plugins":
            self._facts.plugins += _module_names(value)
        if name:
            self._walker.walk(value, inside(slot, Role.ASSIGNMENT, name))
        elif _field_name(target):
            self._walker.walk(value, inside(slot, Role.ENTRY, _field_name(target)))
        elif type(target) is cst.Tuple or type(target) is cst.List:
            self._walker.walk(value, inside(slot, Role.UNPACK, target_names(target)))
        else:
            self._walker.walk(value, inside(slot))

    def _note_import(self, node: cst.Import | cst.ImportFrom) -> None:
        module = ""
        prefix = ""
        if type(node) is cst.ImportFrom:
            module = prefix = "." * len(node.relative)
            if node.module is not None:
                module += dotted(node.module)
                prefix = f"{module}."
        if isinstance(node.names, cst.ImportStar):
            self._facts.star_imports.append(module)
            return
        for alias in node.names:
            name = dotted(alias.name)
            origin = prefix + name
            if alias.asname is not None:
                name = dotted(alias.asname.name)
            self._facts.imports.setdefault(name, []).append(origin)


def _unpacked(
    target: cst.BaseExpression, value: cst.BaseExpression
) -> list[tuple[cst.BaseExpression, cst.BaseExpression]]:
    """Each target of `a, b = 1, 2` with its value; empty for other assignments."""
    if type(target) is not cst.Tuple and type(target) is not cst.List:
        return []
    if type(value) is not cst.Tuple and type(value) is not cst.List:
        return []
    elements = (*target.elements, *value.elements)
    is_starred = any(type(element) is not cst.Element for element in elements)
    if is_starred or len(target.elements) != len(value.elements):
        return []
    pairs = zip(target.elements, value.elements, strict=True)
    return [(left.value, right.value) for left, right in pairs]


def _module_names(node: cst.BaseExpression) -> list[str]:
    """The strings that `pytest_plugins` is set to."""
    texts = [string_value(node)]
    if isinstance(node, cst.Tuple | cst.List):
        texts = [string_value(element.value) for element in node.elements]
    return [text for text in texts if _MODULE_NAME.fullmatch(text)]


def _field_name(node: cst.BaseExpression) -> str:
    """`steps` for `x.steps` and `x["steps"]`; else empty."""
    if type(node) is cst.Attribute:
        return node.attr.value
    if type(node) is cst.Subscript and len(node.slice) == 1:
        return key_of(node)
    return ""
