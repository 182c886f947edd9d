"""TensorFlow's seeds. They are varied, but the draws of its operations are not seen."""

from __future__ import annotations

from typing import Any

from ...patching import intercept
from ..variation import Variation
from ..watching import GeneratorKind


def patch(variation: Variation, tensorflow: Any) -> None:
    random = tensorflow.random
    set_seed, own_from_seed = random.set_seed, random.Generator.from_seed
    # An operation's own `seed=` is combined with the global seed, and varies with it.
    kind = GeneratorKind(
        get_state=lambda module: None,
        set_state=lambda module, state: None,
        reseed=lambda module, value: set_seed(value),
    )
    variation.add_global("tensorflow", random, kind)

    def seed_global(original: Any, /, seed: Any) -> Any:
        return variation.seed_generator(seed, original, kind, random)

    def from_seed(seed: Any, alg: Any = None) -> Any:
        return variation.seed_unwatched(seed, lambda seed: own_from_seed(seed, alg))

    intercept(random, "set_seed", seed_global)
    tensorflow.compat.v1.set_random_seed = random.set_seed
    random.Generator.from_seed = staticmethod(from_seed)
