"""JAX's keys. A key has no state to watch, so making one counts as a draw."""

from __future__ import annotations

import sys
from typing import Any

from ...patching import intercept
from ..variation import Variation


def patch(variation: Variation, random: Any) -> None:
    def make_key(original: Any, /, seed: Any = None, **options: Any) -> Any:
        if seed is None:
            return original(seed, **options)
        key = variation.seed_unwatched(seed, lambda seed: original(seed, **options))
        # A compiled function is traced once, and later tests use its key unseen.
        if isinstance(getattr(key, "_base_key", key), sys.modules["jax"].core.Tracer):
            variation.lasting.drawn |= variation.findings.drawn
            variation.lasting.unvaried |= variation.findings.unvaried
        return key

    for name in ("PRNGKey", "key", "stateful_rng"):
        if hasattr(random, name):
            intercept(random, name, make_key)
