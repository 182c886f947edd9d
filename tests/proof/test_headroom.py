"""How often the guard on headroom lets a setting through, on simulated tests."""

import random
from statistics import NormalDist
from types import SimpleNamespace

import pytest
from simulated_tests import STEPS

from flakyfix.config.settings import Settings
from flakyfix.core.subject import Subject
from flakyfix.core.trials import Check, Outcome
from flakyfix.proof.guards import headroom

TRIES = 400


def assess(failure_rate, has_margin, master):
    """Whether it passed, and the runs that this took."""
    generator, made = random.Random(master), []
    bound = NormalDist().inv_cdf(1 - failure_rate / 2)

    def run():
        check = Check("error", abs(generator.gauss()), bound)
        status = "passed" if check.slack >= 0 else "failed"
        made.append(Outcome(status, 1.0, checks=(check,) if has_margin else ()))
        return made[-1:]

    values = {STEPS: 300}
    evidence = SimpleNamespace(
        subject=Subject("test", lambda _: SimpleNamespace(result=run, cancel=list)),
        values=values,
        own_values=values,
        knobs=[STEPS],
        settings=Settings(),
        random=True,
        reviewing=False,
        tightest=None,
    )
    return headroom.check(evidence).reason is None, len(made)


@pytest.mark.parametrize("has_margin", [True, False])
@pytest.mark.parametrize(
    ("failure_rate", "least", "most"), [(0.11, 0, 0.06), (0.01, 0.95, 1)]
)
def test_the_share_that_gets_through(failure_rate, least, most, has_margin):
    passes = [assess(failure_rate, has_margin, master)[0] for master in range(TRIES)]
    assert least <= sum(passes) / TRIES <= most


def test_room_and_a_cliff_are_both_told_early():
    assert assess(1e-9, True, 0) == (True, 20)
    assert assess(0.999, True, 0) == (False, 2)
