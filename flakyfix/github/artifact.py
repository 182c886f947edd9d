"""The folder that `run` hands to `post`.

The pull request's code could write to it, so reading trusts nothing.
"""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path
from typing import Literal

import pydantic

from flakyfix.core.errors import UserError
from flakyfix.core.results import SCHEMA, Report
from flakyfix.github.validation import CommitId, PullNumber, problem
from flakyfix.report import bot, marks, stored

Command = Literal["tune", "verify"]

MANIFEST = "run.json"
PATCH = bot.PATCH_FILE
DRAFT_PATCH = "flakyfix.draft.patch"
REPORTS = ("tune.json", "tune.html", "verify.json", "verify.html")
# Far above real results, and still read by `post` within seconds.
MAX_JSON_BYTES = 32_000_000
MAX_PATCH_BYTES = 2_000_000

# No count is larger, and a much larger one overflows when it is divided.
_LARGEST_WHOLE_NUMBER = 2**64
_PATCH_HEADER = re.compile(rb"(?:#.*\n|\n)*+")


class Manifest(pydantic.BaseModel, frozen=True, strict=True):
    """What was run, on which commit."""

    head: CommitId
    pull: PullNumber | None = None
    merged: bool = False  # measured on GitHub's merge of `head` into its base
    finished: tuple[Command, ...] = ()
    failed: tuple[Command, ...] = ()


@dataclass(frozen=True)
class Artifact:
    """The validated content of the folder."""

    manifest: Manifest
    results: bot.Results
    patch: bytes = b""  # the confirmed changes, without the header


def clear(folder: Path) -> None:
    """Remove an earlier run's files, and no others."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in (MANIFEST, PATCH, DRAFT_PATCH, *REPORTS):
        (folder / name).unlink(missing_ok=True)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Finish the folder. `read` starts from this file."""
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")


def read(folder: Path) -> Artifact:
    """Raises `bad-artifact` for a file that is missing, too large or invalid."""
    with _reading(folder / MANIFEST, MAX_JSON_BYTES) as content:
        manifest = Manifest.model_validate_json(content)
    reports = {command: _report(folder, command) for command in set(manifest.finished)}

    tune = reports.get("tune")
    patch = draft = b""
    if tune and tune.patch:
        patch = _diff(folder / PATCH)
    if tune and tune.draft_patch:
        draft = _diff(folder / DRAFT_PATCH)
    if tune:
        # Show the files that a reader would download, whatever the JSON says.
        tune = replace(
            tune,
            diff=patch.decode(errors="replace"),
            draft_diff=draft.decode(errors="replace"),
        )
    results = bot.Results(
        commit=manifest.head,
        merged=manifest.merged,
        tune=tune,
        verify=reports.get("verify"),
        failed=manifest.failed,
    )
    return Artifact(manifest, results, patch)


def _diff(path: Path) -> bytes:
    with _reading(path, MAX_PATCH_BYTES) as content:
        if path.name == PATCH and marks.is_draft(content):
            raise ValueError("it holds a draft, which is not confirmed")
        diff = _PATCH_HEADER.sub(b"", content, count=1)
        if not diff.startswith((b"diff --git ", b"--- ")):
            raise ValueError("it holds no diff")
        return diff


def _report(folder: Path, command: Command) -> Report:
    with _reading(folder / f"{command}.json", MAX_JSON_BYTES) as content:
        report = stored.load(content)
        origin = (report.tool, report.command, report.schema)
        if origin != ("flakyfix", command, SCHEMA):
            raise ValueError(
                f"it is not the output of `flakyfix {command}` with schema {SCHEMA}"
            )
        _check_numbers(report)
        return report


def _check_numbers(value: object) -> None:
    """Refuse any number in `value` that the reports could not format."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            _check_numbers(item)
    elif isinstance(value, int) and abs(value) > _LARGEST_WHOLE_NUMBER:
        raise ValueError("a number is out of range")
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a number is not finite")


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
        raise UserError(
            "bad-artifact",
            f"Cannot use {path}: {problem(error)}.",
            "Give --from the folder that `run --out` wrote, with the same version of"
            " flakyfix.",
        ) from None
