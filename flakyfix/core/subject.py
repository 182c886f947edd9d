"""`Subject`: all that the search and the guards see of a test."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice

from flakyfix.core.edits import Edit
from flakyfix.core.knobs import Values
from flakyfix.core.trials import Mode, Outcome, Pending, Stage

# Results are read in order. With this many groups queued for each worker, one slow
# run at the head of the queue does not leave the others without work.
_QUEUED_PER_WORKER = 4


@dataclass(frozen=True)
class Request:
    """One run of a test, in the terms of the search and the guards."""

    values: Values | None  # None is the original test
    stage: Stage
    index: int  # of the seed, within the stage
    mode: Mode = "probed"
    faults: tuple[Edit, ...] = ()  # injected into the project's code
    limit: float | None = None  # seconds; by default it follows the original's time
    # Take the baseline's seed of this index, to compare run by run.
    shared_seed: bool = False


Group = Sequence[Request]  # one worker runs them in turn
StopRule = Callable[[Outcome], bool]


def never(outcome: Outcome) -> bool:
    return False


def after_failures(count: int) -> StopRule:
    """A rule that stops at the `count`th failure."""
    seen = 0

    def is_reached(outcome: Outcome) -> bool:
        nonlocal seen
        if not outcome.passed:
            seen += 1
        return seen >= count

    return is_reached


class Subject:
    """A test that can be run. Asking for a run again gives the stored outcome."""

    def __init__(
        self, id: str, submit: Callable[[Group], Pending], width: int = 1
    ) -> None:
        self.id = id
        self.submit = submit
        self.width = width  # runs at a time
        self._started_early: dict[str, Pending] = {}

    @contextmanager
    def starting(self, groups: Iterable[Group]) -> Iterator[None]:
        """Give idle workers runs that will probably be asked for within the block."""
        own = []  # an enclosing block may have started the others
        try:
            for group in groups:
                if _key(group) not in self._started_early:
                    own.append(_key(group))
                    self._started_early[_key(group)] = self.submit(group)
            yield
        finally:
            for key in reversed(own):
                if key in self._started_early:
                    self._started_early.pop(key).cancel()

    def groups(self, groups: Iterable[Group]) -> Generator[list[Outcome], None, None]:
        """Results in order, with every worker busy. Closing it cancels the rest."""
        unsent = iter(groups)
        queue: deque[Pending] = deque()
        try:
            for group in islice(unsent, _QUEUED_PER_WORKER * self.width):
                queue.append(self._start(group))
            while queue:
                outcomes = queue[0].result()
                queue.popleft()
                for group in islice(unsent, 1):
                    queue.append(self._start(group))
                yield outcomes
        finally:
            # From the back, or a freed worker would start one that is about to go.
            for pending in reversed(queue):
                pending.cancel()

    def stream(self, requests: Iterable[Request]) -> Generator[Outcome, None, None]:
        """As `groups`, for runs that need not share a worker."""
        with closing(self.groups([request] for request in requests)) as results:
            for (outcome,) in results:
                yield outcome

    def run(
        self, requests: Iterable[Request], until: StopRule = never
    ) -> list[Outcome]:
        """Outcomes in order, up to and including the first that satisfies `until`."""
        outcomes = []
        with closing(self.stream(requests)) as results:
            for outcome in results:
                outcomes.append(outcome)
                if until(outcome):
                    break
        return outcomes

    def run_one(self, request: Request) -> Outcome:
        return self.run([request])[0]

    def _start(self, group: Group) -> Pending:
        if self._started_early and _key(group) in self._started_early:
            return self._started_early.pop(_key(group))
        return self.submit(group)


def _key(group: Group) -> str:
    return repr(list(group))  # a request holds a mapping, so it cannot be hashed


class RunSeries:
    """Runs of one setting on successive seeds, each made when it is first needed."""

    def __init__(
        self,
        subject: Subject,
        request_at: Callable[[int], Request],
        known: Sequence[Outcome] = (),
    ) -> None:
        self.request_at = request_at
        self.runs = list(known)
        self._subject = subject

    def first(self, count: int, until: StopRule = never) -> list[Outcome]:
        """The first `count` runs. `until` can end the making of new ones early."""
        requests = map(self.request_at, range(len(self.runs), count))
        with closing(self._subject.stream(requests)) as results:
            for outcome in results:
                self.runs.append(outcome)
                if until(outcome):
                    break
        return self.runs[:count]

    def at_least(self, count: int) -> list[Outcome]:
        """All runs made so far, after making up `count` of them."""
        self.first(count)
        return list(self.runs)
