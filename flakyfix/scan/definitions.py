"""What each top-level statement of a module defines, and which names it mentions."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from flakyfix.config.pytest_names import PytestNames
from flakyfix.core.syntax import Function, last_name, root_of
from flakyfix.probe.reach.mentions import (
    IMPORTERS,
    RUNS_TEXT,
    filled_by,
    lines_of,
    without_main_guard,
)

# Defined by a statement whose effect cannot be tied to a name, as `setattr(...)` is.
EVERYTHING = "*"

_DOTTED_NAME = re.compile(r"\.*[^\W\d]\w*(?:\.\w+)*")
_NAME_LIST = re.compile(r"[\w., ]+")
# pytest acts on these names although no test mentions them.
_AUTOMATIC_NAME = re.compile(r"pytest_.*|pytestmark|(?i:set_?up|tear_?down).*")


@dataclass(frozen=True)
class Import:
    name: str  # as it is bound in the importing file, or `*`
    origin: str  # dotted, with the leading dots of a relative import


@dataclass
class Definition:
    """One top-level statement, with all the code that is nested in it."""

    lines: range
    defines: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)  # objects that it modifies in place
    mentions: set[str] = field(default_factory=set)  # dotted names
    # Parameters and words in strings. They may name a fixture or a module.
    words: set[str] = field(default_factory=set)
    calls_at_import: set[str] = field(default_factory=set)  # decorators too
    fixture_names: set[str] = field(default_factory=set)
    is_automatic: bool = False  # a test, a hook or an autouse fixture
    computes_import: bool = False
    computes_fixture: bool = False


@dataclass(frozen=True)
class Outline:
    definitions: list[Definition]
    imports: list[Import]  # those inside functions too
    plugins: set[str]  # the modules in `pytest_plugins`


def outline(tree: ast.Module, names: PytestNames) -> Outline:
    definitions = [
        _definition(node, names)
        for node in without_main_guard(tree.body)
        if not isinstance(node, ast.Import | ast.ImportFrom)
    ]
    plugins: set[str] = set()
    for definition in definitions:
        if "pytest_plugins" in definition.defines | definition.changes:
            plugins |= definition.words
    return Outline(definitions, list(_imports(tree)), plugins)


def _imports(tree: ast.Module) -> Iterator[Import]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                if alias.asname:
                    yield Import(alias.asname, alias.name)
                else:
                    package = alias.name.partition(".")[0]
                    yield Import(package, package)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            for alias in node.names:
                if alias.name == "*":
                    yield Import("*", module)
                elif node.module:
                    yield Import(alias.asname or alias.name, f"{module}.{alias.name}")
                else:
                    yield Import(alias.asname or alias.name, module + alias.name)


def _definition(statement: ast.stmt, names: PytestNames) -> Definition:
    definition = Definition(lines_of(statement))
    _read_mentions(statement, definition)
    for node in _run_at_import(statement):
        _read_binding(node, definition, names)
    if any(map(_AUTOMATIC_NAME.fullmatch, definition.defines)):
        definition.is_automatic = True
    for name in definition.defines:
        if names.is_function(name) or names.is_class(name):
            definition.is_automatic = True
    return definition


def _run_at_import(statement: ast.stmt) -> Iterator[ast.AST]:
    """The statement's nodes, without the insides of functions and classes."""
    pending: list[ast.AST] = [statement]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Function | ast.ClassDef):
            pending += node.decorator_list
        elif not isinstance(node, ast.Lambda):
            pending += ast.iter_child_nodes(node)


def _read_binding(node: ast.AST, definition: Definition, names: PytestNames) -> None:
    """Note what one node that runs at import leaves behind."""
    if isinstance(node, Function | ast.ClassDef):
        definition.defines.add(node.name)
        definition.calls_at_import.update(map(root_of, node.decorator_list))
    if isinstance(node, ast.ClassDef):
        # A subclass of TestCase is collected whatever its name is.
        methods = [child.name for child in node.body if isinstance(child, Function)]
        bases = " ".join(map(ast.unparse, node.bases))
        if "Test" in bases or any(map(names.is_function, methods)):
            definition.is_automatic = True
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        definition.defines.add(node.id)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        definition.defines.add(root_of(filled_by(node.value)) or EVERYTHING)
    elif isinstance(node, ast.Attribute | ast.Subscript):
        if isinstance(node.ctx, ast.Store):
            definition.defines.add(root_of(node) or EVERYTHING)
    elif isinstance(node, ast.Call):
        _read_fixture_options(node, definition)
        if isinstance(node.func, ast.Name):
            definition.calls_at_import.add(node.func.id)


def _read_fixture_options(call: ast.Call, definition: Definition) -> None:
    for keyword in call.keywords:
        constant = getattr(keyword.value, "value", None)
        if keyword.arg == "autouse" and constant is not False:
            definition.is_automatic = True
        elif keyword.arg == "name" and isinstance(constant, str):
            definition.fixture_names.add(constant)


def _read_mentions(statement: ast.stmt, definition: Definition) -> None:
    texts: list[str] = []
    pending: list[ast.AST] = [statement]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(
            node.ctx, ast.Store
        ):
            definition.changes.add(root_of(node))
        dotted = _dotted(node)
        if dotted:
            definition.mentions.add(dotted)
            continue
        if isinstance(node, ast.arg):
            definition.words.add(node.arg)
        elif isinstance(node, ast.Global):
            definition.changes.update(node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            texts.append(node.value)
        elif isinstance(node, ast.Call):
            _read_call(node, definition)
        pending += ast.iter_child_nodes(node)
    runs_text = not definition.mentions.isdisjoint(RUNS_TEXT)
    for text in texts:
        if runs_text or ">>>" in text:
            definition.mentions.update(_DOTTED_NAME.findall(text))
            definition.words.update(_DOTTED_NAME.findall(text))
        elif _NAME_LIST.fullmatch(text):
            definition.words.update(_DOTTED_NAME.findall(text))


def _read_call(call: ast.Call, definition: Definition) -> None:
    definition.changes.add(root_of(filled_by(call)))
    callee = last_name(call)
    is_spelled_out = len(call.args) == 1 and isinstance(call.args[0], ast.Constant)
    if callee == "getfixturevalue" and not is_spelled_out:
        definition.computes_fixture = True
    elif callee in IMPORTERS and not is_spelled_out:
        definition.computes_import = True


def _dotted(node: ast.AST) -> str:
    """`a.b.c` for that expression. Empty for any other kind."""
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        return ".".join([node.id, *reversed(attributes)])
    return ""
