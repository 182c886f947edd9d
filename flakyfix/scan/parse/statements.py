"""Walks a file's blocks, functions and classes, and cuts it into scopes."""

from collections.abc import Sequence

import libcst as cst

from flakyfix.core.source import Source, Unreadable, too_deep
from flakyfix.scan.facts import (
    NO_INDEX,
    Facts,
    Flag,
    Loop,
    Role,
    Scope,
    ScopeKind,
    Slot,
    first_part,
    last_part,
)
from flakyfix.scan.parse import directives
from flakyfix.scan.parse.calls import expectation
from flakyfix.scan.parse.cursor import Cursor
from flakyfix.scan.parse.expressions import HANDLERS
from flakyfix.scan.parse.loops import walk_iterable
from flakyfix.scan.parse.nodes import callee_of, dotted
from flakyfix.scan.parse.simple_statements import SimpleStatements
from flakyfix.scan.parse.slots import inside
from flakyfix.scan.parse.walker import Walker

# libcst's messages can list every token that it expected.
_MAX_REASON_LENGTH = 200
# A small statement stands directly in a block of one line, as in `if a: b()`.
_SCOPED = (cst.FunctionDef, cst.ClassDef, cst.BaseSmallStatement)


def read_facts(data: bytes) -> Facts:
    """The facts of one file. If it cannot be read, they hold nothing but the error."""
    try:
        return _read(Source(data))
    except Unreadable as error:
        return Facts(error=error.args)


def _read(source: Source) -> Facts:
    try:
        return _FileReader(source).read(cst.parse_module(source.text))
    except RecursionError:
        raise too_deep(None) from None
    except (cst.ParserSyntaxError, cst.CSTValidationError) as error:
        reason, _, _ = str(getattr(error, "message", error)).partition("\n")
        message = f"libcst cannot read it: {reason[:_MAX_REASON_LENGTH]}"
        line = getattr(error, "raw_line", None)
        raise Unreadable(line, "unsupported-syntax", message) from None


class _FileReader:
    """One walk over one module."""

    def __init__(self, source: Source) -> None:
        self._facts = Facts(directives=directives.find(source.text))
        # The lines of the scopes come from `ast`, in the order in which they are met.
        self._spans = source.spans()
        self._walker = Walker(Cursor(source), HANDLERS)
        self._simple = SimpleStatements(self._walker, self._facts)
        self._owner = NO_INDEX
        self._is_script = False

    def read(self, module: cst.Module) -> Facts:
        # The first scope takes the heads of module-level `if`, `for` and `with`.
        self._facts.scopes.append(self._walker.scope)
        self._block(module.body, Slot(Role.OTHER))
        for scope in self._facts.scopes:
            scope.fields_read = sorted(set(scope.fields_read))
        return self._facts

    @property
    def _is_in_function(self) -> bool:
        return self._simple.local_names is not None

    def _block(self, statements: Sequence[cst.CSTNode], slot: Slot) -> None:
        for node in statements:
            if type(node) is cst.SimpleStatementLine:
                for statement in node.body:
                    self._scoped(statement, slot)
            elif isinstance(node, _SCOPED):
                self._scoped(node, slot)
            else:
                self._compound(node, slot)

    def _branch(self, statements: Sequence[cst.CSTNode], slot: Slot) -> None:
        """Walk a block that may not run."""
        self._walker.branch_depth += 1
        self._block(statements, slot)
        self._walker.branch_depth -= 1

    def _scoped(self, node: cst.CSTNode, slot: Slot) -> None:
        """Walk a statement that is a scope of its own, unless it is in a function."""
        outer = self._walker.scope
        if not self._is_in_function:
            self._open_scope()
        if type(node) is cst.ClassDef:
            self._class(node, slot)
        elif type(node) is not cst.FunctionDef:
            self._simple.walk(node, slot)
        elif self._is_in_function:
            self._nested_function(node, slot)
        else:
            self._function(node, slot)
        self._walker.scope = outer

    def _open_scope(self) -> None:
        kind = ScopeKind.SCRIPT if self._is_script else ScopeKind.STATEMENT
        first, last = next(self._spans)
        self._walker.scope = Scope(kind, first, last, self._owner)
        self._facts.scopes.append(self._walker.scope)

    def _function(self, node: cst.FunctionDef, slot: Slot) -> None:
        walker = self._walker
        scope = walker.scope
        _declare_function(scope, node)
        self._function_header(node, slot)

        # The header is evaluated outside, where no local name hides a global one.
        references = scope.references
        scope.references = {}
        outer_depth = walker.branch_depth
        walker.branch_depth = 0
        # `self.x` has to stay among the references, since it leads to class members.
        local_names = {each.name.value for each in _parameters(node)} - {"self", "cls"}
        self._simple.local_names = local_names
        self._block(node.body.body, slot)
        self._simple.local_names = None
        walker.branch_depth = outer_depth

        # Only now are all local names known.
        for name, count in scope.references.items():
            if first_part(name) not in local_names:
                references[name] = references.get(name, 0) + count
        scope.references = references

    def _nested_function(self, node: cst.FunctionDef, slot: Slot) -> None:
        self._walker.scope.inner[node.name.value] = _positional_names(node)
        self._simple.bind(node.name.value, slot)
        slot = inside(slot, flags=Flag.INNER)
        self._function_header(node, slot)
        self._branch(node.body.body, slot)

    def _function_header(self, node: cst.FunctionDef, slot: Slot) -> None:
        walker = self._walker
        self._decorators(node, slot)
        for parameter in _parameters(node):
            if parameter.annotation is not None:
                walker.walk(parameter.annotation.annotation, slot)
            if parameter.default is not None:
                default = inside(slot, Role.DEFAULT, parameter.name.value)
                walker.walk(parameter.default, default)
        if node.returns is not None:
            walker.walk(node.returns.annotation, slot)

    def _decorators(self, node: cst.FunctionDef | cst.ClassDef, slot: Slot) -> None:
        for decorator in node.decorators:
            self._walker.walk(decorator.decorator, slot)
        self._walker.walk(node.type_parameters, slot)

    def _class(self, node: cst.ClassDef, slot: Slot) -> None:
        outer_owner = self._owner
        if self._is_in_function:
            slot = inside(slot, flags=Flag.INNER)
        else:
            scope = self._walker.scope
            _declare(scope, ScopeKind.CLASS, node)
            scope.bases = [dotted(base.value) or "?" for base in node.bases]
            self._owner = len(self._facts.scopes) - 1
        self._decorators(node, slot)
        for argument in (*node.bases, *node.keywords):
            # A reference to a base would reach all its members, even overridden ones.
            if self._is_in_function or not dotted(argument.value):
                self._walker.walk(argument.value, slot)
        self._block(node.body.body, slot)
        self._owner = outer_owner

    def _compound(self, node: cst.CSTNode, slot: Slot) -> None:
        if type(node) is cst.For:
            self._for(node, slot)
        elif type(node) is cst.If or type(node) is cst.While:
            self._if_or_while(node, slot)
        elif type(node) is cst.With:
            self._with(node, slot)
        else:  # try, match, else and their parts
            for child in node.children:
                if isinstance(child, cst.BaseSuite):
                    self._branch(child.body, slot)
                elif isinstance(child, cst.BaseExpression):
                    self._walker.walk(child, slot)
                else:
                    self._compound(child, slot)

    def _for(self, node: cst.For, slot: Slot) -> None:
        scope = self._walker.scope
        self._simple.walk_target(node.target, slot)
        # Take an index now, before the loops in the body take theirs.
        loop = len(scope.loops)
        scope.loops.append(Loop(0, 0))
        walk_iterable(self._walker, node.target, node.iter, slot, loop)
        first_call = len(scope.calls)
        self._branch(node.body.body, slot)
        scope.loops[loop] = Loop(first_call, len(scope.calls))
        if node.orelse is not None:
            self._branch([node.orelse], slot)

    def _if_or_while(self, node: cst.If | cst.While, slot: Slot) -> None:
        if type(node) is cst.While:
            self._walker.walk(node.test, inside(slot, Role.BOUND))
        else:
            self._walker.walk(node.test, slot)
        was_script = self._is_script
        if type(node.test) is cst.Comparison and dotted(node.test.left) == "__name__":
            self._is_script = True
        self._branch(node.body.body, slot)
        self._is_script = was_script
        if node.orelse is not None:
            self._branch([node.orelse], slot)

    def _with(self, node: cst.With, slot: Slot) -> None:
        for item in node.items:
            manager = item.item
            self._walker.walk(manager, slot)
            if type(manager) is cst.Call and (
                flags := expectation(callee_of(manager.func))
            ):
                slot = inside(slot, flags=flags)
            if item.asname is not None:
                self._simple.walk_target(item.asname.name, slot)
        self._block(node.body.body, slot)


def _declare(
    scope: Scope, kind: ScopeKind, node: cst.FunctionDef | cst.ClassDef
) -> None:
    scope.kind = kind
    scope.name = node.name.value
    scope.binds = [scope.name]
    for decorator in node.decorators:
        applied = decorator.decorator
        if type(applied) is cst.Call:
            applied = applied.func
        scope.decorators.append(dotted(applied))


def _declare_function(scope: Scope, node: cst.FunctionDef) -> None:
    _declare(scope, ScopeKind.FUNCTION, node)
    given = node.params
    scope.parameters = _positional_names(node)
    scope.positional_only = len(given.posonly_params)
    scope.keyword_only = [each.name.value for each in given.kwonly_params]
    if given.star_kwarg is not None:
        scope.var_keyword = given.star_kwarg.name.value
    scope.defaults = [each.name.value for each in _parameters(node) if each.default]
    if any(last_part(name).endswith("fixture") for name in scope.decorators):
        scope.fixture = scope.name


def _positional_names(node: cst.FunctionDef) -> list[str]:
    given = node.params
    return [each.name.value for each in (*given.posonly_params, *given.params)]


def _parameters(node: cst.FunctionDef) -> list[cst.Param]:
    """All of them, in source order."""
    given = node.params
    positional = (*given.posonly_params, *given.params)
    parts = (*positional, given.star_arg, *given.kwonly_params, given.star_kwarg)
    return [part for part in parts if type(part) is cst.Param]
