"""What the passes of the loop propose, on simulated tests."""

import math
from dataclasses import astuple, dataclass, replace

import pytest
import simulation
import skopt
from simulated_tests import RATE, STEPS, Model, knob, make
from simulation import Cluster, patch_of

from flakyfix.edits.keyword import KeywordSite

EPISODES = knob("episodes", "work", 400)


@dataclass(frozen=True)
class Added(Model):
    """Each count takes its own part of the time."""

    parts: tuple[float, ...] = ()  # seconds

    def seconds(self, values):
        shares = [(values or {}).get(k, k.value) / k.value for k in self.knobs]
        return 0.01 + sum(map(math.prod, zip(shares, self.parts, strict=True)))


def fails_if(is_too_little):
    return lambda setting, u: 5.0 if is_too_little(setting) else 0.1 + u / 1000


def tried(tuning):
    return [each.values for each in tuning.tried]


def tune(model, **options):
    return simulation.tune(Cluster(model), max_flake=0.1, **options)


def test_a_tenth_comes_first_and_a_rejection_is_bisected():
    tuning = tune(Model("", (STEPS,), fails_if(lambda s: s["steps"] < 6500)))
    assert tried(tuning)[:3] == [{STEPS: 2000}, {STEPS: 6000}, {STEPS: 10000}]
    assert patch_of(tuning) == {STEPS: 10000}


def test_a_cut_without_headroom_steps_back_only_a_little():
    tuning = tune(Model("", (STEPS,), fails_if(lambda s: s["steps"] < 1800)))
    assert ({STEPS: 2000}, "headroom") in [(v, r.name) for v, r in tuning.rejections]
    assert patch_of(tuning) == {STEPS: 3000}
    assert max(values[STEPS] for values in tried(tuning)) == 3000


@pytest.mark.parametrize(("seconds", "steps"), [(2, 600), (200, 60)])
def test_a_further_step_has_to_save_a_twentieth_or_a_second(seconds, steps):
    model = Model("", (STEPS,), fails_if(lambda s: False), work_seconds=seconds)
    assert patch_of(tune(model)) == {STEPS: steps}


def test_a_second_count_is_cut_where_the_first_is_at_its_limit():
    error = fails_if(lambda s: s["steps"] < STEPS.value)
    values = patch_of(tune(Added("", (STEPS, EPISODES), error, parts=(1, 2))))
    assert list(values) == [EPISODES] and values[EPISODES] <= 40


def test_a_count_that_takes_no_time_is_left_alone():
    model = Added("", (STEPS, EPISODES), fails_if(lambda s: False), parts=(2, 0))
    assert list(patch_of(tune(model))) == [STEPS]


def test_equal_numbers_move_together():
    twin = knob("reference", "work", STEPS.value)
    error = fails_if(lambda s: not 0.5 < s["steps"] / s["reference"] < 2)
    tuning = tune(Added("", (STEPS, twin), error, parts=(1, 1)))
    assert tried(tuning)[0] == {STEPS: 2000, twin: 2000}
    assert patch_of(tuning)[STEPS] == patch_of(tuning)[twin] <= 2000


def test_a_default_does_not_move_with_a_number_that_equals_it_by_chance():
    own = knob("waves", "work", STEPS.value)
    site = KeywordSite(*astuple(own.sites[0]), prefix="")
    default = replace(own, sites=(site,), form="default")
    tuning = tune(Added("", (STEPS, default), fails_if(lambda s: False), parts=(2, 0)))
    assert len(tried(tuning)[0]) == 1


def test_the_search_builds_on_no_cliff_once_it_has_seen_a_failure():
    cluster = Cluster(Model("", (STEPS,), fails_if(lambda s: s["steps"] < 5000)))
    tuning = simulation.tune(cluster, max_flake=0.1)
    assert ({STEPS: 6000}, "headroom") in [(v, r.name) for v, r in tuning.rejections]
    on_cliff = [key for key in cluster._stored if key[1] and key[1][0].new == b"6000"]
    assert len(on_cliff) <= 4


def test_equal_numbers_move_apart_if_one_cannot_move():
    twin = knob("reference", "work", STEPS.value)
    error = fails_if(lambda s: s["reference"] < twin.value)
    assert list(patch_of(tune(Added("", (STEPS, twin), error, parts=(3, 1))))) == [
        STEPS
    ]


def test_an_edit_that_saves_nothing_is_dropped_and_the_rest_kept():
    twin = knob("reference", "work", STEPS.value)
    tuning = tune(Added("", (STEPS, twin), fails_if(lambda s: False), parts=(2, 0)))
    assert twin in tried(tuning)[0]
    assert list(patch_of(tuning)) == [STEPS]


def test_an_edit_with_a_witness_against_it_is_dropped_and_the_rest_kept():
    def error(setting, u):
        return 5.0 if setting["episodes"] < EPISODES.value and u > 0.6 else 0.1 + u / 99

    tuning = tune(Added("", (STEPS, EPISODES), error, parts=(2, 1)))
    assert any(EPISODES in values for values, _ in tuning.rejections)
    assert list(patch_of(tuning)) == [STEPS]


def descends(setting):
    """How far it gets, as a share of how far the original does."""
    return setting["steps"] * setting["rate"] / (STEPS.value * RATE.value)


def test_a_higher_rate_is_tried_before_the_slow_runs_of_milder_cuts():
    tuning = tune(Model("", (STEPS, RATE), fails_if(lambda s: descends(s) < 0.55)))
    values = patch_of(tuning)
    assert values[STEPS] <= 2000 and values[RATE] >= 0.01
    assert all(each[STEPS] <= 6000 for each in tried(tuning))


def test_a_higher_rate_gets_the_further_steps_that_headroom_needs():
    model = Model("", (STEPS, RATE), fails_if(lambda s: descends(s) < 0.95))
    values = patch_of(tune(model))
    assert values[STEPS] <= 4000 and descends(model.setting(values)) >= 1.5 * 0.95


class Recording(skopt.Optimizer):
    def __init__(self, calls, *arguments, **options):
        super().__init__(*arguments, **options)
        self.calls = calls

    def ask(self):
        self.calls.append(("ask", super().ask()))
        return self.calls[-1][1]

    def tell(self, point, result):
        self.calls.append(("tell", point))
        return super().tell(point, result)


@pytest.fixture
def calls(monkeypatch):
    made = []
    monkeypatch.setattr(skopt, "Optimizer", lambda *a, **k: Recording(made, *a, **k))
    return made


def test_the_optimiser_finds_a_rate_that_no_pass_would_try(calls):
    def is_too_little(setting):
        """Only a lower rate lets it do with fewer steps."""
        return setting["steps"] < 6000 * setting["rate"] / RATE.value

    tuning = tune(Model("", (STEPS, RATE), fails_if(is_too_little)))
    values = patch_of(tuning)
    assert values[RATE] < RATE.value and values[STEPS] <= 6000

    (_, known), (ask, point), answer, *_ = calls
    assert [math.log(6000), math.log(RATE.value)] in known
    assert (ask, answer) == ("ask", ("tell", point))
    asked = [math.exp(point[0]) for kind, point in calls if kind == "ask"]
    assert any(abs(math.log(steps / values[STEPS])) < 0.2 for steps in asked)
    assert max(asked) < 10000, "a setting that can gain nothing is not worth a run"


def test_one_count_needs_no_optimiser(calls):
    assert patch_of(tune(replace(make("normal", slack=4), work_seconds=1)))
    assert calls == []


def size(name, value):
    return replace(knob(name, "work", value), is_candidate=True, is_size=True)


@dataclass(frozen=True)
class Windows(Model):
    def seconds(self, values):
        return 0.01 + 3 * (self.setting(values)["rows"] / 240) ** 2


def test_sizes_whose_ratios_a_test_asserts_are_divided_by_the_same_number():
    sizes = size("rows", 240), size("window", 72), size("stride", 12), size("stop", 25)

    def count_differs(s):
        return (s["rows"] - s["window"] - (s["stop"] - 1)) // s["stride"] != 12

    values = patch_of(tune(Windows("", sizes, fails_if(count_differs))))
    assert [values[each] for each in sizes] == [60, 18, 3, 7]


def test_no_size_is_divided_where_the_largest_cannot_be():
    sizes = size("rows", 250), size("window", 21), size("stride", 9)
    tuning = tune(Windows("", sizes, fails_if(lambda s: s["rows"] < 250)))
    assert {sizes[1]: 7, sizes[2]: 3} not in tried(tuning) and not patch_of(tuning)


def test_a_milder_cut_that_could_not_pay_is_not_run():
    error = fails_if(lambda s: s["steps"] < STEPS.value)
    tuning = tune(Added("", (STEPS, EPISODES), error, parts=(0.4, 1.6)))
    alone = [each[STEPS] for each in tried(tuning) if list(each) == [STEPS]]
    assert alone == [2000, 6000]  # 10,000 would save a tenth


def test_a_proposal_ends_at_the_first_case_that_fails():
    models = [Model("", (STEPS,), fails_if(lambda s: s["steps"] < 6500))] * 5
    tuning = simulation.tune(Cluster(*models, width=1), max_flake=0.1)
    assert (tuning.tried[0].runs, tuning.tried[0].failures) == (1, 1)


def test_a_look_that_was_slow_by_chance_makes_no_setting_gain(monkeypatch):
    monkeypatch.setattr(simulation, "_TIMING_NOISE", 0)

    class SlowLook(Cluster):
        def first_runs(self, trials):
            runs = super().first_runs(trials)
            return [replace(run, seconds=1.5 * run.seconds) for run in runs]

    @dataclass(frozen=True)
    class Fixed(Model):
        def seconds(self, values):
            return 4.0

    cluster = SlowLook(Fixed("", (STEPS,), fails_if(lambda s: False)))
    tuning = simulation.tune(cluster, max_flake=0.1)
    assert tuning.refusal.reason == "no-effect" and cluster.runs["guard"] == 0


def test_a_search_that_gains_no_more_leaves_a_tight_proof_its_time(monkeypatch):
    monkeypatch.setattr(simulation, "_TIMING_NOISE", 0)
    needed = knob("draws", "work", 300), EPISODES
    error = fails_if(lambda s: any(s[each.name] < each.value for each in needed))
    model = Added("", (STEPS, *needed), error, parts=(30, 4, 4))
    assert list(patch_of(tune(model, budget=540))) == [STEPS]
