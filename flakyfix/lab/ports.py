"""What a tuning needs of the world. The simulation supplies its own of each."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from flakyfix.core.edits import Edit
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.named_bugs import NamedBug
from flakyfix.core.remarks import Remark
from flakyfix.core.trials import Case, ObservedReach, Outcome, Pending, Trial
from flakyfix.lab.discovery import Discovery
from flakyfix.proof.guards.files import WholeFiles


class Runs(Protocol):
    """A way to run trials. Waiting for one raises BudgetSpent once time is up."""

    @property
    def width(self) -> int:
        """How many run at a time."""

    def submit(self, trials: Sequence[Trial]) -> Pending:
        """One worker runs them in turn."""

    def submit_together(self, trials: Sequence[Trial]) -> Pending:
        """One process runs them, so that they share their fixtures."""

    def first_run(self, trial: Trial) -> Outcome:
        """A fresh run, from which later runs of the function learn to start warm."""

    def check_warm_start(self, trial: Trial, is_final: bool = True) -> None:
        """Make sure that warm runs of the trial's function agree with fresh ones."""

    def recall(self, *key: object) -> Any:
        """What was remembered for this source and environment, or None."""

    def remember(self, value: object, *key: object) -> None: ...


class Ledger(Protocol):
    """See store/ledger.py."""

    def peek(self, test: str, trial: Trial) -> int: ...

    def spend(
        self, test: str, trial: Trial, executed: Iterable[tuple[str, int]]
    ) -> int: ...

    def failing_seeds(self, trial: Trial) -> list[int]: ...


@dataclass(frozen=True)
class Reached:
    """The tests that knobs reach, as far as the source shows."""

    cases: tuple[Case, ...]
    problem: Remark | None = None  # why some of them cannot be collected here


class Suite(Protocol):
    """The project's tests, and how knobs reach them."""

    def reaches(self, knob: Knob, case: Case) -> bool: ...

    def reached(self, knobs: Collection[Knob]) -> Reached: ...

    def observe(self, knobs: Sequence[Knob], known: Collection[str]) -> ObservedReach:
        """The tests that really use the knobs. The `known` ids need not be run."""

    def narrowed(self, values: Values, case: Case) -> Values | None:
        """The same values passed at the case's own call, if that reaches fewer."""

    def per_case(self, knob: Knob, kept: Collection[Case]) -> Knob | None:
        """`knob` as a column of `parametrize`, in which `kept` keep the old value."""

    def discover(self, case: Case) -> Discovery:
        """What the first run showed: its profile, and defaults and slices to add."""

    def comments_quoting(self, knob: Knob) -> list[str]:
        """`path:line` of the comments that quote the knob's old value."""

    def whole_files(
        self, knobs: Sequence[Knob], edits: tuple[Edit, ...], reached: Iterable[Case]
    ) -> WholeFiles: ...

    def cases_in_affected_files(self, knobs: Sequence[Knob]) -> int: ...

    def named_bug(self, case: Case) -> NamedBug | None: ...

    def read(self, path: str) -> bytes: ...
