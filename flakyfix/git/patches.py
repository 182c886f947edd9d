"""Making and applying patches in a scratch folder, where none of the user's git settings reach."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from flakyfix.core.errors import UserError
from flakyfix.git.checkout import GitFailed, git, names

MAX_PATCH_BYTES = 20_000_000


@contextmanager
def _isolated() -> Iterator[tuple[Path, dict[str, str]]]:
    with tempfile.TemporaryDirectory(prefix="flakyfix-patch-") as name:
        folder = Path(name).resolve()
        yield (
            folder,
            {
                "GIT_CONFIG_GLOBAL": os.devnull,
                "GIT_CONFIG_NOSYSTEM": "1",
                "GIT_CONFIG_COUNT": "0",
                "GIT_CONFIG_PARAMETERS": "",
                "GIT_ATTR_NOSYSTEM": "1",
                "GIT_DIFF_OPTS": "",
                "GIT_CEILING_DIRECTORIES": str(folder.parent),
                "XDG_CONFIG_HOME": name,
                "LC_ALL": "C",
            },
        )


def _write(
    folder: Path, files: Mapping[str, bytes], modes_from: Path | None = None
) -> None:
    folder.mkdir(exist_ok=True)
    for path, content in files.items():
        file = folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        if modes_from and os.access(modes_from / path, os.X_OK) and os.name == "posix":
            file.chmod(0o755)


def diff(
    before: Mapping[str, bytes],
    after: Mapping[str, bytes],
    modes_from: Path | None = None,
) -> bytes:
    with _isolated() as (folder, env):
        _write(folder / "a", before, modes_from)
        _write(folder / "b", after, modes_from)
        options = [
            "--no-index",
            "--no-prefix",
            "--no-ext-diff",
            "--no-renames",
            "--text",
            "-U3",
        ]
        return git(
            folder,
            "-c",
            "core.quotePath=false",
            "diff",
            *options,
            "a",
            "b",
            env=env,
            ok=(0, 1),
        )


def patched(root: Path, patch: bytes, reverse: bool = False) -> dict[str, bytes | None]:
    """What each file that `patch` names would hold after it; None for one that it removes. `root` is only read."""
    direction = ["--reverse"] if reverse else []
    with _isolated() as (folder, env):
        (folder / "patch").write_bytes(patch)
        try:
            # A rename lists only its target, so ask in both directions.
            listings = [
                git(folder, "apply", "--numstat", "-z", *way, "patch", env=env)
                for way in ([], ["-R"])
            ]
            paths = {
                entry.split("\t", 2)[-1]
                for listing in listings
                for entry in names(listing)
            }
            for path in paths:
                if (
                    PurePosixPath(path).is_absolute()
                    or ".." in PurePosixPath(path.replace("\\", "/")).parts
                ):
                    raise UserError(
                        "bad-patch",
                        f"The patch names {path!r}, which is outside the repository.",
                    )
            tree = folder / "tree"
            _write(
                tree,
                {
                    path: (root / path).read_bytes()
                    for path in paths
                    if (root / path).is_file()
                },
            )
            command = ["apply", "--whitespace=nowarn", *direction, "../patch"]
            git(tree, *command, env={**env, "GIT_CEILING_DIRECTORIES": str(folder)})
        except GitFailed as error:
            raise UserError(
                "bad-patch", f"The patch does not apply: {error.stderr}"
            ) from None
        regular = {
            path
            for path in paths
            if (tree / path).is_file() and not (tree / path).is_symlink()
        }
        return {
            path: (tree / path).read_bytes() if path in regular else None
            for path in sorted(paths)
        }
