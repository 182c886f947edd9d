"""The bug that a test says it was written for."""

from dataclasses import dataclass
from enum import Enum

from flakyfix.core.edits import Edit


class Problem(Enum):
    """Why a bug cannot be brought back."""

    NO_HISTORY = "no-history"  # no commit yet, or a shallow clone that ends too soon
    SLOW_HISTORY = "slow-history"  # git did not answer in time
    BULK_IMPORT = "bulk-import"  # the test came with the root commit, or a huge one
    NO_LIBRARY_CHANGE = "no-library-change"
    COMPILED_CODE = "compiled-code"  # undoing the fix would need a new build
    NO_LONGER_REVERTS = "no-longer-reverts"
    UNCOMMITTED = "uncommitted"  # the test is new, and no fix was found beside it


@dataclass(frozen=True)
class NamedBug:
    cue: str  # the words that say so, and where they stand
    commit: str | None  # the fix; None if it is uncommitted or was not found
    undo: tuple[Edit, ...]  # they bring the bug back into the present source
    problem: Problem | None  # set exactly when `undo` is empty
