"""The search, on simulated tests whose failure rates are known."""

import bench_statistics
import pytest
import simulated_tests
import simulation


@pytest.mark.parametrize("family", simulated_tests.FAMILIES)
def test_patches_are_reliable_and_dare_to_cut(family):
    tunings = [bench_statistics.one_tuning(family, seed) for seed in range(4)]
    most_runs = 80 if len(simulated_tests.make(family, 1).knobs) == 1 else 120
    # A confirmation may let through a rate just over its limit, but hardly twice that.
    rates = sorted(tuning["rate"] for tuning in tunings)
    assert rates[-2] <= 0.01 and rates[-1] <= 0.02
    assert all(tuning["search runs"] <= most_runs for tuning in tunings)
    roomy = [tuning["speedup"] for tuning in tunings if tuning["safe 3x"]]
    assert roomy and sum(speedup < 2 for speedup in roomy) <= len(roomy) // 3


def test_a_cure_adds_little_more_than_it_must():
    model = simulated_tests.make("normal", slack=0.25)
    tuning = simulation.tune(simulation.Cluster(model), goal="auto")
    values = simulation.patch_of(tuning)
    assert model.failure_rate(None) > 0.05 and model.failure_rate(values) < 0.01
    assert model.seconds(values) <= 2.5 * model.best_safe_seconds(0.001, curing=True)
