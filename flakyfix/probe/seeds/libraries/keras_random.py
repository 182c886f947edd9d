"""Keras 3's seeds, which reach JAX and TensorFlow as tensors that nothing varies."""

from __future__ import annotations

import random
from functools import partial
from typing import Any

from ..patching import replace_function, replace_method, split_seed
from ..variation import Variation


def patch(variation: Variation, module: Any) -> None:
    def make(original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        generator = args[0]
        seed, apply = split_seed(partial(original, generator), args[1:], kwargs)
        if not hasattr(seed, "__index__"):
            original(*args, **kwargs)
            return
        variation.seed_unwatched(seed, apply)
        generator._initial_seed = seed  # `get_config` shows this one.

    def draw(original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        seed, apply = split_seed(original, args, kwargs)
        if not hasattr(seed, "__index__"):  # A generator was varied when it was made.
            return original(*args, **kwargs)
        return variation.seed_unwatched(seed, apply)

    def default(original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # Some versions count up from the seed of `set_random_seed`, as it was written.
        state = random.getstate()
        seed = original(*args, **kwargs)
        if random.getstate() != state:
            return seed
        return variation.seed_unwatched(seed, int)

    replace_method(module.SeedGenerator, "__init__", make)
    replace_function(module, "draw_seed", draw)
    replace_function(module, "make_default_seed", default)
