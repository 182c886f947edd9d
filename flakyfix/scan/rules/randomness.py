"""Recognises the arguments of random functions: seeds, and the sizes of draws."""

import re

from flakyfix.scan.facts import Role, last_part
from flakyfix.scan.link.flow import Use
from flakyfix.scan.link.program import Program
from flakyfix.scan.names import DRAWS, SEEDING, SHAPING, words

# They draw from a distribution or a JAX key, at a greater cost for each value.
SAMPLERS = ("rvs", "sample", "split")
_SAMPLES = re.compile("sample|draw")


def is_seed(use: Use) -> bool:
    if use.slot.role is Role.POSITIONAL and use.verb in SEEDING:
        return True
    parts = words(last_part(use.name))
    return "seed" in parts or parts[-2:] == ("random", "state")


def is_draw_size(use: Use, program: Program) -> bool:
    """Whether the value is the first dimension of an array of random numbers."""
    call, slot, verb = use.call, use.slot, use.verb
    is_later_dimension = any(slot.path)
    if call is None or is_later_dimension:
        return False
    if slot.label in ("size", "shape") and _SAMPLES.search(call.target):
        return verb not in SHAPING  # `samples = anything(size=1000)`
    if verb not in DRAWS and verb not in SAMPLERS:
        return False
    if slot.role is Role.KEYWORD:
        return slot.label in ("size", "shape", "num")

    origin = program.origin(use.scope, call.callee)
    if origin.startswith("random."):  # the standard library's take no size
        return False
    if origin.startswith("jax."):  # split(key, count) or normal(key, (count,))
        return slot.position == 1 if verb == "split" else bool(slot.path)
    if verb == "sample":
        return slot.position == call.positionals - 1
    return slot.position == DRAWS.get(verb)


def is_flat(use: Use) -> bool:
    """Whether the value is the only dimension of the array that it sizes."""
    if use.slot.width > 1:
        return False
    # As in `randn(100, 3)`, where each argument is a dimension.
    takes_dimensions = DRAWS.get(use.verb) == 0
    return not (takes_dimensions and use.call and use.call.positionals > 1)
