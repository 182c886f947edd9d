"""Reads test durations from JUnit XML or pytest-split's .test_durations."""

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import ParseError

from defusedxml import ElementTree

from flakyfix.core.errors import UserError

MAX_DURATIONS_BYTES = 100_000_000


def read(file: Path, ids: Iterable[str]) -> dict[str, float]:
    """Seconds for those of `ids` that the file names."""
    try:
        if file.stat().st_size > MAX_DURATIONS_BYTES:
            raise ValueError(f"it is larger than {MAX_DURATIONS_BYTES:,} bytes")
        recorded = parse(file.read_bytes())
    except (OSError, ValueError) as error:
        remedy = "Give the output of `pytest --junitxml FILE`, or pytest-split's .test_durations."
        raise UserError(
            "bad-durations", f"Cannot read {file}: {error}.", remedy
        ) from None
    found = {}
    for name in ids:
        # A class name cannot be turned back into a path, and pytest's root may lie below the repository's.
        dotted = _dotted(name)
        tails = (
            dotted[dot.end() :]
            for dot in re.finditer(r"^|\.", dotted.partition("[")[0])
        )
        if (
            match := next((tail for tail in tails if tail in recorded), None)
        ) is not None:
            found[name] = recorded[match]
    return found


def parse(content: bytes) -> dict[str, float]:
    """By dotted name. Raises ValueError for anything else than the two formats."""
    try:
        if b"<" in content[:200].partition(b"{")[0].partition(b"[")[0]:
            cases = ElementTree.fromstring(content.lstrip()).iter("testcase")
            pairs = [
                (
                    f"{c.get('classname', '')}.{c.get('name', '')}".lstrip("."),
                    c.get("time") or 0,
                )
                for c in cases
            ]
        else:
            pairs = [
                (_dotted(name), value)
                for name, value in dict(json.loads(content)).items()
            ]
        durations: dict[str, float] = {}
        for name, value in pairs:
            if not 0 <= float(value) < math.inf:
                raise ValueError(f"the time of {name} is {value}")
            durations[name] = max(
                float(value), durations.get(name, 0.0)
            )  # a retry repeats its case
        return durations
    except (
        ParseError,
        TypeError,
        AttributeError,
        LookupError,
        OverflowError,
        RecursionError,
    ) as error:
        raise ValueError(
            f"it is neither JUnit XML nor a JSON table of times ({error})"
        ) from None


def _dotted(node_id: str) -> str:
    name, bracket, parameters = node_id.partition("[")
    return re.sub(r"\.py::|::|[/\\]", ".", name) + bracket + parameters
