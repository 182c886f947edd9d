"""Finds the assertions that a traced test's child processes run.

Their operands stay unseen, so each is known by its line of source.
"""

from __future__ import annotations

import linecache
import os
import re
from collections.abc import Iterator
from functools import cache

from .branches.journal import VARIABLE, Journal
from .checks.assertion_record import RECORD
from .checks.terms import Term
from .loading import Loader

_ASSERTION = re.compile(r"([\w.]+\.)?assert")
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


def reached(journal: Journal, loader: Loader) -> Iterator[tuple[str, str]]:
    """The id of each, and its place and text."""
    for filename, _, line in journal.steps():
        path = loader.relative(filename)
        if line and path in loader.test_code:
            text = linecache.getline(filename, line).strip()
            if _ASSERTION.match(text):
                name = f"{path} in a child: {_NUMBER.sub('N', text)}"
                yield name, f"{path}:{line}: {text}"
