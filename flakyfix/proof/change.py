"""What a guard is given: a change, the tests that it reaches, and ways to run them."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Literal

from flakyfix.config.settings import Settings
from flakyfix.core.findings import Finding, Support, fails
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.margins import tightness
from flakyfix.core.once import once
from flakyfix.core.ranges import cut_counts
from flakyfix.core.reasons import Reason
from flakyfix.core.records import Baseline
from flakyfix.core.remarks import Remark
from flakyfix.core.requests import Request, Run
from flakyfix.core.trials import (
    Case,
    Mode,
    Outcome,
    failed,
    grouped,
    may_be_random,
    suite_seconds,
)
from flakyfix.lab import originals
from flakyfix.lab.lab import Lab, later
from flakyfix.lab.ports import Suite
from flakyfix.report.progress import Progress

# Where each use of the guards' seeds starts. They are apart, so that no run that one
# guard has seen pass is counted again by another.
FAULT_SEEDS = 200
SAMPLE_SEEDS = 500
HEADROOM_SEEDS = 1000
TIMING_SEEDS = 2000

_SLOW_SECONDS = 2.0
_NEARLY_ALL = 0.8

# Someone else's change gets the letter of the promise. Our own has to clear it.
Purpose = Literal["cut", "cure", "review"]


@dataclass
class Change:
    """Runs are made when a guard asks for them. Asking again costs nothing."""

    values: Values
    reached: Sequence[Case]  # the tuned one first
    purpose: Purpose
    lab: Lab
    suite: Suite
    progress: Progress
    knobs: Sequence[Knob] = ()  # the other numbers of its tests, changed or not
    base: Values = field(default_factory=dict)  # earlier changes of the same tests
    # The search first times a change, in runs as committed that it ends early.
    mode: Mode = "traced"
    limit: float | None = None  # seconds
    repetition: int = 0  # of such a run, as the first is stored
    # The runs of each test on other seeds, before the confirmation.
    samples: dict[Case, list[Outcome]] = field(
        default_factory=lambda: defaultdict(list)
    )
    # Tests that fail on other seeds anyway. They get a comparison in place of a bound.
    compared: set[Case] = field(default_factory=set)

    @property
    def settings(self) -> Settings:
        return self.lab.settings

    @property
    def setting(self) -> Values:
        return {**self.base, **self.values}

    @property
    def cuts(self) -> list[Knob]:
        return cut_counts(self.values)

    @once
    def cases(self) -> list[Case]:
        """Those that can be run. A cut also needs an original that passes."""
        originals.look_at(self.lab, self.reached)
        obstacle = originals.why_it_cannot_run
        if self.purpose == "cut":
            obstacle = originals.why_it_cannot_pass
        return [case for case in self.reached if not obstacle(self.baseline(case))]

    @once
    def committed(self) -> dict[Case, Outcome]:
        """The changed tests on the look's seeds, with their branches if traced."""
        runs = self.lab.run(self.cases, self.as_committed())
        return {case: runs[case] for case in self.cases}

    def up_to_a_failure(self) -> "Change":
        """For those of its tests that have run, as committed, when the first fails."""
        ran = []
        with closing(self.lab.stream([(self.cases, self.as_committed())])) as runs:
            for run in runs:
                ran.append(run.case)
                if not run.outcome.passed:
                    return self.only(ran)
        return self

    @property
    def is_slow(self) -> bool:
        """Whether the changed tests take so long that each further run counts."""
        return suite_seconds(self.committed) > _SLOW_SECONDS

    @once
    def pools(self) -> list[list[Case]]:
        """The cases that share a failure bound, the one nearest to failing first."""
        if not self.settings.quick or self.purpose == "review":
            return [[case] for case in self.cases]
        return self.families

    @once
    def families(self) -> list[list[Case]]:
        """The cases of each function, the one nearest to failing first."""

        def nearness(case: Case) -> float:
            return tightness([self.committed[case], self.baseline(case).look])

        return [
            sorted(family, key=nearness, reverse=True) if family[1:] else family
            for family in grouped(self.cases, lambda case: case.function).values()
        ]

    def only(self, cases: Iterable[Case]) -> "Change":
        """The same change, for some of its tests."""
        return replace(self, reached=list(cases))

    def baseline(self, case: Case) -> Baseline:
        return self.lab.baselines[case]

    def as_committed(self) -> Request:
        setting, mode, limit = self.setting, self.mode, self.limit
        look = later(originals.LOOK, self.repetition)
        return replace(look, values=setting, stage="search", mode=mode, limit=limit)

    def on_seed(self, index: int, values: Values | None = None) -> Request:
        """`values` go on top of the change."""
        return Request({**self.setting, **(values or {})}, "guard", index)

    def is_random(self, case: Case) -> bool:
        look = self.baseline(case).look
        return may_be_random(self.samples[case]) or bool(look.drawn or look.hidden)

    def share_failing_anyway(self, case: Case) -> float:
        """Of the other seeds, for a test that fails on some before any change."""
        runs = self.samples[case] if case in self.compared else []
        return sum(map(failed, runs)) / max(1, len(runs))

    def fits_own_seed_only(self, case: Case) -> bool:
        """Other seeds then show nothing, so it is judged as committed."""
        return self.share_failing_anyway(case) >= _NEARLY_ALL

    def seconds_after(self, case: Case) -> float:
        runs = self.samples[case] or [self.committed[case]]
        return statistics.median(run.total_seconds for run in runs)

    def shares(self, runs: int) -> dict[Case, int]:
        """The tightest case of a pool gets all `runs`, and each other an equal part."""
        return {
            case: math.ceil(runs / len(pool)) if position else runs
            for pool in self.pools
            for position, case in enumerate(pool)
        }

    def over_seeds(
        self, first: Request, steps: Mapping[Case, range]
    ) -> Generator[Run, None, None]:
        """Each case on its own `steps` after the first seed, one seed at a time."""
        end = max((each.stop for each in steps.values()), default=0)
        return self.lab.stream(
            ([case for case in steps if step in steps[case]], later(first, step))
            for step in range(end)
        )

    def extend_samples(self, sizes: Mapping[Case, int]) -> Run | None:
        """It stops at the first run that fails, and returns that."""
        steps = {case: range(len(self.samples[case]), n) for case, n in sizes.items()}
        with closing(self.over_seeds(self.on_seed(SAMPLE_SEEDS), steps)) as runs:
            for run in runs:
                self.samples[run.case].append(run.outcome)
                if not run.outcome.passed and run.case not in self.compared:
                    return run
        return None

    def judge_each(
        self, cases: Iterable[Case], judge: Callable[[Case], Finding]
    ) -> "Findings":
        """Side by side, since each may take many runs in a row. A refusal ends it."""
        cases = list(cases)
        with closing(self.lab.runs.side_by_side(judge, cases)) as findings:
            for case, finding in zip(cases, findings, strict=True):
                yield case, finding
                if finding.support is Support.FAILED:
                    return

    def refusal(
        self, reason: Reason, detail: Remark, case: Case, request: Request
    ) -> Finding:
        """A guard that fails has to name the run that shows why."""
        witness = self.lab.witness(case, request)
        return replace(fails(reason, detail), witness=witness, faults=request.faults)


Findings = Iterator[tuple[Case, Finding]]


@dataclass(frozen=True)
class Guard:
    name: str  # as in the JSON
    part: int  # of the promise
    check: Callable[[Change], Findings]  # it says nothing where it does not apply
