"""The split into shards, and the sharing of the total budget, on a made-up clock."""

import math
from itertools import permutations

import pytest
from harness import Recorder

from flakyfix.core.budget import Budget
from flakyfix.core.findings import FailureCount
from flakyfix.core.knobs import Knob
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal
from flakyfix.core.records import (
    Assessment,
    Baseline,
    Decision,
    ReachedTest,
    Tuning,
)
from flakyfix.core.trials import Case, Outcome, Seeding
from flakyfix.edits.literal import LiteralSite
from flakyfix.run.snapshot import Snapshot
from flakyfix.shards.split import split_tests
from flakyfix.tune.schedule import Done, Schedule
from flakyfix.tune.suite import with_checked_edits
from flakyfix.tune.turns import best_to_resume

DRAFT_SECONDS = 10


def case(name):
    return Case(name, name.partition("[")[0])


def knob(offset, *tests):
    site = LiteralSite("test_it.py", 1, 1, offset, "100", 100)
    return Knob((site,), "steps", "work", 100, tests)


def test_tests_that_share_a_knob_or_a_reached_test_stay_together():
    shared = knob(1, "a", "b")
    knobs = {
        case("a"): [shared],
        case("b"): [shared, knob(2, "b", "unchosen")],
        case("c"): [knob(3, "c", "unchosen")],
        case("d[1]"): [],
        case("d[2]"): [],
        case("e"): [knob(4, "e")],
    }
    expected = {"a": 1, "b": 1, "c": 1, "e": 2, "d[1]": 3, "d[2]": 3}
    assert split_tests(knobs, {}, 4).shards == expected


def test_the_split_balances_known_times_in_any_order():
    seconds = {"a": 9, "b": 3, "c": 3, "d": 3}
    for order in permutations(seconds):
        knobs = {case(name): [] for name in order}
        assert split_tests(knobs, seconds, 2).shards == dict(a=1, b=2, c=2, d=2)
        assert split_tests(knobs, {}, 2).shards == dict(a=1, b=2, c=1, d=2)


class Suite:
    """Each test has a draft after DRAFT_SECONDS, and a proof after its own `cost`."""

    def __init__(self, costs, knobs=None, savings=None):
        self.costs, self.savings = costs, savings or {}
        own = {case(name): [knob(at, name)] for at, name in enumerate(costs)}
        self.knobs = knobs or own
        self.now = 0.0
        self.spent = dict.fromkeys(costs, 0.0)
        self.turns = []
        self.progress = Recorder()

    def run(self, total=math.inf, budget=900):
        def clock():
            return self.now

        total = Budget(total, clock)
        schedule = Schedule(self.knobs, {}, budget, total, self.progress, clock)
        schedule.run(self._tune)
        return {tuning.case.id: tuning for tuning in schedule.tunings()}

    def _tune(self, tuned, budget, done):
        name, (own,) = tuned.id, self.knobs[tuned]
        self.turns.append(name)
        taken = min(budget.left, self.costs[name] - self.spent[name])
        self.now += taken
        self.spent[name] += taken
        lacking = self.costs[name] - self.spent[name]
        before = Baseline(
            Seeding(), (Outcome("passed", 1 + self.savings.get(name, 1)),)
        )
        sample = FailureCount(1, 0, kept=((0, Outcome("passed", 1)),))
        tests = tuple(ReachedTest(case(t), {}, before, sample, True) for t in own.tests)
        if lacking < 1e-6:
            proof = Assessment({own: 10}, Decision.CONFIRMED, tests)
            return Tuning(tuned, before, assessments=(proof,), spent_seconds=taken)
        draft = None
        if self.spent[name] >= DRAFT_SECONDS:
            draft = Assessment({own: 10}, Decision.UNCONFIRMED, tests)
        facts = dict(draft=draft, needed_budget=lacking, spent_seconds=taken)
        return Tuning(tuned, before, refusal=Refusal(Reason.BUDGET), **facts)


def test_the_first_test_cannot_take_the_whole_total():
    suite = Suite({"dear": 5000, "cheap": 20, "middling": 40})
    found = suite.run(total=300)
    assert found["dear"].draft and found["cheap"].confirmed
    assert found["middling"].confirmed
    assert suite.now == found["dear"].spent_seconds + 60 == 300


def test_proofs_go_in_the_order_of_saving_for_their_cost():
    costs = {"small": 350, "large": 350, "c": 20, "d": 20}
    suite = Suite(costs, savings={"small": 1, "large": 30})
    found = suite.run(total=600)
    assert suite.turns == [*costs, "large", "small"]
    assert found["large"].confirmed and found["small"].draft


def test_many_waiting_tests_leave_time_for_proofs():
    found = Suite({f"test{at}": 100 for at in range(50)}).run(total=600)
    assert sum(bool(tuning.confirmed) for tuning in found.values()) >= 4
    assert found["test49"].refusal.detail.key == "budget.total-spent"


def test_both_turns_of_a_test_fit_its_own_budget():
    suite = Suite({"dear": 5000, "b": 20, "c": 20})
    suite.run(total=600, budget=250)
    assert suite.turns.count("dear") == 2 and suite.spent["dear"] == 250


def test_without_a_total_there_is_one_turn_and_every_step_is_shown():
    shared = knob(1, "a", "b")
    knobs = {case("a"): [shared], case("b"): [shared], case("c"): [knob(2, "c")]}
    suite = Suite({"a": 20, "b": 20, "c": 5000}, knobs)
    assert suite.run()["b"] == Tuning(case("b"))
    assert suite.turns == ["a", "c"]
    assert [line[:5] for line in suite.progress.said] == ["[1/3]", "[2/3]", "[3/3]"]


@pytest.mark.parametrize("decision", [Decision.CONFIRMED, Decision.UNCONFIRMED])
def test_a_wrong_edit_costs_only_its_own_test(tmp_path, decision):
    source = "fit(100)  # 100\n"
    (tmp_path / "test_it.py").write_text(source)

    def checked(offset):
        change = Assessment({knob(offset, "a"): 20}, decision)
        draft = None if decision is Decision.CONFIRMED else change
        tuning = Tuning(case("a"), assessments=(change,), draft=draft)
        return with_checked_edits(tuning, Done((), {}), Snapshot(tmp_path))

    in_code, in_comment = checked(source.index("100")), checked(source.rindex("100"))
    assert in_code.confirmed or in_code.draft
    assert in_comment.refusal.reason is Reason.BAD_EDIT
    assert (in_comment.confirmed, in_comment.draft) == (None, None)


def test_a_draft_without_runs_is_ranked_by_the_saving_that_is_expected():
    def drafted(name, before, after):
        values = {knob(1, name): 20}
        return Tuning(
            case(name),
            Baseline(Seeding(), (Outcome("passed", before),)),
            expected_seconds=after,
            draft=Assessment(values, Decision.UNCONFIRMED),
            needed_budget=100,
        )

    slight, deep = drafted("slight", 4.0, 3.0), drafted("deep", 2.0, 0.2)
    assert best_to_resume([slight, deep], Budget(600)) is deep


def test_a_large_saving_goes_first_although_its_cautious_quote_exceeds_the_total():
    def drafted(name, seconds, quote):
        return Tuning(
            case(name),
            Baseline(Seeding(), (Outcome("passed", seconds),)),
            expected_seconds=seconds / 4,
            draft=Assessment({}, Decision.UNCONFIRMED),
            needed_budget=quote,
        )

    small, large = drafted("small", 1, 60), drafted("large", 11, 365)
    assert best_to_resume([small, large], Budget(300)) is large
    assert best_to_resume([small, large], Budget(100)) is small
