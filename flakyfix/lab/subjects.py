"""Turns collected tests into the `Subject`s that the search and the guards see."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from flakyfix.config.settings import Settings
from flakyfix.core.edits import Edit
from flakyfix.core.knobs import Values, edits_for
from flakyfix.core.ranges import growth
from flakyfix.core.stages import CHEAP_SECONDS, Baseline
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import Case, Mode, Outcome, Pending, Seeding, Trial, seed_of
from flakyfix.lab.ports import Ledger, Runs
from flakyfix.proof import baseline as baselines
from flakyfix.proof.evidence import Attempts

# A test that takes longer leaves no time to try even one change.
FIRST_RUN_SHARE_OF_BUDGET = 0.5
_LEAST_FIRST_LIMIT = 3.0  # seconds, so that a tiny budget still lets pytest start
# A run has hung if it takes this many times the original's time, and these seconds
# more. Tracing slows Python loops manyfold, and a fresh run also pays for imports.
_LIMITS: dict[Mode, tuple[float, float]] = {
    "probed": (8, 10),
    "timed": (8, 10),
    "traced": (40, 20),
    "committed": (8, 60),
}


class Subjects:
    """`reverts` are the edits that make the original, if the source is not that."""

    def __init__(
        self,
        runs: Runs,
        ledger: Ledger,
        settings: Settings,
        reverts: tuple[Edit, ...] = (),
    ) -> None:
        self._runs = runs
        self._ledger = ledger
        self._settings = settings
        self._reverts = reverts
        self._baselines: dict[str, Baseline] = {}  # by case
        self._longest: dict[str, float] = {}  # seconds, by case and by function
        self._checked: set[str] = set()  # functions whose warm start is settled

    @property
    def width(self) -> int:
        return self._runs.width

    def trial(self, case: Case, seeding: Seeding, request: Request) -> Trial:
        edits = self._reverts
        if request.values is not None:
            edits = edits_for(request.values)
        stage = "baseline" if request.shared_seed else request.stage
        seed = seed_of(self._settings.seed, stage, request.index)
        if request.mode == "committed":
            seed, seeding = 0, Seeding()
        limit = request.limit or self._limit(case, request)
        edits += request.faults
        return Trial(case, edits, seed, request.stage, limit, request.mode, seeding)

    def subject(self, case: Case, seeding: Seeding) -> Subject:
        def submit(requests: Sequence[Request]) -> Pending:
            trials = [self.trial(case, seeding, request) for request in requests]
            return self._runs.submit(trials)

        return Subject(case.id, submit, self._runs.width)

    def together(self, cases: Sequence[Case], seeding: Seeding) -> Subject:
        """A subject for which one request runs all of `cases`, in one process."""

        def submit(requests: Sequence[Request]) -> Pending:
            (request,) = requests
            trials = [self.trial(case, seeding, request) for case in cases]
            return self._runs.submit_together(trials)

        return Subject(cases[0].path, submit, self._runs.width)

    def baseline(self, case: Case, sparing: bool = False) -> Baseline:
        """Look at the original, once. If `sparing`, one passing run is enough."""
        if case.id not in self._baselines:
            first = self._look(case)
            baseline = baselines.take(partial(self.subject, case), first, sparing)
            self._baselines[case.id] = baseline
            if baseline.runs[0].status not in ("timed out", "skipped"):
                self._note_time(case, baseline.longest_seconds)
        return self._baselines[case.id]

    def look_side_by_side(self, cases: Iterable[Case]) -> None:
        """Make the first runs that `baseline` will ask for, where that is safe."""
        started = [
            self._runs.submit([self._first_trial(case)])
            for case in cases
            if case.function in self._checked and case.id not in self._baselines
        ]
        for pending in started:
            pending.result()

    def extend(self, case: Case, baseline: Baseline) -> None:
        """Keep a longer look, so that the guards know of the failures that it saw."""
        self._baselines[case.id] = baseline

    def check_warm_start(
        self, case: Case, values: Values | None, is_final: bool = True
    ) -> None:
        """A setting that fails may stop early, and so show too little."""
        if case.function in self._checked:
            return
        seeding = self.baseline(case).seeding
        trial = self.trial(case, seeding, Request(values, "baseline", 0))
        self._runs.check_warm_start(trial, is_final)
        if is_final or self._runs.submit([trial]).result()[0].passed:
            self._checked.add(case.function)

    def attempts(
        self, case: Case, values: Values, pool: Sequence[Case] = ()
    ) -> Attempts:
        """The cases of a `pool` share one attempt, which their function pays for."""
        request = Request(values, "confirm", 0)
        own = self.trial(case, self.baseline(case).seeding, request)
        if not pool:
            return _Attempts(self._ledger, case.id, own, own)
        first = min(pool, key=lambda each: each.position)
        charged = self.trial(first, Seeding(), request)
        return _Attempts(self._ledger, case.function, charged, own)

    def _first_trial(self, case: Case) -> Trial:
        trial = self.trial(case, Seeding(), baselines.original(0))
        return replace(trial, limit=self._first_limit())

    def _look(self, case: Case) -> Outcome:
        trial = self._first_trial(case)
        if case.function in self._longest:
            return self._runs.submit([trial]).result()[0]
        first = self._runs.first_run(trial)
        if first.status in ("timed out", "skipped"):
            return first
        self._note_time(case, first.total_seconds + first.lazy_import_seconds)
        if first.passed and first.total_seconds >= CHEAP_SECONDS:
            return first  # a cheaper setting will test the warm start
        self._runs.check_warm_start(trial)
        self._checked.add(case.function)
        # A warm run is the better measure of time, since a fresh one includes imports.
        return self._runs.submit([trial]).result()[0]

    def _note_time(self, case: Case, seconds: float) -> None:
        self._longest[case.id] = seconds
        self._longest[case.function] = max(seconds, self._longest.get(case.function, 0))

    def _first_limit(self) -> float:
        share = FIRST_RUN_SHARE_OF_BUDGET * self._settings.budget
        return max(_LEAST_FIRST_LIMIT, share)

    def _limit(self, case: Case, request: Request) -> float:
        if case.id not in self._longest:
            return self._first_limit()
        factor, extra = _LIMITS[request.mode]
        return factor * growth(request.values or {}) * self._longest[case.id] + extra


@dataclass(frozen=True)
class _Attempts:
    ledger: Ledger
    test: str
    charged: Trial  # names the candidate in the ledger
    own: Trial  # names the runs whose failures are on record

    def peek(self) -> int:
        return self.ledger.peek(self.test, self.charged)

    def spend(self, executed: Iterable[tuple[str, int]], look: int) -> int:
        trial = self.charged
        if look:  # to the ledger, a further look is a further candidate
            case = replace(trial.case, id=f"{trial.case.id} (look {look})")
            trial = replace(trial, case=case)
        return self.ledger.spend(self.test, trial, executed)

    def failing_indices(self) -> list[int]:
        return [seed - self.own.seed for seed in self.ledger.failing_seeds(self.own)]
