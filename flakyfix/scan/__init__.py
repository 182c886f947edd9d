"""Source in; knobs and the tests that they reach out. No code of the user's is run.

    parse/     reduces each file to its facts (facts.py), with libcst
    link/      joins the files: names, the reach of tests, and where each value goes
    rules/     say which numbers are knobs, and what ties them to other numbers
    data/      finds knobs in the JSON, TOML and YAML files that tests read
    finder.py  applies the rules to every number, and makes the knobs
    additions/ finds knobs that the source lacks, once a run has shown their place

The analysis and libcst are imported on first use. A cached scan, and the commit hook
on most changes, need neither, and take less time than those imports.
"""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

from flakyfix.config.settings import Settings
from flakyfix.core.errors import FileError
from flakyfix.core.knobs import Knob
from flakyfix.core.source import collector_paused
from flakyfix.scan.cache import Cache, key_of
from flakyfix.scan.facts import NumberDecision, Unpassed
from flakyfix.scan.files import Files
from flakyfix.scan.knob_json import from_json, to_json
from flakyfix.scan.layout import concerns, is_test_data, is_within, test_code

if TYPE_CHECKING:
    from flakyfix.scan.finder import Finder

__all__ = ["NumberDecision", "Scan", "Unpassed", "is_test_data", "scan", "test_code"]


class Scan:
    """The knobs of some paths, the errors of their files, and more on request."""

    def __init__(
        self,
        files: Files,
        settings: Settings,
        paths: Sequence[str],
        cache: Path | None,
        *,
        with_candidates: bool,
    ) -> None:
        self.files = files
        self._settings = settings
        self._paths = paths
        self._with_candidates = with_candidates
        self._cache = Cache(cache)
        self._lock = threading.Lock()  # tests are tuned in several threads
        self._finder: Finder | None = None
        self.knobs: list[Knob]
        self.candidates: list[Knob]
        self.errors: list[FileError]
        if cache is None:  # the key would need every file to be read
            self._find()
        else:
            self._load_or_find()

    def tests_touching(self, lines: Mapping[str, set[int]]) -> list[str]:
        """The tests whose own code, helpers, fixtures or constants hold these lines."""
        reach = self.analysis().reach
        tests: set[str] = set()
        for path in lines.keys() & reach.program.files.keys():
            tests |= reach.tests_touching(path, lines[path])
        return sorted(tests)

    def narrow(self, knob: Knob, test: str) -> Knob | None:
        """A shared default or constant, as a value of `test`'s own.

        None where that cannot be done cleanly.
        """
        from flakyfix.scan.narrowing import narrow

        return narrow(knob, test, self.analysis().reach, self.files)

    def affected_files(self, knobs: Sequence[Knob]) -> list[str]:
        """The test modules that could use the knobs, also beyond this scan's paths."""
        from flakyfix.scan.dependents import affected_files

        names = self._settings.pytest_names
        return affected_files(knobs, self.files, names, self._cache)

    def unpassed_counts(self) -> list[Unpassed]:
        """The library's defaults that the tests in the paths could override."""
        key = key_of(b"unpassed", self._key().encode())
        stored = self._cache.get(key)
        if stored is None:
            from flakyfix.scan.unpassed import unpassed_counts

            found = unpassed_counts(self.analysis(), self.files)
            paths = self._paths
            stored = [each for each in found if not paths or concerns(each, paths)]
            self._cache.put(key, stored)
        return [Unpassed._make([*place, tuple(tests)]) for *place, tests in stored]

    def decisions(self) -> list[NumberDecision]:
        """Why each number in the paths, and each one listed, was or was not taken."""
        listed = (*self.knobs, *self.candidates)
        taken = {(knob.path, knob.line, knob.column) for knob in listed}
        return [
            each
            for each in self.analysis().decisions
            if self._is_selected(each.path)
            or (each.path, each.line, each.column) in taken
        ]

    def _is_selected(self, path: str) -> bool:
        return not self._paths or is_within(path, self._paths)

    def _find(self) -> None:
        finder = self.analysis()
        self.knobs = finder.knobs(self._paths)
        self.candidates = finder.candidates(self._paths)
        self.errors = finder.errors

    def _load_or_find(self) -> None:
        key = self._key()
        stored = self._cache.get(key)
        if stored is not None:
            self.knobs = [from_json(knob) for knob in stored["knobs"]]
            self.candidates = [from_json(knob) for knob in stored["candidates"]]
            self.errors = [FileError(*error) for error in stored["errors"]]
            return
        self._find()
        result = {
            "knobs": [to_json(knob) for knob in self.knobs],
            "candidates": [to_json(knob) for knob in self.candidates],
            "errors": [astuple(error) for error in self.errors],
        }
        self._cache.put(key, result)
        self._cache.prune()

    def _key(self) -> str:
        """A hash of all that the result depends on, the library's source included."""
        files = self.files
        read = [*files.python, *(files.data if self._with_candidates else ())]
        contents = [files.read(path) for path in read]
        settings = self._settings
        names = (
            settings.work_names,
            settings.rate_names,
            settings.batch_names,
            settings.chains_names,
            settings.never_names,
            settings.test_paths,
            settings.pytest_names,
        )
        asked = (self._paths, self._with_candidates)
        request = ascii((read, files.failures, asked, names))
        return key_of(b"scan", request.encode(), *contents)

    def analysis(self) -> "Finder":
        """All that the scanner knows. After a cached scan, it is made only now."""
        from flakyfix.scan.selection import analyse

        with self._lock:
            if self._finder is None:
                with collector_paused():
                    self._finder = analyse(
                        self.files,
                        self._settings,
                        self._paths,
                        self._cache,
                        with_candidates=self._with_candidates,
                    )
            return self._finder


def scan(
    root: Path,
    files: Sequence[str],
    settings: Settings,
    *,
    paths: Sequence[str] = (),
    cache: Path | None = None,
    replaced: Mapping[str, bytes] | None = None,
    with_candidates: bool = True,
) -> Scan:
    """Find the knobs that lie in `paths` or reach a test there; without paths, all.

    `files` are the repository's. `replaced` stands in for files on disk. Leaving
    out the candidates is quicker.
    """
    selected = [path.rstrip("/") or "." for path in paths]
    return Scan(
        Files(root, files, settings, replaced),
        settings,
        selected,
        cache,
        with_candidates=with_candidates,
    )
