"""A frozen copy of the checkout as it stands: uncommitted, untracked and ignored files and submodules included."""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from flakyfix.core.edits import Edit, apply
from flakyfix.git.checkout import STATE_FOLDER, Checkout

MAX_IGNORED_FILE = 256 * 2**20
MAX_IGNORED_TOTAL = 2**30
_NEVER_COPIED = frozenset(
    f"{STATE_FOLDER} .git __pycache__ node_modules .tox .nox .pixi .direnv .idea .vscode .hypothesis .pytest_cache "
    ".mypy_cache .ruff_cache htmlcov".split()
)
# Output of tools, ours among them. If these counted as source, no stored run would ever be used again.
_BYPRODUCT = re.compile(
    r".*\.(patch|diff|log|html|out|err)|(.*/)?(\.coverage.*|\.DS_Store|\.test_durations)"
)
_OUR_JSON = re.compile(rb'\{\s*"schema": \d+,\s*"(tool|knobs)"')
_QUOTED_CAPITALS = re.compile(rb"""["']([A-Z][A-Z\d_]{1,60})["']""")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _term(path: str, digest: str) -> int:
    return int(_digest(os.fsencode(f"{path}\0{digest}")), 16)


@dataclass
class Snapshot:
    folder: Path
    digests: dict[str, str] = field(default_factory=dict)  # of every file, by path
    sources: list[str] = field(
        default_factory=list
    )  # the files that git does not ignore
    left_out: list[str] = field(default_factory=list)
    variables: set[str] = field(
        default_factory=set
    )  # names in the code that may be environment variables
    _total: int = 0

    @classmethod
    def take(
        cls, checkout: Checkout, folder: Path, overlay: Mapping[str, bytes | None]
    ) -> "Snapshot":
        """`overlay` replaces, adds or (with None) removes files."""
        snapshot, root = cls(folder), checkout.root
        folder.mkdir()
        listed = set(_expand(root, checkout.files()))
        untracked = set(checkout.untracked())
        ignored = {
            path: os.lstat(root / path).st_size
            for path in _expand(root, checkout.ignored())
            if path not in listed
        }
        copied, spent = set(listed), 0
        for path in sorted(
            ignored,
            key=lambda path: (
                not path.endswith((".py", ".so", ".pyd")),
                ignored[path],
                path,
            ),
        ):
            if (
                ignored[path] > MAX_IGNORED_FILE
                or spent + ignored[path] > MAX_IGNORED_TOTAL
            ):
                snapshot.left_out.append(path)
            else:
                copied.add(path)
                spent += ignored[path]
        for path in sorted(copied - overlay.keys()):
            with suppress(
                FileNotFoundError
            ):  # an editor's temporary file, gone since it was listed
                copy_file(root, folder, path)
                snapshot._add(path, tracked=path in listed and path not in untracked)
        for path, content in overlay.items():
            if content is not None:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
                snapshot._add(path, tracked=True)
        snapshot.sources = sorted((listed | overlay.keys()) & snapshot.digests.keys())
        return snapshot

    def _add(self, path: str, tracked: bool) -> None:
        file = self.folder / path
        content = os.fsencode(os.readlink(file)) if file.is_symlink() else b""
        if content:
            self.digests[path] = _digest(content.replace(os.fsencode(self.folder), b""))
        else:
            with file.open("rb") as stream:
                content = stream.read(2**20)
                stream.seek(0)
                self.digests[path] = hashlib.file_digest(stream, "sha256").hexdigest()
        if path.endswith(".py"):
            self.variables.update(
                name.decode() for name in _QUOTED_CAPITALS.findall(content)
            )
        # The shell makes an empty file for `> result.json` before we start.
        output = (
            _BYPRODUCT.fullmatch(path)
            or _OUR_JSON.match(content)
            or not (content or path.endswith(".py"))
        )
        if tracked or not output:
            self._total += _term(path, self.digests[path])

    def read(self, path: str) -> bytes:
        return (self.folder / path).read_bytes()

    def edited(self, edits: Iterable[Edit]) -> dict[str, bytes]:
        """The new content of each file that `edits` change."""
        by_file = groupby(
            sorted(edits, key=lambda edit: edit.path), lambda edit: edit.path
        )
        return {
            path: apply(self.read(path), list(its_edits)) for path, its_edits in by_file
        }

    def key(self, edits: Iterable[Edit] = ()) -> str:
        """Names the source after `edits`. Being a sum over files, it is the same once the user has applied them."""
        total = self._total
        for path, content in self.edited(edits).items():
            total += _term(path, _digest(content)) - _term(path, self.digests[path])
        return f"{total % 2**256:x}"


def _expand(root: Path, entries: Iterable[str]) -> Iterator[str]:
    """Files and links at or under the entries, without caches and virtual environments."""
    environments: dict[str, bool] = {"": False}

    def is_environment(folder: str) -> bool:
        if folder not in environments:
            marked = any(
                (root / folder / marker).exists()
                for marker in ("pyvenv.cfg", "conda-meta")
            )
            environments[folder] = marked or is_environment(folder.rpartition("/")[0])
        return environments[folder]

    waiting = list(entries)
    while waiting:
        path = waiting.pop()
        if not _NEVER_COPIED.isdisjoint(path.split("/")) or is_environment(
            path.rpartition("/")[0]
        ):
            continue
        with suppress(FileNotFoundError, PermissionError):
            mode = os.lstat(root / path).st_mode
            if stat.S_ISDIR(mode):
                waiting.extend(f"{path}/{name}" for name in os.listdir(root / path))
            elif stat.S_ISLNK(mode) or (
                stat.S_ISREG(mode) and os.access(root / path, os.R_OK)
            ):
                yield path


def copy_file(source: Path, target: Path, path: str) -> None:
    """Copy one file between trees. A link into the source tree is made to point into the target."""
    origin, copy = source / path, target / path
    copy.parent.mkdir(parents=True, exist_ok=True)
    if origin.is_symlink():
        pointed = Path(os.path.realpath(origin))
        inside = pointed.is_relative_to(source)
        copy.symlink_to(
            os.path.relpath(pointed, origin.parent) if inside else pointed,
            pointed.is_dir(),
        )
    else:
        shutil.copy2(origin, copy)
