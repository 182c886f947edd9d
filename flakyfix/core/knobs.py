"""A knob is a quantity in test code that may be tuned. Its sites spell it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from flakyfix.core.edits import Edit
from flakyfix.core.sites import Number as Number
from flakyfix.core.sites import Site

Kind = Literal["work", "rate", "batch", "chains"]
Place = tuple[str, int]  # a path and a byte offset


@dataclass(frozen=True)
class Knob:
    """A quantity such as a number of steps, with what is known from the source."""

    sites: tuple[Site, ...]  # they change together; reports name the first
    name: str
    kind: Kind
    value: Number
    tests: tuple[str, ...] = ()  # `path::Class::function`, without parameters
    # How it is written. With "parametrize", only cases that hold `value` are reached.
    form: str = "assignment"
    # Limits from a directive or from the code, such as the size of the data.
    low: Number | None = None
    high: Number | None = None
    fewest: int = 0  # such as the rows that a slice needs to keep every class
    below: tuple[Place, ...] = ()  # the knobs that this one must stay under
    # `path:line` of assertions and shapes that repeat the number, and so pin it.
    echoes: tuple[str, ...] = ()
    # The other values of its column in a parametrize list or a like table, knobs or
    # not. It has to keep its order with them.
    peers: tuple[tuple[Place, Number], ...] = ()
    # Nothing in the source says that it is work, so only a measurement can.
    is_candidate: bool = False
    # A size or a dimension. Unlike a count, it can change what the test means.
    is_size: bool = False
    # The `echoes` as sites, if all of them could change with it. Runs tell which do.
    repeats: tuple[Site, ...] = ()

    @property
    def path(self) -> str:
        return self.sites[0].path

    @property
    def line(self) -> int:
        return self.sites[0].line

    @property
    def column(self) -> int:
        return self.sites[0].column

    @property
    def offset(self) -> int:
        return self.sites[0].offset

    @property
    def text(self) -> str:
        return self.sites[0].text

    @property
    def is_added(self) -> bool:
        return self.sites[0].is_added

    @property
    def place(self) -> Place:
        return self.path, self.offset

    @property
    def where(self) -> str:
        return f"{self.path}:{self.line}"


# A setting: the knobs that differ from the source, with their new values.
Values = Mapping[Knob, Number]


def edits_for(values: Values) -> tuple[Edit, ...]:
    """The edits that give every site of each knob its new value, in source order."""
    by_place: dict[tuple[type[Site], str, int], list[Edit]] = defaultdict(list)
    for knob, value in values.items():
        for site in knob.sites:
            by_place[type(site), site.path, site.offset] += site.edits(value)
    edits: list[Edit] = []
    for (site_type, _, _), at_one_place in by_place.items():
        edits += site_type.combine(sorted(at_one_place))
    return tuple(sorted(edits))
