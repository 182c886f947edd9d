"""JAX's keys. A key has no state to watch, so making one counts as a draw."""

from __future__ import annotations

import sys
from typing import Any

from ..patching import replace_function, split_seed
from ..variation import Variation


def patch(variation: Variation, random: Any) -> None:
    def make_key(original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        seed, apply = split_seed(original, args, kwargs)
        if seed is None:
            return original(*args, **kwargs)
        key = variation.seed_unwatched(seed, apply)
        # A compiled function is traced once, and later tests use its key unseen.
        if isinstance(getattr(key, "_base_key", key), sys.modules["jax"].core.Tracer):
            variation.lasting.drawn |= variation.findings.drawn
            variation.lasting.unvaried |= variation.findings.unvaried
        return key

    for name in ("PRNGKey", "key", "stateful_rng"):
        if hasattr(random, name):
            replace_function(random, name, make_key)
