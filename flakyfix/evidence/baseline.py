"""Runs the original test: which of its seeds can vary, and whether it is reliable."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from flakyfix.core.margins import deviations_for, rooms, tails
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import Outcome, Seeding, failed, shows_randomness

FIRST_RUNS = 8
_MAX_SITES = 8
_ALL = ("*",)


@dataclass(frozen=True)
class Baseline:
    subject: Subject
    seeding: Seeding
    runs: list[Outcome]

    @property
    def failures(self) -> int:
        return sum(map(failed, self.runs))

    @property
    def random(self) -> bool:
        return shows_randomness(self.runs)

    @property
    def seconds(self) -> float:
        return statistics.median(
            [run.seconds for run in self.runs if run.passed]
            or [r.seconds for r in self.runs]
        )

    def extended(self, size: int, enough_failures: int) -> "Baseline":
        failures = self.failures

        def enough(outcome: Outcome) -> bool:
            nonlocal failures
            failures += failed(outcome)
            return failures >= enough_failures

        if failures >= enough_failures or not self.random:
            return self
        return replace(
            self,
            runs=self.runs + self.subject.run(_original(len(self.runs), size), enough),
        )

    def is_flaky(self, max_flake: float) -> bool:
        return self.failures >= 2 and self.failures > max_flake * len(self.runs)


def _original(start: int, stop: int) -> Iterator[Request]:
    return (Request(None, "baseline", index) for index in range(start, stop))


def _is_stuck(outcome: Outcome) -> bool:
    return outcome.status in ("timed out", "skipped")


def opening(first: Outcome, width: int) -> list[Request]:
    """The runs that follow the first."""
    return list(
        _original(1, _size(first, width) if first.drawn or first.unused_seeds else 3)
    )


def _size(first: Outcome, width: int) -> int:
    """Without margins there is no spread to estimate, so fewer runs do. A few workers are left for the screen."""
    return max(FIRST_RUNS if first.checks else FIRST_RUNS // 2, width - 5)


def take(subject_for: Callable[[Seeding], Subject]) -> Baseline:
    """A first few runs, with as many of the test's seeds varied as it can bear."""
    (first,) = subject_for(Seeding()).run(_original(0, 1))
    if _is_stuck(first):
        return Baseline(subject_for(Seeding()), Seeding(), [first])
    seeding = Seeding(literals=first.unused_seeds)
    subject = subject_for(seeding)
    runs = subject.run([*_original(0, 1), *opening(first, subject.width)])
    if shows_randomness(runs):
        runs += subject.run(_original(len(runs), _size(first, subject.width)))
        if all(map(failed, runs)):
            runs += subject.run(
                _original(len(runs), 2 * FIRST_RUNS), lambda outcome: outcome.passed
            )
    if (
        all(map(failed, runs))
        and subject.run([Request(None, "baseline", 0, "committed")])[0].passed
    ):
        for gentler in _gentler(seeding, runs):
            other = subject_for(gentler).run(_original(0, FIRST_RUNS), failed)
            if other[-1].passed:
                return Baseline(subject_for(gentler), gentler, other)
    return Baseline(subject, seeding, runs)


def _gentler(seeding: Seeding, runs: Sequence[Outcome]) -> Iterator[Seeding]:
    """Ways to disturb less a test that passes as committed and on no varied seed, the slightest first."""
    if _near_misses(runs):
        return  # no hard-coded expectation, just a lucky seed
    sites = list(dict.fromkeys(site for run in runs for site in run.seed_sites))[
        :_MAX_SITES
    ]
    holds = [(site,) for site in sites] + [
        tuple(other for other in sites if other != site) for site in sites
    ]
    for held in dict.fromkeys([*holds, tuple(sites), _ALL] if sites else []):
        if held:
            yield replace(seeding, held=held)
    yield Seeding(instrumented=False)
    yield Seeding(held=_ALL, instrumented=False)


def _near_misses(runs: Sequence[Outcome]) -> bool:
    misses = [
        max((-c.slack / (abs(c.bound) or 1) for c in run.checks), default=0)
        for run in runs
    ]
    return 0 < statistics.median(misses) < 2


def look_closer(baseline: Baseline, max_flake: float, affordable: int) -> Baseline:
    """Run more seeds for as long as failures or thin margins leave the test's reliability in doubt."""
    for size in (16, 32, 64, 128, 300):
        worst = max(
            tails(
                baseline.runs, rooms(baseline.runs), deviations_for(max_flake)
            ).values(),
            default=(0, 0),
        )
        if baseline.is_flaky(max_flake) and baseline.failures >= 4:
            break
        if size > affordable or not (
            baseline.failures or (worst[0] > 1 and size <= 64)
        ):
            break
        baseline = baseline.extended(
            size, enough_failures=max(4, round(2 * max_flake * size))
        )
    return baseline


def is_seeded(baseline: Baseline, subject_for: Callable[[Seeding], Subject]) -> bool:
    """Whether the test, left to its own seeds, passes and always does the same."""
    if not any(run.seed_sites for run in baseline.runs):
        return False
    runs = subject_for(replace(baseline.seeding, held=_ALL)).run(
        _original(0, 3), failed
    )
    same = len({run.fingerprint for run in runs}) == 1
    return (
        runs[-1].passed
        and same
        and (bool(runs[0].checks) or not shows_randomness(runs))
    )
