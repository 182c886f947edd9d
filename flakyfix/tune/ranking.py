"""Puts tests in the order of what they could save, for `survey` and `tune` alike."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent, UserError
from flakyfix.core.remarks import remark
from flakyfix.core.trials import Case, Outcome, grouped
from flakyfix.lab import originals
from flakyfix.lab.catalogue import Catalogue, Target
from flakyfix.lab.lab import FIRST_RUN_SHARE_OF_BUDGET
from flakyfix.lab.project import Project
from flakyfix.run.durations import Attempts, Durations, files_of
from flakyfix.run.timing import Timer
from flakyfix.run.workspace import Workspace

# Of a function that no survey has probed. Most slow tests can lose more, and some none.
_ASSUMED_SAVING = 0.5
_NOTICEABLE_SHARE = 0.005  # a hundred smaller functions could not halve a suite
_FIRST_NAMES = 20  # of the slowest in --durations, whose files are collected first
_GROWTH_OF_NAMES = 4
_FEW_FUNCTIONS = 25
_FEW_CASES = 300  # a look costs more for each case than a timed run does
_SHARE_FOR_TIMING = 0.5  # of the total, which also has to pay for the search


@dataclass(frozen=True)
class Times:
    seconds: Mapping[str, float] = field(default_factory=dict)  # by id
    flaky: Mapping[str, Attempts] = field(default_factory=dict)  # the worst first
    stopped: frozenset[str] = frozenset()  # these take longer than `seconds` says
    parallel_seconds: float = 0.0  # of CPU time, on top of `seconds`


def times_of(
    project: Project,
    cases: Sequence[Case],
    recorded: Durations | None,
    total: Budget,
    share: float = _SHARE_FOR_TIMING,
) -> Times:
    """From `recorded`, or else from one run of the cases, in a share of `total`."""
    ids, progress = [case.id for case in cases], project.progress
    if recorded is None:
        progress.stage("timing the tests")
        budget = total.part(share * total.left)
        limit = FIRST_RUN_SHARE_OF_BUDGET * min(project.settings.budget, budget.seconds)
        timer = Timer(project.workspace.runner, cases)
        with project.spending(total), project.lab.runs.within(budget, progress):
            timer.run(limit, progress.count)
        least = timer.least_seconds
        stopped, parallel = frozenset(least), timer.parallel_seconds
        times = Times(timer.seconds | least, stopped=stopped, parallel_seconds=parallel)
    else:
        attempts = recorded.of(ids)
        if ids and not attempts:
            raise UserError(
                "bad-durations",
                f"--durations names none of the tests, such as {ids[0]}.",
            )
        flaky = [test for test in attempts if attempts[test].is_flaky]
        flaky.sort(key=lambda test: -attempts[test].failing_share)
        seconds = {test: each.seconds for test, each in attempts.items()}
        times = Times(seconds, {test: attempts[test] for test in flaky})
    if len(times.seconds) < len(ids):
        progress.note(remark("note.untimed", tests=len(ids) - len(times.seconds)))
    return times


def times_for_tuning(
    project: Project, cases: Sequence[Case], recorded: Durations | None, total: Budget
) -> Times:
    """A few tests are timed by the look that their tuning takes anyway."""
    functions = {case.function for case in cases}
    are_few = len(functions) <= _FEW_FUNCTIONS and len(cases) <= _FEW_CASES
    if recorded or not are_few or not Timer(project.workspace.runner, cases).missing:
        return times_of(project, cases, recorded, total)
    project.progress.stage("first look")
    with project.spending(total), suppress(BudgetSpent):
        originals.run_once(project.lab, cases)
    runs = project.lab.first_runs
    users = Counter(key for run in runs.values() for key in run.shared_seconds)

    def share_of(run: Outcome) -> float:
        """A shared fixture's time is split among its users."""
        shared = run.shared_seconds.items()
        return run.total_seconds - sum(s * (1 - 1 / users[key]) for key, s in shared)

    stopped = frozenset(c.id for c, run in runs.items() if run.status == "timed out")
    return Times({c.id: share_of(run) for c, run in runs.items()}, stopped=stopped)


def named_cases(
    workspace: Workspace,
    catalogue: Catalogue,
    targets: Sequence[Target],
    recorded: Durations,
    is_enough: Callable[[Sequence[Case]], bool],
) -> list[Case]:
    """The cases of the files that `recorded` names, the flaky and the slow ones first.

    Collecting a large suite takes minutes, so it stops once there are enough.
    """
    by_name = recorded.by_name
    names = sorted(
        by_name, key=lambda n: (not by_name[n].is_flaky, -by_name[n].seconds)
    )
    paths = [path for path in workspace.snapshot.sources if path.endswith(".py")]
    count = _FIRST_NAMES + sum(each.is_flaky for each in by_name.values())
    while True:
        files = files_of(names[:count], paths)
        cases = [
            case
            for case in catalogue.cases_in(sorted(files))
            if any(target.holds(case) for target in targets or [Target(".")])
        ]
        leading = set(names[:count])
        named = recorded.of(case.id for case in cases)
        least = min((by_name[name].seconds for name in leading), default=0)
        sure = [c for c in cases if c.id in named and named[c.id].seconds >= least]
        if count >= len(names) or is_enough(sure):
            return cases
        count *= _GROWTH_OF_NAMES


def by_function(cases: Sequence[Case], times: Times) -> dict[str, list[Case]]:
    """The slowest function first, and in each the slowest case."""
    ordered = sorted(cases, key=lambda case: -times.seconds.get(case.id, 0))
    families = grouped(ordered, lambda case: case.function).items()
    return dict(sorted(families, key=lambda each: -total_seconds(each[1], times)))


def total_seconds(cases: Sequence[Case], times: Times) -> float:
    return sum(times.seconds.get(case.id, 0) for case in cases)


def best_functions(
    cases: Sequence[Case], times: Times, surveyed: Workspace | None
) -> list[list[Case]]:
    """The cases of each, by the saving that a survey of this source expects, if any."""

    def saving(family: Sequence[Case]) -> float:
        return total_seconds(family, times) * expected_share(
            family[0].function, surveyed
        )

    return sorted(by_function(cases, times).values(), key=saving, reverse=True)


def expected_share(function: str, surveyed: Workspace | None) -> float:
    share = surveyed.runner.store.recall(_key(surveyed, function)) if surveyed else None
    return _ASSUMED_SAVING if share is None else float(share)


def without_slight(
    functions: Sequence[list[Case]], times: Times, kept: int = 0
) -> list[list[Case]]:
    """Those with a noticeable share of the suite's time, and the first `kept`."""
    least = _NOTICEABLE_SHARE * sum(times.seconds.values())
    return [
        family
        for rank, family in enumerate(functions)
        if rank < kept or total_seconds(family, times) > least
    ]


def remember_saving(workspace: Workspace, function: str, share: float) -> None:
    workspace.runner.store.remember(_key(workspace, function), share)


def _key(workspace: Workspace, function: str) -> str:
    return workspace.runner.identity.key("expected saving", function)
