"""Changes to the bytes of a file. Trials and the patch are both made from these."""

from collections.abc import Iterable
from dataclasses import dataclass

from flakyfix.core.errors import UserError


@dataclass(frozen=True, order=True)
class Edit:
    """Replace the bytes `old`, found at `offset` of a file, with `new`."""

    path: str
    offset: int
    old: bytes
    new: bytes


def apply(source: bytes, edits: Iterable[Edit]) -> bytes:
    """Splice `edits` into one file. All other bytes stay as they are.

    Printing an edited libcst tree would not do: it changes bytes that nobody edited,
    such as form feeds and line endings that are a lone carriage return.
    """
    pieces: list[bytes] = []
    copied = 0
    for edit in sorted(edits):
        overlaps_previous = edit.offset < copied
        if overlaps_previous or not source.startswith(edit.old, edit.offset):
            old = edit.old.decode(errors="replace")
            raise UserError(
                "source-changed",
                f"{edit.path} no longer has {old!r} where it was found.",
                "The file changed meanwhile. Repeat the command.",
            )
        pieces += [source[copied : edit.offset], edit.new]
        copied = edit.offset + len(edit.old)
    pieces.append(source[copied:])
    return b"".join(pieces)
