"""Derives the slot of a part of an expression from the slot of the whole."""

from functools import lru_cache

from flakyfix.scan.facts import Flag, Role, Slot

# These flags describe a stretch of code, and so hold for all that is inside it.
INHERITED = Flag.RAISES | Flag.ERROR | Flag.INNER | Flag.ASSERTED
# Most slots are one of a few. This many covers the labels of a large file.
_SHARED_SLOTS = 1024


def inside(
    outer: Slot, role: Role = Role.OTHER, label: str = "", flags: int = 0
) -> Slot:
    """A new slot within the code that fills `outer`."""
    return _shared_slot(role, label, (outer.flags & INHERITED) | flags)


@lru_cache(maxsize=_SHARED_SLOTS)
def _shared_slot(role: Role, label: str, flags: int) -> Slot:
    return Slot(role, label, flags=flags)


def with_flags(slot: Slot, added: int, removed: int = 0) -> Slot:
    # Unpacking is twice as quick as `_replace`.
    role, label, call, position, path, width, flags, holder = slot
    flags = (flags | added) & ~removed
    return Slot(role, label, call, position, path, width, flags, holder)


def item(slot: Slot, index: int, width: int) -> Slot:
    """The slot of an item of the list or tuple that fills `slot`."""
    role, label, call, position, path, _, flags, holder = slot
    return Slot(role, label, call, position, (*path, index), width, flags, holder)


def entry(slot: Slot, key: str) -> Slot:
    """The slot of a value in the dict that fills `slot`."""
    flags = slot.flags & (Flag.CHECKED | Flag.EQUAL | Flag.CASE)
    if slot.role is Role.ASSIGNMENT and "expect" in slot.label.lower():
        flags |= Flag.CHECKED
    flags |= slot.flags & INHERITED
    holder = slot.holder
    if slot.role is Role.ASSIGNMENT and not slot.path:
        holder = slot.label
    return Slot(Role.ENTRY, key, flags=flags, holder=holder)


def option(slot: Slot, name: str) -> Slot:
    """The slot of an option's value in the command line that fills `slot`."""
    return inside(slot, Role.OPTION, name, slot.flags & Flag.CHECKED)
