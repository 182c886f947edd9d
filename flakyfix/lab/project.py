"""The ports of a tuning, on a real project: its workers, and its tests."""

import math
import signal
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.edits import Edit
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.named_bugs import NamedBug
from flakyfix.core.trials import Case, ObservedReach, Outcome, Pending, Trial
from flakyfix.git.checkout import STATE_FOLDER, Checkout
from flakyfix.lab.catalogue import Catalogue
from flakyfix.lab.discovery import Discovery, discover
from flakyfix.lab.ports import Reached
from flakyfix.proof.guards.files import WholeFiles
from flakyfix.report.progress import Progress
from flakyfix.run import warming
from flakyfix.run.collection import collect
from flakyfix.run.files import run_files
from flakyfix.run.reach import observe_reach
from flakyfix.run.runner import Runner
from flakyfix.run.worker import is_uncollected
from flakyfix.run.workspace import Workspace, open_workspace
from flakyfix.scan import Scan, scan, test_code
from flakyfix.scan.comments import quoting_comments
from flakyfix.scan.dependents import affected_files
from flakyfix.scan.named_bugs import find_named_bug


@contextmanager
def opened(
    checkout: Checkout,
    settings: Settings,
    progress: Progress,
    paths: Sequence[str],
    overlay: Mapping[str, bytes | None] | None = None,
) -> Iterator[Workspace]:
    progress.stage("copying the checkout")
    places = [checkout.relative(Path.cwd()), *paths]
    pick_test_code = partial(test_code, settings=settings)
    with open_workspace(
        checkout, settings, places, pick_test_code, progress.say, overlay or {}
    ) as workspace:
        workspace.runner.on_wait = progress.tick
        yield workspace


def catalogue_of(workspace: Workspace, progress: Progress) -> Catalogue:
    return Catalogue(
        partial(collect, workspace.runner), workspace.snapshot.read, progress.note
    )


def scan_of(
    workspace: Workspace,
    settings: Settings,
    paths: Sequence[str],
    replaced: Mapping[str, bytes] | None = None,
) -> Scan:
    snapshot, folder = workspace.snapshot, workspace.checkout.state_folder()
    files = sorted({*snapshot.sources, *(replaced or {})})
    return scan(
        snapshot.folder, files, settings, paths=paths, cache=folder, replaced=replaced
    )


def scan_for(workspace: Workspace, settings: Settings, paths: set[str]) -> Scan:
    """Of the knobs that reach the tests in `paths`."""
    # No paths at all would mean every file, so name one that holds no code.
    return scan_of(workspace, settings, sorted(paths) or [STATE_FOLDER])


@contextmanager
def spending(runner: Runner, budget: Budget) -> Iterator[None]:
    """Runs stop when the budget ends. So do they at the first Ctrl-C."""
    runner.deadline = budget.deadline
    runner.restore_jobs()

    def interrupt(number: int, frame: object) -> None:
        if budget.was_interrupted:
            raise KeyboardInterrupt
        budget.interrupt()
        runner.deadline = budget.deadline

    # A program that calls `main` may have a handler of its own, or another thread.
    is_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    is_ours &= threading.current_thread() is threading.main_thread()
    if is_ours:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        runner.cancel_all()
        runner.deadline = math.inf


class WorkerRuns:
    """`ports.Runs` on real workers."""

    def __init__(self, runner: Runner, fork: bool) -> None:
        self._runner = runner
        self._fork = fork

    @property
    def width(self) -> int:
        return self._runner.width

    def submit(self, trials: Sequence[Trial]) -> Pending:
        return self._runner.submit(trials)

    def submit_together(self, trials: Sequence[Trial]) -> Pending:
        return self._runner.submit_together(trials)

    def first_run(self, trial: Trial) -> Outcome:
        outcome = warming.first_run(self._runner, trial, self._fork)
        if is_uncollected(outcome) or outcome.status == "skipped":
            # It taught nothing, so let another case or version teach it.
            self._runner.warmings.pop(trial.case.function, None)
        return outcome

    def check_warm_start(self, trial: Trial, is_final: bool = True) -> None:
        warming.check_warm_start(self._runner, trial, is_final)

    def recall(self, *key: object) -> Any:
        return self._runner.store.recall(self._runner.identity.key(*key))

    def remember(self, value: object, *key: object) -> None:
        self._runner.store.remember(self._runner.identity.key(*key), value)


class ProjectSuite:
    """`ports.Suite` on a real project."""

    def __init__(
        self, workspace: Workspace, settings: Settings, catalogue: Catalogue, scan: Scan
    ) -> None:
        self.read = workspace.snapshot.read
        self.reaches = catalogue.reaches
        self._workspace = workspace
        self._settings = settings
        self._catalogue = catalogue
        self._scan = scan
        self._affected = cache(self._find_affected)
        self._bugs: dict[str, NamedBug | None] = {}  # by function

    def reached(self, knobs: Collection[Knob]) -> Reached:
        tests = {test for knob in knobs for test in knob.tests}
        cases = self._catalogue.cases_of(tests)
        by_case = self._catalogue.knobs_by_case(knobs, cases)
        reached = tuple(case for case in cases if by_case[case] and not case.dormant)
        return Reached(reached, self._catalogue.problem(sorted(tests)))

    def observe(self, knobs: Sequence[Knob], known: Collection[str]) -> ObservedReach:
        cases = self._catalogue.cases_in(self.affected_files(knobs))
        runner, limit = self._workspace.runner, self._limit
        observed = observe_reach(runner, knobs, cases, known, limit)
        # The probe does not tell the cases of one function apart.
        changed = tuple(
            case
            for case in observed.cases
            if not knobs or not all(self._catalogue.is_kept(k, case) for k in knobs)
        )
        return replace(observed, cases=changed)

    def narrowed(self, values: Values, case: Case) -> Values | None:
        narrowed = {self._narrow(knob, case, values): values[knob] for knob in values}
        return narrowed if narrowed != values else None

    def per_case(self, knob: Knob, kept: Collection[Case]) -> Knob | None:
        return self._catalogue.per_case(self._scan, knob, kept)

    def discover(self, case: Case) -> Discovery:
        return discover(self._workspace, self._scan, case)

    def comments_quoting(self, knob: Knob) -> list[str]:
        places = (
            f"{site.path}:{line}"
            for site in knob.sites
            for line in quoting_comments(self.read(site.path), site)
        )
        return list(dict.fromkeys(places))

    def whole_files(
        self, knobs: Sequence[Knob], edits: tuple[Edit, ...], reached: Iterable[Case]
    ) -> WholeFiles:
        return self.files_around(self.affected_files(knobs), (), edits, reached)

    def files_around(
        self,
        paths: Sequence[str],
        before: tuple[Edit, ...],
        after: tuple[Edit, ...],
        reached: Iterable[Case],
    ) -> WholeFiles:
        run = partial(run_files, self._workspace.runner, paths)
        return WholeFiles(
            before=partial(run, before, self._limit),
            after=partial(run, after, self._limit),
            cases=sum(case.selected for case in self._catalogue.cases_in(paths)),
            reached={case.function for case in reached},
        )

    def cases_in_affected_files(self, knobs: Sequence[Knob]) -> int:
        return len(self._catalogue.cases_in(self.affected_files(knobs)))

    def affected_files(self, knobs: Sequence[Knob]) -> list[str]:
        return self._affected(tuple(knobs))

    def named_bug(self, case: Case) -> NamedBug | None:
        if case.function not in self._bugs:
            checkout = self._workspace.checkout
            bug = find_named_bug(checkout, case, self._test_code, self.read)
            self._bugs[case.function] = bug
        return self._bugs[case.function]

    @property
    def _limit(self) -> float:
        """For whole files. The budget ends first, which says that more would help."""
        return 2 * self._settings.budget

    @cached_property
    def _test_code(self) -> frozenset[str]:
        return test_code(self._workspace.snapshot.sources, self._settings)

    def _find_affected(self, knobs: tuple[Knob, ...]) -> list[str]:
        names = self._settings.pytest_names
        return affected_files(knobs, self._test_code, self.read, names)

    def _narrow(self, knob: Knob, case: Case, along: Iterable[Knob]) -> Knob:
        test = self._catalogue.static_id(case, knob.tests)
        if not test or len(knob.tests) == 1 or knob.is_added:
            return knob
        own = self._scan.narrow(knob, test, along)
        if own and len(own.tests) < len(knob.tests):
            return own
        return knob
