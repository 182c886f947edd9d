"""Runs test files whole, as the project's own CI would."""

from collections.abc import Sequence

from flakyfix.core.edits import Edit
from flakyfix.core.trials import FilesOutcome
from flakyfix.run.runner import Runner
from flakyfix.store.identity import plain_edits

# In a run with a focus, other tests get this long before and after the tests in it.
SECONDS_FOR_OTHERS = 10.0


def run_files(
    runner: Runner,
    paths: Sequence[str],
    edits: tuple[Edit, ...],
    limit: float,
    repetition: int = 0,
    focus: Sequence[str] = (),
) -> FilesOutcome:
    """Run `paths` in order in one fresh pytest, with nothing instrumented or seeded.

    A finished run is stored. Another `repetition` runs the files anew. With test
    functions as a `focus`, a long file loses tests that share no fixture with them.
    """
    if not paths:  # pytest would take that for the whole suite
        return FilesOutcome({}, {}, finished=True, seconds=0.0)
    named = "whole files", list(paths), plain_edits(edits), repetition
    whole, focused = runner.identity.key(*named), runner.identity.key(*named, *focus)
    reply = runner.store.recall(whole) or runner.store.recall(focused)
    if reply is None:
        request = {
            "paths": list(paths),
            "focus": list(focus),
            "seconds_for_others": SECONDS_FOR_OTHERS,
        }
        reply = runner.run_task("whole_files", request, edits, limit)
        if reply is None:
            return FilesOutcome({}, {}, finished=False, seconds=limit)
        if reply["finished"]:
            runner.store.remember(focused if reply["left_out"] else whole, reply)
    return FilesOutcome(**reply)
