"""Runs test files whole, as the project's own CI would."""

from collections.abc import Sequence

from flakyfix.core.edits import Edit
from flakyfix.core.trials import FilesOutcome
from flakyfix.run.runner import Runner
from flakyfix.store.identity import plain_edits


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
    reply = runner.store.recall(key)
    if reply is None:
        reply = runner.run_task("whole_files", {"paths": list(paths)}, edits, limit)
        if reply is None:
            return FilesOutcome({}, {}, finished=False, seconds=limit)
        if reply["finished"]:
            runner.store.remember(key, reply)
    return FilesOutcome(**reply)
