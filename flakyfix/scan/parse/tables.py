"""Sorts the values of a list of rows, such as a parametrize list, into columns."""

from flakyfix.scan.facts import Column, Flag, Slot

# Within a row: the index in each nested list, then the key, keyword or position.
_PlaceInRow = tuple[tuple[int, ...], str, int]


class Table:
    """The outermost list that is being walked. Rows may be tuples, dicts or calls."""

    def __init__(self, variable: str) -> None:
        self.indexes: list[int] = []  # of the present item in each open list
        self._variable = variable
        self._columns: dict[_PlaceInRow, Column] = {}

    def add_number(self, offset: int, slot: Slot) -> None:
        if not slot.flags & Flag.ARITHMETIC:
            self._column(slot).offsets.append(offset)

    def add_name(self, name: str, slot: Slot) -> None:
        is_value = slot.label or slot.position >= 0  # and not a callee, for one
        if is_value and not slot.flags & Flag.ARITHMETIC:
            self._column(slot).names.append(name)

    def columns(self) -> list[Column]:
        """Those with more than one value."""
        columns = self._columns.values()
        return [each for each in columns if len(each.offsets) + len(each.names) > 1]

    def _column(self, slot: Slot) -> Column:
        place = (tuple(self.indexes[1:]), slot.label, slot.position)
        if place not in self._columns:
            self._columns[place] = Column(self._variable, [], [])
        return self._columns[place]
