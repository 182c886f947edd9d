"""The folder that `run` hands to `post`. The pull request's code could write to it, so reading trusts nothing."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import pydantic

from flakyfix.core.errors import UserError
from flakyfix.core.results import SCHEMA, Report
from flakyfix.github.event import SHA

Command = Literal["tune", "verify"]

MANIFEST = "run.json"
PATCH = "flakyfix.patch"
FILES = (MANIFEST, PATCH, "tune.json", "tune.html", "verify.json", "verify.html")
MAX_JSON_BYTES = 32_000_000
MAX_PATCH_BYTES = 2_000_000

_PATCH_HEADER = re.compile(rb"(?:#.*\n|\n)*+")


class Manifest(pydantic.BaseModel, frozen=True, strict=True):
    head: Annotated[str, pydantic.Field(pattern=f"^(?:{SHA})$")]
    pull: Annotated[int, pydantic.Field(gt=0, lt=2**31)] | None = None
    merged: bool = False  # measured on GitHub's merge of the pull request into its base, not on its head
    finished: tuple[Command, ...] = ()
    failed: tuple[Command, ...] = ()


@dataclass(frozen=True)
class Artifact:
    manifest: Manifest
    tune: Report | None = None
    verify: Report | None = None
    patch: bytes = b""


def clear(folder: Path) -> None:
    """Remove an earlier run's files, and no others."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        (folder / name).unlink(missing_ok=True)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")


def read(folder: Path) -> Artifact:
    with _reading(folder / MANIFEST, MAX_JSON_BYTES) as content:
        manifest = Manifest.model_validate_json(content)
    tune = _report(folder, "tune") if "tune" in manifest.finished else None
    verify = _report(folder, "verify") if "verify" in manifest.finished else None
    patch = b""
    if tune and tune.patch:
        with _reading(folder / PATCH, MAX_PATCH_BYTES) as content:
            patch = _PATCH_HEADER.sub(b"", content, count=1)
            if not patch.startswith((b"diff --git ", b"--- ")):
                raise ValueError("it holds no diff")
    # Show the patch that a reader would download, whatever the JSON says that it is.
    return Artifact(
        manifest,
        tune and replace(tune, diff=patch.decode(errors="replace")),
        verify,
        patch,
    )


def _report(folder: Path, command: Command) -> Report:
    with _reading(folder / f"{command}.json", MAX_JSON_BYTES) as content:
        report = Report.from_json(content)
        if (report.schema, report.tool, report.command) != (
            SCHEMA,
            "flakyfix",
            command,
        ):
            raise ValueError(
                f"it is not the output of `flakyfix {command}` with schema {SCHEMA}"
            )
        _check_numbers(asdict(report))
        return report


def _check_numbers(value: object) -> None:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _check_numbers(item)
    elif (isinstance(value, int) and abs(value) > 2**64) or (
        isinstance(value, float) and not math.isfinite(value)
    ):
        raise ValueError("a number is out of range")


@contextmanager
def _reading(path: Path, limit: int) -> Iterator[bytes]:
    """Give a file's bytes, and turn whatever is wrong with them into one error."""
    try:
        # A link could point at a file of this job's, such as one that holds its token.
        if path.is_symlink() or not path.is_file():
            raise ValueError("it is missing, or not a plain file")
        if path.stat().st_size > limit:
            raise ValueError(f"it is larger than {limit:,} bytes")
        yield path.read_bytes()
    except ValueError as error:
        problem = str(error)
        if isinstance(error, pydantic.ValidationError):
            first = error.errors()[0]
            problem = f"{first['msg']} at /{'/'.join(map(str, first['loc']))}"
        remedy = "Give --from the folder that `run --out` wrote, with the same version of flakyfix."
        raise UserError(
            "bad-artifact", f"Cannot use {path}: {problem[:300]}.", remedy
        ) from None
