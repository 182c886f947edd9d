"""Gives one test its own value for a default or a constant that others share."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import libcst as cst
from libcst.metadata import CodeRange, MetadataWrapper, PositionProvider

from flakyfix.core.knobs import Knob, Number
from flakyfix.core.sites import Site
from flakyfix.edits.keyword import SEPARATOR, KeywordSite
from flakyfix.scan.additions.editing import EditedFile, Unclean
from flakyfix.scan.additions.keywords import KeywordPlace
from flakyfix.scan.facts import Flag, Role, Scope, Slot
from flakyfix.scan.files import Files
from flakyfix.scan.link.reach import Reach
from flakyfix.scan.own_values import own_value
from flakyfix.scan.parse.nodes import callee_of, code_of, dotted
from flakyfix.scan.source import Source

# libcst's position pass is slow, and the tests of a file are tuned one after another.
_FILES_KEPT = 4


class _LocatedCall(NamedTuple):
    node: cst.Call
    span: CodeRange
    argument_to_follow: CodeRange | None


def narrow(
    knob: Knob, along: Iterable[Knob], test: str, reach: Reach, files: Files
) -> Knob | None:
    """`knob` with a site in `test` itself; None unless that is sure to be clean.

    The knobs `along` are narrowed in the same change, and may go into the same call.
    """
    if knob.is_added or test not in knob.tests or test not in reach.tests:
        return None
    written = _where_written(knob, reach)
    if written is None:
        return None
    scope, slot = written
    site: Site | None = None
    if slot.role is Role.DEFAULT and not slot.flags & Flag.INNER:
        defaults = _defaults_of(scope, [knob, *along], reach)
        site = _keyword_site(knob, scope, slot.label, defaults, test, reach, files)
    elif slot.role is Role.ASSIGNMENT and scope.is_statement:
        site = own_value(knob, scope, test, reach, files)
    if site is None:
        return None
    return _with_site(knob, site, test, reach)


def _where_written(knob: Knob, reach: Reach) -> tuple[Scope, Slot] | None:
    for scope in reach.program.files[knob.path].scopes:
        for literal, slot in scope.numbers:
            if literal.offset == knob.offset:
                return scope, slot
    return None


def _defaults_of(
    helper: Scope, knobs: Iterable[Knob], reach: Reach
) -> dict[str, Number]:
    """By parameter, the values of those knobs that are defaults of `helper`."""
    defaults = {}
    for knob in knobs:
        written = None if knob.is_added else _where_written(knob, reach)
        if written and written[0] is helper and written[1].role is Role.DEFAULT:
            defaults[written[1].label] = knob.value
    return defaults


def _with_site(knob: Knob, site: Site, test: str, reach: Reach) -> Knob | None:
    """Of the places that repeat the number, those in other tests are left out."""
    function = reach.tests[test].function

    def is_run(path: str, line: int) -> bool:
        return any(_holds(scope, path, line) for scope in reach.scopes[test])

    def are_own(sites: Iterable[Site]) -> bool:
        return all(_holds(function, each.path, each.line) for each in sites)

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


def _holds(scope: Scope, path: str, line: int) -> bool:
    return scope.path == path and scope.first <= line <= scope.last


def _keyword_site(
    knob: Knob,
    helper: Scope,
    parameter: str,
    defaults: Mapping[str, Number],
    test: str,
    reach: Reach,
    files: Files,
) -> KeywordSite | None:
    """A helper's default, as a keyword to add to the test's call."""
    by_keyword = (*helper.parameters[helper.positional_only :], *helper.keyword_only)
    # Edits are written in UTF-8, which the file need not be.
    if parameter not in by_keyword or not parameter.isascii():
        return None
    caller = reach.tests[test].function
    callee = _only_mention(helper, test, reach)
    if not callee or caller.uses[callee][0].flags & Flag.RAISES:
        return None

    source, calls = _parse(files.read(caller.path))
    call = _only_call(calls, caller, callee)
    if call is None or not _takes_keyword(call.node, parameter, caller, reach):
        return None
    line = call.span.start.line
    directives = reach.program.files[caller.path].directives
    if any(each.first <= line <= each.last for each in directives):
        return None
    if not _is_where_it_seems(call, source):
        return None

    file = EditedFile(caller.path, files)
    wrapped = _on_new_lines(file, call, parameter, defaults)
    if wrapped:
        return replace(wrapped, text=knob.text, value=knob.value)
    index, separator = _insertion_point(call, source)
    return KeywordSite(
        path=caller.path,
        line=line,
        column=call.span.start.column + 1,
        offset=source.locate(index).offset,
        text=knob.text,
        value=knob.value,
        prefix=f"{separator}{parameter}=",
    )


def _on_new_lines(
    file: EditedFile,
    call: _LocatedCall,
    parameter: str,
    defaults: Mapping[str, Number],
) -> KeywordSite | None:
    """None if the keywords fit on the line, or the call cannot be wrapped."""
    start, end = (
        file.line_start(at.line) + at.column for at in (call.span.start, call.span.end)
    )
    for node in file.calls.values():
        if (file.start(node), file.end(node)) == (start, end):
            with suppress(Unclean):
                place = KeywordPlace(file, node, defaults)
                # One that is `Unclean` keeps them all on the line.
                sites = {name: place.site(name, defaults[name]) for name in defaults}
                if sites[parameter].is_structural:
                    return sites[parameter]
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


@lru_cache(maxsize=_FILES_KEPT)
def _parse(data: bytes) -> tuple[Source, list[_LocatedCall]]:
    source = Source(data)
    module = MetadataWrapper(cst.parse_module(source.text), unsafe_skip_copy=True)
    spans = module.resolve(PositionProvider)
    calls = []
    for node, span in spans.items():
        if isinstance(node, cst.Call):
            calls.append(_LocatedCall(node, span, _argument_to_follow(node, spans)))
    return source, calls


def _argument_to_follow(
    call: cst.Call, spans: Mapping[cst.CSTNode, CodeRange]
) -> CodeRange | None:
    """The last one. But people put a keyword before `**kwargs` on the same line."""
    if not call.args:
        return None
    last = spans[call.args[-1]]
    if len(call.args) > 1 and call.args[-1].star == "**":
        before = spans[call.args[-2]]
        if before.end.line == last.start.line:
            return before
    return last


def _only_call(
    calls: list[_LocatedCall], caller: Scope, callee: str
) -> _LocatedCall | None:
    own = [
        each for each in calls if caller.first <= each.span.start.line <= caller.last
    ]
    matching = [each for each in own if callee_of(each.node.func) == callee]
    if len(matching) == 1:
        return matching[0]
    return None


def _takes_keyword(call: cst.Call, parameter: str, caller: Scope, reach: Reach) -> bool:
    """Whether the call stays valid with one more keyword argument."""
    for argument in call.args:
        value = argument.value
        if isinstance(value, cst.GeneratorExp) and not value.lpar:
            return False  # it would need parentheses of its own
        if argument.star == "*":
            return False
        if argument.star == "**" and _may_hold(dotted(value), parameter, caller, reach):
            return False
    return True


def _may_hold(mapping: str, parameter: str, caller: Scope, reach: Reach) -> bool:
    """Whether a mapping that the call unpacks may have `parameter` as a key.

    The test's own `**kwargs` is empty, unless it is filled on the way, or another test
    calls this one.
    """
    if not mapping or mapping != caller.var_keyword or parameter in caller.fields_set:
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


def _is_where_it_seems(call: _LocatedCall, source: Source) -> bool:
    """libcst counts columns in what it would print, which can differ from the file.

    It drops a form feed before a statement, and the space in `except A :`.
    """
    start, end = call.span.start, call.span.end
    text = source.text[
        source.index(start.line, start.column) : source.index(end.line, end.column)
    ]
    first_line, _, _ = code_of(call.node).partition("\n")
    return text.startswith(first_line) and text.endswith(")")


def _insertion_point(call: _LocatedCall, source: Source) -> tuple[int, str]:
    """The index in the text for a new argument, and what has to stand before it."""
    if call.argument_to_follow is None:
        end = call.span.end
        return source.index(end.line, end.column - len(")")), ""
    # Just after an argument, a trailing comma or comment stays where it is.
    end = call.argument_to_follow.end
    return source.index(end.line, end.column), SEPARATOR
