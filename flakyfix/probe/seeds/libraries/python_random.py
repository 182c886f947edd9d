"""The standard library's `random`."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from ..origins import belongs_to, is_probe
from ..patching import replace_function, replace_method, split_seed
from ..variation import Variation
from ..watching import GeneratorKind


def patch(variation: Variation, random: Any) -> None:
    generator_type = random.Random
    kind = GeneratorKind(
        generator_type.getstate, generator_type.setstate, generator_type.seed
    )

    def seed(original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _is_for_temporary_names():
            return original(*args, **kwargs)
        generator = args[0]
        value, apply = split_seed(partial(original, generator), args[1:], kwargs, "a")
        return variation.seed_generator(value, apply, kind, generator)

    def set_state(original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return variation.set_state(args[0], kind, partial(original, *args, **kwargs))

    def on_global(original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return getattr(random._inst, original.__name__)(*args, **kwargs)

    variation.add_global("random", random._inst, kind)
    replace_method(generator_type, "seed", seed)
    replace_method(generator_type, "setstate", set_state)
    # The module's functions were bound to the methods before those were replaced.
    replace_function(random, "seed", on_global)
    replace_function(random, "setstate", on_global)


def _is_for_temporary_names() -> bool:
    """`tempfile` has a generator of its own. Its names must not repeat with a seed."""
    frame = sys._getframe()
    while frame.f_back and (is_probe(frame) or belongs_to(frame, "random")):
        frame = frame.f_back
    return belongs_to(frame, "tempfile")
