"""Reads the times and failures of tests from JUnit XML or .test_durations."""

import json
import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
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
_FAILURE_TAGS = {"failure", "error"}
# Each is an earlier attempt that failed, as Maven's Surefire and its kin write them.
_RERUN_TAGS = {"rerun", "flakyFailure", "flakyError", "rerunFailure", "rerunError"}


@dataclass
class Attempts:
    """What the files say of one test."""

    times: list[float] = field(default_factory=list)  # one for each file
    passes: int = 0
    failures: int = 0

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    @property
    def is_flaky(self) -> bool:
        return bool(self.passes and self.failures)

    @property
    def failing_share(self) -> float:
        return self.failures / max(1, self.passes + self.failures)


class _Entry(NamedTuple):
    name: str  # dotted
    seconds: Any
    tags: Sequence[str] = ()


class Durations:
    """Tests by dotted name, since JUnit's class name cannot be turned into a path."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.by_name: dict[str, Attempts] = defaultdict(Attempts)
        for file in files:
            for name, attempts in _read(file).items():
                total = self.by_name[name]
                total.times += attempts.times
                total.passes += attempts.passes
                total.failures += attempts.failures

    def of(self, ids: Iterable[str]) -> dict[str, Attempts]:
        """For those of `ids` that the files name."""
        found = {}
        for node_id in ids:
            for name in _possible_names(node_id):
                if name in self.by_name:
                    found[node_id] = self.by_name[name]
                    break
        return found


def files_of(names: Iterable[str], paths: Iterable[str]) -> list[str]:
    """Those of the test files `paths` that may hold a test of one of the `names`."""
    starts: set[str] = set()
    for name in names:
        parts = name.partition("[")[0].split(".")
        starts.update(".".join(parts[:end]) for end in range(1, len(parts)))
    return [
        path
        for path in paths
        if not starts.isdisjoint(_possible_names(path.removesuffix(".py")))
    ]


def _read(file: Path) -> dict[str, Attempts]:
    try:
        if file.stat().st_size > MAX_DURATIONS_BYTES:
            raise ValueError(f"it is larger than {MAX_DURATIONS_BYTES:,} bytes")
        return parse(file.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(
            "bad-durations",
            f"Cannot read {file}: {error}.",
            "Give the output of `pytest --junitxml FILE`, "
            "or pytest-split's .test_durations.",
        ) from None


def parse(content: bytes) -> dict[str, Attempts]:
    """By dotted name. Raises ValueError for anything but the two formats."""
    entries = defaultdict(list)
    try:
        for entry in _entries(content):
            seconds = float(entry.seconds)
            if not 0 <= seconds < math.inf:
                raise ValueError(f"the time of {entry.name} is {entry.seconds}")
            entries[entry.name].append(entry._replace(seconds=seconds))
    except _WRONG_SHAPE as error:
        problem = f"it is neither JUnit XML nor a JSON table of times ({error})"
        raise ValueError(problem) from None
    return {name: _attempts(repeated) for name, repeated in entries.items()}


def _attempts(entries: Sequence[_Entry]) -> Attempts:
    """pytest repeats a case that is rerun, and shows the failed attempts as passes."""
    tags = Counter(tag for entry in entries for tag in entry.tags)
    times = [max(entry.seconds for entry in entries)]
    if tags["skipped"]:
        return Attempts(times)
    reruns = len(entries) - 1 + sum(tags[tag] for tag in _RERUN_TAGS)
    if _FAILURE_TAGS.isdisjoint(entries[-1].tags):
        return Attempts(times, passes=1, failures=reruns)
    return Attempts(times, failures=reruns + 1)


def _entries(content: bytes) -> Iterator[_Entry]:
    first_bracket = re.search(rb"[<{\[]", content[:_SNIFFED_BYTES])
    if first_bracket and first_bracket[0] == b"<":
        for case in ElementTree.fromstring(content.lstrip()).iter("testcase"):
            name = f"{case.get('classname', '')}.{case.get('name', '')}"
            tags = [child.tag for child in case]
            yield _Entry(name.lstrip("."), case.get("time") or 0, tags)
    else:
        for node_id, value in dict(json.loads(content)).items():
            yield _Entry(_dotted(node_id), value)


def _possible_names(node_id: str) -> Iterator[str]:
    """The dotted name and its tails: pytest's root may lie below the repository's."""
    name, bracket, parameters = _dotted(node_id).partition("[")
    parts = name.split(".")
    for start in range(len(parts)):
        yield ".".join(parts[start:]) + bracket + parameters


def _dotted(node_id: str) -> str:
    name, bracket, parameters = node_id.partition("[")
    return re.sub(r"\.py::|::|[/\\]", ".", name) + bracket + parameters
