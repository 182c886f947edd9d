"""What is said of a test that gets no change, on simulated tests."""

from dataclasses import replace

import pytest
import simulation
from simulated_tests import STEPS, Model
from simulation import Cluster

from flakyfix.core.profiles import Cost, Profile
from flakyfix.lab.discovery import Discovery
from flakyfix.report.remarks import words

PROFILE = Profile(
    costs=(Cost("workers", "test_it.py:7", 0.6), Cost("sleeping", "test_it.py:9", 0.1))
)
NEEDS_ALL = Model("", (STEPS,), lambda s, u: 2.0 * (s["steps"] < STEPS.value) + u / 9)


class FixedCost(Model):
    def seconds(self, values):
        return 2.0


@pytest.mark.parametrize(
    ("model", "budget", "reason"),
    [
        (FixedCost("", (STEPS,), lambda s, u: u / 9), 1e6, "not-worth-it"),
        (NEEDS_ALL, 1e6, "no-safe-saving"),
        (replace(NEEDS_ALL, work_seconds=10), 30.5, "budget"),
    ],
)
def test_a_large_cost_gets_its_next_step(monkeypatch, model, budget, reason):
    monkeypatch.setattr(simulation.Suite, "discover", lambda *_: Discovery(PROFILE))
    refusal = simulation.tune(Cluster(model), left=budget).refusal
    said = words(refusal.detail)
    assert refusal.reason == reason
    assert "starting worker processes, at test_it.py:7" in said and "sleep" not in said
    assert ("It had turned down" in said) == (reason == "budget")


def test_only_some_costs_are_fixed():
    assert PROFILE.fixed_share == 0.6
