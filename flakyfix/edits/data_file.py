"""A whole number in a JSON, TOML or YAML file. Only its digits change."""

import re
from dataclasses import dataclass

from flakyfix.core.edits import Edit
from flakyfix.core.sites import Number, Site
from flakyfix.edits.spelling import respelled

SUFFIXES = (".json", ".toml", ".yaml", ".yml")
# All that follows a key, in any of these formats. Only a parser can rule out a string.
NUMBER = re.compile(
    rb"""(?:=|"\s*:|:\s)\s*(?P<digits>[1-9][\d_]{0,15})(?=[ \t]*(?:[,}#\r\n]|\Z))"""
)


@dataclass(frozen=True)
class DataSite(Site):
    def edits(self, value: Number) -> tuple[Edit, ...]:
        return respelled(self, value)


def without_numbers(content: bytes) -> bytes:
    return NUMBER.sub(
        lambda found: found[0].removesuffix(found["digits"]) + b"1", content
    )
