"""`Subject`: all that the search and the guards see of a test."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from flakyfix.core.edits import Edit
from flakyfix.core.knobs import Values
from flakyfix.core.trials import Mode, Outcome, Pending, Stage


@dataclass(frozen=True)
class Request:
    values: Values | None  # None is the original test
    stage: Stage
    index: int  # of the seed, within the stage
    mode: Mode = "probed"
    fault: Edit | None = None
    limit: float | None = None
    shared_seed: bool = (
        False  # take the baseline's seed of this index, to compare run by run
    )


@dataclass(frozen=True)
class Subject:
    id: str
    submit: Callable[
        [Sequence[Request]], Pending
    ]  # one worker runs the requests in turn
    width: int = 1  # runs at a time
    _early: dict[str, Pending] = field(default_factory=dict)

    @contextmanager
    def starting(self, groups: Iterable[Sequence[Request]]) -> Iterator[None]:
        """Give idle workers runs that will probably be asked for within the block."""
        try:
            self._early.update(
                (repr(list(group)), self.submit(group)) for group in groups
            )
            yield
        finally:
            while self._early:
                self._early.popitem()[1].cancel()

    def _pending(self, group: Sequence[Request]) -> Pending:
        early = self._early.pop(repr(list(group)), None) if self._early else None
        return early or self.submit(group)

    def groups(
        self, groups: Iterable[Sequence[Request]]
    ) -> Generator[list[Outcome], None, None]:
        """Results in order, with enough queued to keep every worker busy. Closing it cancels the rest."""
        waiting = iter(groups)
        queue: deque[Pending] = deque()
        try:
            queue.extend(map(self._pending, islice(waiting, 4 * self.width)))
            while queue:
                outcomes = queue[0].result()
                queue.popleft()
                queue.extend(map(self._pending, islice(waiting, 1)))
                yield outcomes
        finally:
            for pending in reversed(queue):
                pending.cancel()

    def run(
        self,
        requests: Iterable[Request],
        until: Callable[[Outcome], bool] = lambda _: False,
    ) -> list[Outcome]:
        """Outcomes in order, up to and including the first that satisfies `until`."""
        outcomes = []
        results = self.groups([request] for request in requests)
        try:
            for (outcome,) in results:
                outcomes.append(outcome)
                if until(outcome):
                    break
        finally:
            results.close()
        return outcomes
