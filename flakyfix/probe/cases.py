"""A pytest plugin that describes what was collected."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

import pytest

from .endings import MAX_ERROR_CHARACTERS, local_text, skip_reason
from .loading import Loader
from .protocol import ListedCase, Listing
from .reach.unused_code import unused_code
from .whole_suite import case_id

# Parameters may be whole data sets. Settings lie near the top and near the start.
_MAX_DEPTH = 6
_MAX_ITEMS = 200
_MAX_CHARACTERS = 1000
_LARGEST_NUMBER = 1e18  # beyond any count, and leaves out infinity and NaN
# A number in a command line, such as "--steps=100" or "-n 100".
_NUMBER_IN_TEXT = re.compile(r"(?:^|[=\s])(\d{1,18}(?:\.\d+)?(?:e-?\d)?)(?=$|\s)")


class CaseList:
    """All collected items, also those that `-k` or `-m` leave out."""

    def __init__(self, loader: Loader) -> None:
        self.items: list[pytest.Item] = []
        self._loader = loader
        self._dormant: set[int] = set()
        self._errors: list[str] = []
        self._skipped_files: list[str] = []

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.items.append(item)
        # Read now: marks that a conftest adds later depend on options and hardware.
        if any(map(_is_unconditional, item.iter_markers())):
            self._dormant.add(id(item))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            error = local_text(str(report.longrepr), self._loader.tree)
            self._errors.append(error[-MAX_ERROR_CHARACTERS:])
        elif report.skipped:
            self._skipped_files.append(skip_reason(report))

    def empty_listing(self) -> Listing:
        return {
            "cases": [],
            "errors": self._errors,
            "skipped": self._skipped_files,
            "state": None,
            "modules": [],
        }

    def cases(
        self, selected_items: list[pytest.Item], with_unused_code: bool
    ) -> list[ListedCase]:
        selected = {id(item): order for order, item in enumerate(selected_items)}
        cases: list[ListedCase] = []
        ids_by_function: defaultdict[str, list[str]] = defaultdict(list)
        for item in self.items:
            name = case_id(item, self._loader)
            parents = name[: len(name) - len(item.name)]
            function = parents + getattr(item, "originalname", item.name)
            unused, skips = unused_code(item) if with_unused_code else ([], False)
            case = ListedCase(
                id=name,
                function=function,
                position=len(ids_by_function[function]),
                family="",
                numbers=_parameter_numbers(item),
                selected=id(item) in selected,
                dormant=skips or id(item) in self._dormant,
                unused=unused,
                order=selected.get(id(item), len(selected)),
            )
            cases.append(case)
            ids_by_function[function].append(name)
        digests = {name: _digest(ids) for name, ids in ids_by_function.items()}
        for case in cases:
            case["family"] = digests[case["function"]]
        return cases


def _is_unconditional(mark: pytest.Mark) -> bool:
    """Whether the mark skips its test, or expects it to fail, everywhere."""
    if mark.name == "xfail":
        return not mark.args and "condition" not in mark.kwargs
    return mark.name == "skip"


def _digest(ids: list[str]) -> str:
    return hashlib.sha256(repr(sorted(ids)).encode()).hexdigest()[:12]


def _parameter_numbers(item: pytest.Item) -> list[float]:
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return sorted(set(_numbers_in(parameters, _MAX_DEPTH)))


def _numbers_in(value: object, depth: int) -> Iterator[float]:
    if type(value) is int or type(value) is float:
        if abs(value) < _LARGEST_NUMBER:
            yield value
    elif isinstance(value, str):
        yield from map(float, _NUMBER_IN_TEXT.findall(value[:_MAX_CHARACTERS]))
    elif depth and isinstance(value, Mapping):
        yield from _numbers_in(list(value.values()), depth)
    elif depth and isinstance(value, (list, tuple)):
        for item in list(value)[:_MAX_ITEMS]:
            yield from _numbers_in(item, depth - 1)
