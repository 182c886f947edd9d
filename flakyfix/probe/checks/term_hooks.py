"""Rewrites one condition, so that each of its terms reports to the hooks."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Sequence

from ..rewriting import COMPARISONS, copied, hook_call, last_name
from . import conditions, roles, traits
from .bindings import Bindings
from .terms import IN_ALL, WHOLE, Position, Term, within

# Enough to recognise an assertion in a report, which also gives its line.
_LONGEST_TEXT = 160
# A name that is read, and is neither called nor a keyword.
_VARIABLE = re.compile(r"(?<![\w.])[A-Za-z_][\w.]*(?![\w.(=])")
_NUMBER = re.compile(r"(?:int\(|float\()?[\d.][\d.e+* -]*\)?")
# Applied in order, these take out of a text all that one of our edits can change.
_EDITABLE = (
    (re.compile(r"(?<![\w.])\d[\d_.]*(e[-+]?\d+)?"), "#"),
    (re.compile(r"int\(#\)|#( \*\*? #)+"), "#"),
    (re.compile(r", \w+=#(?=[,)])|\[:#\]"), ""),
    (re.compile(r"\(\w+=#(, |(?=\)))"), "("),
)


class TermRewriter:
    """Rewrites the conditions of one scope. It copies them, and changes no node."""

    def __init__(
        self, path: str, name: str, scope: Bindings, aliases: conditions.Aliases
    ) -> None:
        self.scope = scope
        # The names that conditions read, and whose stores have to report too.
        self.names_read: list[str] = []
        self._path = path
        self._name = name
        self.aliases = aliases
        self._uses: Counter[str] = Counter()

    def term(self, node: ast.expr, text: str, position: Position = WHOLE) -> Term:
        """The id has no line and no number in it, so that it survives edits."""
        shape = _VARIABLE.sub(self._as_number, text)
        for pattern, replacement in _EDITABLE:
            shape = pattern.sub(replacement, shape)
        self._uses[shape] += 1
        return Term(
            id=f"{self._path}::{self._name}: {shape} {self._uses[shape]}",
            where=f"{self._path}:{node.lineno}",
            text=text[:_LONGEST_TEXT],
            position=position,
        )

    def _as_number(self, found: re.Match[str]) -> str:
        """An edit may put a number, a local or a column in place of such a name."""
        name = found[0]
        head, _, attribute = name.rpartition(".")
        is_of_class = head in ("self", "cls") or head.startswith("Test")
        if attribute.isupper() or is_of_class:
            return "#"
        owner = self.scope.owner_of(name)
        if owner is None:
            return name
        values = [ast.unparse(value) for value in owner.sources.get(name, ())]
        if values and all(map(_NUMBER.fullmatch, values)):
            return "#"
        decorators = map(ast.unparse, getattr(owner.node, "decorator_list", ()))
        if owner.is_given(name) and any("parametrize(" in each for each in decorators):
            return "#"
        return name

    def call_term(self, call: ast.Call, position: Position = WHOLE) -> Term:
        """For a call that may compare its first two arguments."""
        term = self.term(call, ast.unparse(call), position)
        operands = call.args[:2]
        if len(operands) == 2:
            left, right = operands
            term = self._with_sides(term, left, right, roles.bound_is_left(left, right))
        elif isinstance(call.func, ast.Attribute):
            operands = [call.func.value, *operands]
        term = self._with_operands(term, operands)
        if roles.CLOSENESS.fullmatch(last_name(call.func)):
            term = term._replace(fixed=traits.has_fixed_bound(call, self.scope))
        return term

    def key(self, name: str) -> str:
        """Under which the hooks keep the origin of a name's value."""
        return f"{self._path}::{self._name}: {name}"

    def condition(self, node: ast.expr, position: Position = WHOLE) -> ast.expr:
        parts = conditions.parts_of(node, self.aliases)
        if parts is None:
            return self._leaf(node, position)
        rewritten: dict[ast.AST, ast.AST] = {}
        for part, inner in parts:
            rewritten[part] = self.condition(part, within(position, inner))
        result = copied(node, rewritten)
        if isinstance(node, ast.BoolOp) and isinstance(result, ast.BoolOp):
            self._report_skipped(node, result, within(position, parts[0][1]))
        return result

    def _report_skipped(
        self, original: ast.BoolOp, rewritten: ast.BoolOp, position: Position
    ) -> None:
        """In `a < 1 or b < limit`, `limit` weakens the test even if it is not used."""
        bounded = [
            index
            for index, value in enumerate(original.values)
            if not all(map(traits.is_exact, self._leaves(value)))
        ]
        for index in bounded[1:]:
            value = original.values[index]
            if all(map(self._cannot_loosen, self._leaves(value))):
                continue
            name = self.term(value, f"else {ast.unparse(value)}").id
            values = rewritten.values
            first = bounded[0]
            values[first] = hook_call("may_skip", value, name, position, values[first])
            values[index] = hook_call("not_skipped", value, name, values[index])

    def _leaves(self, node: ast.expr) -> list[ast.expr]:
        return [leaf for leaf, _ in conditions.terms_of(node, self.aliases)]

    def _cannot_loosen(self, leaf: ast.expr) -> bool:
        return traits.is_exact(leaf) or traits.has_fixed_bound(leaf, self.scope)

    def _leaf(self, node: ast.expr, position: Position) -> ast.expr:
        if isinstance(node, ast.Compare):
            if all(type(operator) in COMPARISONS for operator in node.ops):
                return self._comparison(node, position)
        elif isinstance(node, ast.Call):
            return self._call(node, position)
        term = self.term(node, ast.unparse(node), position)
        term = self._with_operands(term, [node])
        value = copied(node, {})
        if isinstance(node, ast.Name) and self.scope.stores(node.id):
            self.names_read.append(node.id)
            return hook_call("named", node, tuple(term), self.key(node.id), value)
        if traits.is_exact(node):
            return hook_call("exact", node, tuple(term), value)
        return hook_call("other", node, tuple(term), value)

    def _call(self, node: ast.Call, position: Position) -> ast.expr:
        term = tuple(self.call_term(node, position))
        call = copied(node, {})
        is_map = isinstance(node.func, ast.Name) and node.func.id == "map"
        if is_map and node.args and not isinstance(node.args[0], ast.Starred):
            call.args[0] = hook_call("mapped", node, term, call.args[0])
            return call
        call.func = hook_call("calling", node, term, call.func)
        for index, argument in enumerate(call.args):
            if isinstance(argument, ast.Starred):
                argument.value = hook_call("given", node, term, argument.value)
            else:
                call.args[index] = hook_call("given", node, term, argument)
        for keyword in call.keywords:
            keyword.value = hook_call("given", node, term, keyword.value)
        return hook_call("called", node, term, call)

    def _comparison(self, node: ast.Compare, position: Position) -> ast.expr:
        """A chain such as `a < b < c` becomes `a < b and b < c`."""
        is_chain = len(node.ops) > 1
        if is_chain:
            position = within(position, IN_ALL)
        operands = [node.left, *node.comparators]
        links = []
        for index, operator in enumerate(node.ops):
            left, right = operands[index : index + 2]
            link = ast.Compare(left, [operator], [right])
            term = self.term(node, ast.unparse(link), position)
            bound_first = index == 0 if is_chain else roles.bound_is_left(left, right)
            term = self._with_sides(term, left, right, bound_first)
            term = self._with_operands(term, [left, right])
            term = term._replace(fixed=traits.has_fixed_bound(link, self.scope))
            # The operand that two links share is evaluated only once.
            first, second = copied(left, {}), copied(right, {})
            if index > 0:
                first = hook_call("middle", node)
            is_continued = index + 1 < len(node.ops)
            name = COMPARISONS[type(operator)].__name__
            arguments = (tuple(term), name, first, second, is_continued)
            links.append(hook_call("compare", node, *arguments))
        if is_chain:
            return ast.copy_location(ast.BoolOp(ast.And(), links), node)
        return links[0]

    def _with_sides(
        self, term: Term, left: ast.expr, right: ast.expr, bound_first: bool
    ) -> Term:
        value, bound = (right, left) if bound_first else (left, right)
        return term._replace(
            role=traits.role(value, self.scope),
            bound_first=bound_first,
            compares_sizes=traits.compares_sizes(value, bound, self.scope),
        )

    def _with_operands(self, term: Term, operands: Sequence[ast.expr]) -> Term:
        return term._replace(
            hides_bound=traits.hides_bound(operands, self.scope),
            volatile=traits.is_volatile(operands, self.scope),
        )
