"""What the rules say about one number."""

from typing import NamedTuple

from flakyfix.core.knobs import Kind, Knob
from flakyfix.scan.facts import Scope
from flakyfix.scan.link.flow import Use


class Classification(NamedTuple):
    """The kind of knob that a number is; None if it is not a knob."""

    kind: Kind | None
    name: str
    reason: str  # for `scan --explain`


def rejected(reason: str, name: str = "") -> Classification:
    return Classification(None, name, reason)


class FoundKnob(NamedTuple):
    """A knob, with what the scanner knows of it beyond the knob's own fields."""

    knob: Knob
    uses: list[Use]  # where it is written, then where its value goes
    field: str  # the default or field by which a test can override it

    @property
    def scope(self) -> Scope:
        return self.uses[0].scope
