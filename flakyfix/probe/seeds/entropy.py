"""Notices system entropy. It is new in every run, so it need not be varied."""

from __future__ import annotations

import os
import random
from typing import Any

from ..introspection import belongs_to, is_standard_library
from ..patching import intercept
from .callers import Caller, Source
from .variation import Variation

# These only pass entropy on, so it is their caller that asked for it.
_INTERMEDIARIES = ("random", "secrets", "uuid")
# In an installed package, these make names and keys rather than numbers.
_NAME_MAKERS = ("uuid1", "uuid4", "token_bytes", "token_hex", "token_urlsafe")


def patch(variation: Variation) -> None:
    def read(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (variation.findings.drawn or variation.is_inside_library):
            caller = variation.files.caller()
            if not variation.is_installed_code(caller) and _is_for_the_test(caller):
                variation.findings.drawn = True
        return original(*args, **kwargs)

    intercept(os, "urandom", read)
    intercept(random, "_urandom", read)
    if hasattr(os, "getrandom"):
        intercept(os, "getrandom", read)


def _is_for_the_test(caller: Caller) -> bool:
    """Whether the entropy is meant as random numbers, and not for housekeeping."""
    if caller.source is Source.OTHER and caller.passes_through("_pytest"):
        return False
    askers = (each for each in caller.between if not belongs_to(each, *_INTERMEDIARIES))
    asker = next(askers, None)  # None for the project's own code
    if asker is None or belongs_to(asker, "__main__"):
        return True
    if is_standard_library(asker.f_code.co_filename):
        return False
    return not any(frame.f_code.co_name in _NAME_MAKERS for frame in caller.between)
