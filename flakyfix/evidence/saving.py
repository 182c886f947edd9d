"""Part 4 of the promise: times from interleaved runs, each pair on one worker and one seed."""

import math
import statistics
from dataclasses import dataclass

from scipy.special import stdtrit

from flakyfix.core.errors import Refusal
from flakyfix.core.knobs import Values
from flakyfix.core.subject import Request, Subject

LEAST_SHARE = 0.15
_SEEDS = 2000


@dataclass(frozen=True)
class Timing:
    before: float
    speedup: float
    least_speedup: float  # one-sided 95% bound
    pairs: int

    @property
    def after(self) -> float:
        return self.before / self.speedup

    def __str__(self) -> str:
        return f"{self.before:.3g} s before, {self.after:.3g} s after, in {self.pairs} interleaved pairs"


def _order(index: int) -> int:
    return 1 if index % 2 else -1


def timing_runs(values: Values, pairs: int = 4) -> list[list[Request]]:
    return [
        [
            Request(side, "guard", _SEEDS + i, "timed")
            for side in (None, values)[:: _order(i)]
        ]
        for i in range(pairs)
    ]


def time_change(subject: Subject, values: Values, pairs: int) -> Timing:
    timed = [
        runs[:: _order(index)]
        for index, runs in enumerate(subject.groups(timing_runs(values, pairs)))
    ]
    complete = [
        (before, after) for before, after in timed if before.passed
    ]  # a failing run may stop early
    timed_pairs = (
        complete if len(complete) > 1 else [(before, after) for before, after in timed]
    )
    ratios = [
        math.log(max(before.seconds, 1e-6) / max(after.seconds, 1e-6))
        for before, after in timed_pairs
    ]
    noise = (
        float(stdtrit(len(ratios) - 1, 0.95))
        * statistics.stdev(ratios)
        / math.sqrt(len(ratios))
    )
    seconds = statistics.median(before.seconds for before, _ in timed_pairs)
    least = math.exp(max(-30, statistics.fmean(ratios) - noise))
    return Timing(seconds, math.exp(statistics.median(ratios)), least, len(ratios))


def require_saving(subject: Subject, values: Values, min_saving: float) -> Timing:
    for pairs in (4, 12):
        timing = time_change(subject, values, pairs)
        needed = max(LEAST_SHARE * timing.before, min_saving)
        # A few pairs do when even their pessimistic reading is enough.
        sure = timing.before - timing.before / timing.least_speedup >= needed
        if sure or (
            pairs > 4
            and timing.least_speedup > 1
            and timing.before - timing.after >= needed
        ):
            return timing
    raise Refusal(
        "not-worth-it",
        f"The best safe setting takes {timing}; it would have to save {needed:.2g} s.",
    )
