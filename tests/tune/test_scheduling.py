"""The split into shards, and the sharing of the total budget, on a made-up clock."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import permutations

import pytest
import simulation
from simulated_tests import STEPS, make
from simulation import TEST_FILE, Cluster, Ledger, Silence

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.knobs import Knob
from flakyfix.core.profiles import Cost, Profile
from flakyfix.core.reasons import Reason
from flakyfix.core.records import Proof, Tuning
from flakyfix.core.trials import Case
from flakyfix.edits.literal import LiteralSite
from flakyfix.lab.discovery import Discovery
from flakyfix.lab.lab import Lab
from flakyfix.lab.ports import Reached
from flakyfix.lab.project import diff_of
from flakyfix.proof.change import Change
from flakyfix.report.remarks import clock, words
from flakyfix.run.snapshot import Snapshot
from flakyfix.shards.split import split_tests
from flakyfix.tune.schedule import Schedule
from flakyfix.tune.suite import with_checked_edits
from flakyfix.tune.units import units_of


def case(name):
    return Case(name, name.partition("[")[0])


def knob(offset, *tests):
    site = LiteralSite("test_it.py", 1, 1, offset, "100", 100)
    return Knob((site,), "steps", "work", 100, tests)


def test_tests_that_share_a_file_a_knob_or_a_reached_file_stay_together():
    shared = knob(1, "a.py::t", "b.py::t")
    knobs = {
        case("a.py::t"): [shared],
        case("b.py::t"): [shared, knob(2, "b.py::t", "unchosen.py::t")],
        case("c.py::t"): [knob(3, "c.py::t", "unchosen.py::u")],
        case("d.py::t"): [],
        case("d.py::u"): [],
        case("e.py::t"): [knob(4, "e.py::t")],
    }
    shards = split_tests(knobs, {}, 4).shards
    assert [shards[each.id] for each in knobs] == [1, 1, 1, 3, 3, 2]


def test_the_split_balances_known_times_in_any_order():
    seconds = {"a": 9, "b": 3, "c": 3, "d": 3}
    for order in permutations(seconds):
        knobs = {case(name): [] for name in order}
        assert split_tests(knobs, seconds, 2).shards == dict(a=1, b=2, c=2, d=2)
        assert split_tests(knobs, {}, 2).shards == dict(a=1, b=2, c=1, d=2)


class Functions(simulation.Suite):
    """Several test functions, as if each had a file of its own."""

    def reaches(self, knob, case):
        return case.function in knob.tests

    def reached(self, knobs):
        cases = super().reached(knobs).cases
        return Reached(
            tuple(c for c in cases if any(self.reaches(k, c) for k in knobs))
        )

    def observe(self, knobs, known):
        return replace(super().observe(knobs, known), cases=self.reached(knobs).cases)

    def affected_files(self, knobs):
        return sorted({test for knob in knobs for test in knob.tests})

    def cases_in(self, paths):
        return [case for case in super().cases_in(paths) if case.id in paths]


class Steps(Silence):
    def __init__(self):
        super().__init__()
        self.started = []

    def start(self, test, budget, number=1, tests=1):
        self.started.append((test.partition("::")[2], number, tests))


class Call:
    """By name, the seconds of each test and how many times too much work it does."""

    def __init__(self, tests, sharing=(), cluster=Cluster):
        self.cluster, self.progress = cluster(width=1), Steps()
        ids = {name: f"{TEST_FILE}::{name}" for name in tests}
        for name, (seconds, slack) in tests.items():
            owners = sharing if name in sharing else [name]
            site = replace(STEPS.sites[0], offset=100 * list(tests).index(owners[0]))
            own = replace(STEPS, sites=(site,), tests=tuple(map(ids.get, owners)))
            model = replace(make("normal", slack), knobs=(own,), work_seconds=seconds)
            self.cluster.models[case(ids[name])] = model

    def run(self, total=math.inf, budget=900, **options):
        """By name, the tuning that got furthest."""
        cluster, models = self.cluster, self.cluster.models
        settings = Settings(budget=budget, goal="fast", max_flake=0.05)
        seconds = {each.id: model.seconds(None) for each, model in models.items()}
        units = units_of({each: model.knobs for each, model in models.items()}, seconds)
        lab, suite = Lab(cluster, Ledger(cluster), settings), Functions(models)
        clocked = Budget(total, lambda: cluster.now)
        progress = self.progress
        schedule = Schedule(units, seconds, lab, suite, clocked, progress, **options)
        schedule.run()
        self.tunings = schedule.tunings
        ordered = sorted(self.tunings, key=lambda each: each.proof is not None)
        return {c.id.partition("::")[2]: t for t in ordered for c in t.cases}


def test_the_first_test_cannot_take_the_whole_total():
    call = Call({"dear": (40, 12), "cheap": (1, 100), "middling": (2, 100)})
    found = call.run(total=400)
    assert found["dear"].draft and found["cheap"].confirmed
    assert found["middling"].confirmed
    assert call.cluster.now <= 400


def test_proofs_go_in_the_order_of_saving_for_their_cost():
    others = {f"quick{at}": (3, 100) for at in range(3)}
    call = Call({"slight": (12, 6), "deep": (11, 100), **others})
    found = call.run(total=280)
    assert found["deep"].confirmed and found["slight"].draft


@pytest.mark.parametrize(("total", "is_guarded"), [(300, False), (math.inf, True)])
def test_a_question_ends_a_proof_while_others_lack_time(total, is_guarded):
    call = Call({"odd": (10, 100), "other": (9, 100)})
    odd, model = next(iter(call.cluster.models.items()))
    unround = replace(model.knobs[0], value=20011)
    call.cluster.models[odd] = replace(model, knobs=(unround,))
    found = call.run(total)
    assert found["odd"].draft.cause.finding.reason == "needs-answer"
    assert ("faults" not in found["odd"].draft.unfinished) == is_guarded
    assert found["other"].confirmed


def test_many_waiting_tests_leave_time_for_proofs():
    found = Call({f"test{at}": (3, 100) for at in range(50)}).run(total=200)
    assert sum(bool(tuning.confirmed) for tuning in found.values()) >= 2
    assert found["test49"].refusal.reason is Reason.BUDGET


def test_both_turns_of_a_test_fit_its_own_budget():
    found = Call({"dear": (30, 12), "b": (1, 100), "c": (1, 100)}).run(900, budget=250)
    assert found["dear"].draft and found["dear"].spent_seconds == pytest.approx(250)


def test_a_test_that_runs_out_of_time_counts_both_its_turns():
    call = Call({"dear": (30, 1.3), "b": (1, 100), "c": (1, 100)})
    dear = call.run(900, budget=100)["dear"]
    assert dear.refusal.reason is Reason.BUDGET
    assert f"after {clock(dear.spent_seconds)} of work" in words(dear.refusal.detail)


@pytest.fixture
def slow_workers(monkeypatch):
    def discover(self, case):
        share = 0.8 * case.id.endswith("workers")
        return Discovery(Profile(costs=(Cost("workers", "test_it.py:7", share),)))

    monkeypatch.setattr(Functions, "discover", discover)


@pytest.mark.usefixtures("slow_workers")
def test_a_survey_does_not_wait_for_time_to_prove():
    call = Call({"workers": (10, 100), **{f"plain{at}": (4, 100) for at in range(19)}})
    assert call.run(total=60, is_survey=True)["workers"].proof


class LosesBranch(Cluster):
    def _run(self, trial):
        seconds, key = super()._run(trial), self._key(trial)
        is_deep = any(int(edit.new) < 12000 for edit in trial.edits)
        if is_deep and trial.case.id.endswith("passing"):
            self._stored[key] = replace(self._stored[key], arcs=())
        return seconds


def test_a_survey_settles_a_slow_test_before_it_turns_to_quick_ones():
    tests = {"passing": (10, 100), **{f"quick{at}": (0.5, 100) for at in range(200)}}
    found = Call(tests, cluster=LosesBranch).run(total=90, is_survey=True)
    assert found["passing"].refusal.reason is Reason.BRANCH_LOST
    assert found["quick0"].proof and found["quick199"].refusal.reason is Reason.BUDGET


def test_a_search_whose_cuts_passed_goes_on_before_one_whose_cuts_failed():
    tests = {"failing": (11, 100), "passing": (10, 100), "deep": (8, 100)}
    call = Call(tests, cluster=LosesBranch)
    models = call.cluster.models
    failing, *_ = models
    models[failing] = replace(
        models[failing], error=lambda setting, _: 2 * (setting["steps"] < STEPS.value)
    )
    call.run(total=3000)
    order = [tuning.case.id.partition("::")[2] for tuning in call.tunings]
    assert order == ["deep", "passing", "failing"]
    assert call.tunings[1].proof  # a search that waits puts no other in a hurry


@pytest.mark.usefixtures("slow_workers")
def test_a_test_that_mostly_starts_workers_lets_the_others_go_first():
    call = Call({"workers": (40, 100), **{f"plain{at}": (4, 100) for at in range(9)}})
    found = call.run(total=300)
    assert all(found[f"plain{at}"].proof for at in range(9))
    assert not found["workers"].proof
    assert "starting worker processes" in words(found["workers"].refusal.detail)


@pytest.mark.parametrize(("total", "is_tried"), [(200, False), (math.inf, True)])
def test_a_test_that_only_compiles_gets_no_time_that_others_lack(
    monkeypatch, total, is_tried
):
    def discover(self, case):
        share = 0.95 * case.id.endswith("compiles")
        return Discovery(Profile(costs=(Cost("compiling", "test_it.py:7", share),)))

    monkeypatch.setattr(Functions, "discover", discover)
    tuning = Call({"compiles": (9, 100), "plain": (8, 100)}).run(total)["compiles"]
    assert bool(tuning.tried) == is_tried
    assert is_tried or tuning.refusal.reason is Reason.FIXED_COST


def test_a_first_turn_is_long_enough_for_its_look():
    call = Call({f"test{at}": (60, 100) for at in range(30)})
    found = call.run(total=600).values()
    started = [tuning for tuning in found if tuning.spent_seconds]
    assert sum(bool(tuning.tried) for tuning in started) >= len(started) - 1 > 0


@pytest.mark.parametrize(("total", "waits"), [(1500, True), (math.inf, False)])
def test_a_cut_that_can_only_be_mild_waits_for_the_others(total, waits):
    call = Call({"mild": (10, 1.9), "deep": (8, 100)})
    found = call.run(total)
    order = [tuning.case.id.partition("::")[2] for tuning in call.tunings]
    assert order == (["deep", "mild"] if waits else ["mild", "deep"])
    assert found["deep"].confirmed


def test_a_shared_number_is_tuned_once_for_all_its_tests():
    call = Call({"a": (1, 100), "b": (1, 12), "c": (1, 100)}, sharing=("a", "b"))
    found = call.run()
    assert found["a"] is found["b"] and len(found["a"].confirmed.tests) == 2
    assert [len(tuning.cases) for tuning in call.tunings if tuning.tried] == [2, 1]
    (shared,), (own,) = (found[name].confirmed.values.values() for name in "ac")
    assert own < STEPS.value / 12 < shared  # as much as `b` needs


def test_every_first_turn_is_shown_as_a_step():
    call = Call({"a": (1, 100), "b": (2, 100)})
    call.run()
    assert call.progress.started == [("b", 1, 2), ("a", 2, 2)]


@pytest.mark.parametrize("unfinished", [(), ("confirmation",)])
def test_a_wrong_edit_costs_only_its_own_test(tmp_path, unfinished):
    source = "fit(100)  # 100\n"
    (tmp_path / "test_it.py").write_text(source)
    tunings = [
        Tuning((case("a"),), proof=Proof({knob(at, "a"): 20}, unfinished=unfinished))
        for at in (source.rindex("100"), source.index("100"))
    ]
    in_comment, in_code = with_checked_edits(
        tunings, lambda values: diff_of(Snapshot(tmp_path), values)
    )
    assert in_code is tunings[1]
    assert (in_comment.refusal.reason, in_comment.proof) == (Reason.BAD_EDIT, None)


def test_a_number_that_reaches_a_great_many_other_tests_comes_last():
    call = Call({"first": (2, 100), "second": (2, 100), "own": (1, 100)})
    others = tuple(f"{TEST_FILE}::other{at}" for at in range(500))
    for each, model in list(call.cluster.models.items())[:2]:
        asked = (f"{TEST_FILE}::first", f"{TEST_FILE}::second")
        wide = replace(STEPS, tests=(*asked, *others))
        call.cluster.models[each] = replace(model, knobs=(wide,))
    call.run(total=1)
    assert [len(tuning.cases) for tuning in call.tunings] == [1, 1, 1, 2]


def test_two_changes_wait_for_their_runs_at_the_same_time():
    both = threading.Barrier(2, timeout=60)

    class Meeting(Cluster):
        def submit(self, trials):
            if trials[0].edits:
                both.wait()
            return super().submit(trials)

    def passes(steps):
        cluster = Meeting(make("normal", slack=100))
        lab, cases = Lab(cluster, Ledger(cluster), Settings()), list(cluster.models)
        suite = simulation.Suite(cases)
        change = Change({STEPS: steps}, cases, "cut", lab, suite, Silence())
        return change.committed[cases[0]].passed

    with ThreadPoolExecutor(2) as threads:
        assert all(threads.map(passes, (5000, 6000)))
