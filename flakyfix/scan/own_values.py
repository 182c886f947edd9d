"""Replaces a shared module constant or class attribute in the body of one test."""

import ast
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from flakyfix.core.knobs import Knob
from flakyfix.core.sites import Site
from flakyfix.core.source import Source, span_of
from flakyfix.core.syntax import Function
from flakyfix.edits.buffer import VALUE, Unclean
from flakyfix.edits.rewrite import Rewrite, names_in
from flakyfix.scan.facts import Flag, Scope, first_part, last_part
from flakyfix.scan.files import Files
from flakyfix.scan.link.reach import Reach

_ONE_TOKEN = re.compile(r"[\w.]+(?:[eE][-+]\d+)?")
# In these, `5 * 1000` binds as a name does.
_TAKE_ANY_EXPRESSION = (ast.Call, ast.keyword, ast.Assign, ast.Dict, ast.List)


def own_value(
    knob: Knob, constant: Scope, test: str, reach: Reach, files: Files
) -> Site | None:
    """The number in place of a single use, or else a local for all the uses."""
    function = reach.tests[test].function
    if reach.tests_of(function) != (test,):
        return None
    if not _is_plain_constant(knob, constant, files):
        return None
    names = _names_in_test(constant, test, reach)
    if not names or _may_come_another_way(constant, test, reach):
        return None
    source = files.read(function.path)
    for write in (_write_number, _write_local):
        with suppress(Unclean):
            rewrite = Rewrite(function.path, source, function.span, knob)
            uses = _uses(rewrite, names, function, reach)
            write(rewrite, uses, knob)
            return rewrite.site(uses[0])
    return None


def _is_plain_constant(knob: Knob, constant: Scope, files: Files) -> bool:
    """Whether the statement is `NAME = NUMBER`, and no function rebinds NAME."""
    if len(constant.binds) != 1:
        return False
    [name] = constant.binds
    source = Source(files.read(constant.path))
    is_whole_value = False
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Global) and name in node.names:
            return False
        if not isinstance(node, ast.Assign | ast.AnnAssign) or node.value is None:
            continue
        if node.lineno == constant.first:
            spelled = ast.get_source_segment(source.text, node.value)
            is_whole_value = spelled == knob.text
    return is_whole_value


def _names_in_test(constant: Scope, test: str, reach: Reach) -> list[str]:
    """What the test calls the constant. Nothing if other code of its run reads it."""
    _, _, classes, function = reach.tests[test]
    instance = classes[-1] if classes else None
    names = []
    for reader, name in reach.references.readers(constant):
        if reader not in reach.scopes[test]:
            continue
        meanings = list(reach.program.resolve(reader, name, instance))
        if reader is not function or meanings != [constant]:
            return []
        if "." in name and last_part(name) not in constant.binds:
            return []  # such as `STEPS.bit_length`
        if any(slot.flags & Flag.RAISES for slot in function.uses.get(name, ())):
            return []
        names.append(name)
    return names


def _may_come_another_way(constant: Scope, test: str, reach: Reach) -> bool:
    """Whether code may read or set the constant without a name that resolves to it."""
    [name] = constant.binds
    _, _, classes, function = reach.tests[test]
    scopes = reach.scopes[test]
    if any(name in scope.fields_set for scope in scopes if scope is not constant):
        return True
    owner = reach.program.owner(constant)
    if owner is None:
        return False
    if any(map(reach.program.has_unknown_base, (owner, *classes))):
        return True
    # Whoever is handed the object or its class may read any attribute.
    holders = {"self", "cls", owner.name}
    if any(holders & each.references.keys() for each in scopes if each.is_function):
        return True
    return any(name in each.fields_read for each in scopes if each is not function)


def _uses(
    rewrite: Rewrite, names: Collection[str], function: Scope, reach: Reach
) -> list[ast.expr]:
    """Each mention of `names`, in order. All must be plain reads in the test's body."""
    uses: list[ast.expr] = [
        node
        for node in rewrite.body_nodes()
        if isinstance(node, ast.Name | ast.Attribute)
        and isinstance(node.ctx, ast.Load)
        and ast.unparse(node) in names
    ]
    # The scope's count includes decorators and defaults, and leaves out locals.
    if len(uses) != sum(function.references[name] for name in names):
        raise Unclean
    facts = reach.program.files[function.path]
    if any(facts.is_directed(use.lineno, use.lineno) for use in uses):
        raise Unclean
    mentions = list(names_in(rewrite.tree))
    for head in set(map(first_part, names)):
        replaced = sum(first_part(ast.unparse(use)) == head for use in uses)
        if head in facts.imports and mentions.count(head) == replaced + 1:
            raise Unclean  # the import would be left unused
    return sorted(uses, key=rewrite.start)


def _write_number(rewrite: Rewrite, uses: Sequence[ast.expr], knob: Knob) -> None:
    use, *others = uses
    parent = rewrite.parents[use]
    if others or isinstance(parent, ast.FormattedValue):
        raise Unclean
    takes_any = isinstance(parent, _TAKE_ANY_EXPRESSION)
    if not takes_any and not _ONE_TOKEN.fullmatch(knob.text):
        raise Unclean
    rewrite.replace(use, VALUE)


def _write_local(rewrite: Rewrite, uses: Sequence[ast.expr], knob: Knob) -> None:
    """It goes above the first statement that uses it, and that statement's comment."""
    name = rewrite.free_name(last_part(ast.unparse(uses[0])))
    body = rewrite.function.body
    statement = next(each for each in body if uses[0] in ast.walk(each))
    if not rewrite.starts_line(statement):
        raise Unclean
    indent = rewrite.indent(statement.lineno)
    line, _ = span_of(statement)
    while rewrite.line(line - 1).startswith(f"{indent}#"):
        line -= 1
    assignment = f"{indent}{name} = {VALUE}\n"
    if isinstance(statement, Function | ast.ClassDef):
        assignment += "\n"
    rewrite.insert(rewrite.line_start(line), assignment)
    for use in uses:
        rewrite.replace(use, name)
