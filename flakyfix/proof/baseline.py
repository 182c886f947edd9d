"""Runs the original test: which of its seeds can vary, and whether it is reliable."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from flakyfix.config.settings import QUICK_MAX_FLAKE
from flakyfix.core.margins import allowances, deviations_for, relative_miss, worst_tail
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.stages import Baseline
from flakyfix.core.subject import Request, Subject, after_failures
from flakyfix.core.trials import Outcome, Seeding, failed, shows_randomness

SubjectWith = Callable[[Seeding], Subject]

SPREAD_RUNS = 8  # give the spread of a margin to about a quarter
# With this many failures, a failure rate is known well enough to act on.
ENOUGH_FAILURES = 4

_RUNS_WITHOUT_MARGINS = 4  # there is no spread to estimate
_RUNS_TO_SEE_RANDOMNESS = 3  # of a test that was not seen to draw
_RUNS_TO_FAIL_ALWAYS = 16  # a test that fails 80% of runs passes one, 97 times in 100
_MOST_SITES_TO_HOLD = 8  # each way of holding seeds costs runs
_ALL_SITES = ("*",)
# Missing a bound by more than twice its size is no bad luck, but a stored value.
_NEAR_MISS = 2
# The sizes of ever closer looks. The last can show a rate of 1%.
_LOOKS = (16, 32, 64, 128, 300)
_LONGEST_LOOK_AT_MARGINS = 64  # thin margins alone do not justify more
# A confirmation allows no failure. At a limit this many times the test's own rate, it
# passes more often than not. Beyond the last limit, the guard on headroom would fail.
_LIMIT_OVER_RATE = 5
_LIMITS_TO_OFFER = (0.05, QUICK_MAX_FLAKE, 0.2, 0.3)


def original(index: int) -> Request:
    return Request(None, "baseline", index)


def take(subject_with: SubjectWith, first: Outcome, sparing: bool) -> Baseline:
    """The runs that follow the `first`, with as many seeds varied as the test bears.

    A slow test that passes is run no further, nor any that passes if `sparing`.
    """
    baseline = Baseline(Seeding(), (first,))
    if first.status in ("timed out", "skipped"):
        return baseline
    seeding = Seeding(literals=first.unused_seeds)
    subject = subject_with(seeding)
    if seeding.literals:
        baseline = Baseline(seeding, (subject.run_one(original(0)),))
    if not baseline.failures and (sparing or not baseline.is_cheap):
        return baseline
    baseline = with_spread(baseline, subject)
    if baseline.failures < len(baseline.runs):
        return baseline
    return _with_gentler_seeding(baseline, subject_with)


def with_spread(baseline: Baseline, subject: Subject) -> Baseline:
    """With enough runs to show whether and how the test varies."""
    runs = list(baseline.runs)
    if not runs[0].drawn:
        runs += subject.run(map(original, range(len(runs), _RUNS_TO_SEE_RANDOMNESS)))
    if Baseline(baseline.seeding, tuple(runs)).random:
        size = SPREAD_RUNS if runs[0].checks else _RUNS_WITHOUT_MARGINS
        # On many workers, a whole round of runs takes no longer than a few.
        runs += subject.run(map(original, range(len(runs), max(size, subject.width))))
        if all(map(failed, runs)):
            more = map(original, range(len(runs), _RUNS_TO_FAIL_ALWAYS))
            runs += subject.run(more, until=lambda outcome: outcome.passed)
    return replace(baseline, runs=tuple(runs))


def _with_gentler_seeding(baseline: Baseline, subject_with: SubjectWith) -> Baseline:
    """For a test that passes on no varied seed, the slightest restraint that helps."""
    if not _run_as_committed(subject_with(baseline.seeding)).passed:
        return baseline
    for seeding in _gentler_seedings(baseline):
        runs = subject_with(seeding).run(map(original, range(SPREAD_RUNS)), failed)
        if runs[-1].passed:
            return Baseline(seeding, tuple(runs))
    return baseline


def _gentler_seedings(baseline: Baseline) -> Iterator[Seeding]:
    if _misses_narrowly(baseline.runs):
        return  # it has no hard-coded expectation, just a lucky seed
    seen = dict.fromkeys(site for run in baseline.runs for site in run.seed_sites)
    sites = tuple(seen)[:_MOST_SITES_TO_HOLD]
    if sites:
        one_held = [(site,) for site in sites]
        one_varied = [tuple(s for s in sites if s != site) for site in sites]
        for held in dict.fromkeys([*one_held, *one_varied, sites, _ALL_SITES]):
            if held:
                yield replace(baseline.seeding, held=held)
    yield Seeding(instrumented=False)
    yield Seeding(held=_ALL_SITES, instrumented=False)


def _misses_narrowly(runs: Sequence[Outcome]) -> bool:
    misses = []
    for run in runs:
        misses.append(max(map(relative_miss, run.checks), default=0))
    return 0 < statistics.median(misses) < _NEAR_MISS


def _run_as_committed(subject: Subject) -> Outcome:
    return subject.run_one(Request(None, "baseline", 0, "committed"))


def why_it_cannot_run(baseline: Baseline) -> Refusal | None:
    first = baseline.runs[0]
    detail = remark("plain.text", text=first.error)
    if len(baseline.runs) == 1 and first.status == "skipped":
        return Refusal(Reason.SKIPPED, detail)
    if len(baseline.runs) == 1 and first.status == "timed out":
        return Refusal(Reason.TIMED_OUT, detail)
    return None


def why_it_cannot_pass(baseline: Baseline, subject: Subject) -> Refusal | None:
    refusal = why_it_cannot_run(baseline)
    if refusal or baseline.failures < len(baseline.runs):
        return refusal
    committed = _run_as_committed(subject)
    if committed.passed:
        return None
    return Refusal(Reason.ALWAYS_FAILS, remark("plain.text", text=committed.error))


def misses_a_bound(baseline: Baseline) -> bool:
    """Whether its runs end at an assertion, which more work might satisfy."""
    return all(run.status == "failed" for run in baseline.runs)


def extended(
    baseline: Baseline, subject: Subject, size: int, enough_failures: int
) -> Baseline:
    """With `size` runs, or fewer once `enough_failures` have been seen."""
    if baseline.failures >= enough_failures or not baseline.random:
        return baseline
    requests = map(original, range(len(baseline.runs), size))
    more = subject.run(requests, after_failures(enough_failures - baseline.failures))
    return replace(baseline, runs=(*baseline.runs, *more))


def is_flaky(baseline: Baseline, max_flake: float) -> bool:
    """One failure can be the rare one that the limit allows."""
    return baseline.failures > max(1, max_flake * len(baseline.runs))


def fails_mostly(baseline: Baseline) -> bool:
    return 2 * baseline.failures > len(baseline.runs)


def failure_rate(baseline: Baseline) -> Remark:
    return remark("tune.fails", failures=baseline.failures, runs=len(baseline.runs))


def how_it_failed(baseline: Baseline) -> Remark:
    """With the usual miss, where a bound was read."""
    missed = [check for run in baseline.runs for check in run.checks if check.slack < 0]
    miss = None
    if missed:
        usual = sorted(missed, key=relative_miss)[len(missed) // 2]
        facts = {"value": usual.value, "bound": usual.bound}
        miss = remark("note.miss", **facts, text=usual.text, where=usual.where)
    runs = len(baseline.runs)
    return remark(
        "note.failed-before", failures=baseline.failures, runs=runs, miss=miss
    )


def limit_for_cut(baseline: Baseline) -> Remark:
    """The option under which a test with this failure rate can still be cut."""
    rate = baseline.failures / len(baseline.runs)
    for limit in _LIMITS_TO_OFFER:
        if limit >= _LIMIT_OVER_RATE * rate:
            option = "--quick" if limit == QUICK_MAX_FLAKE else f"--max-flake {limit}"
            return remark("tune.cut-at", option=option)
    return remark("tune.cut-never")


def look_closer(
    baseline: Baseline, subject: Subject, max_flake: float, affordable: int
) -> Baseline:
    """Run more seeds while failures or thin margins leave its reliability in doubt."""
    for size in _LOOKS:
        if size > affordable or not _is_in_doubt(baseline, max_flake, size):
            break
        # Twice the failures that the limit allows settle the matter.
        enough = max(ENOUGH_FAILURES, round(2 * max_flake * size))
        baseline = extended(baseline, subject, size, enough)
    return baseline


def _is_in_doubt(baseline: Baseline, max_flake: float, next_size: int) -> bool:
    if baseline.failures:
        is_known = baseline.failures >= ENOUGH_FAILURES
        return not (is_known and is_flaky(baseline, max_flake))
    runs = baseline.runs
    tail = worst_tail(runs, allowances(runs), deviations_for(max_flake))
    return tail.use > 1 and next_size <= _LONGEST_LOOK_AT_MARGINS


def is_seeded(baseline: Baseline, subject_with: SubjectWith) -> bool:
    """Whether the test, left to its own seeds, passes and always does the same."""
    if not any(run.seed_sites for run in baseline.runs):
        return False
    subject = subject_with(replace(baseline.seeding, held=_ALL_SITES))
    runs = subject.run(map(original, range(_RUNS_TO_SEE_RANDOMNESS)), failed)
    if not runs[-1].passed or len({run.fingerprint for run in runs}) > 1:
        return False
    # Without margins, equal fingerprints do not show that the draws were equal.
    return bool(runs[0].checks) or not shows_randomness(runs)
