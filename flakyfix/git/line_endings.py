"""Fitting a patch to the line endings of the files that it is applied to.

With `core.autocrlf` or an `eol` attribute, a file has CRLF in the checkout and LF in
the repository. A patch made from one form does not apply to the other.
"""

import re
from collections.abc import Callable
from io import BytesIO

from flakyfix.git.checkout import GitFailed

# No line inside a hunk can start like this, since each starts with a sign or a space.
_START_OF_FILE = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_HUNK_SIGNS = (b" ", b"+", b"-")


def apply_fitted(patch: bytes, apply: Callable[[bytes], object]) -> bytes:
    """Apply `patch`, with other line endings for the files that need them.

    `apply` must raise GitFailed and change nothing for a patch that does not apply.
    Returns the patch as it was applied.
    """
    try:
        apply(patch)
    except GitFailed:
        header, *files = _START_OF_FILE.split(patch)
        # A hunk in the header belongs to a patch that git did not make.
        if not files or b"\n@@" in header:
            raise
        return header + b"".join(_apply_to_one_file(each, apply) for each in files)
    return patch


def _apply_to_one_file(patch: bytes, apply: Callable[[bytes], object]) -> bytes:
    errors = []
    for variant in (patch, _with_ending(patch, b"\n"), _with_ending(patch, b"\r\n")):
        try:
            apply(variant)
        except GitFailed as error:
            errors.append(error)
        else:
            return variant
    raise errors[0]


def _with_ending(patch: bytes, ending: bytes) -> bytes:
    """One file's patch, with `ending` on each line that belongs to the file."""
    lines = BytesIO(patch).readlines()  # `splitlines` would also split at a lone CR
    converted = []
    in_hunk = False
    for line, following in zip(lines, [*lines[1:], b""], strict=True):
        in_hunk = in_hunk or line.startswith(b"@@")
        # Before "\ No newline at end of file", the ending is the patch's own.
        is_last_of_file = following.startswith(b"\\")
        if in_hunk and line.startswith(_HUNK_SIGNS) and not is_last_of_file:
            line = line.removesuffix(b"\n").removesuffix(b"\r") + ending
        converted.append(line)
    return b"".join(converted)
