"""The knob values that `tune` or `verify` confirmed.

They have a file of their own, so that `check` need not open the database.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from flakyfix.core.knobs import Number
from flakyfix.git.checkout import STATE_FOLDER

_FILE = "confirmed-1.jsonl"


class ConfirmedValue(NamedTuple):
    """One line of the file. Releases before 0.3.0 wrote only the first three fields."""

    path: str
    name: str
    value: Number
    test: str = ""  # without parameters
    old: Number | None = None


def confirmed_values(root: Path) -> frozenset[ConfirmedValue]:
    """All values on record. A damaged line confirms nothing."""
    file = root / STATE_FOLDER / _FILE
    if not file.is_file():
        return frozenset()
    values = set()
    for line in file.read_bytes().splitlines():
        with suppress(ValueError, TypeError):
            confirmed = ConfirmedValue(*json.loads(line))
            if isinstance(confirmed.test, str):
                values.add(confirmed)
    return frozenset(values)


def record_confirmed(root: Path, values: Iterable[ConfirmedValue]) -> None:
    """Append the values that are not on record yet."""
    new = set(values) - confirmed_values(root)
    with (root / STATE_FOLDER / _FILE).open("a", encoding="utf-8") as file:
        file.writelines(sorted(json.dumps(value) + "\n" for value in new))
