"""The knob values that `tune` or `verify` confirmed. Apart from the run store, so that `check` reads them quickly."""

import json
from collections.abc import Iterable
from pathlib import Path

from flakyfix.core.knobs import Number
from flakyfix.git.checkout import STATE_FOLDER

_FILE = "confirmed-1.jsonl"


def confirmed_values(root: Path) -> frozenset[tuple[str, str, Number]]:
    """(path, knob name, value). A damaged line confirms nothing."""
    file = root / STATE_FOLDER / _FILE
    values = set()
    for line in file.read_bytes().splitlines() if file.is_file() else []:
        try:
            path, name, value = json.loads(line)
            values.add((path, name, value))
        except (ValueError, TypeError):
            continue
    return frozenset(values)


def record_confirmed(root: Path, values: Iterable[tuple[str, str, Number]]) -> None:
    new = set(values) - confirmed_values(root)
    with (root / STATE_FOLDER / _FILE).open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(value) + "\n" for value in sorted(new))
