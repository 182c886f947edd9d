"""The two models of the search, over log(value / original): how near a setting is to failing, and how long it takes."""

import math
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from skopt.learning import GaussianProcessRegressor
from skopt.learning.gaussian_process.kernels import Matern

from flakyfix.core.knobs import Knob
from flakyfix.core.margins import tails
from flakyfix.core.ranges import is_count
from flakyfix.core.trials import Outcome

Array = NDArray[np.float64]
_SAFEST, _WORST = -2.0, 1.5
_AMPLITUDE = 1.1


def risk(
    runs: Sequence[Outcome], room: Mapping[str, float], deviations: float
) -> tuple[float, float]:
    """The log of the allowance that a bad run would use, and the variance of that estimate. Under 0 is safe."""
    tail, spread = max(tails(runs, room, deviations).values(), default=(0.0, 0.0))
    score = max(_SAFEST, math.log(max(tail, 1e-9)))
    variance = (spread / max(tail, 1e-9)) ** 2 / (2 * max(1, len(runs) - 1)) + 0.002
    if failures := sum(not run.passed for run in runs):
        return min(_WORST, max(score, 0.3 + 0.7 * failures / len(runs))), max(
            0.03, variance / 2
        )
    if not room:  # a few passes say little about a test without margins
        return -0.8, 0.5 / len(runs)
    return min(_WORST, score), variance


class RiskModel:
    """A Gaussian process around the square-root law of sampling. Its kernel is fixed: a fit takes milliseconds."""

    def __init__(
        self, knobs: Sequence[Knob], points: Array, scores: Array, variances: Array
    ) -> None:
        self._counts = np.array(
            [is_count(knob) and not knob.below for knob in knobs], float
        )
        # What an optimiser achieves goes mostly with steps times rate, so that product is a feature of its own.
        self._effort = np.array(
            [knob.kind in ("work", "rate") and not knob.below for knob in knobs], float
        )
        self._origin = float(scores[0])
        self._process = GaussianProcessRegressor(
            Matern(1.0, "fixed", nu=1.5), variances / _AMPLITUDE**2, optimizer=None
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._process.fit(
                self._features(points), (scores - self._prior(points)) / _AMPLITUDE
            )

    def predict(self, points: Array) -> tuple[Array, Array]:
        # scikit-optimize's own deviation is an unoptimised triple sum, a hundred times slower than this.
        covariance = self._process.kernel_(
            self._features(points), self._process.X_train_
        )
        variance = 1 - np.sum((covariance @ self._process.K_inv_) * covariance, axis=1)
        mean = self._prior(points) + _AMPLITUDE * covariance @ self._process.alpha_
        return mean, _AMPLITUDE * np.sqrt(np.maximum(variance, 1e-6))

    def _prior(self, points: Array) -> Array:
        return np.asarray(
            np.clip(self._origin - 0.5 * points @ self._counts, _SAFEST, 0.7)
        )

    def _features(self, points: Array) -> Array:
        return np.column_stack([points / 5, points @ self._effort / 4])


class TimeModel:
    """A fixed cost plus a power law in the knobs, pulled towards time in proportion to each count."""

    def __init__(
        self, knobs: Sequence[Knob], points: Array, seconds: Array, hosts: Sequence[str]
    ) -> None:
        expected = np.array(
            [is_count(knob) and not knob.below for knob in knobs], float
        )
        machines = np.array(
            [[host == name for name in sorted(set(hosts))] for host in hosts], float
        )
        self._unit = max(float(seconds[0]), 1e-6)
        size = len(knobs)

        def residuals(guess: Array) -> Array:
            speeds = guess[2 + size :]
            fitted = np.log(self._relative(guess, points)) + machines @ speeds
            misfit = fitted - np.log(np.maximum(seconds, 1e-6) / self._unit)
            return np.concatenate(
                [
                    misfit,
                    0.3 * (guess[2 : 2 + size] - expected),
                    0.3 * speeds,
                    [0.01 * guess[0]],
                ]
            )

        start = np.concatenate([[-3.0, 0.0], expected, np.zeros(machines.shape[1])])
        self._fit = least_squares(residuals, start, max_nfev=15).x

    def predict(self, points: Array) -> Array:
        return self._unit * self._relative(self._fit, points)

    @staticmethod
    def _relative(fit: Array, points: Array) -> Array:
        exponent = fit[1] + points @ fit[2 : 2 + points.shape[1]]
        return np.asarray(np.exp(min(fit[0], 30)) + np.exp(np.clip(exponent, -30, 30)))
