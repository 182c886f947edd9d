from dataclasses import replace

import pytest
from simulated_tests import RATE, STEPS, knob

from flakyfix.core.ranges import (
    consistent,
    keeps_order,
    round_up,
    round_values,
    with_less_of_each,
    with_less_work,
    with_rates_moved,
)


def test_values_are_round_and_not_near_the_old_one():
    counts = round_values(knob("n", "work", 110), False)
    assert counts == [10, 15, 20, 25, 30, 40, 50, 60, 80, 110]
    assert round_values(knob("batch", "batch", 8), False) == [2, 4, 8, 16, 32, 64, 128]
    rates = round_values(knob("lr", "rate", 0.15), False)
    assert [rate for rate in rates if 0.04 < rate < 0.6] == [0.05, 0.15, 0.3, 0.5]


def test_a_size_stays_between_its_neighbours_in_a_list():
    middle = replace(
        knob("n", "work", 100), peers=((("a.py", 0), 40), (("a.py", 9), 300))
    )
    kept = [size for size in (40, 50, 250, 300) if keeps_order({middle: size})]
    assert kept == [50, 250]


def test_a_slice_is_not_cut_below_the_rows_that_hold_every_class():
    rows = replace(knob("rows", "work", 1000), is_size=True, fewest=403)
    assert round_values(rows, curing=False) == [500, 600, 800, 1000]


def test_headroom_covers_less_work_and_both_sides_of_a_rate():
    change = {STEPS: 300, RATE: 0.03}
    found = [*with_less_of_each(change, [], 1.5), *with_rates_moved(change, 1.5)]
    values = [list(setting.values()) for setting in found]
    assert values == [[200, 0.03], [300, 0.045], [300, 0.02]]


def test_a_split_point_with_settled_repeats_still_counts_as_moved():
    rows = knob("n_samples", "work", 12_000)
    split = replace(knob("rows", "work", 2000), below=(rows.place,), is_size=True)
    settled = replace(split, echoes=("settled",))
    assert consistent({rows: 3000, settled: 500}, [rows, split])
    assert not consistent({rows: 3000}, [rows, split])


@pytest.mark.parametrize(
    ("old", "least", "new"), [(1000, 525, 550), (10_000, 4301, 4500), (4096, 525, 1024)]
)
def test_a_value_just_above_a_threshold_is_still_round(old, least, new):
    assert round_up(replace(knob("n", "work", old), is_size=True), least) == new


def test_a_split_point_whose_repeats_are_settled_is_edited_once():
    size = knob("size", "work", 12000)
    split = replace(knob("split", "work", 2000), below=(size.place,), is_size=True)
    settled = replace(split, echoes=("test_it.py:9",))
    less = with_less_work({size: 3000, settled: 600}, [size, split], 1.5)
    assert less == {size: 2000, settled: 400}
