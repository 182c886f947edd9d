"""Hypothesis. It draws its examples from `random`, so they vary like other numbers."""

from __future__ import annotations

from typing import Any

from ..patching import replace_method
from ..variation import Variation


def patch(variation: Variation, engine: Any) -> None:
    """Switch the example database off: one run's failure would recur in the next."""

    def start(original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return original(*args, **{**kwargs, "database_key": None})

    replace_method(engine.ConjectureRunner, "__init__", start)
