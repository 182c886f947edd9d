"""Reads the whole numbers of a data file, each with its keys and its place."""

import json
import tomllib
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from flakyfix.edits.data_file import NUMBER, DataSite

# Larger files, and longer lists, hold records and not settings.
_MAX_BYTES = 50_000
_MAX_ITEMS = 4
_FIRST_TAG = 7_391_846_205_000_000  # no file has such numbers of its own


class Entry(NamedTuple):
    keys: tuple[str, ...]  # from the outermost
    site: DataSite


def entries(path: str, content: bytes) -> list[Entry]:
    """Nothing for a file that does not parse.

    The parsers of JSON and TOML give no positions. So each number is replaced by a tag
    of its own, which is then looked for in the parsed document.
    """
    if len(content) > _MAX_BYTES:
        return []
    sites: dict[str, DataSite] = {}
    tagged, copied = b"", 0
    try:
        for index, found in enumerate(NUMBER.finditer(content)):
            tag = str(_FIRST_TAG + index)
            sites[tag] = _site(path, content, *found.span("digits"))
            tagged += content[copied : found.start("digits")] + tag.encode()
            copied = found.end("digits")
        document = _parse(path, (tagged + content[copied:]).decode("utf-8-sig"))
        values = list(_values(document, (), set()))
    except (ValueError, RecursionError, yaml.YAMLError):
        return []
    return [Entry(keys, sites.pop(tag)) for keys, tag in values if tag in sites]


def _site(path: str, content: bytes, start: int, end: int) -> DataSite:
    before = content[:end].splitlines()
    text = content[start:end].decode()
    column = len(before[-1].decode()) - len(text) + 1
    return DataSite(path, len(before), column, start, text, int(text))


def _parse(path: str, text: str) -> object:
    if path.endswith(".json"):
        return json.loads(text)
    if path.endswith(".toml"):
        return tomllib.loads(text)
    # This loader makes only strings, lists and dicts, whatever tags the file has.
    return list(yaml.load_all(text, yaml.BaseLoader))


def _values(
    node: object, keys: tuple[str, ...], seen: set[int]
) -> Iterator[tuple[tuple[str, ...], str]]:
    """`seen` keeps the aliases of YAML from being walked again and again."""
    if not isinstance(node, dict | list):
        yield keys, str(node)
    elif id(node) not in seen:
        seen.add(id(node))
        if isinstance(node, dict):
            for key, value in node.items():
                yield from _values(value, (*keys, str(key)), seen)
        elif len(node) <= _MAX_ITEMS:
            for item in node:
                yield from _values(item, keys, seen)
