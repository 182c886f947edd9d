"""A real project, open for one call: its workers, and its tests."""

import math
import signal
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.edits import Edit
from flakyfix.core.errors import BudgetSpent, UserError
from flakyfix.core.file_runs import WholeFiles
from flakyfix.core.knobs import Knob, Values, edits_for
from flakyfix.core.named_bugs import NamedBug
from flakyfix.core.sites import Site
from flakyfix.core.trials import Case, ObservedReach, Outcome, Pending, Trial
from flakyfix.edits.numbers_only import verify_edits
from flakyfix.git import patches
from flakyfix.git.checkout import STATE_FOLDER, Checkout
from flakyfix.lab.catalogue import Catalogue
from flakyfix.lab.discovery import Discovery, discover
from flakyfix.lab.formatter import laid_out
from flakyfix.lab.lab import Lab
from flakyfix.lab.ports import Reached
from flakyfix.report.progress import Progress
from flakyfix.run import warming
from flakyfix.run.collection import collect
from flakyfix.run.files import run_files
from flakyfix.run.reach import observe_reach
from flakyfix.run.runner import Runner
from flakyfix.run.snapshot import Snapshot
from flakyfix.run.workspace import Workspace, open_workspace
from flakyfix.scan import Scan, scan, test_code
from flakyfix.scan.comments import quoting_comments
from flakyfix.scan.default_users import default_users
from flakyfix.scan.named_bugs import find_named_bug
from flakyfix.scan.shared_generators import files_sharing_a_generator, may_share_draws

# Copying and collecting get these seconds even if the total is shorter, so that a call
# with a very short total still gets as far as a report.
_LEAST_PREPARATION = 30.0


@dataclass(frozen=True)
class Project:
    workspace: Workspace
    catalogue: Catalogue
    lab: Lab
    progress: Progress
    preparation: Budget  # for copying and collecting, until the first test runs

    @property
    def settings(self) -> Settings:
        return self.workspace.settings

    def lab_with(self, reverts: tuple[Edit, ...]) -> Lab:
        """One whose original is the source after `reverts`."""
        return Lab(self.lab.runs, self.lab.ledger, self.settings, reverts)

    @contextmanager
    def spending(self, budget: Budget) -> Iterator[None]:
        """Runs stop when the budget ends. So do they at the first Ctrl-C."""
        self.workspace.runner.restore_jobs()
        with self.interruptible(budget), self.lab.runs.within(budget, self.progress):
            yield

    @contextmanager
    def interruptible(self, budget: Budget) -> Iterator[None]:
        """The first Ctrl-C ends the budget, so that what was found can be written."""

        def interrupt(number: int, frame: object) -> None:
            if budget.was_interrupted:
                raise KeyboardInterrupt
            budget.interrupt()

        self.preparation.seconds = math.inf  # from now on there are results to lose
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
            self.workspace.runner.cancel_all()


@contextmanager
def opened(
    checkout: Checkout,
    settings: Settings,
    progress: Progress,
    paths: Sequence[str],
    total: Budget | None = None,
    overlay: Mapping[str, bytes | None] | None = None,
) -> Iterator[Project]:
    progress.stage("copying the checkout")
    places = [checkout.relative(Path.cwd()), *paths]
    pick_test_code = partial(test_code, settings=settings)
    preparation = Budget(max(total.left if total else math.inf, _LEAST_PREPARATION))
    say = progress.say
    try:
        with open_workspace(
            checkout, settings, places, pick_test_code, say, overlay or {}, preparation
        ) as workspace:
            runner, read = workspace.runner, workspace.snapshot.read
            catalogue = Catalogue(partial(collect, runner), read, progress.note)
            lab = Lab(WorkerRuns(runner, settings.fork), workspace.ledger, settings)
            with runner.within(preparation, progress.tick):
                yield Project(workspace, catalogue, lab, progress, preparation)
    except BudgetSpent:
        if preparation.left:
            raise
        raise UserError(
            "bad-setting",
            "--total-budget ended while the checkout was copied or its tests were "
            "collected, so no test has run.",
            "Give a larger --total-budget, or name fewer tests.",
        ) from None


def diff_of(snapshot: Snapshot, values: Values, python: str = "") -> bytes:
    """The patch for `values`, once it is seen to change nothing but numbers.

    With the project's interpreter as `python`, its formatter lays the changes out.
    """
    edits = edits_for(values)
    before = {edit.path: snapshot.read(edit.path) for edit in edits}
    if not before:
        return b""
    for path, source in before.items():
        _verify(source, tuple(edit for edit in edits if edit.path == path))
    after = snapshot.edited(edits)
    for path, source in before.items() if python else ():
        after[path] = _laid_out(python, snapshot.folder, path, source, after[path])
    return patches.diff(before, after, modes_from=snapshot.folder)


_verify = cache(verify_edits)  # an export asks again after every turn
_laid_out = cache(laid_out)


def scan_of(
    workspace: Workspace,
    paths: Sequence[str],
    replaced: Mapping[str, bytes] | None = None,
) -> Scan:
    snapshot, folder = workspace.snapshot, workspace.checkout.state_folder()
    files = sorted({*snapshot.sources, *(replaced or {})})
    settings = workspace.settings
    return scan(
        snapshot.folder, files, settings, paths=paths, cache=folder, replaced=replaced
    )


def scan_for(workspace: Workspace, paths: set[str]) -> Scan:
    """Of the knobs that reach the tests in `paths`."""
    # No paths at all would mean every file, so name one that holds no code.
    return scan_of(workspace, sorted(paths) or [STATE_FOLDER])


class WorkerRuns:
    """`ports.Runs` on real workers."""

    def __init__(self, runner: Runner, fork: bool) -> None:
        self._runner = runner
        self._fork = fork
        self.side_by_side = runner.side_by_side

    @property
    def width(self) -> int:
        return self._runner.width

    @property
    def queue_length(self) -> int:
        return self._runner.queue_length

    def within(
        self, budget: Budget, progress: Progress
    ) -> AbstractContextManager[None]:
        return self._runner.within(budget, progress.tick)

    def submit(self, trials: Sequence[Trial]) -> Pending:
        return self._runner.submit(trials)

    def first_runs(self, trials: Sequence[Trial]) -> list[Outcome]:
        return warming.first_runs(self._runner, trials, self._fork)

    def check_warm_starts(self, trials: Sequence[Trial], seconds: float) -> None:
        warming.check_warm_starts(self._runner, trials, seconds)


class ProjectSuite:
    """`ports.Suite` on a real project. Several threads use it."""

    def __init__(self, project: Project, scan: Scan) -> None:
        self._workspace = project.workspace
        self._settings = project.settings
        self._catalogue = project.catalogue
        self._baselines = project.lab.baselines
        self._scan = scan
        self.read = project.workspace.snapshot.read
        self.cases_in = project.catalogue.cases_in
        self._affected = cache(scan.affected_files)
        self._sharing = cache(self._find_sharing)
        # By keyword, the tests that some change of this call may add it to.
        self._with_keyword: dict[str, set[str]] = defaultdict(set)
        self._reached = cache(self._find_reached)
        self._bugs: dict[str, NamedBug | None] = {}  # by function
        # By a knob's first site, the tests that only an observation has shown.
        self._observed: dict[Site, dict[Case, None]] = defaultdict(dict)

    def reaches(self, knob: Knob, case: Case) -> bool:
        is_observed = case in self._observed.get(knob.sites[0], ())
        return is_observed or self._catalogue.reaches(knob, case)

    def reached(self, knobs: Collection[Knob]) -> Reached:
        found = self._reached(frozenset(knobs))
        observed = [c for knob in knobs for c in self._observed.get(knob.sites[0], ())]
        return replace(found, cases=tuple(dict.fromkeys([*found.cases, *observed])))

    def observe(self, knobs: Sequence[Knob], known: Collection[str]) -> ObservedReach:
        cases = self.cases_in(self._affected(tuple(knobs)))
        observed = observe_reach(
            self._workspace.runner, knobs, cases, known, self._limit
        )
        # The probe does not tell the cases of one function apart.
        changed = tuple(
            case
            for case in observed.cases
            if not knobs or not all(self._catalogue.is_kept(k, case) for k in knobs)
        )
        missed = [case for case in changed if case.id not in known and not case.dormant]
        for knob in knobs:
            self._observed[knob.sites[0]].update(dict.fromkeys(missed))
        return replace(observed, cases=changed)

    def narrowed(self, knobs: Sequence[Knob], case: Case) -> dict[Knob, Knob]:
        found = {}
        for knob in knobs:
            test = self._catalogue.static_id(case, knob.tests)
            own = self._scan.narrow(knob, test) if test else None
            if own and len(own.tests) < len(knob.tests):
                found[knob] = own
        return found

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
        self,
        paths: Sequence[str],
        before: tuple[Edit, ...],
        after: tuple[Edit, ...],
        reached: Iterable[Case],
    ) -> WholeFiles:
        run, cases = partial(run_files, self._workspace.runner, paths), list(reached)
        functions = sorted({case.function for case in cases})
        briefly = partial(run, after, self._limit, focus=functions)
        is_enough = self._settings.quick and not self._shares_draws(paths, cases)
        return WholeFiles(
            before=partial(run, before, self._limit),
            after=partial(run, after, self._limit),
            cases=[self._as_seen(c) for c in self.cases_in(paths) if c.selected],
            reached=functions,
            briefly=briefly if is_enough else None,
        )

    def affected_files(self, knobs: Sequence[Knob]) -> list[str]:
        paths = self._affected(tuple(knobs))
        return sorted({*paths, *self._sharing(tuple(paths))})

    def default_users(
        self, knob: Knob, further: Collection[str]
    ) -> Iterator[list[Case]]:
        gone = {*knob.tests, *self._with_keyword[knob.name]}
        for path, name in default_users(knob, further, self._test_code, self.read):
            is_test = self._settings.pytest_names.is_function(name)
            family = [
                case
                for case in (self.cases_in([path]) if is_test else ())
                if case.function.rpartition("::")[2] == name
                and case.function not in gone
                and not case.dormant
            ]
            if family:
                yield family

    def gives_up_default(self, knob: Knob) -> None:
        self._with_keyword[knob.name].update(knob.tests)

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

    def _find_sharing(self, paths: tuple[str, ...]) -> set[str]:
        names = self._settings.pytest_names
        return files_sharing_a_generator(paths, self._test_code, self.read, names)

    def _as_seen(self, case: Case) -> Case:
        """A test that skips itself is as dormant as one with a mark."""
        baseline = self._baselines.get(case)
        is_skipped = baseline is not None and baseline.look.status == "skipped"
        return replace(case, dormant=True) if is_skipped else case

    def _shares_draws(self, paths: Sequence[str], cases: Sequence[Case]) -> bool:
        looks = (self._baselines[c].look for c in cases if c in self._baselines)
        lines = {(path, line) for look in looks for path, _, line, _ in look.arcs}
        names = self._settings.pytest_names
        return may_share_draws(paths, lines, self._test_code, self.read, names)

    def _find_reached(self, knobs: frozenset[Knob]) -> Reached:
        tests = {test for knob in knobs for test in knob.tests}
        cases = self._catalogue.cases_of(tests)
        by_case = self._catalogue.knobs_by_case(knobs, cases)
        reached = tuple(case for case in cases if by_case[case] and not case.dormant)
        return Reached(reached, self._catalogue.problem(sorted(tests)))
