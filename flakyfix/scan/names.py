"""What a name says about a number, from names.toml and the settings."""

import fnmatch
import re
import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from flakyfix.config.settings import Settings
from flakyfix.core.knobs import Kind

_TABLE = tomllib.loads(
    Path(__file__).with_name("names.toml").read_text(encoding="utf-8")
)
_COUNTING = frozenset(_TABLE["counting"].split())
_TRAILING = frozenset(_TABLE["trailing"].split())
_UNITS: dict[str, Kind] = {
    word: kind for kind, text in _TABLE["units"].items() for word in text.split()
}
_PHRASES: dict[str, Kind] = {
    word: kind for kind, text in _TABLE["phrases"].items() for word in text.split()
}
_NEVER_WORDS, _NEVER_NAMES, NEVER_CALLEES = (
    frozenset(text.split()) for text in _TABLE["never"].values()
)
SEEDING, SHAPING, TRAINING = (
    frozenset(text.split()) for text in _TABLE["calls"].values()
)
DRAWS: dict[str, int] = _TABLE["draws"]
_HEAVY = _TABLE["heavy"]["words"].split()
_LEAST_WORK = 5
_PREPOSITIONS = ("per", "for", "in", "to", "of")


class Meaning(NamedTuple):
    kind: Kind | None = None
    least: int = 0  # it counts from this value up
    is_vague: bool = False
    never: str = ""  # the word that rules it out
    declared: bool = False  # by the settings


@cache
def words(name: str) -> tuple[str, ...]:
    return tuple(
        word.lower()
        for word in re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+", name)
    )


@cache
def known_parameters(callee: str) -> list[str]:
    """The positional parameters of a well-known library call."""
    matching = [
        key
        for key in _TABLE["signatures"]
        if fnmatch.fnmatchcase(f".{callee}", f"*.{key}")
    ]
    names: str = _TABLE["signatures"][max(matching, key=len)] if matching else ""
    return names.split()


class Names:
    def __init__(self, settings: Settings) -> None:
        declared: dict[Kind | None, tuple[str, ...]] = {
            None: settings.never_names,
            "work": settings.work_names,
            "rate": settings.rate_names,
            "batch": settings.batch_names,
            "chains": settings.chains_names,
        }
        self._declared = [
            (kind, words(name))
            for kind, names in declared.items()
            for name in names
            if words(name)
        ]
        self.meaning = cache(self._meaning)

    def _meaning(self, name: str) -> Meaning:
        parts = words(name.rpartition(".")[2])
        for kind, phrase in self._declared:
            if any(parts[at : at + len(phrase)] == phrase for at in range(len(parts))):
                return Meaning(
                    kind, never="" if kind else "_".join(phrase), declared=True
                )
        joined = "".join(parts)
        if joined in _NEVER_NAMES or joined == "randomstate":
            return Meaning(never=name)
        if never := next((word for word in parts if word in _NEVER_WORDS), ""):
            return Meaning(never=never)
        is_floor = "min" in parts and _COUNTING.isdisjoint(parts[parts.index("min") :])
        if is_floor or name.endswith("_"):  # a floor, or a fitted attribute
            return Meaning()
        cut = next(
            (at for at, word in enumerate(parts) if word in _PREPOSITIONS and at),
            len(parts),
        )
        head = (
            parts[:cut]
            if not _COUNTING.issuperset(parts[:cut])
            else (*parts[:cut], *parts[cut + 1 :])
        )
        is_counted = not _COUNTING.isdisjoint(head) or "count" in head or "per" in parts
        while head:
            if kind := _kind(head, is_counted):
                is_light = kind == "work" and not any(word in joined for word in _HEAVY)
                return Meaning(kind, _LEAST_WORK if is_light else 0)
            if (
                head[-1] not in _TRAILING
                and not head[-1].isdigit()
                and len(head[-1]) > 1
            ):
                break
            head = head[:-1]
        if parts[:1] == ("lr",) or parts[:2] == ("learning", "rate"):  # lr_actor
            return Meaning("rate")
        rest = [word for word in parts if not word.isdigit()]
        rest = rest[1:] if len(rest) == 2 and rest[0] in _COUNTING else rest
        least = _TABLE["vague"].get(rest[0]) if len(rest) == 1 else None
        return Meaning("work", least, is_vague=True) if least else Meaning()


def _kind(parts: tuple[str, ...], is_counted: bool) -> Kind | None:
    for length in (3, 2, 1):
        if kind := _PHRASES.get("".join(parts[-length:])):
            return kind
    last = parts[-1]
    glued = [
        last.removeprefix(prefix) for prefix in _COUNTING if last.startswith(prefix)
    ]
    for word in (last, *glued):
        for singular in (
            word.removesuffix("s"),
            word.removesuffix("es"),
            re.sub("ies$", "y", word),
        ):
            if singular in _UNITS and (is_counted or singular != last):
                return _UNITS[singular]
    return None
