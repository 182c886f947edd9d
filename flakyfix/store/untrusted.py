"""Reads the files that come from other CI jobs, and takes nothing on trust."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from flakyfix.core.errors import UserError

_MOST_DIGITS = 20  # of a 64-bit number; a much larger one overflows when it is divided
_PROBLEM_CHARACTERS = 300  # an error may quote a whole file


@contextmanager
def blamed_on(file: Path, slug: str, remedy: str) -> Iterator[None]:
    """Turns whatever the block finds wrong with the file's content into one error."""
    try:
        yield
    except (ValueError, RecursionError, UserError) as error:
        raise UserError(slug, f"Cannot use {file}: {problem(error)}.", remedy) from None


def content_of(file: Path, limit: int) -> bytes:
    # A link could point at a file that holds a token, and a pipe would block.
    if file.is_symlink() or not file.is_file():
        raise ValueError("it is missing, or not a plain file")
    if file.stat().st_size > limit:
        raise ValueError(f"it is larger than {limit:,} bytes")
    return file.read_bytes()


def parsed(content: str | bytes) -> Any:
    """JSON, with no whole number that is too large to calculate with."""
    return json.loads(content, parse_int=_small_integer)


def problem(error: Exception) -> str:
    """The first thing that is wrong with a document, in one short phrase."""
    phrase = str(error)
    if isinstance(error, RecursionError):
        phrase = "it is nested too deeply"
    elif isinstance(error, UserError):
        phrase = error.message.rstrip(".")
    elif isinstance(error, ValidationError):
        first = error.errors()[0]
        phrase = f"{first['msg']} at /{'/'.join(map(str, first['loc']))}"
    return phrase[:_PROBLEM_CHARACTERS]


def _small_integer(digits: str) -> int:
    if len(digits) > _MOST_DIGITS:
        raise ValueError("a number is out of range")
    return int(digits)
