"""Frozen records that describe source: knobs and edits. Paths are relative to the repository, with `/`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Number = int | float
Kind = Literal["work", "rate", "batch", "chains"]


@dataclass(frozen=True, order=True)
class Edit:
    """Replace the bytes `old`, found at `offset` of a file, with `new`."""

    path: str
    offset: int
    old: bytes
    new: bytes


@dataclass(frozen=True)
class Knob:
    """A number in test code that may be tuned."""

    path: str
    line: int  # from 1
    column: int  # from 1, in characters
    offset: int  # in bytes, from the start of the file as it is on disk
    text: str  # as spelled: `15_000`, `int(5e6)`, or the digits inside an option string
    name: str
    kind: Kind
    value: Number
    tests: tuple[str, ...] = ()  # `path::Class::function`, without parameters
    form: str = "assignment"  # "parametrize" means that only the cases which hold `value` are reached
    low: Number | None = None  # limits from a directive or from the code, such as the size of the data
    high: Number | None = None
    below: tuple[tuple[str, int], ...] = ()  # the `place` of each knob that this one must stay under
    echoes: tuple[str, ...] = ()  # `path:line` of assertions and shapes that repeat the number, and so pin it
    prefix: str = ""  # a narrowed knob is not in the source yet: this, such as `, steps=`, and the value are inserted

    @property
    def place(self) -> tuple[str, int]:
        return self.path, self.offset

    @property
    def where(self) -> str:
        return f"{self.path}:{self.line}"


# A candidate: the knobs that differ from the source, with their new values.
Values = Mapping[Knob, Number]


@dataclass(frozen=True)
class FileError:
    """Why a file, or a directive in it, could not be read."""

    path: str
    line: int | None
    slug: str
    message: str
