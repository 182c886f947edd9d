"""How often simulated flaky tests are cured, and at what cost."""

import argparse
import math
import random
import statistics

import simulated_tests
import simulation

from flakyfix.config.settings import Settings

# Times the work that a test needs, and the seconds that its work takes at first.
LEAST_NEED, MOST_NEED = 2.5, 200
LEAST_SECONDS, MOST_SECONDS = 0.005, 1.0
LEAST_RATE = 0.02  # a test that fails less often is hardly reported as flaky


def log_uniform(generator: random.Random, low: float, high: float) -> float:
    return math.exp(generator.uniform(math.log(low), math.log(high)))


def flaky_model(family: str, seed: int) -> simulated_tests.Model:
    generator = random.Random(f"{family}{seed}")
    while True:
        need = log_uniform(generator, LEAST_NEED, MOST_NEED)
        seconds = log_uniform(generator, LEAST_SECONDS, MOST_SECONDS)
        model = simulated_tests.make_flaky(family, need, seconds)
        if model.failure_rate(None) >= LEAST_RATE:
            return model


def one_tuning(family: str, seed: int) -> dict:
    model = flaky_model(family, seed)
    tuning = simulation.tune(simulation.Cluster(model), goal="stable", seed=seed)
    values = simulation.patch_of(tuning)
    # The cheapest that keeps the promise: at most 1%, with headroom.
    cheapest = model.best_safe_seconds(Settings.max_flake, curing=True)
    return {
        "curable": cheapest <= model.seconds(None) + Settings.max_added,
        "cured": values is not None,
        "rate": model.failure_rate(values),
        "over cheapest": model.seconds(values) / cheapest,
    }


def row(name: str, tunings: list[dict]) -> str:
    curable = [tuning for tuning in tunings if tuning["curable"]]
    cured = [tuning for tuning in tunings if tuning["cured"]]
    ratios = [tuning["over cheapest"] for tuning in cured] or [math.nan]
    over_limit = sum(tuning["rate"] > Settings.max_flake for tuning in cured)
    cells = [
        name,
        f"{sum(tuning['cured'] for tuning in curable)} of {len(curable)}",
        f"{statistics.median(ratios):.2f}",
        f"{over_limit} of {len(cured)}",
    ]
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tunings", type=int, default=40, help="per family")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.tunings)
    print(
        "| Cause | Cured, of those that can be | Time / cheapest cure's | Over 1% |\n"
        + "|---" * 4
        + "|"
    )
    everything = []
    for family in simulated_tests.FLAKY_FAMILIES:
        tunings = [one_tuning(family, seed) for seed in seeds]
        everything += tunings
        print(row(family, tunings), flush=True)
    print(row("all", everything))


if __name__ == "__main__":
    main()
