"""The command that finishes the proofs of a report's drafts."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from flakyfix.commands.common import DURATIONS_SUFFIXES, without_options
from flakyfix.core.results import Report, TestResult
from flakyfix.report.describing import refers_to
from flakyfix.report.groups import function_of
from flakyfix.report.remarks import clock

_BUDGETS = ("--budget", "--total-budget")
_CHOICE_OF_TESTS = ("--slowest", "--changed", "--shard")
# Every other option of `tune` takes a value.
_SWITCHES = ("--json", "--apply", "--quick", "--no-fork")


def with_finishing_command(report: Report, typed: Sequence[str], root: Path) -> Report:
    """The typed command, with a budget that is enough for every draft.

    It leaves out the tests that got nothing. Those with a confirmed change stay, since
    the command writes the patch anew, and their runs are in the store.
    """
    budgets = {
        test.id: test.draft.needed_budget
        for test in report.tests
        if test.draft and test.draft.needed_budget
    }
    if not budgets:
        return report
    name, *rest = without_options(typed, _BUDGETS)
    wanted = [
        test
        for test in report.tests
        if test.id in budgets
        or test.changes
        or any(refers_to(test, draft) for draft in budgets)
    ]
    if len(wanted) < len(report.tests):
        names_cases = any("[" in word for word in rest)
        rest = [
            *_as_arguments(wanted, root, names_cases),
            *_without_tests(without_options(rest, _CHOICE_OF_TESTS)),
        ]
    budget = clock(max(budgets.values()))
    command = shlex.join(["flakyfix", name, "--budget", budget, *rest])
    tests = [
        replace(test, draft=replace(test.draft, finish=command))
        if test.draft and test.id in budgets
        else test
        for test in report.tests
    ]
    return replace(report, tests=tests)


def _as_arguments(
    tests: Sequence[TestResult], root: Path, names_cases: bool
) -> Iterator[str]:
    """A function stands for all its cases, unless the user chose among them."""
    ids = (test.id if names_cases else function_of(test.id) for test in tests)
    for test in dict.fromkeys(ids):
        path, _, name = test.partition("::")
        yield f"{Path(os.path.relpath(root / path)).as_posix()}::{name}"


def _without_tests(typed: Sequence[str]) -> Iterator[str]:
    words = iter(typed)
    for word in words:
        if word == "--":
            yield from (word, *words)
        elif word.startswith("-"):
            yield word
            has_value = "=" in word if word.startswith("--") else len(word) > 2
            if word not in _SWITCHES and not has_value:
                yield next(words, "")
        elif word.endswith(DURATIONS_SUFFIXES):
            yield from ("--durations", word)
