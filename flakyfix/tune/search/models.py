"""The two models of the search: how near a setting is to failing, and its time.

Both take one row for each setting, which holds log(value / original) of each knob.
"""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from skopt.learning import GaussianProcessRegressor
from skopt.learning.gaussian_process.kernels import Matern

from flakyfix.core.knobs import Knob
from flakyfix.core.ranges import is_free_count
from flakyfix.tune.search.risk import SAFEST_SCORE

Array = NDArray[np.float64]

_SAMPLING_LAW = 0.5  # an error falls with the square root of the work
# The prior never rules a setting out: a rate may make up for the work.
_WORST_PRIOR = 0.7
# The kernel is fixed, since a few dozen noisy scores cannot fit it. These values did
# best on the simulated tests: how far scores stray from the prior, and over what
# distances, in logs, they stay related.
_AMPLITUDE = 1.1
_KNOB_SCALE = 5
_EFFORT_SCALE = 4
_SMOOTHNESS = 1.5
_LEAST_VARIANCE = 1e-6  # rounding can take a variance under 0

# How strongly the time model is held to its expectations, beside one measured time.
_PULL_ON_EXPONENTS = 0.3
_PULL_ON_FIXED_COST = 0.01
_FIRST_LOG_FIXED_COST = -3.0  # a twentieth of the original's time
_MOST_FIT_STEPS = 15  # it starts near the answer, and is fitted for every proposal
_LARGEST_EXPONENT = 30  # keeps exp() finite while the fit wanders
_SHORTEST_SECONDS = 1e-6  # keeps the logarithm defined


def count_mask(knobs: Sequence[Knob]) -> Array:
    """1 for each knob that scales the work, else 0."""
    return np.array([is_free_count(knob) for knob in knobs], float)


class RiskModel:
    """A Gaussian process around the square-root law of sampling."""

    def __init__(
        self, knobs: Sequence[Knob], points: Array, scores: Array, variances: Array
    ) -> None:
        """The first point is the original."""
        self._counts = count_mask(knobs)
        # What an optimiser achieves goes mostly with steps times rate, so that
        # product is a feature of its own.
        self._effort = np.array(
            [knob.kind in ("work", "rate") and not knob.below for knob in knobs], float
        )
        self._original_score = float(scores[0])
        kernel = Matern(1.0, "fixed", nu=_SMOOTHNESS)
        noise = variances / _AMPLITUDE**2
        self._process = GaussianProcessRegressor(kernel, noise, optimizer=None)
        residuals = (scores - self._prior(points)) / _AMPLITUDE
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._process.fit(self._features(points), residuals)

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of each point's score."""
        # scikit-optimize's own deviation is a triple sum, a hundred times slower.
        process = self._process
        covariance = process.kernel_(self._features(points), process.X_train_)
        explained = np.sum((covariance @ process.K_inv_) * covariance, axis=1)
        variance = np.maximum(1 - explained, _LEAST_VARIANCE)
        mean = self._prior(points) + _AMPLITUDE * covariance @ process.alpha_
        return mean, _AMPLITUDE * np.sqrt(variance)

    def _prior(self, points: Array) -> Array:
        by_law = self._original_score - _SAMPLING_LAW * points @ self._counts
        return np.asarray(np.clip(by_law, SAFEST_SCORE, _WORST_PRIOR))

    def _features(self, points: Array) -> Array:
        effort = points @ self._effort
        return np.column_stack([points / _KNOB_SCALE, effort / _EFFORT_SCALE])


class TimeModel:
    """A fixed cost plus a power law, pulled towards time in proportion to work.

    Its parameters are the log of the fixed cost, the log of the law's factor, one
    exponent for each knob, and the log of each host's slowness.
    """

    def __init__(
        self, knobs: Sequence[Knob], points: Array, seconds: Array, hosts: Sequence[str]
    ) -> None:
        """The first point is the original."""
        seconds = np.maximum(seconds, _SHORTEST_SECONDS)
        self._unit = float(seconds[0])
        self._exponents = slice(2, 2 + len(knobs))
        measured = np.log(seconds / self._unit)
        expected = count_mask(knobs)
        names = sorted(set(hosts))
        on_host = np.array([[host == name for name in names] for host in hosts], float)

        def residuals(parameters: Array) -> Array:
            slowness = parameters[self._exponents.stop :]
            fitted = np.log(self._relative(parameters, points)) + on_host @ slowness
            return np.concatenate(
                [
                    fitted - measured,
                    _PULL_ON_EXPONENTS * (parameters[self._exponents] - expected),
                    _PULL_ON_EXPONENTS * slowness,
                    [_PULL_ON_FIXED_COST * parameters[0]],
                ]
            )

        start = np.array([_FIRST_LOG_FIXED_COST, 0.0, *expected, *[0.0] * len(names)])
        # Noise in very short runs can suggest that more work takes less time.
        lowest = np.full(len(start), -np.inf)
        lowest[self._exponents] = np.where(expected, 0, -np.inf)
        bounds = lowest, np.inf
        fit = least_squares(residuals, start, bounds=bounds, max_nfev=_MOST_FIT_STEPS)
        self._parameters = fit.x

    def predict(self, points: Array) -> Array:
        return self._unit * self._relative(self._parameters, points)

    def _relative(self, parameters: Array, points: Array) -> Array:
        fixed = np.exp(min(parameters[0], _LARGEST_EXPONENT))
        exponent = parameters[1] + points @ parameters[self._exponents]
        scaling = np.exp(np.clip(exponent, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        return np.asarray(fixed + scaling)
