"""Cures, and what is said where there is none, on simulated tests."""

import math
from dataclasses import replace

import pytest
import simulated_tests
import simulation
import simulations
from simulated_tests import STEPS, Model, make, make_flaky
from simulation import Cluster, patch_of

from flakyfix.core.records import Baseline
from flakyfix.core.trials import Outcome
from flakyfix.report.remarks import words
from flakyfix.tune import flakiness


@pytest.mark.parametrize("family", simulated_tests.FLAKY_FAMILIES)
def test_a_flaky_test_is_cured(family):
    tuning = simulations.one_cure(family, seed=1)
    assert tuning["patched"] == tuning["curable"]
    assert tuning["rate"] <= 0.01 or not tuning["patched"]


def test_the_limit_is_the_time_added_and_no_multiple():
    model = make_flaky("normal", need=100, seconds=0.01)
    cured = patch_of(simulation.tune(Cluster(model), goal="stable"))
    assert cured[STEPS] > 50 * STEPS.value
    refusal = simulation.tune(Cluster(model), goal="stable", max_added=0.3).refusal
    assert refusal.reason == "no-cure" and "--max-added" in words(refusal.detail)


def test_a_test_that_always_fails_gets_more_work_and_a_plain_word():
    model = Model("", (STEPS,), lambda s, u: 3 * STEPS.value / s["steps"] + u / 100)
    assert simulation.tune(Cluster(model), goal="auto").refusal.reason == "always-fails"
    tuning = simulation.tune(Cluster(model), goal="stable")
    assert patch_of(tuning)[STEPS] >= 4.5 * STEPS.value
    (note,) = map(words, tuning.notes)
    assert "It failed before the change" in note and "against a bound of 1." in note


def test_one_that_no_work_helps_is_refused_after_a_few_runs():
    cluster = Cluster(Model("", (STEPS,), lambda s, u: 5 + u, work_seconds=0.01))
    assert simulation.tune(cluster, goal="auto").refusal.reason == "always-fails"
    assert cluster.runs["search"] <= 10


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (lambda s, u: 1.2 * u, "noise floor"),
        (lambda s, u: 9.0 if u > 0.9 else 0.3 + u / 100, "rare collapse"),
        (lambda s, u: 1.01 + (u - 0.5) * math.sqrt(100 / s["steps"]), "too tight"),
    ],
)
def test_where_no_knob_cures_it_the_cause_and_a_bound_are_given(error, cause):
    model = Model("", (STEPS,), error, work_seconds=0.01)
    refusal = simulation.tune(Cluster(model), goal="stable").refusal
    said = words(refusal.detail)
    assert refusal.reason == "no-cure" and cause in said
    bound = float(said.partition("A bound of ")[2].split()[0])
    assert (
        error(model.setting(None), 0.99) <= bound <= 1.2 * error(model.setting({}), 1)
    )


@pytest.mark.parametrize(
    "error",
    [
        lambda s, u: 9.0 if u > 0.6 else 0.3,  # not rare
        lambda s, u: 1.01 if u > 0.9 else 0.99,  # not by far
    ],
)
def test_no_rare_collapse_is_claimed_that_was_not_seen(error):
    model = Model("", (STEPS,), error, work_seconds=0.01)
    said = words(simulation.tune(Cluster(model), goal="stable").refusal.detail)
    assert "collapse" not in said and "were tried: steps at" in said


@pytest.mark.parametrize(
    ("failures", "advice"),
    [(1, "--max-flake 0.05"), (2, "--quick"), (5, "--max-flake 0.3"), (9, "too often")],
)
def test_the_limit_at_which_a_flaky_test_can_be_cut(failures, advice):
    runs = [Outcome("failed" if at < failures else "passed", 1) for at in range(100)]
    refusal = flakiness.refusal(Baseline(runs[-1], runs=tuple(runs)), quick=False)
    assert refusal.reason == "flaky" and advice in words(refusal.detail)


@pytest.mark.parametrize("quick", [False, True])
def test_only_a_call_without_quick_is_told_to_pass_it(quick):
    look = Outcome("passed", 1, seed_sites=("test_it.py:3",))
    runs = (*[look] * 5, *[Outcome("failed", 1)] * 5)
    refusal = flakiness.refusal(Baseline(look, runs=runs), quick)
    assert ("--quick" in words(refusal.detail)) is not quick


def test_a_test_that_fails_less_often_than_the_limit_is_cut():
    roomy = make("normal", slack=100)
    model = replace(roomy, error=lambda s, u: 2 if u > 0.985 else roomy.error(s, u))
    tunings = [
        simulation.tune(
            Cluster(replace(model, work_seconds=0.5)), max_flake=0.1, seed=s
        )
        for s in range(6)
    ]
    assert sum(tuning.confirmed is not None for tuning in tunings) >= 4


def test_a_limit_is_raised_and_a_number_that_changes_the_result_is_not(project):
    library = """
        def solve(*damping, max_iter=40):
            residual = 1.0
            for _ in range(max_iter):
                residual *= 100 / (100 + sum(damping, 10))
                if residual < 1e-3:
                    return residual
            raise RuntimeError("did not converge")

        def damped(*numbers):
            return solve(*numbers)
    """
    source = """
        from solver import damped, solve
        def test_limit():
            assert solve() < 0.01
        def test_damping():
            assert damped(20, -15) < 0.01
    """
    project.commit({"solver.py": library, "test_it.py": source})
    report = project.json("tune", "test_it.py", "--quick", "--goal", "stable")
    verdicts = {
        test["id"].partition("::")[2]: test["verdict"] for test in report["tests"]
    }
    assert verdicts == {"test_limit": "stabilised", "test_damping": "refused"}
