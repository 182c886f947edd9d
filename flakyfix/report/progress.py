"""Progress on stderr: a live display on a terminal, plain lines elsewhere."""

import copy
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from flakyfix.core.budget import Budget
from flakyfix.core.knobs import Values
from flakyfix.core.remarks import Remark
from flakyfix.report import guards, remarks
from flakyfix.report.escaping import inert

if TYPE_CHECKING:
    from rich.status import Status

_REDRAW_SECONDS = 0.1  # on a terminal; faster cannot be read
_LOG_SECONDS = 15  # in a log, often enough to show that nothing hangs
_BURST_LINES = 50
_SECONDS_PER_LINE = 5
_RUNS_FOR_A_PACE = 10  # fewer say little of how long the rest will take


class _LineLimit:
    """Lets the first lines through, and then one every few seconds."""

    def __init__(self) -> None:
        self._lines = float(_BURST_LINES)
        self._counted_at = time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        earned = (now - self._counted_at) / _SECONDS_PER_LINE
        self._lines, self._counted_at = min(_BURST_LINES, self._lines + earned), now
        is_granted = self._lines >= 1
        self._lines -= is_granted
        return is_granted


class Progress:
    def __init__(self, status: "Status | None" = None) -> None:
        self._status = status
        self._line_limit = _LineLimit()  # all turns share it
        self._budget: Budget | None = None
        self._name = ""
        self._is_shared = False
        self._is_quiet = False
        self._stage = ""
        self._stages_shown: frozenset[str] = frozenset()
        self._detail = ""
        self._count = ""
        self._best = ""
        self._shown_at = 0.0
        self._counting_since = (0.0, 0)  # the time, and the runs done by then

    def say(self, text: str) -> None:
        if self._status:
            self._status.console.print(
                inert(text), markup=False, highlight=False, emoji=False, soft_wrap=True
            )
        else:
            # In one write, or the lines of two threads would run together.
            print(f"{inert(text)}\n", end="", file=sys.stderr, flush=True)

    def note(self, remark: Remark) -> None:
        self.say(remarks.words(remark))

    def start(self, test: str, budget: Budget, number: int = 1, tests: int = 1) -> None:
        self._stage, self._best, self._budget = "", "", budget
        self._stages_shown = frozenset()
        if self._line_limit.take():
            self._name = self._name if self._is_shared else ""
            self.say(f"[{number}/{tests}] {test}" if tests > 1 else test)
        else:  # with no line of its own, it has to be named in the later ones
            self._name = f"[{number}/{tests}] {test.rpartition('::')[2]}"

    def of_turn(
        self, name: str, budget: Budget, step: tuple[int, int] | None, is_shared: bool
    ) -> "Progress":
        """For work in another thread. `step` is a first turn's number, of how many.

        If the display `is_shared` with other turns, each line says whose it is.
        """
        turn = copy.copy(self)
        turn._stage, turn._best, turn._budget = "", "", budget
        turn._is_shared = is_shared
        turn._name = name.rpartition("::")[2] if is_shared else ""
        # Most further turns end at once, and deserve a line only if they do not.
        turn._is_quiet, turn._shown_at = step is None, time.monotonic()
        if step:
            turn.start(name, budget, *step)
        return turn

    def stage(self, stage: str, detail: str = "") -> None:
        is_new = stage not in self._stages_shown and not self._is_quiet
        self._stages_shown |= {stage}
        self._stage, self._detail, self._count = stage, detail, ""
        self.tick(now=is_new)

    def guard(self, name: str) -> None:
        if self._stage != "search":  # where each proposal meets some of them
            self.stage("guards", guards.name(name))

    def count(self, done: int, needed: int) -> None:
        """Runs done of runs needed, with the time that the rest should take."""
        now = time.monotonic()
        if not self._count:
            self._counting_since = now, done
        self._count = f"run {done} of {needed}"
        since, done_then = self._counting_since
        if done - done_then >= _RUNS_FOR_A_PACE:
            left = (now - since) / (done - done_then) * (needed - done)
            self._count += f", about {remarks.clock(left)} to go"
        self.tick()

    def best(self, values: Values | None) -> None:
        """None when a guard has rejected it."""
        is_first = bool(values) and not self._best
        self._best = remarks.setting(values) if values else ""
        self.tick(now=is_first)

    def tick(self, now: bool = False) -> None:
        pause = _REDRAW_SECONDS if self._status else _LOG_SECONDS
        is_due = now or time.monotonic() - self._shown_at > pause
        if not self._stage or not is_due:
            return
        self._shown_at = time.monotonic()
        if self._status:
            from rich.text import Text

            self._status.update(Text(inert(" · ".join(self._parts()))))
        elif self._line_limit.take():
            self.say("  " + "; ".join(self._parts()))

    def _parts(self) -> Iterator[str]:
        if self._name:
            yield self._name
        yield f"{self._stage}: {self._detail}".removesuffix(": ")
        if self._count:
            yield self._count
        if self._best:
            yield f"best so far {self._best}"
        if self._budget:
            yield f"{remarks.clock(self._budget.left)} left for this step"


@contextmanager
def on_stderr() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Progress()
        return
    from rich.console import Console  # slow to import, and a log needs none of it

    with Console(stderr=True).status("starting") as status:
        yield Progress(status)
