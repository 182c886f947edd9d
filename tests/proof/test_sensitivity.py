"""Which checks raise the doubt that less work is easier, on simulated tests."""

import math
import random

import pytest

from flakyfix.core.trials import Check, Outcome
from flakyfix.proof.guards import bounds, other_seeds, sensitivity
from flakyfix.proof.prove import first_failure


def doubts(scripted, checks, master):
    """What refuses a cut to a tenth, or else the doubts that faults have to settle.

    `checks(n, data, noise)` makes a run's checks. `data` depends on the seed alone,
    and `noise` on the work too.
    """

    def script(n, trial):
        data = random.Random(f"{master} {trial.seed}").gauss()
        noise = random.Random(f"{master} {trial.seed} {n}").gauss
        made = []
        for number, fields in enumerate(checks(n, data, noise)):
            made.append(Check(str(number), *fields))
            if made[-1].slack < 0:
                break
        status = "passed" if made[-1].slack >= 0 else "failed"
        return Outcome(status, 1.0, checks=tuple(made), drawn=True)

    change = scripted(script, 2000)
    failure = first_failure(change, [other_seeds.SAMPLE, bounds.GUARD])
    return [failure] if failure else list(sensitivity._doubts(change, change.cases[0]))


def between(value, bound):
    return [(value, -bound, False), (value, bound, True)]


SOUND = {
    "signed error": lambda n, data, noise: between(noise() / math.sqrt(n), 0.15),
    "sampling error": lambda n, data, noise: [(abs(noise()) / math.sqrt(n), 0.1, True)],
    "the largest of clipped samples": lambda n, data, noise: [
        (min(2, math.sqrt(math.log(n)) + noise() / 9), 2, True)
    ],
    "range checks": lambda n, data, noise: [
        (0.5 + noise() / 9, 0, False),
        (0.5 + noise() / 9, 1, True),
    ],
}
# Nothing but a fault can tell these from a z-score.
INDIFFERENT = {
    "two errors at their floor": lambda n, data, noise: [
        (abs(noise()) / 9 + 9 * 0.98**n, 0.5, True) for _ in "ab"
    ],
    "converged at once": lambda n, data, noise: [(abs(data) / 9 + 0.5**n, 0.5, True)],
    "an accuracy that hardly needs the work": lambda n, data, noise: [
        (0.9 + noise() / 50, 0.8, False)
    ],
}
UNSOUND = {
    "z-score": lambda n, data, noise: [(abs(noise()), 5, True)],
    "signed z-score": lambda n, data, noise: between(noise(), 5),
    "a distance that has to stay high": lambda n, data, noise: [
        (0.6 + 1 / math.sqrt(n) + noise() / 999, 0.5, False, "", "", "distance")
    ],
    "a maximum over the run": lambda n, data, noise: [
        (math.sqrt(2 * math.log(n)) + noise() / 9, 7, True)
    ],
    "a scaled tolerance": lambda n, data, noise: [
        (abs(noise()) / math.sqrt(n), 5 / math.sqrt(n), True)
    ],
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_checks_raise_no_doubt(scripted, name):
    assert sum(bool(doubts(scripted, SOUND[name], m)) for m in range(50)) <= 1


@pytest.mark.parametrize("name", INDIFFERENT)
def test_a_check_that_hardly_needs_the_work_leaves_no_question(scripted, name):
    found = [each for m in range(50) for each in doubts(scripted, INDIFFERENT[name], m)]
    assert {doubt.question for doubt in found} == {None}


@pytest.mark.parametrize("name", UNSOUND)
def test_unsound_checks_are_doubted(scripted, name):
    assert sum(bool(doubts(scripted, UNSOUND[name], m)) for m in range(50)) >= 45
