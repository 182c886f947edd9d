"""Making and applying patches in a scratch folder, away from the user's git settings.

`diff.noprefix`, `diff.external`, `color.ui`, `GIT_DIFF_OPTS` and a `-diff` attribute
would each break a patch.
"""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from flakyfix.core.errors import UserError
from flakyfix.git.checkout import GitFailed, git, names
from flakyfix.git.line_endings import apply_fitted

# Far above any change to tests, and still safe to hold in memory several times.
MAX_PATCH_BYTES = 20_000_000

# The folders are named a and b, which gives the usual prefixes.
_DIFF = ("diff", "--no-index", "--no-prefix", "--no-ext-diff", "--no-renames", "--text")
_SAME_OR_DIFFERENT = (0, 1)


def diff(
    before: Mapping[str, bytes],
    after: Mapping[str, bytes],
    modes_from: Path | None = None,
) -> bytes:
    """The patch between two sets of files.

    A file that is executable under `modes_from` is so in the patch, or `git apply`
    would warn about it.
    """
    with _scratch_folder() as folder:
        _write(folder / "a", before, modes_from)
        _write(folder / "b", after, modes_from)
        arguments = ["-c", "core.quotePath=false", *_DIFF, "-U3", "a", "b"]
        return git(folder, *arguments, env=_isolated(folder), ok=_SAME_OR_DIFFERENT)


def patched(root: Path, patch: bytes, reverse: bool = False) -> dict[str, bytes | None]:
    """What each file that `patch` names would hold after it; None if it is removed.

    `root` is only read.
    """
    with _scratch_folder() as folder:
        tree = folder / "tree"
        try:
            paths = _named_paths(folder, patch)
            present = [path for path in paths if (root / path).is_file()]
            _write(tree, {path: (root / path).read_bytes() for path in present})
            apply_fitted(patch, lambda part: _apply(tree, part, reverse))
        except GitFailed as error:
            message = f"The patch does not apply: {error.stderr}"
            raise UserError("bad-patch", message) from None
        return {path: _plain_content(tree / path) for path in paths}


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="flakyfix-patch-") as name:
        yield Path(name).resolve()


def _isolated(folder: Path) -> dict[str, str]:
    """The variables under which git finds no settings, and no repository above."""
    return {
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_COUNT": "0",
        "GIT_CONFIG_PARAMETERS": "",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_DIFF_OPTS": "",
        "GIT_CEILING_DIRECTORIES": str(folder.parent),
        "XDG_CONFIG_HOME": os.devnull,  # the default attributes file is under it
        "LC_ALL": "C",
    }


def _write(
    folder: Path, files: Mapping[str, bytes], modes_from: Path | None = None
) -> None:
    folder.mkdir(exist_ok=True)
    for path, content in files.items():
        file = folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        if modes_from and os.name == "posix" and os.access(modes_from / path, os.X_OK):
            file.chmod(0o755)


def _named_paths(folder: Path, patch: bytes) -> list[str]:
    (folder / "patch").write_bytes(patch)
    paths = set()
    # A rename lists only its target, so ask in both directions.
    for direction in ([], ["--reverse"]):
        arguments = ["apply", "--numstat", "-z", *direction, "patch"]
        for entry in names(git(folder, *arguments, env=_isolated(folder))):
            path = entry.split("\t", 2)[-1]  # after the lines added and removed
            _require_inside(path)
            paths.add(path)
    return sorted(paths)


def _require_inside(path: str) -> None:
    parts = PurePosixPath(path.replace("\\", "/")).parts
    if PurePosixPath(path).is_absolute() or ".." in parts:
        message = f"The patch names {path!r}, which is outside the repository."
        raise UserError("bad-patch", message)


def _apply(tree: Path, patch: bytes, reverse: bool) -> None:
    (tree.parent / "patch").write_bytes(patch)
    options = ["--whitespace=nowarn"]
    if reverse:
        options.append("--reverse")
    git(tree, "apply", *options, "../patch", env=_isolated(tree))


def _plain_content(file: Path) -> bytes | None:
    # A link that the patch made could point at any file of this machine.
    if file.is_symlink() or not file.is_file():
        return None
    return file.read_bytes()
