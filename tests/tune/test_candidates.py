"""Which candidates matter, and which equal numbers spell a knob, on simulated tests."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import pytest
import simulation
from simulated_tests import FUNCTION, NORMAL
from simulation import TEST_FILE, Cluster, Ledger, Silence, Suite, patch_of

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.knobs import Knob
from flakyfix.core.profiles import Profile
from flakyfix.edits.literal import LiteralSite
from flakyfix.lab import originals
from flakyfix.lab.lab import Lab
from flakyfix.report.remarks import words
from flakyfix.tune import repeats
from flakyfix.tune.loop import CUT, Loop
from flakyfix.tune.workbench import Workbench

VALUE = 1000


def site(line):
    return LiteralSite(TEST_FILE, line, 1, 100 * line, str(VALUE), VALUE)


def candidate(line, **fields):
    fields = {"tests": (FUNCTION,), "is_candidate": True, **fields}
    return Knob((site(line),), f"n{line}", "work", VALUE, **fields)


THIRTY = tuple(candidate(line) for line in range(30))


@dataclass(frozen=True)
class Lines:
    """A model whose time and error follow from the number on each line."""

    time: Callable
    miss: Callable = lambda numbers, u: u / 2
    knobs: tuple = THIRTY
    has_margin: bool = True

    def setting(self, values):
        return {knob.line: (values or {}).get(knob, knob.value) for knob in self.knobs}

    def seconds(self, values):
        return self.time(self.setting(values))

    def error(self, setting, u):
        return self.miss(setting, u)


def bench_of(cluster, knobs, profile=None):
    lab, cases = Lab(cluster, Ledger(cluster), Settings()), list(cluster.models)
    originals.look_at(lab, cases)
    surroundings = lab, Suite(cases), Silence(), Budget(math.inf)
    subject = "cut", cases, list(knobs), {}, profile or Profile()
    return Workbench(*subject, *surroundings, is_survey=True)


def searched(model, profile=None):
    """The lines that the search cuts, and its time in runs of the original."""
    cluster = Cluster(model, width=1)
    draft = Loop(CUT, bench_of(cluster, model.knobs, profile)).survey()
    lines = {knob.line for knob in draft.values} if draft else set()
    return lines, cluster.seconds["search"] / model.seconds(None)


def unequal(count):
    """Equal numbers would move together."""
    return tuple(
        replace(candidate(n), value=value, sites=(replace(site(n), value=value),))
        for n, value in enumerate(range(2000, 2000 + 100 * count, 100))
    )


@pytest.mark.parametrize("line", [0, 13, 29])
def test_of_thirty_equal_numbers_only_the_one_that_matters_is_cut(line):
    lines, runs = searched(Lines(lambda n: 0.5 + n[line] / 100))
    assert lines == {line} and runs <= 6


@pytest.mark.parametrize("line", [0, 13, 29])
def test_of_thirty_unequal_numbers_the_one_that_matters_is_found_cheaply(line):
    lines, runs = searched(Lines(lambda n: 0.5 + n[line] / 200, knobs=unequal(30)))
    assert lines == {line} and runs <= 10


def test_candidates_that_break_the_test_do_not_hide_the_one():
    def breaks(n):
        return n[3] != VALUE or n[17] != VALUE

    model = Lines(
        lambda n: 0.01 if breaks(n) else n[20] / 100,
        lambda n, u: 2.0 if breaks(n) else u / 2,
    )
    assert searched(model)[0] == {20}


def test_two_that_each_take_half_the_time_are_both_found():
    assert searched(Lines(lambda n: (n[2] + n[25]) / 100))[0] == {2, 25}


@pytest.mark.parametrize("knobs", [THIRTY, unequal(30)], ids=["equal", "unequal"])
def test_where_none_matters_few_runs_tell(knobs):
    lines, runs = searched(Lines(lambda n: 10.0, knobs=knobs))
    assert not lines and runs <= 4


def test_the_number_on_the_line_that_takes_the_time_goes_first():
    model = Lines(lambda n: 0.5 + n[2] / 200, knobs=unequal(8))
    lines, runs = searched(model, Profile(lines={model.knobs[2].where: 0.9}))
    assert lines == {2} and runs < 1


def test_numbers_that_were_tried_in_vain_are_listed_by_their_line():
    knobs = [replace(knob, name="size") for knob in unequal(3)]
    knobs = [replace(k, sites=(replace(k.sites[0], line=7),)) for k in knobs]
    refusal = simulation.tune(Cluster(Lines(lambda n: 10.0, knobs=knobs))).refusal
    assert refusal.reason == "no-knobs"
    assert words(refusal.detail).count(f"{TEST_FILE}:7") == 1


def test_only_work_is_raised_for_a_cure():
    """Line 1 is the strength of the signal, and line 2 the size of the data."""

    def miss(n, u):
        noise = NORMAL.inv_cdf(0.5 + u / 2)
        return noise * (VALUE / n[2]) ** 0.5 * VALUE / n[1]

    model = Lines(lambda n: 0.002 + 1e-6 * n[2], miss, THIRTY[1:3])
    tuning = simulation.tune(Cluster(model), goal="stable", max_flake=0.1)
    assert list(patch_of(tuning)) == [THIRTY[2]]


@pytest.mark.parametrize(
    ("miss", "needed"),
    [
        (lambda n, _: 0.1 if n[2] == n[1] else 2, [2]),  # len(history) == 1000
        (lambda n, _: 0.1 if n[2] == VALUE else 2, []),  # weights == 1000
        (lambda n, _: 0.06 * n[1] / n[2], [2]),  # errors / 1000
        (lambda n, _: 60 / n[2], []),  # milliseconds / 1000
        (lambda n, _: 0.1 if n[1] == VALUE else 2, None),
    ],
)
def test_runs_tell_a_repeat_from_a_number_that_is_equal_by_chance(miss, needed):
    """Line 3 has no bearing on the runs, and is left alone."""
    (knob,) = repeats.with_all_repeats([candidate(1, repeats=(site(2), site(3)))])
    bench = bench_of(Cluster(Lines(lambda n: 1.0, miss)), [knob])
    settled = repeats.settle(bench, knob, {knob: 100})
    assert (settled and [each.line for each in settled.sites[1:]]) == needed


def test_a_number_whose_repeats_are_settled_is_not_edited_twice():
    knobs = repeats.with_all_repeats([candidate(1, repeats=(site(2),))])
    model = Lines(lambda n: 2 + n[1] / 100, lambda n, u: u / 2 + (n[2] != VALUE))
    loop = Loop(CUT, bench_of(Cluster(model), knobs))
    (changed,) = loop.survey().values
    assert changed.sites == (site(1),)
    assert all(len(tried.values) == 1 for tried in loop.tried)


def test_of_two_knobs_that_repeat_each_other_one_is_left():
    first, second = candidate(1, repeats=(site(2),)), candidate(2, repeats=(site(1),))
    joined = replace(first, sites=(site(1), site(2)))
    assert repeats.with_all_repeats([first, second]) == [joined]


@pytest.mark.parametrize(("gap", "sides"), [(len(f"{VALUE}, "), 2), (30, 1)])
def test_the_sides_of_a_shape_move_together_although_one_would_do(gap, sides):
    other = replace(site(1), offset=site(1).offset + gap)
    (knob,) = repeats.with_all_repeats([candidate(1, repeats=(other,))])
    bench = bench_of(Cluster(Lines(lambda n: 1.0, lambda n, _: 0.1)), [knob])
    assert len(repeats.settle(bench, knob, {knob: 100}).sites) == sides
