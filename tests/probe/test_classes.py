"""How many of its first rows a slice of data needs to keep every class."""

import importlib
import random

import numpy as np
import pytest

from flakyfix.probe.profile import sightings

LABELS = [0] * 400 + [1] * 400 + [2] * 200
NOISE = [random.Random(row).random() for row in range(1000)]


class Frame:
    """Stands in for a table of pandas, which is no dependency."""

    __module__ = "pandas.core.frame"
    shape = (1000, 2)

    def to_numpy(self):
        return np.array([NOISE, [f"class {n}" for n in LABELS]], dtype=object).T


def rows_needed(data):
    importlib.reload(sightings)
    assert sightings.value("test_it.py:1:0:1:1", data) is data
    (seen,) = sightings.seen_values()
    return seen["rows_for_classes"]


@pytest.mark.parametrize(
    "data",
    [
        LABELS,
        tuple(map(str, LABELS)),
        np.array(LABELS),
        np.array(LABELS, dtype=float).reshape(-1, 1),
        np.eye(3)[LABELS],
        np.column_stack([NOISE, LABELS]),
        list(zip(NOISE, LABELS, strict=True)),
        [([x, x], label) for x, label in zip(NOISE, LABELS, strict=True)],
        [{"x": x, "label": label} for x, label in zip(NOISE, LABELS, strict=True)],
        Frame(),
    ],
)
def test_sorted_labels_need_some_rows_of_the_last_class(data):
    assert rows_needed(data) == 803


def test_mixed_labels_need_few_rows_unless_one_is_rare():
    mixed = [row % 3 for row in range(1000)]
    assert rows_needed(mixed) == 9
    assert rows_needed([*mixed[:700], 7, *mixed[700:]]) == 701


@pytest.mark.parametrize(
    "data",
    [
        np.linspace(-1, 1, 1000),
        sorted(NOISE, reverse=True),
        np.column_stack([NOISE, np.linspace(0, 1, 100).repeat(10)]),
    ],
)
def test_a_grid_or_sorted_measurements_are_needed_whole(data):
    assert rows_needed(data) == 1000


@pytest.mark.parametrize(
    "data",
    [
        NOISE,
        range(1000),
        np.column_stack([np.arange(1000.0), NOISE]),
        1000,
        np.zeros((1000, 2, 2)),
        [set()] * 1000,
    ],
)
def test_data_without_labels_needs_none(data):
    assert rows_needed(data) == 0
