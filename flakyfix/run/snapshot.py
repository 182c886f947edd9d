"""A frozen copy of the checkout as it stands.

It includes uncommitted, untracked and ignored files, and submodules.
"""

import hashlib
import os
import re
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from flakyfix.core.budget import Budget
from flakyfix.core.edits import Edit, apply
from flakyfix.core.errors import BudgetSpent
from flakyfix.git.checkout import STATE_FOLDER, Checkout
from flakyfix.run.interpreter import MODULE_ENDINGS

# Every worker gets a copy. These admit built extensions and small data sets, and keep
# model weights from filling the disk.
MAX_IGNORED_FILE = 256 * 2**20
MAX_IGNORED_TOTAL = 2**30
NEVER_COPIED = frozenset(
    f"""
    {STATE_FOLDER} .git __pycache__ node_modules .tox .nox .pixi .direnv .idea .vscode
    .hypothesis .pytest_cache .mypy_cache .ruff_cache htmlcov
    """.split()
)
_SEARCHED_BYTES = 2**20  # of each file; longer sources are generated tables
_KEY_MODULUS = 2**256  # the size of one term of the sum

# Output of tools, our patches and drafts among them. If it counted as source, no stored
# run would ever be used again.
_BYPRODUCT = re.compile(
    r".*\.(patch|diff|log|html|out|err)|(.*/)?(\.coverage.*|\.DS_Store|\.test_durations)"
)
_OUR_JSON = re.compile(rb'\{\s*"schema": \d+,\s*"(tool|knobs)"')
_QUOTED_CAPITALS = re.compile(rb"""["']([A-Z][A-Z\d_]{1,60})["']""")
_IMPORTED_NAME = re.compile(rb"^[ \t]*(?:from|import) (\w+)", re.MULTILINE)


@dataclass
class Snapshot:
    """Paths are relative to the repository, with forward slashes."""

    folder: Path
    digests: dict[str, str] = field(default_factory=dict)  # of every file, by path
    sources: list[str] = field(default_factory=list)  # what git does not ignore
    left_out: list[str] = field(default_factory=list)  # ignored, and too large
    # Names in the code that may be environment variables.
    variables: set[str] = field(default_factory=set)
    imported_names: set[str] = field(default_factory=set)  # top-level ones
    outside_links: set[str] = field(default_factory=set)  # where symbolic links lead
    _sum: int = 0

    @classmethod
    def take(
        cls,
        checkout: Checkout,
        folder: Path,
        overlay: Mapping[str, bytes | None],
        budget: Budget | None = None,
    ) -> "Snapshot":
        """`overlay` replaces, adds or (with None) removes files."""
        snapshot = cls(folder)
        folder.mkdir()
        listed = set(_expand(checkout.root, checkout.files()))
        tracked = listed.difference(checkout.untracked())
        ignored = set(_expand(checkout.root, checkout.ignored())) - listed
        fitting, snapshot.left_out = _split_by_size(checkout.root, ignored)
        for path in sorted(listed.union(fitting) - overlay.keys()):
            if budget and not budget.left:
                raise BudgetSpent
            # An editor's temporary file may be gone since it was listed.
            with suppress(FileNotFoundError):
                copy_file(checkout.root, folder, path)
                snapshot._add(path, tracked=path in tracked)
        for path, content in overlay.items():
            if content is not None:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
                snapshot._add(path, tracked=True)
        snapshot.sources = sorted(listed.union(overlay).intersection(snapshot.digests))
        return snapshot

    def read(self, path: str) -> bytes:
        return (self.folder / path).read_bytes()

    def has_copy_of(self, place: Path, checkout: Path) -> bool:
        """Whether an absolute path is a part of the checkout that was copied."""
        if not place.is_relative_to(checkout):
            return False
        return os.path.lexists(self.folder / place.relative_to(checkout))

    def edited(self, edits: Iterable[Edit]) -> dict[str, bytes]:
        """The new content of each file that `edits` change."""
        by_path = defaultdict(list)
        for edit in edits:
            by_path[edit.path].append(edit)
        return {path: apply(self.read(path), by_path[path]) for path in sorted(by_path)}

    def key(self, edits: Iterable[Edit] = ()) -> str:
        """Names the source after `edits`.

        It is a sum over files, and so stays the same once the user has applied them.
        """
        total = self._sum
        for path, content in self.edited(edits).items():
            total -= _term(path, self.digests[path])
            total += _term(path, _digest(content))
        return f"{total % _KEY_MODULUS:x}"

    def _add(self, path: str, tracked: bool) -> None:
        file = os.path.join(self.folder, path)
        if os.path.islink(file):
            target = os.readlink(file)
            start = os.fsencode(target)
            self.digests[path] = _digest(start)
            if os.path.isabs(target):
                self.outside_links.add(target)
        else:
            with open(file, "rb") as stream:
                start = stream.read(_SEARCHED_BYTES)
                digest = hashlib.sha256(start)
                while chunk := stream.read(_SEARCHED_BYTES):
                    digest.update(chunk)
            self.digests[path] = digest.hexdigest()
        if path.endswith(".py"):
            self.variables.update(map(bytes.decode, _QUOTED_CAPITALS.findall(start)))
            self.imported_names.update(map(bytes.decode, _IMPORTED_NAME.findall(start)))
        if tracked or not _is_output(path, start):
            self._sum += _term(path, self.digests[path])


def is_byproduct(path: str) -> bool:
    """Whether a file's name shows it to be the output of a tool."""
    return bool(_BYPRODUCT.fullmatch(path))


def is_environment(folder: Path) -> bool:
    """Whether a folder is a virtual or a conda environment."""
    return any(os.path.exists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))


def copy_file(source: Path, target: Path, path: str) -> None:
    """Copy one file between trees. A link into `source` then leads into `target`."""
    # With pathlib, the paths of a large tree take longer than its contents.
    origin, copy = os.path.join(source, path), os.path.join(target, path)
    folder = os.path.dirname(copy)
    if not os.path.isdir(folder):
        os.makedirs(folder)
    if not os.path.islink(origin):
        shutil.copy2(origin, copy)
        return
    pointed = Path(os.path.realpath(origin))
    link = str(pointed)
    if pointed.is_relative_to(source):
        link = os.path.relpath(pointed, os.path.dirname(origin))
    os.symlink(link, copy, pointed.is_dir())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _term(path: str, digest: str) -> int:
    return int(_digest(os.fsencode(f"{path}\0{digest}")), 16)


def _is_output(path: str, start: bytes) -> bool:
    if is_byproduct(path) or _OUR_JSON.match(start):
        return True
    # The shell makes an empty file for `> result.json` before we start.
    return not start and not path.endswith(".py")


def _split_by_size(root: Path, ignored: set[str]) -> tuple[list[str], list[str]]:
    """The ignored files that fit, and the others. Code goes first, then the small."""
    sizes = {}
    for path in ignored:
        with suppress(FileNotFoundError):
            sizes[path] = os.lstat(root / path).st_size

    def priority(path: str) -> tuple[bool, int, str]:
        return not path.endswith(MODULE_ENDINGS), sizes[path], path

    fitting, left_out = [], []
    room = MAX_IGNORED_TOTAL
    for path in sorted(sizes, key=priority):
        if sizes[path] <= min(MAX_IGNORED_FILE, room):
            fitting.append(path)
            room -= sizes[path]
        else:
            left_out.append(path)
    return fitting, left_out


def _expand(root: Path, entries: Iterable[str]) -> Iterator[str]:
    """Files and links at or under the entries, without caches and environments."""

    @cache
    def lies_in_environment(folder: str) -> bool:
        if not folder:
            return False
        parent = folder.rpartition("/")[0]
        return lies_in_environment(parent) or is_environment(root / folder)

    waiting = list(entries)
    while waiting:
        path = waiting.pop()
        if not NEVER_COPIED.isdisjoint(path.split("/")):
            continue
        if lies_in_environment(path.rpartition("/")[0]):
            continue
        with suppress(FileNotFoundError, PermissionError):
            place = os.path.join(root, path)
            mode = os.lstat(place).st_mode
            is_readable_file = stat.S_ISREG(mode) and os.access(place, os.R_OK)
            if stat.S_ISDIR(mode):
                waiting.extend(f"{path}/{name}" for name in os.listdir(place))
            elif stat.S_ISLNK(mode) or is_readable_file:
                yield path
