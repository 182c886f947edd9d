"""The model of a test's time."""

import numpy as np
from simulated_tests import STEPS

from flakyfix.tune.search.models import TimeModel


def test_a_slow_first_run_does_not_make_more_work_look_cheaper():
    logs = np.log([[1], [1.7], [2.5]])
    model = TimeModel([STEPS], logs, np.array([0.012, 0.005, 0.004]), [""] * 3)
    little, much = model.predict(np.log([[2.5], [100]]))
    assert much >= little
