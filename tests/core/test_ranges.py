from dataclasses import replace

from simulated_tests import RATE, STEPS, knob

from flakyfix.core.ranges import headroom_settings, round_values


def test_values_are_round_and_not_near_the_old_one():
    counts = round_values(knob("n", "work", 110), False)
    assert counts == [10, 15, 20, 25, 30, 40, 50, 60, 80, 110]
    assert round_values(knob("batch", "batch", 8), False) == [2, 4, 8, 16, 32, 64, 128]
    rates = round_values(knob("lr", "rate", 0.15), False)
    assert [rate for rate in rates if 0.04 < rate < 0.6] == [0.05, 0.15, 0.3, 0.5]


def test_a_size_stays_between_its_neighbours_in_a_list():
    peers = tuple((("a.py", at), size) for at, size in enumerate([40, 100, 300]))
    middle = replace(knob("n", "work", 100), peers=peers)
    assert round_values(middle, curing=False) == [50, 60, 80, 100]
    assert round_values(middle, curing=True) == [100, 150, 200, 250]


def test_headroom_covers_less_work_and_both_sides_of_a_rate():
    found = headroom_settings({STEPS: 300, RATE: 0.03}, [], 1.5)
    values = [list(setting.values()) for setting in found]
    assert values == [[200, 0.03], [300, 0.045], [300, 0.02]]
