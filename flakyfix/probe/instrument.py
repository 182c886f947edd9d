"""Rewrites test code so that assertions report their operands and seeds can vary."""

from __future__ import annotations

import ast
import builtins
from dataclasses import dataclass

from . import sighting_hooks
from .checks import conditions, predicates, roles, traits, uninstrumented
from .checks.bindings import Bindings
from .checks.term_hooks import TermRewriter
from .checks.terms import NEGATED, WHOLE, Position, Term
from .rewriting import ALIAS, FUNCTIONS, Function, hook_call, is_compiler, last_name
from .seeds.seed_literals import SeedMarker


def instrument(
    source: bytes, path: str, observed_test: str | None = None
) -> ast.Module:
    """With the name of a test whose first run this is, more is reported."""
    tree = ast.parse(source, path)
    try:
        if observed_test:
            sighting_hooks.mark(tree, path, observed_test)
        _rewrite_assertions(tree, path)
        tree = SeedMarker().visit(tree)
        if observed_test:
            sighting_hooks.add_hooks(tree)
            sightings = ast.alias(
                f"{__package__}.profile.sightings", sighting_hooks.SIGHTINGS
            )
            _prepend(tree, ast.Import([sightings]))
        ast.fix_missing_locations(tree)
    except RecursionError:
        if observed_test:  # its hooks nest deeper
            return instrument(source, path)
        tree = ast.parse(source, path)
        whole_file = Term(path, f"{path}:1", "code that is nested too deeply to read")
        _prepend(tree, uninstrumented.standing_report(whole_file))
    _prepend(tree, ast.Import([ast.alias(f"{__package__}.checks.hooks", ALIAS)]))
    return tree


def _prepend(tree: ast.Module, statement: ast.stmt) -> None:
    """Inserts a statement as early as Python allows."""
    index = 1 if ast.get_docstring(tree) is not None else 0
    for first in tree.body[index:]:
        if not isinstance(first, ast.ImportFrom) or first.module != "__future__":
            break
        index += 1
    tree.body.insert(index, ast.fix_missing_locations(statement))


@dataclass(frozen=True)
class _File:
    """What all the scopes of one file share."""

    path: str
    aliases: conditions.Aliases
    compiled: list[Function]  # these are left alone
    escapes: set[ast.If]


def _rewrite_assertions(tree: ast.Module, path: str) -> None:
    nodes = list(ast.walk(tree))
    aliases = conditions.aliases_of(nodes)
    compiled = uninstrumented.compiled_functions(nodes)
    escapes = conditions.escapes_from_failure(nodes, aliases)
    file = _File(path, aliases, compiled, escapes)
    module = Bindings(tree)
    _ScopeRewriter(file, (), module).rewrite()
    # Lambdas come last, so that the texts of assertions hold no hooks.
    if any(isinstance(node, ast.Lambda) for node in nodes):
        _rewrite_lambdas(tree, file, module)
    uninstrumented.report_uses(tree, path, compiled, aliases)


class _ScopeRewriter(ast.NodeTransformer):
    """Rewrites the assertions of one module, class or function."""

    def __init__(self, file: _File, names: tuple[str, ...], scope: Bindings) -> None:
        self._file = file
        self._names = names
        self._scope = scope
        self._aliases = file.aliases
        self._terms = TermRewriter(file.path, ".".join(names), scope, file.aliases)

    def rewrite(self) -> None:
        self.generic_visit(self._scope.node)
        predicates.rewrite_stores(self._terms)

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            if node not in self._file.compiled:
                names = (*self._names, node.name)
                _ScopeRewriter(self._file, names, self._scope.inner[node]).rewrite()
            return node
        if isinstance(node, ast.stmt) and conditions.is_failure(node, self._aliases):
            return _reporting_error(node)
        result: ast.AST = super().visit(node)
        return result

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        node.test = self._assertion(node.test, WHOLE)
        return _reporting_error(node)

    def visit_If(self, node: ast.If) -> ast.AST:
        """`if error > limit: fail()` is an assertion too."""
        if self._fails(node.body, node.test):
            node.test = self._assertion(node.test, NEGATED)
        elif self._fails(node.orelse, node.test) or node in self._file.escapes:
            node.test = self._assertion(node.test, WHOLE)
        return self.generic_visit(node)

    def _fails(self, block: list[ast.stmt], test: ast.expr) -> bool:
        if not block:
            return False
        if conditions.is_failure(block[-1], self._aliases):
            return True
        # Other exceptions mostly reject an argument, or are what is being tested.
        terms = conditions.terms_of(test, self._aliases)
        is_raise = isinstance(block[-1], ast.Raise)
        return is_raise and any(traits.applies_tolerance(term) for term, _ in terms)

    def _assertion(self, test: ast.expr, position: Position) -> ast.expr:
        text = ast.unparse(test)
        if position == NEGATED:
            text = ast.unparse(ast.UnaryOp(ast.Not(), test))
        term = tuple(self._terms.term(test, text, position))
        begin = hook_call("begin_assertion", test, term)
        condition = self._terms.condition(test, position)
        return hook_call("conclude", test, term, begin, condition)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        call = node.value
        if not isinstance(call, ast.Call) or not self._may_be_assertion(call):
            return self.generic_visit(node)
        term = tuple(self._terms.call_term(call))
        self.generic_visit(node)
        call.func = hook_call("watch_if_assertion", call, term, call.func)
        return node

    def _may_be_assertion(self, call: ast.Call) -> bool:
        """For a call whose result is dropped: it may be a partial, or renamed."""
        name = conditions.called_name(call, self._aliases)
        if roles.names_assertion(name):
            return False  # `visit_Call` takes it
        if roles.names_check(name):
            return bool(call.args or call.keywords)
        is_starred = any(isinstance(each, ast.Starred) for each in call.args)
        if len(call.args) + len(call.keywords) < 2 and not is_starred:
            return False
        if isinstance(call.func, ast.Attribute):
            return last_name(call.func.value) in ("self", "cls")
        return not hasattr(builtins, name)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not roles.names_assertion(conditions.called_name(node, self._aliases)):
            return self.generic_visit(node)
        term = self._terms.call_term(node)
        asserted = conditions.asserted_argument(node, self._aliases)
        if asserted is not None:
            argument, position = asserted
            begin = hook_call("begin", argument)
            condition = self._terms.condition(argument, position)
            passing = hook_call("passing", argument, term.id, begin, condition)
            node.args[node.args.index(argument)] = passing
        self.generic_visit(node)
        node.func = hook_call("watch", node, tuple(term), node.func)
        return node


def _reporting_error(statement: ast.stmt) -> ast.stmt:
    """Wraps a statement in `try: ... except: raising(); raise`."""
    at = ast.copy_location(ast.Constant(None), statement)
    report = ast.Expr(hook_call("raising", at))
    handler = ast.ExceptHandler(None, None, [report, ast.Raise(None, None)])
    return ast.copy_location(ast.Try([statement], [handler], [], []), statement)


def _rewrite_lambdas(node: ast.AST, file: _File, module: Bindings) -> None:
    """Rewrites those that return a condition, unless a compiler may get them."""
    if node in file.compiled or (isinstance(node, ast.Call) and is_compiler(node)):
        return
    if isinstance(node, ast.Lambda):
        terms = TermRewriter(
            file.path, "<lambda>", Bindings(node, module), file.aliases
        )
        if predicates.rewrite_lambda(terms, node):
            return
    for child in ast.iter_child_nodes(node):
        _rewrite_lambdas(child, file, module)
