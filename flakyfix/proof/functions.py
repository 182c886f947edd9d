"""Takes cases function by function, for `verify` and `measure`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.trials import Case, grouped
from flakyfix.lab.project import Project

_Result = TypeVar("_Result")


def each_case(
    project: Project,
    cases: Iterable[Case],
    total: Budget,
    work: Callable[[Case], _Result],
) -> Iterator[tuple[Case, _Result | None]]:
    """The cases of a function share one --budget. Those that it misses get None."""
    functions = grouped(cases, lambda case: case.function)
    for number, (function, family) in enumerate(functions.items(), 1):
        budget = total.part(project.settings.budget)
        if budget.left:
            name = function if family[1:] else family[0].id
            project.progress.start(name, budget, number, len(functions))
        for case in family:
            yield case, within(project, budget, partial(work, case))


def within(
    project: Project, budget: Budget, work: Callable[[], _Result]
) -> _Result | None:
    """None if the budget ends first."""
    result = None
    if budget.left:
        with project.spending(budget), suppress(BudgetSpent):
            result = work()
    if budget.was_interrupted:
        raise KeyboardInterrupt
    return result
