"""Watches the first run of a test, for what only a run can tell about its time."""

from __future__ import annotations

from ..loading import Loader
from ..protocol import Observed
from .callees import seen_calls
from .hidden_limits import HiddenLimits
from .profiles import profile_of
from .sampling import Sampler
from .sightings import seen_values


class Discovery:
    """Starts before collection, so as to cover the import of test modules."""

    def __init__(self, loader: Loader, test: str) -> None:
        loader.observed_test = test
        self._loader = loader
        self._hidden = HiddenLimits()
        self._sampler = Sampler(loader, self._hidden.sample)
        self._sampler.start()

    def finish(self) -> Observed:
        self._sampler.stop()
        return {
            "profile": profile_of(self._sampler.seconds, self._sampler.costs),
            "calls": seen_calls(self._loader, self._hidden),
            "values": seen_values(),
        }
