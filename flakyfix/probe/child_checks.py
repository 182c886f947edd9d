"""Finds the assertions that a traced test's child processes run.

Their operands stay unseen, so each is known by its source, and any bound is unread.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from functools import cache

from .branches.journal import VARIABLE, Journal
from .checks import conditions, uninstrumented
from .checks.assertion_record import RECORD, AssertionSummary
from .checks.terms import Term
from .loading import Loader
from .protocol import IN_A_CHILD

_NUMBER = re.compile(r"\d[\d_.]*")  # an edit may change it


@cache
def watch_forks() -> None:
    """A launched Python has a tracer instead, which sees the lines of test code."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_in_fork)


def _in_fork() -> None:
    if VARIABLE not in os.environ:
        return
    journal = Journal.published()

    def note(assertion: Term) -> None:
        path, _, line = assertion.where.rpartition(":")
        journal.add_step((os.path.join(journal.tree, path), int(line), int(line)))

    RECORD.on_first_reach = note
    journal.add_warnings()


def add_to(summary: AssertionSummary, journal: Journal, loader: Loader) -> None:
    lines: dict[str, set[int]] = {}
    for filename, _, line in journal.steps():
        if loader.relative(filename) in loader.test_code:
            lines.setdefault(filename, set()).add(line)
    for filename, run in lines.items():
        path = loader.relative(filename)
        for line, text, has_bound in _assertions(filename):
            name = f"{path}{IN_A_CHILD}{_NUMBER.sub('N', text)}"
            if line in run and name not in summary["reached"]:
                summary["reached"][name] = f"{path}:{line}: {text}"
                summary["unread"] += [name] if has_bound else []


def _assertions(filename: str) -> Iterator[tuple[int, str, bool]]:
    with open(filename, "rb") as file:
        nodes = list(ast.walk(ast.parse(file.read())))
    aliases = conditions.aliases_of(nodes)
    for node, condition in uninstrumented.assertions_among(nodes, aliases):
        has_bound = uninstrumented.may_hold_bound(node, aliases)
        yield condition.lineno, ast.unparse(condition), has_bound
