"""Turns a helper's shared default into an argument of one test's own call."""

import ast
from dataclasses import replace

from flakyfix.core.knobs import Knob
from flakyfix.core.sites.keyword import KeywordSite
from flakyfix.scan.facts import Flag, Scope
from flakyfix.scan.files import Files
from flakyfix.scan.finder import Finder
from flakyfix.scan.source import Source


def narrow(finder: Finder, files: Files, knob: Knob, test_id: str) -> Knob | None:
    found, test = finder.found.get(knob.place), finder.reach.tests.get(test_id)
    if (
        not found
        or not test
        or knob.is_added
        or knob.form != "default"
        or test_id not in knob.tests
    ):
        return None
    helper, parameter, caller = found.stops[0].scope, found.field, test.function
    if not parameter.isascii() or parameter not in (
        *helper.parameters[helper.positional_only :],
        *helper.keyword_only,
    ):
        return None
    reached = finder.reach.scopes[test_id]
    mentions = [
        (scope, name)
        for scope, name in finder.reach.readers.get(helper, ())
        if scope in reached
    ]
    if (
        len(mentions) != 1
        or mentions[0][0] is not caller
        or caller is helper
        or caller.references[mentions[0][1]] != 1
    ):
        return None
    source = Source(files.read(caller.path))
    calls = [
        call
        for call in _calls(source, caller)
        if ast.unparse(call.func) == mentions[0][1]
    ]
    if len(calls) != 1 or not _takes_another(calls[0], parameter, caller, finder):
        return None
    index, prefix = _insertion(source, calls[0])
    if index is None or caller.uses[mentions[0][1]][0].flags & Flag.RAISES:
        return None
    line, column, _ = source.locate(source.index(calls[0].lineno, calls[0].col_offset))
    if any(
        each.first <= line <= each.last
        for each in finder.program.files[caller.path].directives
    ):
        return None
    return replace(
        knob,
        sites=(
            KeywordSite(
                caller.path,
                line,
                column,
                source.locate(index)[2],
                knob.text,
                knob.value,
                f"{prefix}{parameter}=",
            ),
        ),
        tests=finder.reach.tests_of(caller),
    )


def _calls(source: Source, scope: Scope) -> list[ast.Call]:
    calls = (node for node in ast.walk(source.tree) if isinstance(node, ast.Call))
    return [call for call in calls if scope.first <= call.lineno <= scope.last]


def _takes_another(
    call: ast.Call, parameter: str, caller: Scope, finder: Finder
) -> bool:
    """Whether nothing that the call unpacks can hold the same parameter."""
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return False
    for keyword in call.keywords:
        if keyword.arg is None:
            # The test's own `**kwargs` is empty, unless another test calls it or it is filled on the way.
            name = ast.unparse(keyword.value)
            slots = [
                slot
                for key, slots in caller.uses.items()
                if key.partition(".")[0] == name
                for slot in slots
            ]
            is_plain = (
                sum(slot.role != "target" for slot in slots) == 1
                and name == caller.var_keyword
            )
            callers = [scope for scope, _ in finder.reach.readers.get(caller, ())]
            passed = [
                call
                for scope in callers
                for call in scope.calls
                if call.callee.endswith(caller.name)
            ]
            if not is_plain or parameter in caller.fields_set:
                return False
            if any(call.starred or parameter in call.keywords for call in passed):
                return False
    return True


def _insertion(source: Source, call: ast.Call) -> tuple[int | None, str]:
    """Just after the last argument, so that a trailing comma or comment stays where it is."""
    close = source.index(call.end_lineno or 0, call.end_col_offset or 0) - 1
    arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    if not arguments:
        return close, ""
    end = max(
        source.index(each.end_lineno or 0, each.end_col_offset or 0)
        for each in arguments
    )
    if end > close:
        return None, ""  # a bare generator, which would need parentheses of its own
    index, in_comment = end, False
    for at in range(end, close):  # past the parentheses around the argument
        character = source.text[at]
        in_comment = (in_comment or character == "#") and character != "\n"
        if character == ")" and not in_comment:
            index = at + 1
    return index, ", "
