"""Keras 3's seeds, which reach JAX and TensorFlow as tensors that nothing varies."""

from __future__ import annotations

import random
from typing import Any

from ...patching import intercept
from ..variation import Variation


def patch(variation: Variation, module: Any) -> None:
    def vary(apply: Any, /, seed: Any) -> Any:
        if not hasattr(seed, "__index__"):  # A generator was varied when it was made.
            return apply(seed)
        return variation.seed_unwatched(seed, apply)

    def make(
        init: Any, self: Any, /, seed: Any = None, *args: Any, **more: Any
    ) -> None:
        vary(lambda seed: init(self, seed, *args, **more), seed)
        if hasattr(seed, "__index__"):
            self._initial_seed = seed  # `get_config` shows this one.

    def default(original: Any) -> Any:
        # Some versions count up from the seed of `set_random_seed`, as it was written.
        state = random.getstate()
        seed = original()
        if random.getstate() != state:
            return seed
        return variation.seed_unwatched(seed, int)

    intercept(module.SeedGenerator, "__init__", make)
    intercept(module, "draw_seed", vary)
    intercept(module, "make_default_seed", default)
