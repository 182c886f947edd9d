"""TensorFlow's seeds. They are varied, but the draws of its operations are not seen."""

from __future__ import annotations

from typing import Any

from ..patching import replace_function, split_seed
from ..variation import Variation
from ..watching import GeneratorKind


def patch(variation: Variation, tensorflow: Any) -> None:
    def seed(original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return variation.seed_unwatched(*split_seed(original, args, kwargs))

    random = tensorflow.random
    set_seed = random.set_seed
    # An operation's own `seed=` is combined with the global seed, and varies with it.
    kind = GeneratorKind(
        get_state=lambda module: None,
        set_state=lambda module, state: None,
        reseed=lambda module, value: set_seed(value),
    )
    variation.add_global("tensorflow", random, kind)

    def seed_global(
        original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        value, apply = split_seed(original, args, kwargs)
        return variation.seed_generator(value, apply, kind, random)

    replace_function(random, "set_seed", seed_global)
    tensorflow.compat.v1.set_random_seed = random.set_seed
    from_seed = random.Generator.from_seed
    random.Generator.from_seed = staticmethod(
        lambda *args, **kwargs: seed(from_seed, args, kwargs)
    )
