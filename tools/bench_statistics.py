"""How often patches for simulated tests break the promise, and what they save."""

import argparse
import math
import random
import statistics

import simulated_tests
import simulation

MOST_SLACK = 30  # times too much work; the least is none to spare
WIDE_CLUSTER = 32


def one_tuning(family: str, seed: int, width: int = 2) -> dict:
    slack = math.exp(random.Random(f"{family}{seed}").uniform(0, math.log(MOST_SLACK)))
    model = simulated_tests.make(family, slack)
    cluster = simulation.Cluster(model, width=width)
    values = simulation.patch_of(simulation.tune(cluster, seed=seed))
    seconds, original = model.seconds(values), model.seconds(None)
    best = min(model.best_safe_seconds(0.001), original)
    return {
        "patched": values is not None,
        "rate": model.failure_rate(values),
        "speedup": original / seconds,
        "safe 3x": original / best >= 3,
        "saved": (original - seconds) / (original - best or math.inf),
        "over best": seconds / best,
        "over limit": seconds / min(model.best_safe_seconds(0.01), original),
        "search runs": len(cluster.searched),
        "confirm runs": cluster.runs["confirm"],
        "search seconds": sum(cluster.searched),
        "all seconds": cluster.seconds.total(),
        "original runs": cluster.runs_of_original,
        "busy": cluster.seconds.total() / (cluster.now * width),
    }


def row(name: str, tunings: list[dict]) -> str:
    patches = [tuning for tuning in tunings if tuning["patched"]]
    roomy = [tuning for tuning in tunings if tuning["safe 3x"]]

    def median(key: str) -> float:
        return statistics.median([tuning[key] for tuning in roomy] or [math.nan])

    cells = [
        name,
        len(tunings),
        f"{sum(patch['rate'] > 0.01 for patch in patches)} of {len(patches)}",
        f"{sum(tuning['speedup'] >= 2 for tuning in roomy)} of {len(roomy)}",
        f"{median('over best'):.2f}",
        f"{median('over limit'):.2f}",
        max(tuning["search runs"] for tuning in tunings),
        round(statistics.fmean([patch["confirm runs"] for patch in patches] or [0])),
        f"{median('original runs'):g}",
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tunings", type=int, default=30, help="per family")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.tunings)
    print(
        "| Noise | Tunings | Patches over 1% | 2x found where 3x is safe "
        "| Time / best at 0.1% | Time / best at 1% | Most search runs "
        "| Mean confirmation runs | Runs of the original |\n" + "|---" * 9 + "|"
    )
    everything = []
    for family in simulated_tests.FAMILIES:
        tunings = [one_tuning(family, seed) for seed in seeds]
        everything += tunings
        print(row(family, tunings), flush=True)
    print(row("all", everything))
    wide = [
        one_tuning(family, seed, WIDE_CLUSTER)
        for family in simulated_tests.FAMILIES
        for seed in seeds[:6]
    ]
    busy = statistics.median(tuning["busy"] for tuning in wide if tuning["patched"])
    print(
        f"\n{WIDE_CLUSTER} simulated workers are busy {busy:.0%} of the time (median)."
    )


if __name__ == "__main__":
    main()
