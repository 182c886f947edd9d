"""Digests of asserted values, which show whether two runs really differ.

A digest must be the same for one seed in any process and worktree. So whatever looks
like an address, a path or a time is left out, and no order counts that hashing decides.
"""

from __future__ import annotations

import numbers
import re
import zlib
from typing import Any

from . import operands

# Of a container or a text, only so much is looked at: this runs in every assertion.
_ITEMS_SEEN = 1000
_LEVELS_SEEN = 4
_CHARACTERS_SEEN = 10_000
_ELEMENTS_SEEN = 100_000
# Larger integers are addresses, hashes or nanoseconds more often than results.
_LARGEST_INTEGER = 2**40
# Seconds since 1970, from 2001 to 2096.
_TIMESTAMPS = (1e9, 4e9)
_UNSTABLE_TEXT = re.compile(
    r"0x[0-9a-f]+"  # an address
    r"|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"  # a UUID
    r"|(?<![\w.])([a-z]:\\|/)[^\s'\"]+"  # an absolute path
    r"|\b(tmp|pytest-)\w+"  # a temporary name
    r"|\d+:\d\d(:\d\d)?(\.\d+)?|\d{4}-\d\d-\d\d"  # a time or a date
    r"|[\d.]+ ?(s|ms|us|sec|seconds|it/s)\b"  # a duration
    r"|\{'[^{}:]*\}",  # a printed set of strings
    re.IGNORECASE,
)


def digest(value: Any, levels: int = _LEVELS_SEEN) -> int:
    """Zero for a value that tells nothing."""
    if isinstance(value, numbers.Number):
        return _of_number(value)
    if isinstance(value, str):
        text = _UNSTABLE_TEXT.sub("", value[:_CHARACTERS_SEEN])
        return zlib.crc32(text.encode(errors="replace"))
    if isinstance(value, (bytes, bytearray)):
        return digest(value[:_CHARACTERS_SEEN].decode("latin-1"))
    if operands.is_array(value):
        return _of_array(value)
    if not levels:
        return 0
    if isinstance(value, dict):
        return _of_unordered(value.items(), levels)
    if isinstance(value, (set, frozenset)):
        return _of_unordered(value, levels)
    if isinstance(value, (list, tuple)):
        # A list of strings is often made from a set.
        if all(isinstance(item, str) for item in value):
            return _of_unordered(value, levels)
        digests = [digest(item, levels - 1) for item in value[:_ITEMS_SEEN]]
        return zlib.crc32(repr(digests).encode())
    return 0


def _of_number(number: Any) -> int:
    if isinstance(number, numbers.Integral):
        if abs(int(number)) > _LARGEST_INTEGER:
            return 0
        return zlib.crc32(b"%d" % int(number))
    number = complex(number)
    if _TIMESTAMPS[0] < number.real < _TIMESTAMPS[1]:
        return 0
    # The last digits of a sum depend on the alignment of its operands in memory.
    return zlib.crc32(b"%.8g %.8g" % (number.real, number.imag))


def _of_array(value: Any) -> int:
    try:
        array = operands.as_array(value).ravel()
    except Exception:  # it holds text, or it is being traced by a compiler
        return 0
    sample = array[:: 1 + array.size // _ELEMENTS_SEEN]
    # Single precision drops the last digits, as for a number.
    return zlib.crc32(sample.astype("complex64").tobytes())


def _of_unordered(items: Any, levels: int) -> int:
    if len(items) > _ITEMS_SEEN:
        return len(items)  # which ones come first may depend on hashing
    digests = [digest(item, levels - 1) for item in items]
    return zlib.crc32(repr(sorted(digests)).encode())
