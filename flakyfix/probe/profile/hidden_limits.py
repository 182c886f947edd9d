"""Finds the limits that no signature shows, from what the slow code holds as it runs.

One kind is a default of None that stands for a number. The other is a parameter that a
call reaches through `**kwargs`. A wrong guess costs one run, which then fails.
"""

from __future__ import annotations

import ast
import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, compress, islice
from types import CodeType, FrameType, ModuleType
from typing import Any

from ..introspection import outwards, own_attributes
from ..protocol import SeenDefault
from ..rewriting import definition_of, last_name

_LEAST_LIMIT = 3  # smaller numbers are flags, axes and modes
# Reading the variables holds the test up, so it is done seldom, and not for all the
# frames of a deep recursion.
_PAUSE_SECONDS = 0.015
_MOST_FRAMES = 40
_READERS = ("get", "pop", "setdefault")  # of a dictionary, with a default
# An attribute that sets an amount. A seed is none, nor is a fitted one, like `n_in_`.
_COUNT = re.compile(r"_?(n|num|max)_\w*[^\W_]")


class HiddenLimits:
    def __init__(self) -> None:
        # For each name of a variable, the seconds for which it held each number.
        self._held: defaultdict[str, dict[int, float]] = defaultdict(dict)
        self._unsampled = 0.0  # seconds
        self._codes: set[CodeType] = set()
        self._numbers: dict[str, int | None] = {}  # the answers of `stands_for`
        # For each function, the lines from which it was seen to call others.
        self._calls: defaultdict[CodeType, set[tuple[int, CodeType]]] = defaultdict(set)

    def sample(self, innermost: FrameType, depth: int, seconds: float) -> None:
        """The stack has `depth` frames from the outermost one of test code on."""
        self._unsampled += seconds
        if self._unsampled < _PAUSE_SECONDS:
            return
        seconds, self._unsampled = self._unsampled, 0.0
        frames = list(islice(outwards(innermost), depth))[::-1][:_MOST_FRAMES]
        for caller, frame in zip(frames, frames[1:]):
            self._calls[caller.f_code].add((caller.f_lineno, frame.f_code))
            self._codes.add(frame.f_code)
        is_function = (frame.f_code.co_flags & inspect.CO_OPTIMIZED for frame in frames)
        functions = list(compress(frames, is_function))[1:]  # not the test's own
        for name, number in {each for frame in functions for each in _numbers(frame)}:
            self._held[name][number] = self._held[name].get(number, 0) + seconds

    def stands_for(self, name: str) -> int | None:
        """The number that a parameter had for longest, once None was replaced."""
        if name not in self._numbers:
            users = [c for c in self._codes if name in (*c.co_varnames, *c.co_names)]
            copies = (copy for code in users for copy in _copies(code, name))
            held = (self._held.get(each) for each in chain([name], copies))
            seconds = next(filter(None, held), {})
            self._numbers[name] = max(seconds, key=seconds.__getitem__, default=None)
        return self._numbers[name]

    def behind_keywords(
        self, code: CodeType, seen: tuple[CodeType, ...] = ()
    ) -> Iterator[SeenDefault]:
        """The limits that a function reads from its `**kwargs`, or passes on."""
        function = definition_of(code)
        if function is None or function.args.kwarg is None or code in seen:
            return
        keywords = function.args.kwarg.arg
        for call in ast.walk(function):
            if not isinstance(call, ast.Call):
                continue
            if ast.unparse(call.func) in [f"{keywords}.{each}" for each in _READERS]:
                values: list[Any] = [getattr(each, "value", None) for each in call.args]
                if list(map(type, values)) == [str, int]:
                    yield SeenDefault(name=values[0], value=values[1], position=None)
            unpacked = [ast.unparse(k.value) for k in call.keywords if k.arg is None]
            for line, callee in self._calls_of(code) if keywords in unpacked else ():
                if call.lineno <= line <= (call.end_lineno or 0):
                    given = {keyword.arg for keyword in call.keywords}
                    further = self.behind_keywords(callee, (*seen, code))
                    found = (*self._left_open(callee, call), *further)
                    yield from (each for each in found if each["name"] not in given)

    def _calls_of(self, code: CodeType) -> Iterator[tuple[int, CodeType]]:
        """Those of the functions inside it too, as they may use its `**kwargs`."""
        yield from list(self._calls.get(code, ()))
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                yield from self._calls_of(inner)

    def _left_open(self, code: CodeType, call: ast.Call) -> Iterator[SeenDefault]:
        """The optional parameters that `call` does not fill by position."""
        function = definition_of(code)
        if function is None:
            return
        parameters = function.args
        ordered = [each.arg for each in (*parameters.posonlyargs, *parameters.args)]
        optional = ordered[len(ordered) - len(parameters.defaults) :]
        ordered = [name for name in ordered if name not in ("self", "cls")]
        passes_all_on = [type(each) for each in call.args] == [ast.Starred]
        filled = [] if passes_all_on else ordered[: len(call.args)]
        for name in (*optional, *(each.arg for each in parameters.kwonlyargs)):
            value = self.stands_for(name)
            if value and name not in filled:
                is_positional = passes_all_on and name in ordered
                position = ordered.index(name) if is_positional else None
                yield SeenDefault(name=name, value=value, position=position)


def _numbers(frame: FrameType) -> Iterator[tuple[str, int]]:
    """Those of its variables, and of the attributes of `self`.

    An object with one count stands for it, as a splitter does for its folds.
    """
    variables = dict(frame.f_locals)
    variables = {**_attributes(variables.get("self")), **variables}
    for name, value in variables.items():
        held = _attributes(value).items()
        inner = [value, *(each for key, each in held if _COUNT.fullmatch(str(key)))]
        numbers = [each for each in inner if type(each) is int]
        if len(numbers) == 1 and numbers[0] >= _LEAST_LIMIT:
            yield name, numbers[0]


def _attributes(owner: object) -> dict[str, object]:
    """A copy of an instance's own, since the test goes on in another thread."""
    kind = type(owner)
    is_instance = kind.__dictoffset__ and not issubclass(kind, (type, ModuleType))
    return dict(own_attributes(owner)) if is_instance else {}


def _copies(code: CodeType, name: str) -> set[str]:
    """The variables and keywords that get `name`, or something else if it is None."""
    found: set[str] = set()
    function = definition_of(code)
    for node in ast.walk(function) if function else ():
        if isinstance(node, ast.If) and _is_asked(name, node.test):
            assignments = [*node.body, *node.orelse]
            plain = [each for each in assignments if isinstance(each, ast.Assign)]
            targets = [a.targets[0] for a in plain if last_name(a.value) == name]
            found.update(map(last_name, targets))
        elif isinstance(node, (ast.Assign, ast.keyword)):
            value = node.value
            asked = value.test if isinstance(value, ast.IfExp) else value
            if isinstance(value, (ast.IfExp, ast.BoolOp)) and _is_asked(name, asked):
                if isinstance(node, ast.keyword):
                    found.add(node.arg or "")
                else:
                    found.update(map(last_name, node.targets))
    return found


def _is_asked(name: str, condition: ast.expr) -> bool:
    return any(last_name(node) == name for node in ast.walk(condition))
