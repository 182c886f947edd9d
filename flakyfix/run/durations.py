"""Reads test durations from JUnit XML or pytest-split's .test_durations."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from defusedxml import ElementTree

from flakyfix.core.errors import UserError

MAX_DURATIONS_BYTES = 100_000_000  # about a million cases; more is the wrong file
_SNIFFED_BYTES = 200  # room for a byte order mark and white space
# What a file of another shape makes the parsers raise, besides ValueError.
_WRONG_SHAPE = (
    ParseError,
    TypeError,
    AttributeError,
    LookupError,
    OverflowError,
    RecursionError,
)


def read(file: Path, ids: Iterable[str]) -> dict[str, float]:
    """Seconds for those of `ids` that the file names."""
    try:
        if file.stat().st_size > MAX_DURATIONS_BYTES:
            raise ValueError(f"it is larger than {MAX_DURATIONS_BYTES:,} bytes")
        recorded = parse(file.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(
            "bad-durations",
            f"Cannot read {file}: {error}.",
            "Give the output of `pytest --junitxml FILE`, "
            "or pytest-split's .test_durations.",
        ) from None
    found = {}
    for node_id in ids:
        for name in _possible_names(node_id):
            if name in recorded:
                found[node_id] = recorded[name]
                break
    return found


def parse(content: bytes) -> dict[str, float]:
    """Seconds by dotted name. Raises ValueError for anything but the two formats."""
    durations: dict[str, float] = {}
    try:
        for name, value in _entries(content):
            seconds = float(value)
            if not 0 <= seconds < math.inf:
                raise ValueError(f"the time of {name} is {value}")
            # A retry repeats its case.
            durations[name] = max(seconds, durations.get(name, 0.0))
    except _WRONG_SHAPE as error:
        problem = f"it is neither JUnit XML nor a JSON table of times ({error})"
        raise ValueError(problem) from None
    return durations


def _entries(content: bytes) -> Iterator[tuple[str, Any]]:
    first_bracket = re.search(rb"[<{\[]", content[:_SNIFFED_BYTES])
    if first_bracket and first_bracket[0] == b"<":
        for case in ElementTree.fromstring(content.lstrip()).iter("testcase"):
            name = f"{case.get('classname', '')}.{case.get('name', '')}"
            yield name.lstrip("."), case.get("time") or 0
    else:
        for node_id, value in dict(json.loads(content)).items():
            yield _dotted(node_id), value


def _possible_names(node_id: str) -> Iterator[str]:
    """The dotted name and its tails: pytest's root may lie below the repository's.

    The other way is closed, as JUnit's class name cannot be turned back into a path.
    """
    name, bracket, parameters = _dotted(node_id).partition("[")
    parts = name.split(".")
    for start in range(len(parts)):
        yield ".".join(parts[start:]) + bracket + parameters


def _dotted(node_id: str) -> str:
    name, bracket, parameters = node_id.partition("[")
    return re.sub(r"\.py::|::|[/\\]", ".", name) + bracket + parameters
