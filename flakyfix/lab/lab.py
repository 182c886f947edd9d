"""Runs tests with given values. The loop and the guards see nothing else."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice

from flakyfix.config.settings import Settings
from flakyfix.core.edits import Edit
from flakyfix.core.knobs import edits_for
from flakyfix.core.ranges import growth
from flakyfix.core.records import Baseline
from flakyfix.core.requests import Request, Run, Witness
from flakyfix.core.trials import (
    OWN_SEEDS,
    Case,
    Mode,
    Outcome,
    Pending,
    Seeding,
    Trial,
    seed_of,
)
from flakyfix.lab.ports import Ledger, Runs

# A test that takes longer leaves no time to try even one change.
FIRST_RUN_SHARE_OF_BUDGET = 0.5
_LEAST_FIRST_LIMIT = 3.0  # seconds, so that a tiny budget still lets pytest start
# A run has hung if it takes this many times the look's time, and these seconds more.
# A fresh run also pays for imports.
_LIMITS: dict[Mode, tuple[float, float]] = {
    "probed": (8, 10),
    "timed": (8, 10),
    "traced": (8, 20),
    "stepped": (8, 20),
    "committed": (8, 60),
}
# Tracing a few cases together would save less than the doubts that it raises cost.
_FEWEST_TRACED_TOGETHER = 3
_MOST_TRACED_TOGETHER = 30
# Several functions are traced together only if shared fixtures take this share.
_SHARE_OF_FIXTURES = 0.3

Job = Sequence[tuple[Case, Request]]  # for one worker


class Lab:
    """Asking for a run again gives the stored outcome.

    `reverts` are the edits that make the original, if the source is not that.
    """

    def __init__(
        self,
        runs: Runs,
        ledger: Ledger,
        settings: Settings,
        reverts: tuple[Edit, ...] = (),
    ) -> None:
        self.runs = runs
        self.ledger = ledger
        self.settings = settings
        # lab/originals.py fills these three.
        self.watched: set[Case] = set()  # their calls and data were noted
        self.first_runs: dict[Case, Outcome] = {}
        self.baselines: dict[Case, Baseline] = {}
        # An earlier case may have taken their branches for them, by filling a cache.
        self.traced_together: set[Case] = set()
        # Traced runs of an original on further seeds, which show what it always does.
        self.later_looks: dict[Case, list[Outcome]] = defaultdict(list)
        self._reverts = reverts
        self._checked: set[str] = set()  # functions whose warm start is settled
        self._with_dear_fixtures: set[str] = set()  # functions

    @property
    def first_limit(self) -> float:
        return max(_LEAST_FIRST_LIMIT, FIRST_RUN_SHARE_OF_BUDGET * self.settings.budget)

    def note_first_run(self, case: Case, run: Outcome) -> None:
        self.first_runs[case] = run
        if sum(run.shared_seconds.values()) > _SHARE_OF_FIXTURES * run.seconds:
            self._with_dear_fixtures.add(case.function)

    def trial(self, case: Case, request: Request) -> Trial:
        baseline = self.baselines.get(case)
        seeding = request.seeding or (baseline.seeding if baseline else Seeding())
        mode, index = request.mode, request.index
        if request.as_committed:
            seeding = Seeding(OWN_SEEDS, instrumented=seeding.instrumented)
            index += baseline.look_index if baseline else 0
        if mode == "traced" and baseline:
            mode = baseline.tracing
        seed = seed_of(self.settings.seed, request.stage, index)
        if mode == "committed":
            seed, seeding = 0, Seeding()
        edits = self._reverts if request.values is None else edits_for(request.values)
        faults = request.faults
        return Trial(
            case,
            edits + tuple(edit for fault in faults for edit in fault.edits),
            seed,
            request.stage,
            request.limit or self._limit(baseline, request),
            mode,
            seeding,
            faults=tuple(fault.splice for fault in faults if fault.splice),
            wraps=tuple(fault.wrap for fault in faults if fault.wrap),
        )

    def witness(self, case: Case, request: Request) -> Witness:
        original = replace(request, values=None, limit=None)
        return Witness(self.trial(case, request), self.trial(case, original))

    def stream(
        self, batches: Iterable[tuple[Iterable[Case], Request]]
    ) -> Generator[Run, None, None]:
        """Each request on its cases, in order. Closing it cancels the rest.

        The cases of one file share a process, and so their fixtures.
        """
        jobs = (job for batch in batches for job in self._processes(*batch))
        return self._results(jobs)

    def in_turn(self, jobs: Iterable[Job]) -> list[Run]:
        """One worker makes the runs of a job, so that their times can be compared."""
        return list(self._results(jobs))

    def run(self, cases: Iterable[Case], request: Request) -> dict[Case, Outcome]:
        return {run.case: run.outcome for run in self.stream([(cases, request)])}

    def run_one(self, case: Case, request: Request) -> Outcome:
        return self.run([case], request)[case]

    def series(
        self,
        case: Case,
        first: Request,
        count: int,
        until: Callable[[Outcome], bool] = lambda outcome: False,
    ) -> list[Outcome]:
        """On successive seeds, up to and including the first that satisfies `until`."""
        outcomes = []
        batches = (([case], later(first, step)) for step in range(count))
        with closing(self.stream(batches)) as runs:
            for run in runs:
                outcomes.append(run.outcome)
                if until(run.outcome):
                    break
        return outcomes

    def check_warm_starts(
        self, cases: Iterable[Case], request: Request, thoroughly: bool = False
    ) -> None:
        """Make sure that forked runs agree with fresh ones, once for each function."""
        unchecked = {c.function: c for c in cases if c.function not in self._checked}
        for job in self._processes(unchecked.values(), request):
            seconds = sum(self.baselines[case].seconds for case, _ in job)
            trials = [self.trial(*each) for each in job]
            self.runs.check_warm_starts(trials, math.inf if thoroughly else seconds)
            self._checked.update(case.function for case, _ in job)

    def _processes(self, cases: Iterable[Case], request: Request) -> Iterator[Job]:
        is_traced = request.mode == "traced"
        sharing = defaultdict(list)
        for case in sorted(cases, key=lambda case: case.order):
            trial = self.trial(case, request)
            is_apart = is_traced and case.function not in self._with_dear_fixtures
            key = case.function if is_apart else case.path
            sharing[key, trial.seed, trial.seeding].append((case, request))
        for job in sharing.values():
            size = len(job)
            # Other runs come as many seeds or faults, which keep all workers busy.
            if request.as_committed and not request.faults:
                size = math.ceil(size / self.runs.width)
            if is_traced:
                size = min(_MOST_TRACED_TOGETHER, size)
                size = size if size >= _FEWEST_TRACED_TOGETHER else 1
            if is_traced and size > 1:
                self.traced_together.update(case for case, _ in job)
            yield from (job[at : at + size] for at in range(0, len(job), size))

    def _results(self, jobs: Iterable[Job]) -> Generator[Run, None, None]:
        unsent = iter(jobs)
        queue: deque[tuple[Job, Pending]] = deque()

        def fill() -> None:
            for job in islice(unsent, max(0, self.runs.queue_length - len(queue))):
                trials = [self.trial(*each) for each in job]
                queue.append((job, self.runs.submit(trials)))

        try:
            fill()
            while queue:
                outcomes = queue[0][1].result()
                job, _ = queue.popleft()
                for (case, request), outcome in zip(job, outcomes, strict=True):
                    yield Run(case, request, outcome)
                fill()
        finally:
            # From the back, or a freed worker would start one that is about to go.
            for _, pending in reversed(queue):
                pending.cancel()

    def _limit(self, baseline: Baseline | None, request: Request) -> float:
        if baseline is None:
            return self.first_limit
        factor, extra = _LIMITS[request.mode]
        seconds = baseline.look.total_seconds + baseline.look.lazy_import_seconds
        return factor * growth(request.values or {}) * seconds + extra


def later(request: Request, seeds: int) -> Request:
    return replace(request, index=request.index + seeds)
