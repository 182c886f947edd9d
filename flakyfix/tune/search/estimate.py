"""Estimates from a few cheap runs how much of a test's time a cut could save."""

from collections.abc import Sequence
from dataclasses import dataclass

from flakyfix.config.settings import QUICK_MAX_FLAKE, Settings
from flakyfix.core.knobs import Knob, Number
from flakyfix.core.margins import allowances, deviations_for
from flakyfix.core.ranges import least, scaled, with_count
from flakyfix.core.stages import Baseline
from flakyfix.core.subject import Request, Subject
from flakyfix.core.surveys import Prospect
from flakyfix.core.trials import Outcome, failed
from flakyfix.tune.search.risk import risk
from flakyfix.tune.search.screen import is_faster, time_limit

# Shares of the count, from the least work up, each with its runs. All of them together
# take about as long as the original.
_RUNGS = ((1 / 64, 4), (1 / 16, 3), (1 / 4, 2), (1 / 2, 1))


@dataclass(frozen=True)
class Estimate:
    prospect: Prospect
    share: float = 0.0  # of the time, that a cut would save


def estimate(
    subject: Subject,
    baseline: Baseline,
    count: Knob,
    knobs: Sequence[Knob],
    settings: Settings,
) -> Estimate:
    def runs_with(value: Number, seeds: int) -> list[Outcome]:
        values, limit = with_count({}, count, value, knobs), time_limit(baseline)
        requests = [Request(values, "search", at, limit=limit) for at in range(seeds)]
        runs = [subject.run_one(requests[0])]  # one failure is all that a rung costs
        return runs if failed(runs[0]) else runs + subject.run(requests[1:], failed)

    seen = list(baseline.runs)
    for share, seeds in _RUNGS:
        value = type(count.value)(max(least(count), scaled(count, count.value, share)))
        runs = runs_with(value, seeds if baseline.random else 1)
        seen += runs
        # The survey leads to `tune --quick`, which cuts nearer to the bounds.
        deviations = deviations_for(max(settings.max_flake, QUICK_MAX_FLAKE))
        if risk(runs, allowances(seen), deviations, baseline.random).score >= 0:
            continue
        # Later runs may reuse compiled code, which the user's run could not.
        seconds = runs[0].total_seconds
        if not is_faster(seconds, baseline.seconds):
            is_deep_cut = share < _RUNGS[-1][0]
            return Estimate(Prospect.FIXED_COST if is_deep_cut else Prospect.AT_LIMIT)
        saved = 1 - seconds / baseline.seconds
        # The rung is the edge of the cut. The time is taken to be linear in between.
        edge = value / count.value
        saved *= max(0.0, 1 - edge * settings.headroom) / (1 - edge)
        one_step = type(count.value)(1)
        if share == _RUNGS[0][0] and runs_with(one_step, seeds)[-1].passed:
            return Estimate(Prospect.CHECKS_LITTLE, saved)
        return Estimate(Prospect.ROOMY, saved)
    return Estimate(Prospect.AT_LIMIT)
