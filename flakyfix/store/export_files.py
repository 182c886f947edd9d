"""Finds and reads exports. They come from CI, so nothing in them is taken on trust."""

import json
import os
import re
from pathlib import Path

from pydantic import ValidationError

from flakyfix.core.errors import UserError
from flakyfix.core.shards import Shard
from flakyfix.store.exports import FORMAT, Export

# A million confirming runs take 30 MB, and are read within seconds.
MAX_EXPORT_BYTES = 64_000_000
_NAMES = "shard-*-of-*.json"
_OPENING = re.compile(rb'\{"schema": \d+, "tool": "flakyfix", "call"')
_OPENING_BYTES = 100
_MOST_DIGITS = 20  # of a 64-bit number; a much larger one overflows when it is divided
_PROBLEM_CHARACTERS = 300  # an error may quote a whole file


def file_in(folder: Path, shard: Shard, call: str = "") -> Path:
    stem = f"shard-{shard.index}-of-{shard.count}-{call}".removesuffix("-")
    return folder / f"{stem}.json"


def files_in(folder: Path) -> list[Path]:
    """Also one level down, as CI puts each job's artifact in a folder of its own."""
    return sorted([*folder.glob(_NAMES), *folder.glob(f"*/{_NAMES}")])


def may_replace(file: Path) -> bool:
    """Whether the name is free, or holds an export of any format."""
    if not os.path.lexists(file):
        return True
    if file.is_symlink() or not file.is_file():
        return False
    with file.open("rb") as stream:
        return bool(_OPENING.match(stream.read(_OPENING_BYTES)))


def encode(export: Export) -> bytes:
    text = json.dumps(export.model_dump(by_alias=True), ensure_ascii=False)
    return text.encode(errors="replace")  # an error message may hold a lone surrogate


def read(file: Path) -> Export:
    """Raises `bad-export` if it is too large, of another format or invalid."""
    try:
        return _read(file)
    except ValidationError as error:
        first = error.errors()[0]
        place = "/".join(map(str, first["loc"]))
        raise bad_export(file, f"{first['msg']} at /{place}") from None
    except RecursionError:
        raise bad_export(file, "it is nested too deeply") from None
    except ValueError as error:
        raise bad_export(file, str(error)) from None


def bad_export(file: Path, problem: str) -> UserError:
    return UserError(
        "bad-export",
        f"Cannot use {file}: {problem[:_PROBLEM_CHARACTERS]}.",
        "Run that shard again with this version of flakyfix, or leave it out.",
    )


def _read(file: Path) -> Export:
    # A link could point at any file of this machine, and a pipe would block.
    if file.is_symlink() or not file.is_file():
        raise ValueError("it is not a plain file")
    if file.stat().st_size > MAX_EXPORT_BYTES:
        raise ValueError(f"it is larger than {MAX_EXPORT_BYTES:,} bytes")
    content = file.read_text(encoding="utf-8-sig")
    document = json.loads(content, parse_int=_small_integer)
    if not isinstance(document, dict) or "schema" not in document:
        raise ValueError("it is not an export")
    if document["schema"] != FORMAT:
        raise ValueError(f"its format is {document['schema']!r}, and not {FORMAT}")
    return Export.model_validate_json(content)


def _small_integer(digits: str) -> int:
    if len(digits) > _MOST_DIGITS:
        raise ValueError("a number is out of range")
    return int(digits)
