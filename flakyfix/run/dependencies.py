"""Tells when code from outside the repository has changed without a new version.

Folders that the interpreter knows of are read before any run. Those that only a run
reveals, such as an insertion into `sys.path`, come from the log of probe/outside.py.
"""

import hashlib
import json
import os
import re
import secrets
import stat
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

from flakyfix.git.checkout import Checkout
from flakyfix.run.interpreter import MODULE_ENDINGS, Interpreter
from flakyfix.run.scratch import repository_lock
from flakyfix.run.snapshot import NEVER_COPIED, Snapshot, is_byproduct, is_environment
from flakyfix.store.identity import digest

T = TypeVar("T")

LOG = "outside-imports-1.jsonl"
# Bounds the time spent on one folder. Beyond it, the log covers what is imported.
_MOST_FILES = 20_000
# Small files count by content, so that a fresh clone of a dependency changes nothing.
# The others count by size and time, which keeps a large folder quick.
_MOST_HASHED_FILES = 2_000
_LARGEST_HASHED_FILE = 256 * 2**10
_OWN_NAME = "flakyfix"
_OWN_FOLDER = re.compile(r"flakyfix(-.*\.dist-info|(-.*)?\.egg-info)?")


def without_flakyfix(by_name: Mapping[str, T]) -> dict[str, T]:
    """flakyfix may be installed beside the project, and its upgrade changes no test.

    A test that does import it is covered by the log.
    """
    return {name: value for name, value in by_name.items() if name != _OWN_NAME}


def outside_key(
    checkout: Checkout, snapshot: Snapshot, interpreter: Interpreter
) -> str:
    """A digest of the installed files and of the code that is linked to."""
    installed = {
        name: distribution.files_digest
        for name, distribution in sorted(
            without_flakyfix(interpreter.distributions).items()
        )
    }
    states = {}
    for place in _outside_places(checkout, snapshot, interpreter):
        files = islice(_files(place, checkout.root), _MOST_FILES)
        for index, file in enumerate(files):
            states[file] = _state(file, hashed=index < _MOST_HASHED_FILES)
    return digest(installed, states, _log_generation(checkout, states.keys()))


def _outside_places(
    checkout: Checkout, snapshot: Snapshot, interpreter: Interpreter
) -> list[Path]:
    places = {*interpreter.linked, *without_flakyfix(interpreter.mapped).values()}
    places.update(snapshot.outside_links)
    for distribution in interpreter.distributions.values():
        if distribution.editable:
            places.add(distribution.source)
    own = interpreter.distributions.get(_OWN_NAME)
    if own is not None and own.editable:
        places.discard(own.source)
    # A folder can be in the checkout but not in the snapshot, as `.venv/src` is.
    return [
        place
        for place in map(Path, sorted(places))
        if not snapshot.has_copy_of(place, checkout.root)
    ]


def _files(place: Path, checkout: Path) -> Iterator[str]:
    """The files at or under `place` that a run might read, the nearest first."""
    if not os.path.isdir(place):
        yield str(place)
    waiting = deque([place])
    while waiting:
        folder = waiting.popleft()
        # A folder above the checkout is a home or a workspace, and mostly unrelated.
        only_code = checkout.is_relative_to(folder)
        for entry in _entries(folder):
            if only_code and not _is_importable(entry):
                continue
            if entry.is_dir(follow_symlinks=False):
                child = Path(entry.path)
                if child != checkout and not is_environment(child):
                    waiting.append(child)
            elif not is_byproduct(entry.name):
                yield entry.path


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        return []
    return [
        entry
        for entry in entries
        if not entry.name.startswith(".")
        and entry.name not in NEVER_COPIED
        and not _OWN_FOLDER.fullmatch(entry.name)
    ]


def _is_importable(entry: os.DirEntry[str]) -> bool:
    is_package = os.path.isfile(os.path.join(entry.path, "__init__.py"))
    return is_package or entry.name.endswith(MODULE_ENDINGS)


def _state(file: str, hashed: bool) -> object:
    with suppress(OSError):
        status = os.stat(file)
        if not stat.S_ISREG(status.st_mode):
            return None  # reading a pipe would block
        if hashed and status.st_size <= _LARGEST_HASHED_FILE:
            return hashlib.sha256(Path(file).read_bytes()).hexdigest()
        return status.st_size, status.st_mtime_ns
    return None


def _log_generation(checkout: Checkout, covered: Collection[str]) -> str:
    """The log's first line. A new log is begun when a file in it has changed."""
    log = checkout.state_folder() / LOG
    with repository_lock(checkout):
        with suppress(FileNotFoundError, ValueError, TypeError):
            generation, *records = map(json.loads, log.read_bytes().splitlines())
            if not any(_has_changed(record, covered) for record in records):
                return str(generation)
        generation = secrets.token_hex()
        log.write_text(json.dumps(generation) + "\n", encoding="ascii")
        return generation


def _has_changed(record: tuple[str, int, int], covered: Collection[str]) -> bool:
    file, modified, size = record
    if file in covered or is_byproduct(file):
        return False
    try:
        status = os.stat(file)
    except OSError:
        return True
    return (status.st_mtime_ns, status.st_size) != (modified, size)
