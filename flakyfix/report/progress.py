"""Progress on stderr: a live display on a terminal, plain lines elsewhere."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from flakyfix.report.text import inert

if TYPE_CHECKING:
    from rich.status import Status

_QUIET_SECONDS = 15


def clock(seconds: float) -> str:
    """As --budget takes it, rounded up."""
    if seconds < 100:
        return f"{math.ceil(max(0, seconds))}s"
    return (
        f"{math.ceil(seconds / 60)}m"
        if seconds < 7200
        else f"{math.ceil(seconds / 3600)}h"
    )


class Progress:
    def __init__(self, status: "Status | None" = None) -> None:
        self._status = status
        self._stage = self._detail = self._best = ""
        self._deadline = math.inf
        self._shown_at = 0.0

    def say(self, text: str) -> None:
        if self._status:
            self._status.console.print(
                inert(text), markup=False, highlight=False, emoji=False, soft_wrap=True
            )
        else:
            print(inert(text), file=sys.stderr, flush=True)

    def start(self, title: str, deadline: float) -> None:
        self._stage, self._best, self._deadline = "", "", deadline
        self.say(title)

    def stage(self, stage: str, detail: str = "") -> None:
        new, self._stage, self._detail = stage != self._stage, stage, detail
        self.tick(new)

    def best(self, text: str) -> None:
        self._best = text

    def tick(self, now: bool = False) -> None:
        if not self._stage or not (
            now
            or time.monotonic() - self._shown_at
            > (0.1 if self._status else _QUIET_SECONDS)
        ):
            return
        self._shown_at = time.monotonic()
        parts = [f"{self._stage}: {self._detail}" if self._detail else self._stage]
        parts += [f"best so far {self._best}"] if self._best else []
        parts += (
            [f"{clock(self._deadline - time.monotonic())} of the budget left"]
            if self._deadline < math.inf
            else []
        )
        if self._status:
            from rich.text import Text

            self._status.update(Text(inert(" · ".join(parts))))
        else:
            self.say("  " + "; ".join(parts))


@contextmanager
def on_stderr() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Progress()
        return
    from rich.console import Console

    with Console(stderr=True).status("starting") as status:
        yield Progress(status)
