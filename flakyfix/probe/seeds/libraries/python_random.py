"""The standard library's `random`."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...introspection import belongs_to
from ...patching import intercept
from ..callers import frames_outside
from ..variation import Variation
from ..watching import GeneratorKind


def patch(variation: Variation, random: Any) -> None:
    generator_type = random.Random
    kind = GeneratorKind(
        generator_type.getstate, generator_type.setstate, generator_type.seed
    )

    def seed(original: Any, generator: Any, /, a: Any = None, version: int = 2) -> Any:
        apply = partial(original, generator, version=version)
        if _is_for_temporary_names():
            return apply(a)
        return variation.seed_generator(a, apply, kind, generator)

    def set_state(original: Any, generator: Any, /, state: Any) -> Any:
        return variation.set_state(generator, kind, partial(original, generator, state))

    def on_global(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(random._inst, original.__name__)(*args, **kwargs)

    variation.add_global("random", random._inst, kind)
    intercept(generator_type, "seed", seed)
    intercept(generator_type, "setstate", set_state)
    # The module's functions were bound to the methods before those were replaced.
    intercept(random, "seed", on_global)
    intercept(random, "setstate", on_global)


def _is_for_temporary_names() -> bool:
    """`tempfile` has a generator of its own. Its names must not repeat with a seed."""
    caller = next(frames_outside("random"), None)
    return caller is not None and belongs_to(caller, "tempfile")
