"""Notices system entropy. It needs no varying: it is new in every run."""

from __future__ import annotations

import os
import random
from types import FrameType
from typing import Any

from .origins import Origin, Source, belongs_to, is_standard_library
from .patching import replace_function
from .variation import Variation

# These only pass entropy on, so it is their caller that asked for it.
_INTERMEDIARIES = ("random", "secrets", "uuid")
# In an installed package, these make names and keys rather than numbers.
_NAME_MAKERS = ("uuid1", "uuid4", "token_bytes", "token_hex", "token_urlsafe")


def patch(variation: Variation) -> None:
    def read(original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not (variation.findings.drawn or variation.is_inside_library):
            origin = variation.files.origin()
            if not variation.is_installed_code(origin) and _is_for_the_test(origin):
                variation.findings.drawn = True
        return original(*args, **kwargs)

    replace_function(os, "urandom", read)
    replace_function(random, "_urandom", read)
    if hasattr(os, "getrandom"):
        replace_function(os, "getrandom", read)


def _is_for_the_test(origin: Origin) -> bool:
    """Whether the entropy is meant as random numbers, and not for housekeeping."""
    if origin.source is Source.OTHER and origin.passes_through("_pytest"):
        return False
    asker = _asker(origin)
    if asker is None or belongs_to(asker, "__main__"):
        return True
    if is_standard_library(asker):
        return False
    return not any(frame.f_code.co_name in _NAME_MAKERS for frame in origin.callers)


def _asker(origin: Origin) -> FrameType | None:
    """The frame that asked for entropy, or None if that is the project's own code."""
    for frame in origin.callers:
        if not belongs_to(frame, *_INTERMEDIARIES):
            return frame
    return None
