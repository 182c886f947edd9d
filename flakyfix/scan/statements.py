"""Turns one file into its facts, with libcst."""

import re
from collections.abc import Sequence

import libcst as cst

from flakyfix.scan import directives
from flakyfix.scan.calls import callee_of, expects_trouble, walk_call
from flakyfix.scan.expressions import Expressions, apart, dotted, key_of
from flakyfix.scan.facts import Facts, Flag, Loop, Scope, Slot, first_part, last_part
from flakyfix.scan.literals import Cursor, string_value
from flakyfix.scan.source import Source, Unreadable, too_deep


def read_facts(data: bytes) -> Facts:
    try:
        source = Source(data)
        try:
            return _Statements(source).read(cst.parse_module(source.text))
        except RecursionError:
            raise too_deep(None) from None
        except (cst.ParserSyntaxError, cst.CSTValidationError) as error:
            reason = str(getattr(error, "message", error)).partition("\n")[0][:200]
            line = getattr(error, "raw_line", None)
            raise Unreadable(
                line, "unsupported-syntax", f"libcst cannot read it: {reason}"
            ) from None
    except Unreadable as error:
        return Facts(error=error.args)


class _Statements:
    def __init__(self, source: Source) -> None:
        self._facts = Facts(directives=directives.find(source.text))
        self._spans = source.spans()
        self._walker = Expressions(Cursor(source), walk_call)
        self._locals: set[str] | None = None  # None outside functions
        self._owner = -1
        self._is_script = False

    def read(self, module: cst.Module) -> Facts:
        self._facts.scopes.append(
            self._walker.scope
        )  # takes the heads of module-level `if`, `for` and `with`
        self._block(module.body, Slot("other"))
        for scope in self._facts.scopes:
            scope.fields_read = sorted(set(scope.fields_read))
        return self._facts

    def _block(self, statements: Sequence[cst.CSTNode], slot: Slot) -> None:
        for node in statements:
            if type(node) is cst.SimpleStatementLine:
                self._block(node.body, slot)
            elif (
                type(node) is cst.FunctionDef
                or type(node) is cst.ClassDef
                or isinstance(node, cst.BaseSmallStatement)
            ):
                self._unit(node, slot)
            else:
                self._compound(node, slot)

    def _unit(
        self, node: cst.FunctionDef | cst.ClassDef | cst.BaseSmallStatement, slot: Slot
    ) -> None:
        outer = self._walker.scope
        if self._locals is None:
            self._walker.scope = Scope(
                "script" if self._is_script else "statement",
                *next(self._spans),
                self._owner,
            )
            self._facts.scopes.append(self._walker.scope)
        if type(node) is cst.FunctionDef:
            self._function(node, slot)
        elif type(node) is cst.ClassDef:
            self._class(node, slot)
        else:
            self._simple(node, slot)
        self._walker.scope = outer

    def _function(self, node: cst.FunctionDef, slot: Slot) -> None:
        walker, scope, given = self._walker, self._walker.scope, node.params
        positional = [
            parameter.name.value for parameter in (*given.posonly_params, *given.params)
        ]
        every = (
            *given.posonly_params,
            *given.params,
            given.star_arg,
            *given.kwonly_params,
            given.star_kwarg,
        )
        parameters = [parameter for parameter in every if type(parameter) is cst.Param]
        if self._locals is None:
            self._declare("function", node)
            scope.parameters, scope.positional_only = (
                positional,
                len(given.posonly_params),
            )
            scope.keyword_only = [
                parameter.name.value for parameter in given.kwonly_params
            ]
            scope.var_keyword = given.star_kwarg.name.value if given.star_kwarg else ""
            scope.defaults = [
                parameter.name.value for parameter in parameters if parameter.default
            ]
            if any(last_part(name).endswith("fixture") for name in scope.decorators):
                scope.fixture = scope.name
        else:
            scope.inner[node.name.value] = positional
            self._bind(node.name.value, slot)
            slot = apart(slot, flags=Flag.INNER)
        for part in (
            *(decorator.decorator for decorator in node.decorators),
            node.type_parameters,
        ):
            walker.walk(part, slot)
        for parameter in parameters:
            walker.walk(parameter.annotation and parameter.annotation.annotation, slot)
            walker.walk(parameter.default, apart(slot, "default", parameter.name.value))
        walker.walk(node.returns and node.returns.annotation, slot)
        if self._locals is not None:
            self._conditionally(node.body.body, slot)
            return
        # Decorators and defaults are evaluated outside, where no local name hides a global one.
        references, scope.references = scope.references, {}
        conditional, walker.conditional = walker.conditional, 0
        self._locals = {parameter.name.value for parameter in parameters} - {
            "self",
            "cls",
        }
        self._block(node.body.body, slot)
        for name, count in scope.references.items():
            if first_part(name) not in self._locals:
                references[name] = references.get(name, 0) + count
        scope.references, self._locals, walker.conditional = (
            references,
            None,
            conditional,
        )

    def _class(self, node: cst.ClassDef, slot: Slot) -> None:
        owner = self._owner
        if self._locals is None:
            self._declare("class", node)
            self._walker.scope.bases = [
                dotted(base.value) or "?" for base in node.bases
            ]
            self._owner = len(self._facts.scopes) - 1
        else:
            slot = apart(slot, flags=Flag.INNER)
        for part in (
            *(decorator.decorator for decorator in node.decorators),
            node.type_parameters,
        ):
            self._walker.walk(part, slot)
        for argument in (*node.bases, *node.keywords):
            if not dotted(argument.value) or self._locals is not None:
                self._walker.walk(argument.value, slot)
        self._block(node.body.body, slot)
        self._owner = owner

    def _declare(self, kind: str, node: cst.FunctionDef | cst.ClassDef) -> None:
        scope = self._walker.scope
        scope.kind, scope.name, scope.binds = kind, node.name.value, [node.name.value]
        for decorator in node.decorators:
            applied = decorator.decorator
            scope.decorators.append(
                dotted(applied.func if type(applied) is cst.Call else applied)
            )

    def _compound(self, node: cst.CSTNode, slot: Slot) -> None:
        walker = self._walker
        if type(node) is cst.For:
            self._target(node.target, slot)
            loop, assertions = len(walker.scope.loops), walker.assertions
            walker.scope.loops.append(Loop(0, 0, False))
            walker.iterate(node.target, node.iter, slot, loop)
            first_call = len(walker.scope.calls)
            self._conditionally(node.body.body, slot)
            walker.scope.loops[loop] = Loop(
                first_call, len(walker.scope.calls), walker.assertions > assertions
            )
            self._conditionally([node.orelse] if node.orelse else [], slot)
        elif type(node) is cst.If or type(node) is cst.While:
            walker.walk(
                node.test, apart(slot, "bound") if type(node) is cst.While else slot
            )
            was_script = self._is_script
            self._is_script |= (
                type(node.test) is cst.Comparison
                and dotted(node.test.left) == "__name__"
            )
            self._conditionally(node.body.body, slot)
            self._is_script = was_script
            self._conditionally([node.orelse] if node.orelse else [], slot)
        elif type(node) is cst.With:
            for item in node.items:
                walker.walk(item.item, slot)
                if type(item.item) is cst.Call and expects_trouble(
                    callee_of(item.item.func)
                ):
                    slot = apart(slot, flags=Flag.RAISES)
                if item.asname:
                    self._target(item.asname.name, slot)
            self._block(node.body.body, slot)
        else:  # try, match, else and their parts
            for child in node.children:
                if isinstance(child, cst.BaseSuite):
                    self._conditionally(child.body, slot)
                elif isinstance(child, cst.BaseExpression):
                    walker.walk(child, slot)
                else:
                    self._compound(child, slot)

    def _conditionally(self, statements: Sequence[cst.CSTNode], slot: Slot) -> None:
        self._walker.conditional += 1
        self._block(statements, slot)
        self._walker.conditional -= 1

    def _simple(self, node: cst.CSTNode, slot: Slot) -> None:
        walker, scope = self._walker, self._walker.scope
        if type(node) is cst.Assign:
            for target in node.targets:
                self._target(target.target, slot)
            self._assign(node.targets[-1].target, node.value, slot)
        elif type(node) is cst.AnnAssign:
            self._target(node.target, slot)
            walker.walk(node.annotation.annotation, slot)
            if node.value:
                self._assign(node.target, node.value, slot)
        elif type(node) is cst.AugAssign:
            scope.mutates.append(first_part(dotted(node.target)))
            walker.walk(node.target, slot)
            walker.walk(
                node.value,
                slot._replace(flags=slot.flags | Flag.ARITHMETIC)._replace(
                    role="update"
                ),
            )
        elif type(node) is cst.Expr:
            if type(node.value) is cst.Call:
                scope.mutates.append(
                    first_part(callee_of(node.value.func))
                    if self._locals is None
                    else ""
                )
            is_yield = type(node.value) is cst.Yield and isinstance(
                node.value.value, cst.BaseExpression
            )
            walker.walk(
                getattr(node.value, "value", None) if is_yield else node.value,
                self._result(slot, is_yield),
            )
        elif type(node) is cst.Return:
            walker.walk(node.value, self._result(slot, True))
        elif type(node) is cst.Assert:
            walker.assertions += 1
            walker.walk(node.test, apart(slot, flags=Flag.CHECKED))
            walker.walk(node.msg, slot)
        elif type(node) is cst.Import or type(node) is cst.ImportFrom:
            self._import(node)
        elif type(node) is cst.Global:
            scope.binds += [item.name.value for item in node.names]
        else:
            walker.walk(node, slot)

    def _result(self, slot: Slot, is_result: bool) -> Slot:
        return (
            apart(slot, "return", self._walker.scope.name)
            if is_result and not slot.flags & Flag.INNER
            else slot
        )

    def _target(self, node: cst.BaseExpression, slot: Slot) -> None:
        if type(node) is cst.Name:
            self._bind(node.value, slot)
        elif type(node) is cst.Tuple or type(node) is cst.List:
            for element in node.elements:
                self._target(element.value, slot)
        elif type(node) is cst.Attribute or type(node) is cst.Subscript:
            base = node.value
            while type(base) is cst.Attribute or type(base) is cst.Subscript:
                base = base.value
            self._walker.scope.mutates.append(dotted(base))
            if key := _field_name(node):
                self._walker.scope.fields_set.append(key)
                self._walker.override(dotted(base), key)
                if dotted(node.value) not in ("self", "cls"):
                    self._walker.walk(node.value, apart(slot, "target"))
                if type(node) is cst.Subscript:
                    self._walker.walk(node.slice[0].slice, slot)
            else:
                self._walker.walk(node, slot)
        else:
            self._walker.walk(node, slot)

    def _bind(self, name: str, slot: Slot) -> None:
        if self._locals is None:
            self._walker.scope.binds.append(name)
        elif not slot.flags & Flag.INNER and name not in self._walker.scope.binds[1:]:
            self._locals.add(name)

    def _assign(
        self, target: cst.BaseExpression, value: cst.BaseExpression, slot: Slot
    ) -> None:
        if isinstance(target, cst.Tuple | cst.List) and isinstance(
            value, cst.Tuple | cst.List
        ):
            parts = (*target.elements, *value.elements)
            if len(target.elements) == len(value.elements) and all(
                type(part) is cst.Element for part in parts
            ):
                for part, element in zip(target.elements, value.elements, strict=True):
                    self._assign(part.value, element.value, slot)
                return
        name = dotted(target)
        if name == "pytest_plugins":
            elements = (
                [element.value for element in value.elements]
                if isinstance(value, cst.Tuple | cst.List)
                else []
            )
            texts = [string_value(element) or "" for element in elements or [value]]
            self._facts.plugins += [
                text for text in texts if re.fullmatch(r"[\w.]+", text)
            ]
        key = _field_name(target)
        self._walker.walk(
            value,
            apart(slot, "assignment", name)
            if name
            else apart(slot, "entry" if key else "other", key),
        )

    def _import(self, node: cst.Import | cst.ImportFrom) -> None:
        package = ""
        if type(node) is cst.ImportFrom:
            package = "." * len(node.relative) + (
                f"{dotted(node.module)}." if node.module else ""
            )
        if isinstance(node.names, cst.ImportStar):
            self._facts.star_imports.append(
                package if package.endswith("..") or package == "." else package[:-1]
            )
            return
        for alias in node.names:
            origin = package + dotted(alias.name)
            name = dotted(alias.asname.name if alias.asname else alias.name)
            self._facts.imports.setdefault(name, []).append(origin)


def _field_name(node: cst.BaseExpression) -> str:
    if type(node) is cst.Subscript:
        return (len(node.slice) == 1 and key_of(node)) or ""
    return node.attr.value if type(node) is cst.Attribute else ""
