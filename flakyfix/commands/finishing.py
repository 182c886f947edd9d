"""The command that finishes the proofs of a report's drafts."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from flakyfix.commands import common, outputs
from flakyfix.core.errors import UserError
from flakyfix.core.ids import function_of
from flakyfix.core.results import Report
from flakyfix.git.checkout import Checkout
from flakyfix.report import overview, patch
from flakyfix.report.remarks import clock

_REPLACED = "--budget --total-budget --slowest --changed --shard --finish".split()
_MOST_NAMED = 3  # more tests than this do not fit on a line


def with_finishing_command(
    report: Report, typed: Sequence[str], root: Path, draft: Path | None = None
) -> Report:
    """The typed command, for the drafted tests, and with time enough for each.

    The tests with a confirmed change stay in it, since the command writes the patch
    anew. Their runs are in the store. Many tests are named by the file `draft`.
    """
    budgets = {
        test.id: test.draft.needed_budget
        for test in report.tests
        if test.draft and test.draft.needed_budget
    }
    if not budgets:
        return report
    name, *rest = common.without_options(typed, _REPLACED)
    wanted = [*overview.drafted(report.tests), *(t for t in report.tests if t.changes)]
    # A function stands for all its cases, unless the user chose among them.
    names_cases = any("[" in word for word in rest)
    ids = dict.fromkeys(t.id if names_cases else function_of(t.id) for t in wanted)
    tests = [common.as_typed(root, test) for test in ids]
    if draft and len(tests) > _MOST_NAMED and not names_cases:
        tests = [f"--finish={draft.as_posix()}"]
    configured, limits = common.configured(root), []
    if max(budgets.values()) > configured.budget:
        limits += ["--budget", clock(max(budgets.values()))]
    if configured.total_budget:
        limits += ["--total-budget", "none"]
    rest = list(common.without_tests(rest))
    command = shlex.join(["flakyfix", name, *tests, *limits, *rest])
    results = [
        replace(test, draft=replace(test.draft, finish=command))
        if test.draft and test.id in budgets
        else test
        for test in report.tests
    ]
    return replace(report, tests=results)


def tests_to_finish(checkout: Checkout, draft: Path, output: Path) -> list[str]:
    """The functions of a draft, and those of the patch that it is to join."""
    tests = patch.tests_in(draft.read_bytes()) if draft.is_file() else []
    if not tests:
        raise UserError(
            "bad-patch",
            f"{draft} is missing, or is no draft that names its tests.",
            "Name the tests in place of --finish.",
        )
    tests += patch.tests_in(outputs.earlier_content(checkout, output) or b"")
    functions = dict.fromkeys(map(function_of, tests))
    return [common.as_typed(checkout.root, function) for function in functions]
