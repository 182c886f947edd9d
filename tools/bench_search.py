"""How near the best cut the loop gets on simulated tests, and what that costs.

Tests with several numbers are tuned with scikit-optimize's `Optimizer`, and without.
The search's time includes the runs on other seeds that challenge its proposals.
"""

import argparse
import statistics
import time
from unittest import mock

import bench_statistics

from flakyfix.tune import joint, loop

ONE_NUMBER = ("normal", "skewed", "pass/fail only")
SEVERAL_NUMBERS = ("not monotone", "noise floor", "three knobs")


def row(name: str, families: tuple[str, ...], seeds: range) -> str:
    started = time.process_time()
    tunings = [
        bench_statistics.one_tuning(family, seed)
        for family in families
        for seed in seeds
    ]
    seconds = (time.process_time() - started) / len(tunings)
    roomy = [tuning for tuning in tunings if tuning["safe 3x"]]
    cells = [
        name,
        f"{sum(tuning['speedup'] >= 2 for tuning in roomy)} of {len(roomy)}",
        f"{statistics.geometric_mean(tuning['over best'] for tuning in roomy):.2f}",
        f"{statistics.fmean(tuning['saved'] for tuning in roomy):.0%}",
        f"{statistics.fmean(tuning['search seconds'] for tuning in tunings):.0f} s",
        f"{statistics.fmean(tuning['all seconds'] for tuning in tunings):.0f} s",
        f"{seconds:.2f} s",
    ]
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tunings", type=int, default=12, help="per family")
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.tunings)
    print(
        "| Numbers | 2x found where 3x is safe | Time / best at 0.1% "
        "| Share of the best saving | Test time of the search | Of the whole tuning "
        "| Own CPU |\n" + "|---" * 7 + "|"
    )
    print(row("one", ONE_NUMBER, seeds), flush=True)
    print(row("several", SEVERAL_NUMBERS, seeds), flush=True)
    others = [each for each in loop.REFINEMENTS if each is not joint.joint_search]
    with mock.patch.object(loop, "REFINEMENTS", others):
        print(row("several, without `Optimizer`", SEVERAL_NUMBERS, seeds))


if __name__ == "__main__":
    main()
