"""Holds one candidate to the promise, for every test that it reaches, the cheapest checks first."""

import math
import statistics
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from flakyfix.config.settings import Settings
from flakyfix.core.errors import Refusal
from flakyfix.core.knobs import Knob, Number
from flakyfix.core.ranges import is_count
from flakyfix.core.results import Confirmation, Guard
from flakyfix.core.subject import Request
from flakyfix.core.trials import MANY_WORKERS, Arc, Outcome, failed, shows_randomness
from flakyfix.evidence import faults, licence, reliability, saving, strength
from flakyfix.evidence.baseline import Baseline
from flakyfix.evidence.binomial import runs_needed

_FEWEST_FAULTS, _MOST_FAULTS = 6, 12


@dataclass
class Defendant:
    """One reached test with the changes that reach it, and the evidence gathered on it."""

    baseline: Baseline
    values: dict[Knob, Number]
    knobs: Sequence[Knob]
    attempt: Callable[[], int] = lambda: 0  # takes a share of the 5% when first called
    failed_before: Callable[[], Collection[int]] = tuple
    runs: list[Outcome] = field(default_factory=list)
    failing: list[tuple[int, Outcome]] = field(default_factory=list)
    covered: tuple[Arc, ...] = ()
    timing: saving.Timing | None = None
    confirmation: Confirmation | None = None

    @property
    def id(self) -> str:
        return self.baseline.subject.id

    @property
    def random(self) -> bool:
        return self.baseline.random or shows_randomness(self.runs)


@dataclass
class Judge:
    """`guards` grows as checks are made. A failed check is the last in it, and raises Refusal."""

    settings: Settings
    read: Callable[[str], bytes]
    on_step: Callable[[str, str], None] = lambda stage, detail: None
    reviewing: bool = False  # someone else's change gets the letter of the promise; our own has to clear it
    guards: list[Guard] = field(default_factory=list)

    def hear(self, tests: Sequence[Defendant], must_save: bool) -> None:
        """The first test is the one being tuned."""
        timing = (
            []
            if self.reviewing
            else [("saving", 4, partial(self._saving, tests[0], must_save))]
        )
        with tests[0].baseline.subject.starting(self._for_idle_workers(tests[0])):
            self._each(
                tests,
                ("confirmation", 1, self._first_look),
                (
                    "assertions",
                    3,
                    lambda test: strength.require_same_assertions(
                        test.baseline.runs, test.runs
                    ),
                ),
                ("bounds", 3, self._bounds),
                ("licence", 3, self._licence),
                ("headroom", 2, self._headroom),
                (
                    "own-seed",
                    1,
                    lambda test: reliability.require_own_seed(
                        test.baseline.subject, test.values
                    ),
                ),
                *timing,
                ("branches", 3, self._branches),
                ("faults", 3, self._faults),
                ("confirmation", 1, self._confirm),
            )

    def _for_idle_workers(self, test: Defendant) -> Iterator[list[Request]]:
        """The guards take a few runs at a time. On many workers, start the slow ones and the confirmation at once."""
        if test.baseline.subject.width >= MANY_WORKERS and test.random:
            yield from reliability.first_runs(test.values, random=True)
            yield from strength.tracing_runs(test.values)
            yield from [] if self.reviewing else saving.timing_runs(test.values)
            yield [Request(test.values, "confirm", 0, "committed")]
            yield from reliability.headroom_runs(
                test.values, test.knobs, self.settings.headroom
            )
            attempt = test.attempt()
            yield from reliability.confirming_runs(
                test.values, attempt, 0, runs_needed(self.settings.max_flake, attempt)
            )

    def _each(
        self,
        tests: Sequence[Defendant],
        *steps: tuple[str, int, Callable[[Defendant], str | None]],
    ) -> None:
        for name, part, check in steps:
            for test in tests:
                self._apply(name, part, check, test)

    def _apply(
        self,
        name: str,
        part: int,
        check: Callable[[Defendant], str | None],
        test: Defendant,
    ) -> None:
        self.on_step(
            "confirmation" if check == self._confirm else "guards",
            "" if name == "confirmation" else name,
        )
        try:
            detail = check(test)
        except Refusal as refusal:
            self.guards.append(Guard(name, part, test.id, False, refusal.detail))
            raise
        if detail:
            self.guards.append(Guard(name, part, test.id, True, detail))

    def _first_look(self, test: Defendant) -> None:
        test.runs = reliability.first_look(
            test.baseline.subject, test.values, test.baseline.random
        )
        failures = [run for run in test.runs if failed(run)]
        if len(failures) > (self.reviewing and test.random):
            raise Refusal(
                "not-reliable",
                f"It fails {len(failures)} of {len(test.runs)} runs:\n{failures[0].error}",
            )
        if not self.reviewing and (recorded := test.failed_before()):
            raise Refusal(
                "not-reliable",
                f"{len(recorded)} failed runs of this very setting are on record.",
            )

    def _bounds(self, test: Defendant) -> str | None:
        licence.require_no_looser(test.baseline.runs, test.runs)
        return "no tolerance is looser" if test.runs[0].checks else None

    def _licence(self, test: Defendant) -> str | None:
        cut = [
            knob
            for knob, value in test.values.items()
            if is_count(knob) and not knob.below and value < knob.value
        ]
        for knob in cut:
            licence.require_licence(
                test.baseline.subject, knob, test.knobs, test.baseline.runs
            )
        return (
            "no check gets easier with less work"
            if cut and test.runs[0].checks
            else None
        )

    def _headroom(self, test: Defendant) -> str:
        subject, tolerated = test.baseline.subject, 3 if self.reviewing else 1
        return reliability.require_headroom(
            subject,
            test.values,
            test.knobs,
            self.settings.headroom,
            test.random,
            tolerated,
        )

    def _saving(self, tuned: Defendant, must_save: bool, test: Defendant) -> str:
        if must_save and test is tuned:
            test.timing = saving.require_saving(
                test.baseline.subject, test.values, self.settings.min_saving
            )
        else:
            test.timing = timing = saving.time_change(
                test.baseline.subject, test.values, 4 if test is tuned else 2
            )
            gained = tuned.timing.before - tuned.timing.after if tuned.timing else 0
            if (
                must_save
                and timing.speedup < 0.7
                and timing.after - timing.before > gained
            ):
                raise Refusal("not-worth-it", f"It gets slower: {timing}.")
        return str(test.timing)

    def _branches(self, test: Defendant) -> str:
        detail, test.covered = strength.require_same_branches(
            test.baseline.subject, test.values, test.random
        )
        return detail

    def _faults(self, test: Defendant) -> str:
        after = max(sum(run.seconds for run in test.runs) / len(test.runs), 1e-6)
        # Each fault costs a run of the original and about three of the candidate: spend half of a confirmation.
        affordable = int(
            runs_needed(self.settings.max_flake)
            / 2
            / (test.baseline.seconds / after + 3)
        )
        wanted = max(_FEWEST_FAULTS, min(_MOST_FAULTS, affordable))
        made = faults.sample(test.covered, self.read, self.settings.seed)
        limit = 3 * max(test.baseline.seconds, after) + 2
        return strength.require_same_faults(
            test.baseline, test.values, made, wanted, test.random, limit
        )

    def _confirm(self, test: Defendant) -> str:
        if not test.random:
            test.confirmation = Confirmation(test.id, len(test.runs), 0, None)
            return "shows no randomness, so there is no failure rate to bound"

        pace = (
            statistics.median(run.seconds for run in test.runs)
            / test.baseline.subject.width
        )

        def on_run(done: int, needed: int) -> None:
            left = f"about {math.ceil(pace * (needed - done))}s to go"
            self.on_step(
                "confirmation",
                f"run {done} of {needed} for {test.id.partition('::')[2]}, {left}",
            )

        count, holds, kept = reliability.confirm(
            test.baseline.subject,
            test.values,
            self.settings.max_flake,
            test.attempt(),
            test.failed_before(),
            tolerated=2 if self.reviewing else 0,
            on_run=on_run,
        )
        test.confirmation, test.runs = count, [run for _, run in kept] or test.runs
        test.failing = [(index, run) for index, run in kept if failed(run)]
        if not holds:
            error = (
                f":\n{test.failing[0][1].error}"
                if test.failing
                else ", counting those on record."
            )
            raise Refusal(
                "not-reliable", f"It fails {count.failures} of {count.runs} runs{error}"
            )
        return f"{count.failures} failures in {count.runs} runs on new seeds"
