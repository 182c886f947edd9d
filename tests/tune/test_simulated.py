"""Goals, budgets, drafts and the sharing of the 5%, on simulated tests."""

import statistics
from dataclasses import replace

import pytest
import simulation
from simulated_tests import RATE, STEPS, Model, knob, make
from simulation import Cluster, Ledger, patch_of

from flakyfix.core.knobs import edits_for
from flakyfix.core.records import Finalist
from flakyfix.core.trials import seed_of
from flakyfix.proof.assessing import SAMPLE_RUNS
from flakyfix.core.binomial import error_share, runs_needed, upper_bound
from flakyfix.tune.search.best import BestSoFar

ROOMY = make("normal", slack=12)
FLAKY = make("normal", slack=0.25)


@pytest.mark.parametrize(
    ("model", "goal", "reason", "more_work"),
    [
        (ROOMY, "auto", None, False),
        (ROOMY, "fast", None, False),
        (ROOMY, "stable", "already-reliable", None),
        (FLAKY, "auto", None, True),
        (FLAKY, "fast", "flaky", None),
        (FLAKY, "stable", None, True),
    ],
)
def test_the_goal_decides_between_a_cut_and_a_cure(model, goal, reason, more_work):
    tuning = simulation.tune(Cluster(model), goal=goal)
    assert (tuning.refusal and tuning.refusal.reason) == reason
    values = patch_of(tuning)
    assert (values and values[STEPS] > STEPS.value) == more_work


def test_a_test_that_fails_3_percent_whatever_its_work_gets_no_patch():
    model = Model("", (STEPS,), lambda setting, u: 2.0 * (u > 0.97), has_margin=False)
    assert not any(patch_of(simulation.tune(Cluster(model), seed=s)) for s in range(8))


def test_a_slow_original_is_hardly_run():
    cluster = Cluster(replace(ROOMY, work_seconds=4))
    assert patch_of(simulation.tune(cluster))
    assert cluster.runs_of_original <= 8
    assert cluster.seconds.total() <= 1.8 * cluster.seconds["confirm"]


def test_a_short_budget_gives_a_draft_and_a_quote_that_is_enough():
    cluster = Cluster(replace(ROOMY, work_seconds=10))
    ledger = Ledger(cluster)
    first = simulation.tune(cluster, ledger, budget=150)
    assert (first.confirmed, first.refusal.reason) == (None, "budget")
    assert first.draft.values[STEPS] <= STEPS.value / 4
    (case,) = cluster.models
    assert (first.draft.count_of(case.id) or first.draft.tests[0].sample).runs >= 29
    assert "confirmation" in first.draft.missing

    searched = cluster.runs["search"]
    second = simulation.tune(cluster, ledger, budget=first.needed_budget)
    assert patch_of(second) == first.draft.values
    assert cluster.runs["search"] == searched


class Watching(simulation.Silence):
    """Notes each best change, with the test time that had been spent until then."""

    def __init__(self, cluster):
        super().__init__()
        self.cluster, self.shown = cluster, []

    def best(self, values):
        self.shown.append((values, self.cluster.seconds.total()))


def watched(model):
    cluster = Cluster(model)
    progress = Watching(cluster)
    simulation.tune(cluster, progress=progress)
    return progress.shown


def test_the_first_draft_takes_less_time_than_two_runs_of_the_original():
    values, seconds = watched(replace(ROOMY, work_seconds=10))[0]
    assert values == {STEPS: 2000}
    assert seconds < 20


def test_a_budget_that_ends_in_the_screen_leaves_a_draft_and_a_quote_that_is_enough():
    cluster = Cluster(replace(ROOMY, work_seconds=10))
    ledger = Ledger(cluster)
    first = simulation.tune(cluster, ledger, budget=600, left=15)
    assert first.draft.values == {STEPS: 2000} and not first.search.tried
    assert "headroom" in first.draft.missing
    assert patch_of(simulation.tune(cluster, ledger, budget=first.needed_budget))


def test_a_first_draft_is_not_expected_to_save_more_than_it_did():
    class MostlyFixedCost(Model):
        def seconds(self, values):
            return 7 + super().seconds(values)

    model = MostlyFixedCost("", ROOMY.knobs, ROOMY.error, work_seconds=3)
    first = simulation.tune(Cluster(model), budget=600, left=42)
    assert first.draft.values == {STEPS: 2000} and not first.search.tried
    measured = model.seconds(first.draft.values)
    assert first.expected_seconds == pytest.approx(measured, rel=0.2)


def test_a_tenth_that_fails_is_no_draft():
    tight = replace(make("normal", slack=0.3), work_seconds=10)
    assert {STEPS: 2000} not in [values for values, _ in watched(tight)]


def test_the_first_draft_is_withdrawn_when_less_work_proves_easier():
    def falls_with_work(setting, u):
        return (0.6 + 0.3 * u) * setting["steps"] / STEPS.value

    shown = watched(Model("", (STEPS,), falls_with_work, work_seconds=10))
    assert [values for values, _ in shown] == [{STEPS: 2000}, None]


@pytest.mark.parametrize(
    ("failing", "stands"),
    [
        ({STEPS: 1000}, True),
        ({STEPS: 2000, RATE: 0.01}, True),
        ({STEPS: 2000}, False),
        ({STEPS: 5000}, False),
    ],
)
def test_a_failure_with_as_much_work_withdraws_the_best_change(failing, stands):
    best = BestSoFar(lambda values: None)
    best.offer(Finalist({STEPS: 2000}, 1.0))
    best.note_failure(failing)
    assert (best.finalist is not None) == stands


def test_the_bound_uses_the_share_of_its_attempt():
    cluster = Cluster(ROOMY)
    ledger = Ledger(cluster)
    (case,) = cluster.models
    ledger.attempts[case.id] = ["an earlier candidate"]
    count = simulation.tune(cluster, ledger).confirmed.count_of(case.id)
    assert count.runs == 528
    assert count.bound == upper_bound(0, 528, error_share(1)) > upper_bound(0, 528)


def test_idle_workers_spend_none_of_the_5_percent():
    cluster = Cluster(ROOMY, width=32)
    ledger = Ledger(cluster)
    # The guard on the saving rejects it, after the confirming runs have been started.
    tuning = simulation.tune(cluster, ledger, min_saving=1.95)
    assert tuning.refusal.reason == "not-worth-it" and cluster.runs["confirm"] > 1
    assert ledger.attempts == {}


def test_quick_finds_the_one_tight_case_among_twenty():
    tight = make("normal", slack=4)
    models = [make("normal", slack=300)] * 20
    models[13] = tight
    totals = []
    for seed in range(5):
        cluster = Cluster(*models)
        tuning = simulation.tune(cluster, quick=True, max_flake=0.1, seed=seed)
        assert tight.failure_rate(patch_of(tuning)) <= 0.1
        counts = [tuning.confirmed.count_of(case.id) for case in cluster.models]
        own_runs = [count.own_runs for count in counts]
        assert own_runs.pop(13) >= 31 and 2 <= min(own_runs) <= max(own_runs) <= 4
        assert all(count.pooled_cases == 20 and count.bound <= 0.1 for count in counts)
        totals.append(cluster.runs.total())
    assert statistics.median(totals) <= 400  # a step back repeats the guards


def test_a_test_whose_noise_keeps_it_near_its_bound_is_cut():
    model = make("noise floor", slack=5.4)
    patches = [patch_of(simulation.tune(Cluster(model), seed=s)) for s in (102, 103)]
    assert all(model.seconds(patch) < model.seconds(None) / 2 for patch in patches)


def test_a_second_count_is_cut_where_the_first_is_at_its_limit():
    episodes = knob("episodes", "work", 20)

    class TrainedThenEvaluated(Model):
        def seconds(self, values):
            setting = self.setting(values)
            return 0.1 + 1.1 * setting["steps"] / STEPS.value + setting["episodes"] / 30

    def error(setting, u):
        is_tuned = 0.5 < setting["rate"] / RATE.value < 2
        return 0.4 * (STEPS.value / setting["steps"]) ** 2 + 0.2 * u if is_tuned else 9

    model = TrainedThenEvaluated("", (STEPS, episodes, RATE), error, has_margin=False)
    patches = [patch_of(simulation.tune(Cluster(model), seed=s)) for s in (1, 2, 3)]
    assert patches == [{episodes: 5}] * 3


def test_a_look_for_rare_failures_ends_where_it_would_confirm_the_original():
    at_its_limit = Model("", (STEPS,), lambda setting, u: 18000 / setting["steps"])
    tuning = simulation.tune(Cluster(at_its_limit), max_flake=0.1)
    assert tuning.refusal.reason == "no-safe-saving"
    assert len(tuning.baseline.runs) == runs_needed(0.1)


def test_a_flaky_case_is_named_as_what_blocks_the_cut_of_another():
    cluster = Cluster(ROOMY, make("normal", slack=0.1))
    tuning = simulation.tune(cluster, goal="fast")
    assert tuning.refusal.reason == "sibling"
    assert tuning.refusal.detail.key == "tune.flaky-case"
    assert tuning.refusal.detail.facts["test"].endswith("[1]")
    assert len(tuning.baseline.runs) == 1


def test_a_first_run_that_fills_a_cache_does_not_make_a_knob_matter():
    class Compiled(Cluster):
        def first_run(self, trial):
            outcome = super().first_run(trial)
            return outcome if trial.edits else replace(outcome, seconds=24.0)

    class FixedCost(Model):
        def seconds(self, values):
            return 6.0

    cluster = Compiled(FixedCost("", (STEPS,), make("normal", slack=1).error))
    assert simulation.tune(cluster).refusal.reason == "no-effect"


@pytest.mark.parametrize(("stage", "is_spent"), [("confirm", True), ("guard", False)])
def test_a_failure_among_runs_started_early_takes_its_share(stage, is_spent):
    cluster = Cluster(ROOMY)
    (case,) = cluster.models
    edits = edits_for(simulation.tune(Cluster(ROOMY)).assessments[0].values)
    cluster.failing_seeds[case, edits] = [seed_of(0, stage, 7)]
    ledger = Ledger(cluster)
    assert edits_for(patch_of(simulation.tune(cluster, ledger))) != edits
    assert ((case.id, edits) in ledger.attempts[case.id]) == is_spent


def test_two_workers_stay_busy_while_the_guards_run_the_originals_of_many_cases():
    cluster = Cluster(*[replace(ROOMY, work_seconds=10)] * 6)
    progress = GuardTimes(cluster)
    assert patch_of(simulation.tune(cluster, progress=progress, max_flake=0.1))
    # The other cases' first runs come after "bounds", and their timed runs at "saving".
    for first, last in ("bounds", "licence"), ("saving", "faults"):
        (start, work_before), (end, work) = progress.at[first], progress.at[last]
        assert work - work_before > 0.75 * cluster.width * (end - start)


class GuardTimes(simulation.Silence):
    """Notes the clock, and the work so far, when each guard first starts."""

    def __init__(self, cluster):
        super().__init__()
        self.cluster, self.at = cluster, {}

    def guard(self, name, test):
        self.at.setdefault(name, (self.cluster.now, self.cluster.seconds.total()))


def test_the_runs_of_a_draft_count_towards_its_confirmation():
    model = replace(ROOMY, work_seconds=10)
    options = {"quick": True, "max_flake": 0.1}
    cluster = Cluster(model)
    ledger = Ledger(cluster)
    first = simulation.tune(cluster, ledger, left=55, **options)
    assert first.draft.tests[0].sample.runs == 29 and ledger.attempts == {}
    assert cluster.runs["confirm"] >= 29 - SAMPLE_RUNS
    assert patch_of(simulation.tune(cluster, ledger, **options)) == first.draft.values
    assert cluster.runs["confirm"] == runs_needed(0.1) + 1  # one has its own seed
