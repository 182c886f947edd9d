"""What a tuning needs of the world. The simulation supplies its own of each."""

from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from flakyfix.core.budget import Budget
from flakyfix.core.edits import Edit
from flakyfix.core.file_runs import WholeFiles
from flakyfix.core.knobs import Knob
from flakyfix.core.named_bugs import NamedBug
from flakyfix.core.remarks import Remark
from flakyfix.core.trials import (
    Case,
    ObservedReach,
    OldFailures,
    Outcome,
    Pending,
    Trial,
)
from flakyfix.lab.discovery import Discovery
from flakyfix.report.progress import Progress

A = TypeVar("A")
T = TypeVar("T")


class Runs(Protocol):
    """A way to run trials."""

    @property
    def width(self) -> int:
        """How many run at a time."""

    @property
    def queue_length(self) -> int:
        """How many jobs the calling thread should have under way."""

    def within(
        self, budget: Budget, progress: Progress
    ) -> AbstractContextManager[None]:
        """Once `budget` ends, this thread's waits for a run raise `BudgetSpent`."""

    def submit(self, trials: Sequence[Trial]) -> Pending:
        """One worker runs them in turn. Neighbours share a process if they can."""

    def side_by_side(
        self, work: Callable[[A], T], items: Sequence[A]
    ) -> Generator[T, None, None]:
        """As `map`, on as many workers as are free. Closing it stops the rest."""

    def first_runs(self, trials: Sequence[Trial]) -> list[Outcome]:
        """One for each of some functions, whose later runs so learn to start warm."""

    def check_warm_starts(self, trials: Sequence[Trial], seconds: float) -> None:
        """Make sure that warm runs agree with fresh ones. Originals take `seconds`."""


class Ledger(Protocol):
    """See store/ledger.py."""

    def peek(self, test: str, trial: Trial) -> int: ...
    def spend(
        self, test: str, trial: Trial, executed: Iterable[tuple[str, int]]
    ) -> int: ...
    def failing_seeds(self, trial: Trial) -> list[int]: ...
    def old_failures(self, test: str, trial: Trial) -> OldFailures: ...


@dataclass(frozen=True)
class Reached:
    """The tests that knobs reach, as far as the source and observations show."""

    cases: tuple[Case, ...]
    problem: Remark | None = None  # why some of them cannot be collected here


class Suite(Protocol):
    """The project's tests, and how knobs reach them."""

    def reaches(self, knob: Knob, case: Case) -> bool: ...
    def reached(self, knobs: Collection[Knob]) -> Reached: ...

    def observe(self, knobs: Sequence[Knob], known: Collection[str]) -> ObservedReach:
        """The tests that really use the knobs. The `known` ids need not be run."""

    def narrowed(self, knobs: Sequence[Knob], case: Case) -> dict[Knob, Knob]:
        """For those that allow it, the same number passed at the case's own call."""

    def per_case(self, knob: Knob, kept: Collection[Case]) -> Knob | None:
        """`knob` as a column of `parametrize`, in which `kept` keep the old value."""

    def discover(self, case: Case) -> Discovery:
        """What the look showed: its profile, and defaults and slices to add."""

    def comments_quoting(self, knob: Knob) -> list[str]:
        """`path:line` of the comments that quote the knob's old value."""

    def default_users(
        self, knob: Knob, further: Collection[str]
    ) -> Iterable[list[Case]]:
        """Other functions' cases that may lack the keyword that `knob` adds.

        They call the same callee, or a function with one of the `further` names.
        """

    def gives_up_default(self, knob: Knob) -> None:
        """Its tests no longer count among the `default_users` of that keyword."""

    def affected_files(self, knobs: Sequence[Knob]) -> list[str]:
        """Those that may use the knobs, or draw from a generator after their tests."""

    def cases_in(self, paths: Sequence[str]) -> list[Case]: ...

    def whole_files(
        self,
        paths: Sequence[str],
        before: tuple[Edit, ...],
        after: tuple[Edit, ...],
        reached: Iterable[Case],
    ) -> WholeFiles: ...

    def named_bug(self, case: Case) -> NamedBug | None: ...
    def read(self, path: str) -> bytes: ...
