"""The search, on simulated tests whose failure rates are known."""

import statistics

import pytest
import simulated_tests
import simulation
import simulations


@pytest.mark.parametrize("family", simulated_tests.FAMILIES)
def test_patches_are_reliable_and_dare_to_cut(family):
    tunings = [simulations.one_cut(family, seed) for seed in range(4)]
    # A confirmation may let through a rate just over its limit, but hardly twice that.
    rates = sorted(tuning["rate"] for tuning in tunings)
    assert rates[-2] <= 0.01 and rates[-1] <= 0.02
    assert statistics.median(tuning["search runs"] for tuning in tunings) <= 200
    roomy = [tuning["speedup"] for tuning in tunings if tuning["safe 3x"]]
    assert roomy and sum(speedup < 2 for speedup in roomy) <= len(roomy) // 2


def test_a_cure_adds_little_more_than_it_must():
    model = simulated_tests.make("normal", slack=0.25)
    tuning = simulation.tune(simulation.Cluster(model), goal="auto")
    values = simulation.patch_of(tuning)
    assert model.failure_rate(None) > 0.05 and model.failure_rate(values) < 0.01
    assert model.seconds(values) <= 2.5 * model.best_safe_seconds(0.001, curing=True)


def cure_of(model, **options):
    return simulation.tune(simulation.Cluster(model), goal="stable", **options)


def test_a_cure_between_the_last_rung_and_the_limit_is_found():
    # 8 times the work still fails, and 32 times adds more than 20 s.
    model = simulated_tests.make_flaky("not converged", need=10, seconds=1.1)
    assert model.failure_rate(simulation.patch_of(cure_of(model))) == 0


def test_slow_but_steady_convergence_is_followed_beyond_a_second():
    model = simulated_tests.make_flaky("not converged", need=180, seconds=0.03)
    assert model.seconds(simulation.patch_of(cure_of(model))) > 5


def test_a_cure_is_not_blocked_when_the_traced_original_fails_by_luck():
    model = simulated_tests.make_flaky("pass/fail only", need=2.5, seconds=0.01)
    assert 0.03 < model.failure_rate(None) < 0.1
    refusals = [cure_of(model, seed=seed).refusal for seed in range(12)]
    assert "branches-unseen" not in [each.reason for each in refusals if each]
    assert refusals.count(None) >= 9


def test_a_cure_climbs_to_all_that_it_may_add():
    model = simulated_tests.make_flaky("normal", need=1000, seconds=0.3)
    tuning = cure_of(model)
    assert tuning.refusal.reason == "no-cure"
    assert 20 / 1.5 < max(model.seconds(each.values) for each in tuning.tried) < 26


def test_a_rate_that_is_too_high_is_lowered_along_with_more_steps():
    model = simulated_tests.make_flaky("rate too high", need=6, seconds=0.05)
    values = simulation.patch_of(cure_of(model))
    assert values[simulated_tests.RATE] <= simulated_tests.RATE.value / 3
    assert values[simulated_tests.STEPS] >= 3 * simulated_tests.STEPS.value
