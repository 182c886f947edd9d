"""Names, finds, writes and reads the files of exports."""

import json
import os
import re
from functools import partial
from pathlib import Path

from flakyfix.core.shards import Shard
from flakyfix.store import untrusted
from flakyfix.store.exports import FORMAT, Export

# A million confirming runs take 30 MB, and are read within seconds.
MAX_EXPORT_BYTES = 64_000_000
_NAMES = "shard-*-of-*.json"
_OPENING = re.compile(rb'\{"schema": \d+, "tool": "flakyfix", "call"')
_OPENING_BYTES = 100
_REMEDY = "Run that shard again with this version of flakyfix, or leave it out."

blamed_on = partial(untrusted.blamed_on, slug="bad-export", remedy=_REMEDY)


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
    with blamed_on(file):
        content = untrusted.content_of(file, MAX_EXPORT_BYTES).decode("utf-8-sig")
        document = untrusted.parsed(content)
        if not isinstance(document, dict) or "schema" not in document:
            raise ValueError("it is not an export")
        if document["schema"] != FORMAT:
            raise ValueError(f"its format is {document['schema']!r}, and not {FORMAT}")
        return Export.model_validate_json(content)
