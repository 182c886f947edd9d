"""The folder that `run` hands to `post`.

The pull request's code could write to it, so reading trusts nothing.
"""

import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import pydantic

from flakyfix.core.results import SCHEMA, Report
from flakyfix.github.event import CommitId, PullNumber
from flakyfix.report import bot, marks, stored
from flakyfix.report.patch import diff_in
from flakyfix.store import untrusted

Command = Literal["tune", "verify"]

MANIFEST = "run.json"
PATCH = bot.PATCH_FILE
DRAFT_PATCH = "flakyfix.draft.patch"
REPORTS = ("tune.json", "tune.html", "verify.json", "verify.html")
# Far above real results, and still read by `post` within seconds.
MAX_JSON_BYTES = 32_000_000
MAX_PATCH_BYTES = 2_000_000

_blamed_on = partial(
    untrusted.blamed_on,
    slug="bad-artifact",
    remedy="Give --from the folder that `run --out` wrote, with the same version of"
    " flakyfix.",
)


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
    with _blamed_on(folder / MANIFEST):
        content = untrusted.content_of(folder / MANIFEST, MAX_JSON_BYTES)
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
    with _blamed_on(path):
        content = untrusted.content_of(path, MAX_PATCH_BYTES)
        if path.name == PATCH and marks.is_draft(content):
            raise ValueError("it holds a draft, which is not confirmed")
        diff = diff_in(content)
        if not diff.startswith((b"diff --git ", b"--- ")):
            raise ValueError("it holds no diff")
        return diff


def _report(folder: Path, command: Command) -> Report:
    file = folder / f"{command}.json"
    with _blamed_on(file):
        report = stored.load(untrusted.content_of(file, MAX_JSON_BYTES))
        origin = (report.tool, report.command, report.schema)
        if origin != ("flakyfix", command, SCHEMA):
            raise ValueError(
                f"it is not the output of `flakyfix {command}` with schema {SCHEMA}"
            )
        # The numbers are checked only now, since loading also accepts them as strings.
        # One that is infinite or huge could not be formatted.
        untrusted.parsed(json.dumps(report, default=vars, allow_nan=False))
        return report
