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
    """Splice `edits` into one file. All other bytes stay as they are."""
    pieces: list[bytes] = []
    done = 0
    # Of insertions at one offset, only one can open an argument list; it has no leading comma and goes first.
    for edit in sorted(
        edits,
        key=lambda edit: (edit.offset, edit.old, edit.new.startswith(b","), edit.new),
    ):
        end = edit.offset + len(edit.old)
        if (
            not done <= edit.offset <= end <= len(source)
            or source[edit.offset : end] != edit.old
        ):
            raise UserError(
                "source-changed",
                f"{edit.path} no longer has {edit.old.decode(errors='replace')!r} where it was found.",
                "The file changed meanwhile. Repeat the command.",
            )
        follows_insertion = bool(pieces) and done == edit.offset and not edit.old
        separator = (
            b", " if follows_insertion and not edit.new.startswith(b",") else b""
        )
        pieces += [source[done : edit.offset], separator, edit.new]
        done = end
    return b"".join([*pieces, source[done:]])
