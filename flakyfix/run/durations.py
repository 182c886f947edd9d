"""Reads the times and failures of tests from JUnit XML or .test_durations."""

import json
import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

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
# xdist's `--dist loadgroup` appends this to the id of a test that has a group.
_XDIST_GROUP = re.compile(r"@[^\]/:]*$")


@dataclass
class Attempts:
    """What the files say of one test."""

    times: list[float] = field(default_factory=list)  # one for each job
    passes: int = 0
    failures: int = 0

    def add(self, other: "Attempts") -> None:
        self.times += other.times
        self.passes += other.passes
        self.failures += other.failures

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
                self.by_name[name].add(attempts)

    def of(self, ids: Iterable[str]) -> dict[str, Attempts]:
        """For those of `ids` that the files name."""
        found: dict[str, Attempts] = defaultdict(Attempts)
        for node_id in ids:
            for name in self._names_of(node_id):
                found[node_id].add(self.by_name[name])
        return dict(found)

    def _names_of(self, node_id: str) -> list[str]:
        for name in _possible_names(node_id):
            if name in self.by_name:
                return [name]
        # `--junit-prefix` puts a word in front, and each job may have its own.
        for name in _names_after_prefix(node_id):
            alike = self._by_last_part.get(_parts(name)[-1], ())
            prefixed = [each for each in alike if each.endswith(f".{name}")]
            if prefixed:
                return prefixed
        return []

    @cached_property
    def _by_last_part(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.by_name:
            names[_parts(name)[-1]].append(name)
        return names


def files_of(names: Iterable[str], paths: Iterable[str]) -> list[str]:
    """Those of the test files `paths` that may hold a test of one of the `names`."""
    starts: set[str] = set()
    middles: set[str] = set()
    for parts in map(_parts, names):
        for end in range(1, len(parts)):
            starts.add(".".join(parts[:end]))
            middles.update(".".join(parts[start:end]) for start in range(1, end))
    modules = {path: path.removesuffix(".py") for path in paths}
    return [
        path
        for path, module in modules.items()
        if starts.intersection(_possible_names(module))
        or middles.intersection(_names_after_prefix(module))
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
    found: dict[str, Attempts] = defaultdict(Attempts)
    try:
        for entries in _runs(content):
            found[entries[0].name].add(_attempts(entries))
    except _WRONG_SHAPE as error:
        problem = f"it is neither JUnit XML nor a JSON table of times ({error})"
        raise ValueError(problem) from None
    return dict(found)


def _attempts(entries: Sequence[_Entry]) -> Attempts:
    """pytest repeats a case that is rerun, and shows the failed attempts as passes."""
    tags = Counter(tag for entry in entries for tag in entry.tags)
    times = [max(map(_seconds, entries))]
    reruns = len(entries) - 1 + sum(tags[tag] for tag in _RERUN_TAGS)
    # A case has the tags of all its subtests, so it can be both failed and skipped.
    if _FAILURE_TAGS.intersection(entries[-1].tags):
        return Attempts(times, failures=reruns + 1)
    if tags["skipped"]:
        return Attempts(times)
    return Attempts(times, passes=1, failures=reruns)


def _seconds(entry: _Entry) -> float:
    seconds = float(entry.seconds)
    if not 0 <= seconds < math.inf:
        raise ValueError(f"the time of {entry.name} is {entry.seconds}")
    return seconds


def _runs(content: bytes) -> Iterator[list[_Entry]]:
    """The attempts of one test in one job. A merged file has a suite for each job."""
    first_bracket = re.search(rb"[<{\[]", content[:_SNIFFED_BYTES])
    if first_bracket and first_bracket[0] == b"<":
        for element in ElementTree.fromstring(content.lstrip()).iter():
            yield from _runs_in_suite(element)
    else:
        for node_id, value in dict(json.loads(content)).items():
            yield [_Entry(_dotted(_XDIST_GROUP.sub("", node_id)), value)]


def _runs_in_suite(suite: Element) -> Iterator[list[_Entry]]:
    entries = []
    for case in suite.findall("testcase"):
        test = _XDIST_GROUP.sub("", case.get("name", ""))
        name = f"{case.get('classname', '')}.{test}".lstrip(".")
        entries.append(_Entry(name, case.get("time") or 0, [tag.tag for tag in case]))
    # pytest leaves reruns out of a suite's count. If the count covers every case, those
    # that recur further on come from jobs that were merged into one suite.
    if suite.get("tests") != str(len(entries)):
        entries.sort(key=lambda entry: entry.name)
    for _, attempts in groupby(entries, lambda entry: entry.name):
        yield list(attempts)


def _possible_names(node_id: str) -> list[str]:
    """The dotted name and its tails: pytest's root may lie below the repository's."""
    parts = _parts(_dotted(node_id))
    return [".".join(parts[start:]) for start in range(len(parts))]


def _names_after_prefix(node_id: str) -> list[str]:
    """Those that keep a folder. Without one, any namesake of the file would match."""
    folders = node_id.partition("::")[0].count("/")
    return _possible_names(node_id)[: max(folders, 1)]


def _parts(dotted: str) -> list[str]:
    """The last part keeps the parameters, whose dots separate nothing."""
    name, bracket, parameters = dotted.partition("[")
    *outer, last = name.split(".")
    return [*outer, last + bracket + parameters]


def _dotted(node_id: str) -> str:
    name, bracket, parameters = node_id.partition("[")
    return re.sub(r"\.py::|::|[/\\]", ".", name) + bracket + parameters
