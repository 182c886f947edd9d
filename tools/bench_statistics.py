"""How often patches for simulated tests break the promise, and how much of the possible saving they find."""

import argparse
import math
import random
import statistics

import simulation


def one_tuning(family: str, seed: int, width: int = 2) -> dict:
    # From tests with nothing to spare to tests with thirty times too much work.
    model = simulation.make(
        family, math.exp(random.Random(f"{family}{seed}").uniform(0, math.log(30)))
    )
    cluster = simulation.Cluster(model, seed, width)
    values = simulation.tune(cluster)
    seconds = model.seconds(values)
    return {
        "patched": values is not None,
        "rate": model.failure_rate(values),
        "speedup": model.seconds(None) / seconds,
        "safe 3x": model.seconds(None) / model.best_safe_seconds(0.001) >= 3,
        "over best": seconds / min(model.best_safe_seconds(0.001), model.seconds(None)),
        "over limit": seconds / min(model.best_safe_seconds(0.01), model.seconds(None)),
        "search runs": cluster.runs["search"],
        "confirm runs": cluster.runs["confirm"],
        "busy": cluster.busy / (cluster.now * width),
    }


def row(name: str, tunings: list[dict]) -> str:
    patches = [tuning for tuning in tunings if tuning["patched"]]
    roomy = [tuning for tuning in tunings if tuning["safe 3x"]]
    cells = [
        name,
        len(tunings),
        f"{sum(patch['rate'] > 0.01 for patch in patches)} of {len(patches)}",
        f"{sum(tuning['speedup'] >= 2 for tuning in roomy)} of {len(roomy)}",
        *(
            f"{statistics.median(tuning[key] for tuning in roomy):.2f}"
            for key in ("over best", "over limit")
        ),
        max(tuning["search runs"] for tuning in tunings),
        round(statistics.fmean(patch["confirm runs"] for patch in patches)),
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tunings", type=int, default=40, help="per family")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.tunings)
    print(
        "| Noise | Tunings | Patches over 1% | 2x found where 3x is safe | Time / best at 0.1% | Time / best at 1% "
        "| Most search runs | Mean confirmation runs |\n" + "|---" * 8 + "|"
    )
    everything = []
    for family in simulation.FAMILIES:
        tunings = [one_tuning(family, seed) for seed in seeds]
        everything += tunings
        print(row(family, tunings), flush=True)
    print(row("all", everything))
    wide = [
        one_tuning(family, seed, width=32)
        for family in simulation.FAMILIES
        for seed in seeds[:6]
    ]
    busy = statistics.median(tuning["busy"] for tuning in wide if tuning["patched"])
    print(
        f"\n32 simulated workers are busy {busy:.0%} of the time (median over tunings that end in a patch)."
    )


if __name__ == "__main__":
    main()
