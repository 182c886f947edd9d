"""Source in; knobs and the tests that they reach out. Nothing of the user's is imported or run.

statements.py reduces each file to facts with libcst; program.py and reach.py link the files; flow.py follows each
number, judge.py decides on it, and finder.py and relations.py make the knobs.
"""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flakyfix.config.settings import Settings
from flakyfix.core.edits import Edit
from flakyfix.core.errors import FileError
from flakyfix.core.knobs import Knob
from flakyfix.core.sites.literal import LiteralSite
from flakyfix.scan.cache import Cache, key_of
from flakyfix.scan.facts import Decision
from flakyfix.scan.files import Files
from flakyfix.scan.layout import is_within, test_code
from flakyfix.scan.source import collector_paused

if TYPE_CHECKING:  # the analysis is imported on first use: a cached scan and most commit checks need none of it
    from flakyfix.scan.finder import Finder

__all__ = ["Decision", "Scan", "scan", "test_code", "verify_edits"]


def scan(
    root: Path,
    files: Sequence[str],
    settings: Settings,
    *,
    paths: Sequence[str] = (),
    cache: Path | None = None,
    replaced: Mapping[str, bytes] | None = None,
) -> "Scan":
    """Find the knobs that lie in `paths` or reach a test there. `replaced` stands in for files on disk."""
    return Scan(
        Files(root, files, settings, replaced),
        settings,
        [path.rstrip("/") or "." for path in paths],
        cache,
    )


class Scan:
    def __init__(
        self, files: Files, settings: Settings, paths: Sequence[str], cache: Path | None
    ) -> None:
        self._files = files
        self._settings = settings
        self._paths = paths
        self._cache = Cache(cache)
        self._lock = threading.Lock()
        self._finder: Finder | None = None
        key = self._key() if cache else ""
        if stored := self._cache.get(key):
            self.knobs = [_knob(row) for row in stored["knobs"]]
            self.errors = [FileError(*row) for row in stored["errors"]]
            return
        finder = self._analysis()
        self.knobs = [found.knob for found in finder.selected(paths)]
        self.errors = finder.errors
        self._cache.put(
            key,
            {
                "knobs": [*map(astuple, self.knobs)],
                "errors": [*map(astuple, self.errors)],
            },
        )
        self._cache.prune()

    def tests_touching(self, lines: Mapping[str, set[int]]) -> list[str]:
        """The tests whose body, decorators, helpers, fixtures or constants include any of these lines."""
        finder = self._analysis()
        tests: set[str] = set()
        for path in lines.keys() & finder.program.files.keys():
            scopes = finder.program.files[path].scopes
            innermost = {
                line: scope
                for scope in scopes
                for line in range(scope.first, scope.last + 1)
            }
            for scope in {innermost[line] for line in lines[path] if line in innermost}:
                # A class's own lines include the blank ones between its methods, which concern no test.
                body = min(
                    (
                        each.first
                        for each in scopes
                        if finder.program.owner(each) is scope
                    ),
                    default=scope.last + 1,
                )
                if any(scope.first <= line < body for line in lines[path]):
                    tests.update(finder.reach.tests_of(scope))
        return sorted(tests)

    def narrow(self, knob: Knob, test: str) -> Knob | None:
        """A helper's shared default as a new argument in `test`'s own call; None where that is not clean."""
        from flakyfix.scan.narrowing import narrow

        return narrow(self._analysis(), self._files, knob, test)

    def decisions(self) -> list[Decision]:
        """Why each number in the selected paths, and each selected knob, was or was not taken."""
        taken = {(knob.path, knob.line, knob.column) for knob in self.knobs}
        return [
            each
            for each in self._analysis().decisions
            if each[:3] in taken or self._is_selected(each.path)
        ]

    def _analysis(self) -> "Finder":
        from flakyfix.scan.selection import analyse

        with self._lock:
            if self._finder is None:
                with collector_paused():
                    self._finder = analyse(
                        self._files, self._settings, self._paths, self._cache
                    )
            return self._finder

    def _is_selected(self, path: str) -> bool:
        return not self._paths or is_within(path, self._paths)

    def _key(self) -> str:
        contents = [self._files.read(path) for path in self._files.python]
        names = {
            key: value
            for key, value in vars(self._settings).items()
            if key.endswith(("_names", "_paths"))
        }
        request = ascii((self._files.python, self._files.failures, self._paths, names))
        return key_of(b"scan", request.encode(), *contents)


def _knob(row: list[Any]) -> Knob:
    sites, *fields = map(_frozen, row)
    return Knob(tuple(LiteralSite(*site) for site in sites), *fields)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def verify_edits(source: bytes, edits: Iterable[Edit]) -> None:
    """Raise if `edits` would do more to the syntax tree of one file than they say."""
    from flakyfix.scan.edit_check import check_edits

    check_edits(source, list(edits))
