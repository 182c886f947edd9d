"""Gives one test its own value for a default or a constant that others share."""

import ast
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from flakyfix.core.knobs import Knob
from flakyfix.core.sites import Site
from flakyfix.edits.buffer import Unclean, edited_file
from flakyfix.edits.keyword import KeywordSite, keyword_site
from flakyfix.scan.facts import Flag, Role, Scope, Slot
from flakyfix.scan.files import Files
from flakyfix.scan.link.reach import Reach
from flakyfix.scan.own_values import own_value


def narrow(knob: Knob, test: str, reach: Reach, files: Files) -> Knob | None:
    """`knob` with a site in `test` itself; None unless that is sure to be clean."""
    is_written = not knob.is_added and knob.path in reach.program.files
    if not is_written or test not in knob.tests or test not in reach.tests:
        return None
    written = _where_written(knob, reach)
    if written is None:
        return None
    scope, slot = written
    site: Site | None = None
    if slot.role is Role.DEFAULT and not slot.flags & Flag.INNER:
        site = _keyword_site(knob, scope, slot.label, test, reach, files)
    elif slot.role is Role.ASSIGNMENT and scope.is_statement:
        site = own_value(knob, scope, test, reach, files)
    return None if site is None else _with_site(knob, site, test, reach)


def _where_written(knob: Knob, reach: Reach) -> tuple[Scope, Slot] | None:
    for scope in reach.program.files[knob.path].scopes:
        for literal, slot in scope.numbers:
            if literal.offset == knob.offset:
                return scope, slot
    return None


def _with_site(knob: Knob, site: Site, test: str, reach: Reach) -> Knob | None:
    """Of the places that repeat the number, those in other tests are left out."""
    function = reach.tests[test].function

    def is_run(path: str, line: int) -> bool:
        return any(scope.holds(path, line) for scope in reach.scopes[test])

    def are_own(sites: Iterable[Site]) -> bool:
        return all(function.holds(each.path, each.line) for each in sites)

    joined = [each for each in knob.sites[1:] if is_run(each.path, each.line)]
    if not are_own(joined):
        return None
    repeats = [each for each in knob.repeats if is_run(each.path, each.line)]
    echoes = []
    for echo in knob.echoes:
        path, _, line = echo.rpartition(":")
        if is_run(path, int(line)):
            echoes.append(echo)
    return replace(
        knob,
        sites=(site, *joined),
        tests=reach.tests_of(function),
        echoes=tuple(echoes),
        repeats=tuple(repeats) if are_own(repeats) else (),
    )


def _keyword_site(
    knob: Knob,
    helper: Scope,
    parameter: str,
    test: str,
    reach: Reach,
    files: Files,
) -> KeywordSite | None:
    """A helper's default, as a keyword to add to the test's call."""
    by_keyword = (*helper.parameters[helper.positional_only :], *helper.keyword_only)
    if parameter not in by_keyword:
        return None
    caller = reach.tests[test].function
    callee = _only_mention(helper, test, reach)
    if not callee or caller.uses[callee][0].flags & Flag.RAISES:
        return None

    file = edited_file(caller.path, files.read(caller.path))
    calls = [
        call
        for call in file.calls.values()
        if caller.holds(file.path, call.lineno) and ast.unparse(call.func) == callee
    ]
    if len(calls) != 1 or _may_pass(calls[0], parameter, caller, reach):
        return None
    if reach.program.files[caller.path].is_directed(calls[0].lineno, calls[0].lineno):
        return None
    with suppress(Unclean):
        site = keyword_site(file, calls[0], parameter, knob.value)
        return replace(site, text=knob.text)
    return None


def _only_mention(helper: Scope, test: str, reach: Reach) -> str:
    """The test's name for `helper`, if it gets there just once, from its own body."""
    caller = reach.tests[test].function
    readers = reach.references.readers(helper)
    mentions = [(scope, name) for scope, name in readers if scope in reach.scopes[test]]
    if len(mentions) != 1 or caller is helper:
        return ""
    [(scope, name)] = mentions
    if scope is caller and caller.references[name] == 1:
        return name
    return ""


def _may_pass(call: ast.Call, parameter: str, caller: Scope, reach: Reach) -> bool:
    """Whether what the call unpacks may give the parameter a value already."""
    mappings = [ast.unparse(each.value) for each in call.keywords if each.arg is None]
    return any(isinstance(each, ast.Starred) for each in call.args) or any(
        _may_hold(mapping, parameter, caller, reach) for mapping in mappings
    )


def _may_hold(mapping: str, parameter: str, caller: Scope, reach: Reach) -> bool:
    """Whether a mapping that the call unpacks may have `parameter` as a key.

    The test's own `**kwargs` is empty, unless it is filled on the way, or another test
    calls this one.
    """
    if mapping != caller.var_keyword or parameter in caller.fields_set:
        return True
    slots = caller.uses_with_attributes(mapping)
    if sum(slot.role is not Role.TARGET for slot in slots) != 1:
        return True
    for reader, _ in reach.references.readers(caller):
        for call in reader.calls:
            may_pass_it = call.starred or parameter in call.keywords
            if may_pass_it and call.callee.endswith(caller.name):
                return True
    return False
