"""Goals, budgets, drafts and the sharing of the 5%, on simulated tests."""

import statistics
from dataclasses import replace

import pytest
import simulation
from simulated_tests import STEPS, Model, knob, make
from simulation import Cluster, Ledger, patch_of

from flakyfix.core.binomial import error_share, runs_needed, upper_bound
from flakyfix.core.knobs import edits_for
from flakyfix.core.trials import seed_of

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


def test_one_pair_of_runs_shows_the_modest_saving_of_many_cases():
    def pairs(cases):
        model = Model("", (STEPS,), lambda s, u: 5 * (s["steps"] < 6500) + u / 9)
        proof = simulation.tune(Cluster(*[model] * cases), quick=True, max_flake=0.1)
        return proof.confirmed.timing_of(proof.case.id).pairs

    assert pairs(9) == 1 < pairs(1)


def test_slow_looks_at_several_cases_do_not_swell_the_saving():
    class ColdCaches(Cluster):
        def _run(self, trial):
            seconds = super()._run(trial)
            if trial.mode == "traced" and not trial.edits:
                key = self._key(trial)
                self._stored[key] = replace(self._stored[key], seconds=2 * seconds)
            return seconds

    tuning = simulation.tune(ColdCaches(*[ROOMY] * 4), quick=True, max_flake=0.1)
    before = sum(tuning.confirmed.timing_of(case.id).before for case in tuning.cases)
    assert before == pytest.approx(4 * ROOMY.seconds(None), rel=0.2)


def test_a_short_budget_gives_a_draft_and_a_quote_that_is_enough():
    cluster = Cluster(replace(ROOMY, work_seconds=10))
    ledger = Ledger(cluster)
    first = simulation.tune(cluster, ledger, budget=150)
    assert first.draft.cause.finding.reason == "budget"
    assert first.draft.values[STEPS] <= STEPS.value / 4
    (case,) = cluster.models
    assert 0 < first.draft.count_of(case.id).runs < runs_needed(0.01)
    assert "confirmation" in first.draft.missing

    searched = cluster.runs["search"]
    second = simulation.tune(cluster, ledger, budget=1.2 * first.seconds_to_finish)
    assert patch_of(second) == first.draft.values
    assert cluster.runs["search"] == searched
    assert len(ledger.attempts[case.id]) == 1


class Watching(simulation.Silence):
    """Notes each best change, with the test time that had been spent until then."""

    def __init__(self, cluster):
        super().__init__()
        self.cluster, self.shown = cluster, []

    def best(self, values):
        if values:
            self.shown.append((values, self.cluster.seconds.total()))


def watched(model):
    cluster = Cluster(model)
    progress = Watching(cluster)
    simulation.tune(cluster, progress=progress)
    return progress.shown


def test_the_first_draft_needs_only_the_look():
    values, seconds = watched(replace(ROOMY, work_seconds=10))[0]
    assert values == {STEPS: 2000}
    assert seconds < 15


def test_a_budget_that_ends_in_the_search_leaves_a_draft():
    cluster = Cluster(replace(ROOMY, work_seconds=10))
    ledger = Ledger(cluster)
    first = simulation.tune(cluster, ledger, budget=600, left=23)
    assert first.draft.values[STEPS] <= 2000
    assert "headroom" in first.draft.missing
    assert patch_of(simulation.tune(cluster, ledger))


def test_a_tenth_that_fails_is_no_draft():
    tight = replace(make("normal", slack=0.3), work_seconds=10)
    assert {STEPS: 2000} not in [values for values, _ in watched(tight)]


def test_a_cut_that_hides_a_fault_is_refused_and_spends_none_of_the_5_percent():
    def falls_with_work(setting, u):
        return (0.6 + 0.3 * u) * setting["steps"] / STEPS.value

    cluster = Cluster(Model("", (STEPS,), falls_with_work, work_seconds=10))
    ledger = Ledger(cluster)
    tuning = simulation.tune(cluster, ledger)
    assert tuning.refusal.reason == "fault-missed"
    assert tuning.rejections[-1][1].finding.witness.changed.faults
    assert ledger.attempts == {}


def test_the_bound_uses_the_share_of_its_attempt():
    cluster = Cluster(ROOMY)
    ledger = Ledger(cluster)
    (case,) = cluster.models
    ledger.attempts[case.id] = ["an earlier candidate"]
    count = simulation.tune(cluster, ledger).confirmed.count_of(case.id)
    assert count.runs == 528
    assert count.bound == upper_bound(0, 528, error_share(1)) > upper_bound(0, 528)


def test_quick_finds_the_one_tight_case_among_twenty():
    tight = make("normal", slack=4)
    models = [make("normal", slack=300)] * 20
    models[13] = tight
    totals, leaders = [], []
    for seed in range(5):
        cluster = Cluster(*models)
        tuning = simulation.tune(cluster, quick=True, max_flake=0.1, seed=seed)
        assert tight.failure_rate(patch_of(tuning)) <= 0.1
        counts = [tuning.confirmed.count_of(case.id) for case in cluster.models]
        own_runs = [count.own_runs for count in counts]
        leaders.append(own_runs.index(max(own_runs)))
        assert own_runs.pop(leaders[-1]) >= 31
        assert 2 <= min(own_runs) <= max(own_runs) <= 4
        assert all(count.pooled_cases == 20 and count.bound <= 0.1 for count in counts)
        totals.append(cluster.runs.total())
    assert leaders.count(13) >= 4  # two runs of each case can mislead
    assert statistics.median(totals) <= 450  # a step back repeats the guards


def test_a_test_whose_noise_keeps_it_near_its_bound_is_cut():
    model = make("noise floor", slack=5.4)
    patches = [patch_of(simulation.tune(Cluster(model), seed=s)) for s in (102, 103)]
    assert all(model.seconds(patch) < model.seconds(None) / 2 for patch in patches)


def test_a_look_for_rare_failures_ends_where_it_would_confirm_the_original():
    at_its_limit = Model("", (STEPS,), lambda setting, u: 18000 / setting["steps"])
    cluster = Cluster(at_its_limit)
    tuning = simulation.tune(cluster, goal="auto", max_flake=0.1)
    assert tuning.refusal.reason == "no-safe-saving"
    assert cluster.runs_of_original <= 2 + runs_needed(0.1)


def test_a_flaky_case_is_named_as_what_blocks_the_cut_of_another():
    cluster = Cluster(ROOMY, make("normal", slack=0.1))
    tuning = simulation.tune(cluster, goal="fast")
    assert tuning.refusal.reason == "flaky" and tuning.case.id.endswith("[1]")


class FixedCost(Model):
    def seconds(self, values):
        return 6.0


def test_a_first_run_that_fills_a_cache_does_not_make_a_knob_matter():
    class Compiled(Cluster):
        def first_runs(self, trials):
            return [replace(run, seconds=24.0) for run in super().first_runs(trials)]

    cluster = Compiled(FixedCost("", (STEPS,), lambda setting, u: u / 9))
    assert simulation.tune(cluster).refusal.reason in ("no-effect", "not-worth-it")
    assert not cluster.runs["confirm"]


def test_only_a_proposal_that_gains_is_traced_where_tracing_is_dear(monkeypatch):
    class CallHeavy(Cluster):
        traced = 0

        def _run(self, trial):
            seconds = super()._run(trial)
            key = self._key(trial)
            if trial.mode == "traced":
                self._stored[key] = replace(self._stored[key], trace_broken=True)
            if trial.mode == "stepped":
                self.traced += bool(trial.edits)
                self._stored[key] = replace(self._stored[key], seconds=4 * seconds)
            return seconds

    monkeypatch.setattr(simulation, "_TIMING_NOISE", 0)
    idle = CallHeavy(FixedCost("", (STEPS,), lambda setting, u: u / 9))
    assert simulation.tune(idle).refusal.reason == "no-effect"
    assert idle.runs["search"] and not idle.traced

    roomy = CallHeavy(replace(ROOMY, work_seconds=10))
    (test,) = simulation.tune(roomy).confirmed.tests
    assert roomy.traced and test.baseline.seconds < 15


def test_one_slow_run_does_not_keep_an_idle_edit(monkeypatch):
    idle, was_slow = knob("limit", "work", 500), set()

    class Busy(Cluster):
        def _run(self, trial):
            seconds = super()._run(trial)
            is_alone = [edit.offset for edit in trial.edits] == [STEPS.offset]
            if is_alone and trial.edits not in was_slow:
                was_slow.add(trial.edits)
                key = self._key(trial)
                self._stored[key] = replace(self._stored[key], seconds=seconds + 0.15)
            return seconds

    monkeypatch.setattr(simulation, "_TIMING_NOISE", 0)
    cluster = Busy(Model("", (STEPS, idle), lambda setting, u: u / 9))
    tuning = simulation.tune(cluster, max_flake=0.1)
    assert any(idle in tried.values for tried in tuning.tried)
    assert patch_of(tuning).keys() == {STEPS}


def test_the_question_returns_if_the_other_cut_saves_nothing_after_all(monkeypatch):
    unround, rows = knob("steps", "work", 20011), knob("rows", "work", 250)

    class Lucky(Cluster):
        def _run(self, trial):
            seconds = super()._run(trial)
            is_alone = [edit.offset for edit in trial.edits] == [rows.offset]
            if is_alone and trial.stage != "search":
                key = self._key(trial)
                self._stored[key] = replace(self._stored[key], seconds=0.52)
            return seconds

    def error(setting, u):
        return u / 9 + (setting["rows"] < 100) + (setting["steps"] < 4000)

    monkeypatch.setattr(simulation, "_TIMING_NOISE", 0)
    model = Model("", (unround, rows), error, work_seconds=0.5)
    tuning = simulation.tune(Lucky(model), max_flake=0.1)
    assert "saving" in [result.name for _, result in tuning.rejections]
    assert unround in tuning.proof.values
    assert tuning.proof.cause.finding.reason == "needs-answer"


def test_a_setting_with_a_failure_on_record_is_not_confirmed():
    values = patch_of(simulation.tune(Cluster(ROOMY)))
    cluster = Cluster(ROOMY)
    (case,) = cluster.models
    cluster.failing_seeds[case, edits_for(values)] = [seed_of(0, "confirm", 7)]
    assert patch_of(simulation.tune(cluster))[STEPS] > values[STEPS]


def test_a_deep_cut_that_fails_its_confirmation_costs_no_run_with_a_fault():
    with_faults = set()

    class Unlucky(Cluster):
        def _run(self, trial):
            seconds = super()._run(trial)
            steps = int(trial.edits[0].new) if trial.edits else STEPS.value
            if trial.faults:
                with_faults.add(steps)
            if trial.stage == "confirm" and steps < 2000:
                key = self._key(trial)
                self._stored[key] = replace(self._stored[key], status="failed")
            return seconds

    cluster = Unlucky(Model("", (STEPS,), lambda setting, u: u / 9, work_seconds=10))
    tuning = simulation.tune(cluster, quick=True, max_flake=0.1)
    assert patch_of(tuning) == {STEPS: 2000}
    assert "confirmation" in [result.name for _, result in tuning.rejections]
    assert min(with_faults) == 2000


def test_a_later_call_keeps_its_distance_from_a_failed_confirmation(monkeypatch):
    monkeypatch.setattr(simulation, "_TIMING_NOISE", 0)

    class Rare(Cluster):
        def _run(self, trial):
            seconds = super()._run(trial)
            if trial.stage == "confirm" and [e.new for e in trial.edits] == [b"20"]:
                key = self._key(trial)
                self._stored[key] = replace(self._stored[key], status="failed")
                self.failing_seeds[trial.case, trial.edits] = [trial.seed]
            return seconds

    cluster = Rare(Model("", (STEPS,), lambda setting, u: u / 9, work_seconds=20000))
    ledger = Ledger(cluster)
    for _ in range(2):
        assert patch_of(simulation.tune(cluster, ledger, max_flake=0.1)) == {STEPS: 30}


def test_a_cut_keeps_clear_of_a_failure_on_another_seed_where_that_is_cheap(
    monkeypatch,
):
    monkeypatch.setattr(simulation, "_TIMING_NOISE", 0)

    class Crashing(Cluster):
        def _run(self, trial):
            seconds = super()._run(trial)
            if trial.stage == "guard" and any(int(e.new) <= 2000 for e in trial.edits):
                key = self._key(trial)
                self._stored[key] = replace(self._stored[key], status="failed")
            return seconds

    class Quadratic(Model):
        def seconds(self, values):
            return 0.02 + 2 * (self.setting(values)["steps"] / STEPS.value) ** 2

    cluster = Crashing(
        Quadratic("", (STEPS,), lambda setting, u: u / 9, has_margin=False)
    )
    steps = patch_of(simulation.tune(cluster, max_flake=0.1))[STEPS]
    assert 6000 <= steps <= 8000
