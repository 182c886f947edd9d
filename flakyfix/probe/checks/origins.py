"""Keeps track of the comparisons that a boolean was made from.

Booleans cannot carry a label, as there are only two of them. So while a condition is
evaluated, its terms report to an `Origin` on a stack. That origin is then asserted,
kept under a name, or handed to the caller.
"""

from __future__ import annotations

import threading
from types import CodeType
from typing import Any

from . import operands
from .operands import Spread
from .terms import WHOLE, Position, Term, within


class Origin:
    """What is known about how one value came about."""

    def __init__(self) -> None:
        # A term that is evaluated many times takes the room of one.
        self.comparisons: dict[tuple[str, Position], tuple[Term, Spread]] = {}
        # By id, the terms with a bound that `and` or `or` did not evaluate.
        self.skipped: dict[str, Position] = {}
        self.is_explained = False  # whether any term has reported
        self.is_unread = False  # whether a term may hold a bound that was not read
        self.call: Call | None = None  # the term that is being called now

    def add(
        self, term: Term, spread: Spread | None, position: Position = WHOLE
    ) -> None:
        """Adds a term that was understood. Without a spread, it holds no bound."""
        self.is_explained = True
        self.is_unread |= term.hides_bound
        if spread is not None:
            self._add_spread(term, spread, within(term.position, position))

    def add_unread(self) -> None:
        self.is_explained = self.is_unread = True

    def include(self, other: Origin, position: Position, caller: str = "") -> None:
        """Adds the terms of a condition that stands at `position` in this one."""
        self.is_explained |= other.is_explained
        self.is_unread |= other.is_unread
        for name, inner in other.skipped.items():
            self.skipped[name] = within(position, inner)
        for (_, inner), (term, spread) in other.comparisons.items():
            if caller:
                # Two calls of one helper may have different bounds.
                term = term._replace(id=f"{caller} > {term.id}")
            self._add_spread(term, spread, within(position, inner))

    def _add_spread(self, term: Term, spread: Spread, position: Position) -> None:
        key = (term.id, position)
        if key in self.comparisons:
            spread = operands.widest([self.comparisons[key][1], spread]) or spread
        self.comparisons[key] = (term, spread)


class Call:
    """A call whose result is a term."""

    def __init__(self, term_id: str, code: CodeType | None) -> None:
        self.term_id = term_id
        self.code = code  # of the helper in test code, if it is one
        self.is_opaque = False  # neither test code, nor a comparison that we know
        self.origin = Origin()  # of the result
        # To tell whether the helper's result is the one that its caller got.
        self.result_id: int | None = None


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        # The lowest origin takes the reports of terms that nobody waits for.
        self.stack = [Origin()]
        self.named: dict[str, Origin] = {}
        self.arguments: dict[str, Origin] = {}  # by the id of an `assertTrue`
        self.middle: list[Any] = []  # the operand that the links of a chain share


STATE = _ThreadState()


def current() -> Origin:
    return STATE.stack[-1]


def begin() -> Origin:
    origin = Origin()
    STATE.stack.append(origin)
    return origin


def end(origin: Origin) -> Origin:
    stack = STATE.stack
    if stack[-1] is origin:
        stack.pop()
    elif origin in stack:
        # Those above it were left by an exception, or belong to another coroutine.
        index = stack.index(origin)
        for abandoned in stack[index + 1 :]:
            origin.include(abandoned, WHOLE)
        del stack[index:]
    else:
        origin.add_unread()
    return origin
