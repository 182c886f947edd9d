"""The numbers that are never knobs, such as seeds, tolerances and expected results.

Each function gives the reason, or an empty string if it does not exclude the number.
"""

from collections.abc import Sequence

from flakyfix.core.knobs import Number
from flakyfix.scan.facts import BINDING_ROLES, Flag, Role
from flakyfix.scan.link.flow import Flow, Use
from flakyfix.scan.names import NEVER_CALLEES, SHAPING, Names
from flakyfix.scan.rules.loops import counts_seeds
from flakyfix.scan.rules.randomness import is_seed

# No test does this much work, so a greater number stands for "no limit".
MAX_AMOUNT = 10**9

_EXCLUDED_ROLES = {
    Role.COMPARE: "it is compared with",
    Role.INDEX: "it is an index",
    Role.SLICE: "it is a slice bound",
}


def by_place(value: Number, written: Use, names: Names) -> str:
    """From where the number is written. That settles most, without following them."""
    meaning = names.meaning(written.name)
    if meaning.never and meaning.declared:
        return f"never-names lists {meaning.never}"
    if meaning.never:
        return f"its name says {meaning.never!r}"
    slot = written.slot
    if slot.flags & Flag.RAISES:
        return "an error or warning is expected there"
    if slot.flags & Flag.CHECKED:
        return "it is an expected value or a bound in an assertion"
    if slot.role in _EXCLUDED_ROLES:
        return _EXCLUDED_ROLES[slot.role]
    if slot.flags & Flag.ARITHMETIC:
        return "it is a part of a formula"
    is_switch = value <= 0 or (value == 1 and isinstance(value, int))
    if is_switch or value > MAX_AMOUNT:
        return "it is a switch or a limit, not an amount"
    verb = written.verb
    # The count in `linspace(0, 1, 1000)` is left to the rules for sizes.
    may_be_size = verb in SHAPING and slot.role is not Role.KEYWORD
    if verb in NEVER_CALLEES and not may_be_size:
        return f"it is an argument of {verb}"
    return ""


def by_uses(uses: Sequence[Use], flow: Flow, failing: int = Flag.RAISES) -> str:
    """From where its value goes. `failing` flags the code that is meant to fail."""
    written, *later = uses
    if any(map(is_seed, uses)):
        return "it is a seed"
    if any(counts_seeds(use, flow) for use in uses):
        return "it counts a loop over seeds"
    final = [use for use in uses if use.slot.role not in BINDING_ROLES]
    if final and all(_is_meant_to_fail(use, failing) for use in final):
        return "it is only used where an error or warning is expected"
    # A keyword also goes into its call, and an entry wherever its dict goes. Neither
    # may have been followed.
    is_only_checked = later and all(use.has(Flag.CHECKED) for use in later)
    if is_only_checked and written.slot.role not in (Role.KEYWORD, Role.ENTRY):
        return "it is only used as an expected value"
    return ""


def _is_meant_to_fail(use: Use, failing: int) -> bool:
    """Under `raises`, or an argument of an object that is only used there."""
    if use.has(failing):
        return True
    call = use.call
    if call is None or not call.target:
        return False
    slots = use.scope.uses_with_attributes(call.target)
    return bool(slots) and all(slot.flags & failing for slot in slots)
