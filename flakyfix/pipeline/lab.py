"""Ties the stages together for one call: turns a collected test into the `Subject` that search and evidence see."""

import math
import os
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from flakyfix.config.settings import Settings
from flakyfix.core.edits import Edit
from flakyfix.core.knobs import Knob, Number, Values, edits_for
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import (
    MANY_WORKERS,
    Case,
    Outcome,
    Pending,
    Seeding,
    Trial,
    seed_of,
)
from flakyfix.evidence import baseline as baselines
from flakyfix.evidence.baseline import Baseline
from flakyfix.evidence.judge import Defendant, Judge
from flakyfix.git.checkout import Checkout
from flakyfix.report.progress import Progress
from flakyfix.run.runner import Runner
from flakyfix.run.warming import warm_up
from flakyfix.run.workspace import Workspace, open_workspace
from flakyfix.scan import Scan, scan, test_code
from flakyfix.search import screen

EditsOf = Callable[[Values | None], tuple[Edit, ...]]


def _edits(values: Values | None) -> tuple[Edit, ...]:
    return edits_for(values or {})


@dataclass
class Lab:
    workspace: Workspace
    settings: Settings
    progress: Progress
    started: float = field(default_factory=time.monotonic)
    budget: float = math.inf  # of the test in hand
    _baselines: dict[tuple[str, EditsOf], Baseline] = field(default_factory=dict)
    _slowest: dict[str, float] = field(default_factory=dict)

    @property
    def runner(self) -> Runner:
        return self.workspace.runner

    @property
    def seconds_left(self) -> float:
        return self.runner.deadline - time.monotonic()

    def scan(
        self, paths: Sequence[str], replaced: Mapping[str, bytes] | None = None
    ) -> Scan:
        snapshot, cache = (
            self.workspace.snapshot,
            self.workspace.checkout.state_folder(),
        )
        files = sorted({*snapshot.sources, *(replaced or {})})
        return scan(
            snapshot.folder,
            files,
            self.settings,
            paths=paths,
            cache=cache,
            replaced=replaced,
        )

    @contextmanager
    def working_on(self, title: str, budget: float) -> Iterator[None]:
        self.budget, self.runner.deadline = budget, time.monotonic() + budget
        self.runner.restore_jobs()
        self.progress.start(title, self.runner.deadline)
        try:
            yield
        finally:
            self.runner.cancel_all()
            self.runner.deadline = math.inf

    def budget_left(self) -> float:
        total = self.settings.total_budget or math.inf
        return min(self.settings.budget, total - (time.monotonic() - self.started))

    def trial(
        self, case: Case, seeding: Seeding, edits_of: EditsOf, request: Request
    ) -> Trial:
        edits = (*edits_of(request.values), *([request.fault] if request.fault else []))
        seed = seed_of(
            self.settings.seed,
            "baseline" if request.shared_seed else request.stage,
            request.index,
        )
        if request.mode == "committed":
            seed, seeding = 0, Seeding()
        return Trial(
            case,
            edits,
            seed,
            request.stage,
            request.limit or self._limit(case, request),
            request.mode,
            seeding,
        )

    def subject(
        self, case: Case, seeding: Seeding, edits_of: EditsOf = _edits
    ) -> Subject:
        def submit(requests: Sequence[Request]) -> Pending:
            return self.runner.submit(
                [self.trial(case, seeding, edits_of, request) for request in requests]
            )

        return Subject(case.id, submit, self.runner.width)

    def first_run(
        self, case: Case, edits_of: EditsOf = _edits, to_screen: Sequence[Knob] = ()
    ) -> Outcome:
        def company(fresh: Outcome) -> list[Trial]:
            if self.runner.width < MANY_WORKERS or not fresh.passed:
                return []
            requests = [
                *baselines.opening(fresh, self.runner.width),
                *screen.requests(to_screen, [fresh]),
            ]
            seeding, limit = (
                Seeding(literals=fresh.unused_seeds),
                8 * fresh.seconds + 10,
            )
            return [
                self.trial(case, seeding, edits_of, replace(r, limit=r.limit or limit))
                for r in requests
            ]

        first = self.trial(case, Seeding(), edits_of, Request(None, "baseline", 0))
        warm_up(self.runner, first, self.settings.fork, company)
        (outcome,) = self.runner.submit([first]).result()
        if outcome.passed:
            self._slowest.setdefault(case.id, outcome.seconds)
        return outcome

    def baseline(self, case: Case, edits_of: EditsOf = _edits) -> Baseline:
        if (case.id, edits_of) not in self._baselines:
            self.progress.stage("baseline", case.id.partition("::")[2])
            self.first_run(case, edits_of)
            self._baselines[case.id, edits_of] = found = baselines.take(
                partial(self.subject, case, edits_of=edits_of)
            )
            self._slowest[case.id] = max(run.seconds for run in found.runs)
        return self._baselines[case.id, edits_of]

    def defendant(
        self,
        case: Case,
        values: dict[Knob, Number],
        knobs: Sequence[Knob],
        edits_of: EditsOf = _edits,
    ) -> Defendant:
        baseline, store = self.baseline(case, edits_of), self.runner.store
        first = self.trial(
            case, baseline.seeding, edits_of, Request(values, "confirm", 0)
        )
        subject = self.runner.identity.subject(first)
        return Defendant(
            baseline,
            values,
            knobs,
            attempt=lambda: store.attempt(self.runner.identity.key(case.id), subject),
            failed_before=lambda: [
                seed - first.seed for seed in store.failing_seeds(subject)
            ],
        )

    def judge(self, reviewing: bool = False) -> Judge:
        return Judge(
            self.settings, self.workspace.snapshot.read, self.progress.stage, reviewing
        )

    def replay_command(self, case: Case, seed: int) -> str:
        path, _, name = case.id.partition("::")
        typed = Path(os.path.relpath(self.workspace.checkout.root / path)).as_posix()
        words = ["flakyfix", "measure", f"{typed}::{name}", "--replay", str(seed)]
        words += ["--python", self.settings.python] if self.settings.python else []
        return shlex.join(
            words
            + (["--", *self.settings.pytest_args] if self.settings.pytest_args else [])
        )

    def _limit(self, case: Case, request: Request) -> float:
        if (
            case.id not in self._slowest
        ):  # a test that takes longer cannot be run the dozens of times that it must be
            return max(3.0, self.settings.budget / 8)
        growth = math.prod(
            max(1, v / k.value)
            for k, v in (request.values or {}).items()
            if k.kind != "rate"
        )
        # A fresh run also pays for imports that a warm one had made ahead.
        factor, extra = {"traced": (40, 20), "committed": (8, 60)}.get(
            request.mode, (8, 10)
        )
        return factor * growth * self._slowest[case.id] + extra


@contextmanager
def open_lab(
    checkout: Checkout,
    settings: Settings,
    progress: Progress,
    paths: Sequence[str],
    overlay: Mapping[str, bytes | None] | None = None,
) -> Iterator[Lab]:
    progress.stage("copying the checkout")
    started, places = time.monotonic(), [checkout.relative(Path.cwd()), *paths]
    is_test_code = partial(test_code, settings=settings)
    with open_workspace(
        checkout, settings, places, is_test_code, progress.say, overlay or {}
    ) as workspace:
        workspace.runner.on_wait = progress.tick
        yield Lab(workspace, settings, progress, started)
