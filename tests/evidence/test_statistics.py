"""The search and the confirmation, on simulated tests whose failure rates are known."""

import bench_statistics
import pytest
import simulation

from flakyfix.core.ranges import edges, round_values
from flakyfix.evidence import binomial, reliability


@pytest.mark.parametrize("family", simulation.FAMILIES)
def test_patches_are_reliable_and_dare_to_cut(family):
    tunings = [bench_statistics.one_tuning(family, seed) for seed in range(4)]
    assert all(
        tuning["rate"] <= 0.01 and tuning["search runs"] <= 200 for tuning in tunings
    )
    roomy = [tuning["speedup"] for tuning in tunings if tuning["safe 3x"]]
    assert roomy and sum(speedup < 2 for speedup in roomy) <= len(roomy) // 3


def test_a_cure_adds_little_more_than_it_must():
    model = simulation.make("normal", slack=0.25)
    values = simulation.tune(simulation.Cluster(model, seed=0), curing=True)
    assert model.failure_rate(None) > 0.05 and model.failure_rate(values) < 0.01
    assert model.seconds(values) <= 2.5 * model.best_safe_seconds(0.001, curing=True)


def test_no_cure_within_twenty_times_the_work():
    assert (
        simulation.tune(
            simulation.Cluster(simulation.make("normal", slack=0.005), seed=0),
            curing=True,
        )
        is None
    )


def test_confirmation_turns_down_a_test_that_fails_3_percent():
    model = simulation.Model("", (simulation.STEPS,), lambda setting, u: u / 0.97)
    held = [
        reliability.confirm(
            simulation.Cluster(model, seed).subject(), None, 0.01, 0, tolerated=2
        )[1]
        for seed in range(60)
    ]
    assert not any(held)


def test_all_attempts_together_stay_within_5_percent():
    runs = [binomial.runs_needed(0.01, attempt) for attempt in range(40)]
    assert runs[:3] == [321, 528, 597]
    assert sum(0.99**count for count in runs) <= 0.05


def test_bounds_are_exact():
    assert binomial.upper_bound(0, 299) < 0.01 < binomial.upper_bound(0, 298)
    assert binomial.upper_bound(3, 100) == pytest.approx(0.0757, abs=1e-4)
    assert binomial.interval(3, 100) == pytest.approx((0.00623, 0.08518), abs=1e-5)


def test_values_are_round_and_not_near_the_old_one():
    assert round_values(simulation.knob("n", "work", 110), False) == [
        10,
        15,
        20,
        25,
        30,
        40,
        50,
        60,
        80,
        110,
    ]
    assert round_values(simulation.knob("batch", "batch", 8), False) == [
        2,
        4,
        8,
        16,
        32,
        64,
        128,
    ]
    assert [
        v
        for v in round_values(simulation.knob("lr", "rate", 0.15), False)
        if 0.04 < v < 0.6
    ] == [
        0.05,
        0.15,
        0.3,
        0.5,
    ]


def test_headroom_covers_less_work_and_both_sides_of_a_rate():
    found = edges({simulation.STEPS: 300, simulation.RATE: 0.03}, [], 1.5)
    assert [list(edge.values()) for edge in found] == [
        [200, 0.03],
        [300, 0.045],
        [300, 0.02],
    ]
