"""Finds the failures and attempts that release 0.1.0 stored.

Its keys are digests, which cannot be converted. So this module computes them as that
release did, and only for a store that holds such rows. Nothing here may change.
"""

import base64
import json
import lzma
import os
import sqlite3
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import resources

from flakyfix.core.trials import Trial
from flakyfix.store.identity import SourceKey, digest

_RELEASE = "0.1.0"
_VARIABLE_PREFIXES = tuple(
    "PYTHON PYTEST_ OPENBLAS_ MKL_ CUDA_ XLA_ JAX_ TF_ TORCH_ NUMBA_ NPY_".split()
)
_IGNORED_VARIABLES = frozenset(
    "PWD OLDPWD SHLVL TERM COLUMNS LINES PATH TMPDIR PYTEST_CURRENT_TEST".split()
)
# The first states of the project after the upgrade are kept, so that later edits do
# not hide the old attempts. Several, as calls may differ in folder and arguments.
_KEPT_PROJECTS = 16


@dataclass(frozen=True)
class Seeding:
    """The record of that release. Its repr is part of the keys."""

    held: tuple[str, ...] = ()
    literals: tuple[int, ...] = ()
    instrumented: bool = True


@dataclass(frozen=True)
class Format1:
    """All that went into the keys of release 0.1.0."""

    python: str
    platform: str
    packages: Mapping[str, str]
    cwd: str
    pytest_args: tuple[str, ...]
    test_paths: tuple[str, ...]
    max_memory: int | None
    variables_in_code: Collection[str]
    source_key: SourceKey

    def note_project(self, connection: sqlite3.Connection) -> None:
        """Write down the keys of the project as it stands."""
        if _holds_rows(connection):
            connection.execute(
                "INSERT OR IGNORE INTO format1_projects SELECT ?, ?"
                " WHERE (SELECT count(*) FROM format1_projects) < ?",
                (self._context, self.source_key(()), _KEPT_PROJECTS),
            )

    def attempts(
        self, connection: sqlite3.Connection, test: str
    ) -> list[tuple[str, int]]:
        """The subject and number of each attempt for a case."""
        if not _holds_rows(connection):
            return []
        projects = set(connection.execute("SELECT * FROM format1_projects"))
        projects.add((self._context, self.source_key(())))
        query = "SELECT subject, number FROM attempts WHERE test = ?"
        return [
            (subject, int(number))
            for context, source in sorted(projects)
            for subject, number in connection.execute(
                query, [digest(context, source, test)]
            )
        ]

    def subjects(self, connection: sqlite3.Connection, trial: Trial) -> list[str]:
        """The names under which this candidate may be stored."""
        if not _holds_rows(connection):
            return []
        seeding = trial.seeding
        # That release may have varied the seeds of this test in the plain way.
        seedings = {
            Seeding(seeding.held, seeding.literals, seeding.instrumented),
            Seeding(),
        }
        source = self.source_key(trial.edits)
        return [digest(self._context, source, trial.case.id, s) for s in seedings]

    @cached_property
    def _context(self) -> str:
        packages = dict(self.packages)
        if "flakyfix" in packages:  # the upgrade itself has changed this one
            packages["flakyfix"] = _RELEASE
        return digest(
            (self.python, self.platform, sorted(packages.items())),
            (self.cwd, self.pytest_args, self.test_paths, self.max_memory),
            self._variables(),
            _released_probe(),
        )

    def _variables(self) -> dict[str, str]:
        return {
            name: value
            for name, value in sorted(os.environ.items())
            if name not in _IGNORED_VARIABLES
            and (name in self.variables_in_code or name.startswith(_VARIABLE_PREFIXES))
        }


def _holds_rows(connection: sqlite3.Connection) -> bool:
    query = "SELECT 1 FROM format1_subjects LIMIT 1"
    return bool(connection.execute(query).fetchall())


def _released_probe() -> list[bytes]:
    data = resources.files("flakyfix.store").joinpath("format1.toml")
    packed = base64.b64decode(tomllib.loads(data.read_text("utf-8"))["probe"])
    return [source.encode() for source in json.loads(lzma.decompress(packed))]
