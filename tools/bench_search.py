"""Our choice of settings beside scikit-optimize's `Optimizer`, on simulated tests.

Only the step that proposes the next setting is exchanged. The climb, the settling,
the guards and the limit on runs are the same for both.
"""

import argparse
import math
import statistics
import time
import warnings
from unittest import mock

import bench_statistics
from skopt import Optimizer
from skopt.learning import GaussianProcessRegressor
from skopt.learning.gaussian_process.kernels import ConstantKernel, Matern
from skopt.space import Real

from flakyfix.core.margins import deviations_for
from flakyfix.tune.search.risk import risk
from flakyfix.tune.search.search import Search

FAMILIES = ("not monotone", "noise floor", "three knobs")  # those with several knobs
# In log time. An unsafe setting is worse than the original, and more so the further
# out it is, which shows the optimiser the way back.
PENALTY_OF_RISK = 0.5


def objective(search: Search, point) -> float:
    history = search._history
    runs = history.runs[point]
    score = risk(runs, history.allowances(), deviations_for(0.01), True).score
    if score > 0:
        return PENALTY_OF_RISK * score
    original = history.runs[search._space.original][0].seconds
    return math.log(statistics.median(run.seconds for run in runs) / original)


def proposal_of_skopt(search: Search):
    """By expected improvement. Runs under way are told as the best result so far."""
    space, history = search._space, search._history
    search._forecast()  # it also tells the search whether it has an answer
    told = {point: objective(search, point) for point in history.runs}
    told.update(dict.fromkeys(history.under_way, min(told.values())))
    logs = space.logs([*told, *zip(*((g[0], g[-1]) for g in space.grids), strict=True)])
    dimensions = [Real(min(column), max(column)) for column in logs.T]
    kernel = ConstantKernel(1.0) * Matern([0.3] * len(dimensions), nu=2.5)
    optimizer = Optimizer(
        dimensions,
        GaussianProcessRegressor(kernel, noise="gaussian", normalize_y=True),
        n_initial_points=1,
        acq_func="EI",
        acq_optimizer="sampling",
        acq_optimizer_kwargs={"n_points": 2000},
        random_state=history.spent,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        optimizer.tell(logs[: len(told)].tolist(), list(told.values()))
        wanted = optimizer.ask()
    pairs = zip(space.original, wanted, strict=True)
    point = space.nearest([value * math.exp(log) for value, log in pairs])
    space.add_around(point)
    return point


def row(name: str, seeds: range) -> str:
    started = time.process_time()
    tunings = [
        bench_statistics.one_tuning(family, seed)
        for family in FAMILIES
        for seed in seeds
    ]
    seconds = (time.process_time() - started) / len(tunings)
    roomy = [tuning for tuning in tunings if tuning["safe 3x"]]
    cells = [
        name,
        f"{sum(tuning['speedup'] >= 2 for tuning in roomy)} of {len(roomy)}",
        f"{statistics.geometric_mean(tuning['over best'] for tuning in roomy):.2f}",
        f"{statistics.fmean(tuning['search seconds'] for tuning in tunings):.0f} s",
        f"{seconds:.1f} s",
    ]
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tunings", type=int, default=12, help="per family")
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.tunings)
    print(
        "| Proposals by | 2x found where 3x is safe | Time / best at 0.1% "
        "| Test time of the search | Own CPU |\n" + "|---" * 5 + "|"
    )
    print(row("flakyfix", seeds), flush=True)
    with mock.patch.object(Search, "_proposal", proposal_of_skopt):
        print(row("`Optimizer`", seeds))


if __name__ == "__main__":
    main()
