"""Turns on JAX's persistent compilation cache for one run.

Runs that only look at results should not compile the same function again and again.
Runs that are timed have to, as the user's own run does.
"""

from __future__ import annotations

import os
import sys

# Unless both limits are 0, JAX does not keep the small functions of a test.
_LIMITS = (
    "jax_persistent_cache_min_compile_time_secs",
    "jax_persistent_cache_min_entry_size_bytes",
)
_FOLDER = "jax_compilation_cache_dir"


def use_compilation_cache() -> None:
    """Call in the process of one run, before the test. There is no way back."""
    folder = os.environ.get("FLAKYFIX_JAX_CACHE")
    if not folder:
        return
    options: dict[str, object] = {_FOLDER: folder}
    for name in _LIMITS:
        if name.upper() not in os.environ:
            options[name] = 0
    config = getattr(sys.modules.get("jax"), "config", None)
    if config is None:
        # JAX reads these if it is imported later.
        os.environ.update({name.upper(): str(value) for name, value in options.items()})
    elif not getattr(config, _FOLDER, None):  # else the project has set its own
        for name, value in options.items():
            if hasattr(config, name):
                config.update(name, value)
