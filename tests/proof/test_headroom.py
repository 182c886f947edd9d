"""How often the guard on headroom lets a setting through, on simulated tests."""

import random
from statistics import NormalDist

import pytest

from flakyfix.core.trials import Check, Outcome
from flakyfix.proof.guards import headroom
from flakyfix.proof.prove import first_failure

TRIES = 300


def assess(scripted, failure_rate, has_margin, master):
    """Whether it passed, and the runs with less work that this took."""
    generator = random.Random(master)
    bound = NormalDist().inv_cdf(1 - failure_rate / 2)

    def script(steps, trial):
        check = Check("error", abs(generator.gauss()) if steps < 300 else 0, bound)
        status = "passed" if check.slack >= 0 else "failed"
        return Outcome(status, 1.0, checks=(check,) if has_margin else (), drawn=True)

    change = scripted(script, 300)
    failure = first_failure(change, [headroom.GUARD])
    return failure is None, sum(steps == 200 for steps, _ in change.lab.runs.made)


@pytest.mark.parametrize("has_margin", [True, False])
@pytest.mark.parametrize(
    ("failure_rate", "least", "most"), [(0.11, 0, 0.06), (0.01, 0.95, 1)]
)
def test_the_share_that_gets_through(scripted, failure_rate, least, most, has_margin):
    passes = [assess(scripted, failure_rate, has_margin, m)[0] for m in range(TRIES)]
    assert least <= sum(passes) / TRIES <= most


def test_room_and_a_cliff_are_both_told_early(scripted):
    assert assess(scripted, 1e-9, True, 0) == (True, 20)
    assert assess(scripted, 0.999, True, 0) == (False, 2)
