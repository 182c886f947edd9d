"""Takes an old change out of a file that may have moved on since."""

import tempfile
from difflib import SequenceMatcher
from itertools import accumulate
from pathlib import Path

from flakyfix.core.edits import Edit
from flakyfix.git.checkout import GitFailed, git

# Lines around a hunk by which to find it, tried from the most to none.
_CONTEXTS = ((2, 2), (1, 1), (1, 0), (0, 1), (0, 0))


def reverted(present: bytes, before: bytes, after: bytes) -> bytes | None:
    """`present` without the change from `before` to `after`. None on a conflict."""
    # The repository may store other line ends than the checkout has.
    before, after = (text.replace(b"\r\n", b"\n") for text in (before, after))
    if b"\r\n" in present:
        before, after = (text.replace(b"\n", b"\r\n") for text in (before, after))
    merged = _merged(present, after, before)
    return _with_hunks_reversed(present, before, after) if merged is None else merged


def edits_between(path: str, present: bytes, wanted: bytes) -> list[Edit]:
    old, new = present.splitlines(keepends=True), wanted.splitlines(keepends=True)
    offsets = [0, *accumulate(map(len, old))]
    edits = []
    hunks = SequenceMatcher(None, old, new).get_opcodes()
    for tag, start, end, new_start, new_end in hunks:
        if tag != "equal":
            removed, added = b"".join(old[start:end]), b"".join(new[new_start:new_end])
            edits.append(Edit(path, offsets[start], removed, added))
    return edits


def _merged(ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
    sides = {"ours": ours, "base": base, "theirs": theirs}
    with tempfile.TemporaryDirectory(prefix="flakyfix-merge-") as name:
        for side, content in sides.items():
            Path(name, side).write_bytes(content)
        try:
            return git(Path(name), "merge-file", "--stdout", *sides)
        except GitFailed:  # its exit status is the number of conflicts
            return None


def _with_hunks_reversed(present: bytes, before: bytes, after: bytes) -> bytes | None:
    """git calls it a conflict when a mere neighbour of a changed line has changed."""
    lines, old, new = (text.splitlines(True) for text in (present, before, after))
    hunks = SequenceMatcher(None, old, new).get_opcodes()
    for tag, old_start, old_end, start, end in reversed(hunks):
        if tag == "equal":
            continue
        position = _locate(new, start, end, lines)
        if position is None:
            return None
        lines[position : position + end - start] = old[old_start:old_end]
    return b"".join(lines)


def _locate(
    source: list[bytes], start: int, end: int, lines: list[bytes]
) -> int | None:
    """Where `source[start:end]` is in `lines`, if only one place fits."""
    for above, below in _CONTEXTS:
        first = max(start - above, 0)
        wanted = source[first : end + below]
        places = [
            index
            for index in range(len(lines))
            if wanted and lines[index : index + len(wanted)] == wanted
        ]
        if len(places) == 1:
            return places[0] + start - first
    return None
