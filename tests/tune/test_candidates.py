"""Which candidates matter, and which equal numbers spell a knob, on simulated tests."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from flakyfix.core.knobs import Knob, edits_for
from flakyfix.core.profiles import Profile
from flakyfix.core.records import Baseline
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import Check, Outcome, Seeding
from flakyfix.edits.literal import LiteralSite
from flakyfix.tune.search import candidates, repeats

VALUE = 1000


def site(line):
    return LiteralSite("test_it.py", line, 1, 100 * line, str(VALUE), VALUE)


def candidate(line, **fields):
    return Knob((site(line),), f"n{line}", "work", VALUE, is_candidate=True, **fields)


class Simulated:
    """`behave` gets the number on each line, and a seeded generator."""

    def __init__(self, behave, baseline_runs=1):
        self.seconds = []
        self._behave = behave
        self._stored = {}
        self.subject = Subject("test", self._submit)
        requests = [Request(None, "baseline", at) for at in range(baseline_runs)]
        self.baseline = Baseline(Seeding(), tuple(self.subject.run(requests)))
        self.seconds.clear()

    def _submit(self, group):
        (request,) = group
        edits = edits_for(request.values or {})
        numbers = {edit.offset // 100: int(edit.new) for edit in edits}
        generator = random.Random(request.index)
        outcome = self._behave(lambda line: numbers.get(line, VALUE), generator)
        if request.limit and outcome.seconds > request.limit:
            outcome = Outcome("timed out", request.limit)
        if self._stored.get((edits, request.index)) != outcome:
            self.seconds.append(outcome.seconds)
        self._stored[edits, request.index] = outcome
        return SimpleNamespace(result=lambda: [outcome], cancel=lambda: None)


THIRTY = [candidate(line) for line in range(30)]


@pytest.mark.parametrize("line", range(30))
def test_one_of_thirty_is_found_in_few_cheap_runs(line):
    test = Simulated(lambda number, _: Outcome("passed", 0.5 + number(line) / 100))
    found = candidates.worth_cutting(test.subject, THIRTY, test.baseline)
    assert found == [THIRTY[line]]
    assert len(test.seconds) <= 15 and max(test.seconds) < test.baseline.seconds


def test_candidates_that_break_the_test_do_not_hide_the_one():
    def behave(number, _):
        if number(3) != VALUE or number(17) != VALUE:
            return Outcome("errored", 0.01)
        return Outcome("passed", number(20) / 100)

    test = Simulated(behave)
    assert candidates.worth_cutting(test.subject, THIRTY, test.baseline) == [THIRTY[20]]


def test_two_that_each_take_half_the_time_are_both_found():
    test = Simulated(lambda n, _: Outcome("passed", (n(2) + n(25)) / 100))
    found = candidates.worth_cutting(test.subject, THIRTY, test.baseline)
    assert set(found) == {THIRTY[2], THIRTY[25]}


def test_where_none_matters_one_run_tells():
    test = Simulated(lambda number, _: Outcome("passed", 10.0))
    assert candidates.worth_cutting(test.subject, THIRTY, test.baseline) == []
    assert len(test.seconds) == 1


def test_the_profile_and_then_counts_go_first():
    size, count, hot = candidate(1, is_size=True), candidate(2), candidate(3)
    profile = Profile(lines={hot.where: 0.9})
    assert candidates.in_order([size, count, hot], profile) == [hot, count, size]


def test_only_work_is_raised_for_a_cure():
    """Line 1 is the size of the data, and line 2 the strength of the signal."""

    def behave(number, generator):
        error = abs(generator.gauss()) / number(1) ** 0.5 / number(2)
        return Outcome(
            "passed", 0.002 + 1e-8 * number(1), checks=(Check("", error, 1),)
        )

    test = Simulated(behave, baseline_runs=8)
    found = candidates.worth_raising(test.subject, THIRTY[1:3], test.baseline)
    assert found == [THIRTY[1]]


def outcome_of(value, bound, is_equal=True):
    status = "passed" if value < bound and is_equal else "failed"
    check = Check("check", value, bound)
    return Outcome(status, 1.0, checks=(check,), fingerprint=hash(value))


@pytest.mark.parametrize(
    ("behave", "needed"),
    [
        (lambda n, _: outcome_of(0.1, 1, n(2) == n(1)), [2]),  # len(history) == 1000
        (lambda n, _: outcome_of(0.1, 1, n(2) == VALUE), []),  # weights == 1000
        (lambda n, _: outcome_of(0.03 * n(1) / n(2), 0.5), [2]),  # errors / 1000
        (lambda n, _: outcome_of(30 / n(2), 0.5), []),  # milliseconds / 1000
        # Whether it changes or not, the value is as far from the original's.
        (lambda n, _: outcome_of((n(1) * VALUE) ** 0.5 / n(2), 9), None),
    ],
)
def test_runs_tell_a_repeat_from_a_number_that_is_equal_by_chance(behave, needed):
    (knob,) = repeats.with_all_repeats([candidate(1, repeats=(site(2), site(3)))])
    test = Simulated(behave)
    found = repeats.resolve(test.subject, test.baseline, knob, curing=False)
    if needed is None:
        assert found is None
    else:
        assert [each.line for each in found.needed] == needed
        assert [each.line for each in found.unseen] == [3]


def test_of_two_knobs_that_repeat_each_other_one_is_left():
    first, second = candidate(1, repeats=(site(2),)), candidate(2, repeats=(site(1),))
    joined = replace(first, sites=(site(1), site(2)))
    assert repeats.with_all_repeats([first, second]) == [joined]
