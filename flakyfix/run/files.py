"""Runs test files whole, as the project's own CI would."""

from collections.abc import Sequence
from typing import TypedDict, cast

from flakyfix.core.edits import Edit
from flakyfix.core.trials import FilesOutcome, Status
from flakyfix.run.runner import Runner
from flakyfix.store.identity import plain_edits


class _Reply(TypedDict):
    """What `probe/whole_files.py` answers."""

    statuses: dict[str, Status]
    errors: dict[str, str]
    finished: bool
    seconds: float


def run_files(
    runner: Runner,
    paths: Sequence[str],
    edits: tuple[Edit, ...],
    limit: float,
    repetition: int = 0,
) -> FilesOutcome:
    """Run `paths` in order in one fresh pytest, with nothing instrumented or seeded.

    A finished run is stored. Another `repetition` runs the files anew.
    """
    if not paths:  # pytest would take that for the whole suite
        return FilesOutcome({}, {}, finished=True, seconds=0.0)
    key = runner.identity.key(
        "whole files", list(paths), plain_edits(edits), repetition
    )
    stored: _Reply | None = runner.store.recall(key)
    if stored is not None:
        return FilesOutcome(**stored)
    answer = runner.run_task("whole_files", {"paths": list(paths)}, edits, limit)
    if answer is None:
        return FilesOutcome({}, {}, finished=False, seconds=limit)
    reply = cast(_Reply, answer)
    if reply["finished"]:
        runner.store.remember(key, reply)
    return FilesOutcome(**reply)
