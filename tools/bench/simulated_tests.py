"""Models of stochastic tests whose failure rates are known."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist

from flakyfix.core.knobs import Knob
from flakyfix.core.ranges import round_values, with_less_of_each, with_rates_moved
from flakyfix.edits.literal import LiteralSite

NORMAL = NormalDist()
FUNCTION = "test_simulated.py::test"


def knob(name, kind, value):
    offset = 10 * sum(map(ord, name))  # any that keeps the knobs apart
    site = LiteralSite("test_simulated.py", 1, 1, offset, str(value), value)
    return Knob((site,), name, kind, value, (FUNCTION,))


STEPS, RATE, BATCH = (
    knob("steps", "work", 20000),
    knob("rate", "rate", 0.001),
    knob("batch", "batch", 32),
)


ROWS = replace(knob("rows", "work", 250), is_candidate=True, is_size=True)


@dataclass(frozen=True)
class Model:
    """A test that asserts `error < 1`.

    `error(setting, u)` grows with u, which is uniform on (0, 1) over seeds.
    """

    family: str
    knobs: tuple[Knob, ...]
    error: Callable[[dict[str, float], float], float]
    has_margin: bool = True
    work_seconds: float = 2.0  # of the original

    def setting(self, values):
        return {knob.name: (values or {}).get(knob, knob.value) for knob in self.knobs}

    def seconds(self, values):
        setting = self.setting(values)
        steps = setting["steps"] / STEPS.value
        rows = setting.get("rows", ROWS.value) / ROWS.value
        batch = 0.7 + 0.3 * setting.get("batch", 32) / 32
        return 0.02 + self.work_seconds * steps * rows * batch

    def failure_rate(self, values):
        setting, low, high = self.setting(values), 0.0, 1.0
        for _ in range(30):
            middle = (low + high) / 2
            low, high = (
                (middle, high) if self.error(setting, middle) < 1 else (low, middle)
            )
        return 1 - high

    def best_safe_seconds(self, rate, curing=False):
        """Of the cheapest round setting with headroom that fails at most `rate`."""
        settings = [{}]
        for one in self.knobs:
            grid = round_values(one, curing)
            settings = [
                {**rest, **({one: v} if v != one.value else {})}
                for rest in settings
                for v in grid
            ]

        def holds(values, share):
            return self.error(self.setting(values), 1 - share) < 1

        for values in sorted(settings, key=self.seconds):
            if not holds(values, rate):
                continue
            edges = with_less_of_each(values, self.knobs, 1.5)
            edges += with_rates_moved(values, 1.5)
            if all(holds(edge, 0.1) for edge in edges):
                return self.seconds(values)
        return math.inf


def _half_normal(u):
    return NORMAL.inv_cdf(0.5 + u / 2)


def make(family: str, slack: float) -> Model:
    """A model that fails one run in a thousand with `slack` times fewer steps."""

    def sampling(quantile):
        return lambda s, u: (
            quantile(u) / quantile(0.999) * math.sqrt(STEPS.value / slack / s["steps"])
        )

    def collapse(s, u):
        chance = min(0.9, 0.001 * (STEPS.value / slack / s["steps"]) ** 3)
        return 5.0 if u > 1 - chance else 0.3 + 0.05 * u

    def descent(s, u):
        # Too low a rate does not get there. Too high a one jitters, then diverges.
        bias = 20 * math.exp(
            -3.5 * slack**0.3 * s["steps"] * s["rate"] / (STEPS.value * RATE.value)
        )
        jitter = math.sqrt(s["rate"] / RATE.value / slack / 8 * 32 / s.get("batch", 32))
        return (
            9.0
            if s["rate"] > 20 * slack * RATE.value
            else bias + jitter * _half_normal(u) / 3.3
        )

    def floored(s, u):
        # Once it has converged, noise that no work removes keeps it near the bound.
        bias = 40 * math.exp(
            -6 * slack**0.4 * s["steps"] * s["rate"] / (STEPS.value * RATE.value)
        )
        return 9.0 if s["rate"] > 3 * slack * RATE.value else bias + 0.2 + 0.6 * u

    return {
        "normal": Model(family, (STEPS,), sampling(_half_normal)),
        "skewed": Model(
            family, (STEPS,), sampling(lambda u: math.exp(0.6 * NORMAL.inv_cdf(u)))
        ),
        "heavy-tailed": Model(
            family, (STEPS,), sampling(lambda u: (1 - u) ** (-1 / 4) - 1)
        ),
        "rare collapse": Model(family, (STEPS,), collapse),
        "pass/fail only": Model(
            family, (STEPS,), sampling(_half_normal), has_margin=False
        ),
        "not monotone": Model(family, (STEPS, RATE), descent),
        "noise floor": Model(family, (STEPS, RATE), floored),
        "three knobs": Model(family, (STEPS, RATE, BATCH), descent),
    }[family]


FAMILIES = (
    *("normal", "skewed", "heavy-tailed", "rare collapse", "pass/fail only"),
    *("not monotone", "noise floor", "three knobs"),
)


def make_flaky(family: str, need: float, seconds: float) -> Model:
    """A model that fails one run in a thousand with `need` times the work."""

    def too_few_rows(s, u):
        return _half_normal(u) / 3.29 * math.sqrt(need * ROWS.value / s["rows"])

    def unconverged(s, u):
        steps = s["steps"] / STEPS.value
        return 0.8 * 12 ** (1 - steps / need) + 0.2 * u

    def jittery(s, u):
        bias = 20 * math.exp(-7 * s["steps"] * s["rate"] / (STEPS.value * RATE.value))
        return bias + _half_normal(u) / 3.6 * math.sqrt(need * s["rate"] / RATE.value)

    own = {
        "too few rows": Model(family, (STEPS, ROWS), too_few_rows),
        "not converged": Model(family, (STEPS,), unconverged),
        "rate too high": Model(family, (STEPS, RATE), jittery),
    }
    return replace(own.get(family) or make(family, 1 / need), work_seconds=seconds)


FLAKY_FAMILIES = (
    *("normal", "skewed", "heavy-tailed", "rare collapse", "pass/fail only"),
    *("too few rows", "not converged", "rate too high"),
)
