"""Drives the real tuning loop with simulated tests, whose true failure rates are known.

The tables show how often a cut breaks the promise, how often a flaky test is cured, and
how near the best cut the search gets, with scikit-optimize's `Optimizer` and without.
"""

import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from unittest import mock

import simulated_tests
import simulation
from steps import BENCH, parser_of, print_table, step

from flakyfix.config.settings import Settings
from flakyfix.tune import joint, loop

MOST_SLACK = 30  # A slow test does up to this many times the work that it needs.
NEEDS = (2.5, 200)  # A flaky test needs this many times the work that it does.
FLAKY_SECONDS = (0.005, 1.0)
LEAST_RATE = 0.02  # A test that fails less often is hardly reported as flaky.
WIDE_CLUSTER = 32
ONE_NUMBER = ("normal", "skewed", "pass/fail only")
SEVERAL_NUMBERS = ("not monotone", "noise floor", "three knobs")


def log_uniform(generator: random.Random, low: float, high: float) -> float:
    return math.exp(generator.uniform(math.log(low), math.log(high)))


def one_cut(family: str, seed: int, width: int = 2) -> dict:
    slack = log_uniform(random.Random(f"{family}{seed}"), 1, MOST_SLACK)
    model = simulated_tests.make(family, slack)
    cluster = simulation.Cluster(model, width=width)
    started = time.process_time()
    values = simulation.patch_of(simulation.tune(cluster, seed=seed))
    own_seconds = time.process_time() - started
    seconds, original = model.seconds(values), model.seconds(None)
    best = min(model.best_safe_seconds(0.001), original)
    return {
        "patched": values is not None,
        "rate": float(model.failure_rate(values)),
        "speedup": original / seconds,
        "safe 3x": bool(original / best >= 3),
        "saved": (original - seconds) / (original - best or math.inf),
        "over best": seconds / best,
        "over limit": seconds / min(model.best_safe_seconds(0.01), original),
        "search runs": len(cluster.searched),
        "confirm runs": cluster.runs["confirm"],
        "search seconds": sum(cluster.searched),
        "all seconds": cluster.seconds.total(),
        "own seconds": own_seconds,
        "original runs": cluster.runs_of_original,
        "busy": cluster.seconds.total() / (cluster.now * width),
    }


def one_cut_without_optimizer(family: str, seed: int) -> dict:
    others = [each for each in loop.REFINEMENTS if each is not joint.joint_search]
    with mock.patch.object(loop, "REFINEMENTS", others):
        return one_cut(family, seed)


def one_cut_on_many_workers(family: str, seed: int) -> dict:
    return one_cut(family, seed, WIDE_CLUSTER)


def flaky_model(family: str, seed: int) -> simulated_tests.Model:
    generator = random.Random(f"{family}{seed}")
    while True:
        need = log_uniform(generator, *NEEDS)
        seconds = log_uniform(generator, *FLAKY_SECONDS)
        model = simulated_tests.make_flaky(family, need, seconds)
        if model.failure_rate(None) >= LEAST_RATE:
            return model


def one_cure(family: str, seed: int) -> dict:
    model = flaky_model(family, seed)
    tuning = simulation.tune(simulation.Cluster(model), goal="stable", seed=seed)
    values = simulation.patch_of(tuning)
    cheapest = model.best_safe_seconds(Settings.max_flake, curing=True)
    return {
        "curable": bool(cheapest <= model.seconds(None) + Settings.max_added),
        "patched": values is not None,
        "rate": float(model.failure_rate(values)),
        "over cheapest": model.seconds(values) / cheapest,
    }


def _having(key: str, tunings: list[dict]) -> list[dict]:
    return [tuning for tuning in tunings if tuning[key]]


def _values(key: str, tunings: list[dict]) -> list[float]:
    return [tuning[key] for tuning in tunings] or [math.nan]


def _median(key: str, tunings: list[dict]) -> float:
    return statistics.median(_values(key, tunings))


def _mean(key: str, tunings: list[dict]) -> float:
    return statistics.fmean(_values(key, tunings))


def _over_limit(patches: list[dict]) -> str:
    count = sum(patch["rate"] > Settings.max_flake for patch in patches)
    return f"{count} of {len(patches)}"


def _doubled(roomy: list[dict]) -> str:
    return f"{sum(tuning['speedup'] >= 2 for tuning in roomy)} of {len(roomy)}"


def cut_row(name: str, tunings: list[dict]) -> dict:
    patches, roomy = _having("patched", tunings), _having("safe 3x", tunings)
    return {
        "Noise": name,
        "Tunings": len(tunings),
        "Patches over 1%": _over_limit(patches),
        "2x found where 3x is safe": _doubled(roomy),
        "Time / best at 0.1%": f"{_median('over best', roomy):.2f}",
        "Time / best at 1%": f"{_median('over limit', roomy):.2f}",
        "Most search runs": max(_values("search runs", tunings)),
        "Mean confirmation runs": f"{_mean('confirm runs', patches):.0f}",
        "Runs of the original": f"{_median('original runs', roomy):g}",
    }


def cure_row(name: str, tunings: list[dict]) -> dict:
    curable, cures = _having("curable", tunings), _having("patched", tunings)
    cured = len(_having("patched", curable))
    return {
        "Cause": name,
        "Cured, of those that can be": f"{cured} of {len(curable)}",
        "Time / cheapest cure's": f"{_median('over cheapest', cures):.2f}",
        "Over 1%": _over_limit(cures),
    }


def search_row(name: str, tunings: list[dict]) -> dict:
    """The search's time includes the runs on other seeds that challenge it."""
    roomy = _having("safe 3x", tunings)
    over_best = statistics.geometric_mean(_values("over best", roomy))
    return {
        "Numbers": name,
        "2x found where 3x is safe": _doubled(roomy),
        "Time / best at 0.1%": f"{over_best:.2f}",
        "Share of the best saving": f"{_mean('saved', roomy):.0%}",
        "Test time of the search": f"{_mean('search seconds', tunings):.0f} s",
        "Of the whole tuning": f"{_mean('all seconds', tunings):.0f} s",
        "Own CPU": f"{_mean('own seconds', tunings):.2f} s",
    }


def main(words: list[str]) -> int:
    parser = parser_of("simulations", __doc__)
    parser.add_argument("--tunings", type=int, default=30, help="per family")
    parser.add_argument("--first-seed", type=int, default=200)
    options = parser.parse_args(words)
    seeds = range(options.first_seed, options.first_seed + options.tunings)
    folder = BENCH / "simulations"
    if options.again:
        for file in folder.glob("*.json"):
            file.unlink()

    def tunings(
        tune: Callable[[str, int], dict], families: Sequence[str], seeds: range = seeds
    ) -> list[dict]:
        def kept(family: str, seed: int) -> dict:
            name = f"{tune.__name__} {family.replace('/', ' ')} {seed}.json"
            return step(folder / name, lambda: tune(family, seed))

        return [kept(family, seed) for family in families for seed in seeds]

    for row, tune, families in (
        (cut_row, one_cut, list(simulated_tests.FAMILIES)),
        (cure_row, one_cure, list(simulated_tests.FLAKY_FAMILIES)),
    ):
        groups = {family: [family] for family in families} | {"all": families}
        print_table(row(name, tunings(tune, group)) for name, group in groups.items())
    searches = (
        ("one", one_cut, ONE_NUMBER),
        ("several", one_cut, SEVERAL_NUMBERS),
        ("several, without `Optimizer`", one_cut_without_optimizer, SEVERAL_NUMBERS),
    )
    print_table(search_row(name, tunings(*which)) for name, *which in searches)
    wide = tunings(one_cut_on_many_workers, list(simulated_tests.FAMILIES), seeds[:6])
    busy = _median("busy", _having("patched", wide))
    print(f"{WIDE_CLUSTER} simulated workers are busy {busy:.0%} of the time (median).")
    return 0
