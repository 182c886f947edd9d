"""Checks on libcst's tree that spliced bytes did what was meant, and nothing more.

An edit may replace a constant, replace digits in a string, add keyword arguments to
a call, or put a subscript after an expression.
"""

import ast
import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import libcst as cst

from flakyfix.core.edits import Edit, apply
from flakyfix.core.errors import UnintendedEdit
from flakyfix.edits.keyword import SEPARATOR
from flakyfix.scan.parse.nodes import code_of, evaluate
from flakyfix.scan.source import Source, Unreadable

_NUMBER_IN_STRING = re.compile(r"((?<![\w.])\.?\d[\d_.]*(?:[eE][-+]?\d+)?)")

# The old and the new text of one change. The old one is empty for an addition.
_Change = tuple[str, str]


def check_edits(source: bytes, edits: Sequence[Edit]) -> None:
    """Raise unless the trees before and after differ in exactly these edits."""
    if not edits:
        return
    path = edits[0].path
    try:
        before = cst.parse_module(Source(source).text)
        after = cst.parse_module(Source(apply(source, edits)).text)
        observed = Counter(_changes(before, after))
    except (Unreadable, cst.ParserSyntaxError, UnintendedEdit) as error:
        raise UnintendedEdit(f"The edits break {path}: {error}") from error
    intended = Counter(_intended(edits))
    if observed != intended:
        raise UnintendedEdit(
            f"The edits of {path} were to change {sorted(intended.elements())}, "
            f"but they change {sorted(observed.elements())}."
        )


def adds_only(before: str, after: str, addition: str) -> bool:
    """Whether `after` is `before` with one more argument or statement, however wrapped.

    It is the check for a structural edit, which `check_edits` would refuse.
    """
    try:
        module = cst.parse_module(after)
    except cst.ParserSyntaxError:
        return False
    meant = ast.dump(ast.parse(before))
    for node in _arguments_and_assignments(module):
        if module.code_for_node(node).rstrip(", \t\n") == addition:
            without = cst.ensure_type(module.deep_remove(node), cst.Module)
            if ast.dump(ast.parse(without.code)) == meant:
                return True
    return False


def _arguments_and_assignments(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """`libcst.matchers` could find them, but takes longer to import than libcst."""
    if isinstance(node, cst.Arg | cst.Assign):
        yield node
    for child in node.children:
        yield from _arguments_and_assignments(child)


def _intended(edits: Sequence[Edit]) -> Iterator[_Change]:
    for edit in edits:
        if edit.old == edit.new:
            continue
        if edit.old and edit.new.startswith(edit.old + b"["):
            yield "", edit.new.removeprefix(edit.old).decode()
            continue
        if edit.old:
            yield edit.old.decode(), edit.new.decode()
            continue
        # One insertion can hold several arguments.
        for added in edit.new.decode().removeprefix(SEPARATOR).split(SEPARATOR):
            yield "", added


def _changes(old: object, new: object) -> Iterator[_Change]:
    """How two nodes, or two values of a node's field, differ."""
    if isinstance(old, cst.CSTNode) and isinstance(new, cst.CSTNode):
        yield from _node_changes(old, new)
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple):
        if len(old) != len(new):
            raise UnintendedEdit("code was added or removed")
        for old_item, new_item in zip(old, new, strict=True):
            yield from _changes(old_item, new_item)
    elif old != new:
        raise UnintendedEdit(f"{old!r} became {new!r}")


def _node_changes(old: cst.CSTNode, new: cst.CSTNode) -> Iterator[_Change]:
    if isinstance(old, cst.BaseExpression) and isinstance(new, cst.BaseExpression):
        if evaluate(old) is not None and evaluate(new) is not None:
            if not old.deep_equals(new):
                yield code_of(old), code_of(new)
            return
        if isinstance(new, cst.Subscript) and old.deep_equals(new.value):
            yield "", "[" + code_of(new).rpartition("[")[2]
            return
    if isinstance(old, cst.SimpleString) and isinstance(new, cst.SimpleString):
        yield from _string_changes(old.value, new.value)
        return
    if isinstance(old, cst.Call) and isinstance(new, cst.Call):
        added = _added_keywords(old, new)
        for argument in added:
            yield "", _keyword_text(argument)
        new = _without(new, added)
    if type(old) is not type(new):
        raise UnintendedEdit(f"{type(old).__name__} became {type(new).__name__}")
    for field in dataclasses.fields(old):
        yield from _changes(getattr(old, field.name), getattr(new, field.name))


def _string_changes(old: str, new: str) -> Iterator[_Change]:
    """The numbers that differ in a string such as `"train --epochs 10"`."""
    # Text and numbers alternate in these lists.
    old_parts = _NUMBER_IN_STRING.split(old)
    new_parts = _NUMBER_IN_STRING.split(new)
    if old_parts[::2] != new_parts[::2]:
        raise UnintendedEdit(f"{old} became {new}")
    for old_number, new_number in zip(old_parts[1::2], new_parts[1::2], strict=True):
        if old_number != new_number:
            yield old_number, new_number


def _added_keywords(old: cst.Call, new: cst.Call) -> list[cst.Arg]:
    names = {argument.keyword.value for argument in old.args if argument.keyword}
    return [a for a in new.args if a.keyword and a.keyword.value not in names]


def _keyword_text(argument: cst.Arg) -> str:
    if argument.keyword is None or evaluate(argument.value) is None:
        raise UnintendedEdit("an added argument is not a keyword with a number")
    return f"{argument.keyword.value}={code_of(argument.value)}"


def _without(call: cst.Call, added: Sequence[cst.Arg]) -> cst.Call:
    """The call as it was before these arguments were added."""
    kept: list[cst.Arg] = []
    for argument in call.args:
        if argument not in added:
            kept.append(argument)
        elif kept:
            # The comma or comment that followed the old argument now follows this one.
            kept[-1] = kept[-1].with_changes(
                comma=argument.comma, whitespace_after_arg=argument.whitespace_after_arg
            )
    return call.with_changes(args=kept)
