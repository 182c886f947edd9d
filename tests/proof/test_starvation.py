"""Which checks allow a cut, on simulated tests."""

import math
import random
from types import SimpleNamespace

import pytest
from simulated_tests import STEPS

from flakyfix.core.subject import RunSeries, Subject
from flakyfix.core.trials import Check, Outcome
from flakyfix.proof.baseline import original
from flakyfix.proof.starvation import starve


def refuses(checks, master):
    """`checks(n, data, noise)` makes a run's checks.

    `data` depends on the seed alone, and `noise` on the work too.
    """

    def run(request):
        n, made = (request.values or {}).get(STEPS, STEPS.value), []
        data, noise = (
            random.Random(f"{master} {request.index}"),
            random.Random(f"{master} {request.index} {n}"),
        )
        for number, (value, bound, upper) in enumerate(
            checks(n, data.gauss(), noise.gauss)
        ):
            made.append(Check(str(number), value, bound, upper))
            if made[-1].slack < 0:
                break
        return Outcome(
            "passed" if made[-1].slack >= 0 else "failed",
            1.0,
            checks=tuple(made),
            drawn=True,
        )

    subject = Subject(
        "test",
        lambda group: SimpleNamespace(
            result=lambda: [run(group[0])], cancel=lambda: None
        ),
    )
    series = RunSeries(subject, original)
    series.first(1)
    found = starve(subject, series, STEPS, [STEPS])
    return bool(found.refusal or found.doubts)  # faults then decide on the doubts


SOUND = {
    "sampling error": lambda n, data, noise: [(abs(noise()) / math.sqrt(n), 0.1, True)],
    "two errors at their floor": lambda n, data, noise: [
        (abs(noise()) / 9 + 9 * 0.98**n, 0.5, True) for _ in "ab"
    ],
    "converged at once": lambda n, data, noise: [(abs(data) / 9 + 0.5**n, 0.5, True)],
    "an accuracy that hardly needs the work": lambda n, data, noise: [
        (0.9 + noise() / 50, 0.8, False)
    ],
    "the largest of clipped samples": lambda n, data, noise: [
        (min(2, math.sqrt(math.log(n)) + noise() / 9), 2, True)
    ],
    "range checks": lambda n, data, noise: [
        (0.5 + noise() / 9, 0, False),
        (0.5 + noise() / 9, 1, True),
    ],
}
UNSOUND = {
    "z-score": lambda n, data, noise: [(abs(noise()), 5, True)],
    "a loss that has to stay high": lambda n, data, noise: [
        (0.6 + 1 / math.sqrt(n) + noise() / 999, 0.5, False)
    ],
    "a maximum over the run": lambda n, data, noise: [
        (math.sqrt(2 * math.log(n)) + noise() / 9, 7, True)
    ],
    "a scaled tolerance": lambda n, data, noise: [
        (abs(noise()) / math.sqrt(n), 5 / math.sqrt(n), True)
    ],
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_checks_allow_a_cut(name):
    assert sum(refuses(SOUND[name], master) for master in range(50)) <= 1


@pytest.mark.parametrize("name", UNSOUND)
def test_unsound_checks_do_not(name):
    assert sum(refuses(UNSOUND[name], master) for master in range(50)) >= 48
