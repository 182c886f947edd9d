"""What a name says about a number, from names.toml and the settings."""

import fnmatch
import re
import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from flakyfix.config.settings import Settings
from flakyfix.core.knobs import Kind
from flakyfix.scan.facts import last_part

Words = tuple[str, ...]

_TABLE = tomllib.loads(Path(__file__).with_name("names.toml").read_text("utf-8"))


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _kinds_by_word(section: dict[Kind, str]) -> dict[str, Kind]:
    return {word: kind for kind, text in section.items() for word in text.split()}


# names.toml explains each of these.
NEVER_CALLEES = _word_set(_TABLE["never"]["callees"])
SEEDING = _word_set(_TABLE["calls"]["seeding"])
SHAPING = _word_set(_TABLE["calls"]["shaping"])
TRAINING = _word_set(_TABLE["calls"]["training"])
EVOLVING = _word_set(_TABLE["calls"]["evolving"])
SIZE_WORDS = _word_set(_TABLE["candidates"]["sizes"])
INERT_CALLEES = _word_set(_TABLE["candidates"]["inert"])
ARRAYS: dict[str, list[int]] = _TABLE["candidates"]["arrays"]
DRAWS: dict[str, int] = _TABLE["draws"]
_COUNTING = _word_set(_TABLE["counting"])
_TRAILING = _word_set(_TABLE["trailing"])
_HEAVY = _word_set(_TABLE["heavy"]["words"])
_NEVER_WORDS = _word_set(_TABLE["never"]["words"])
_NEVER_NAMES = _word_set(_TABLE["never"]["names"])
_NEVER_CANDIDATE = _word_set(_TABLE["candidates"]["never"])
_UNLIKELY = _NEVER_WORDS.union(_TABLE["candidates"]["unlikely"].split()).difference(
    _TABLE["candidates"]["allowed"].split()
)
_UNITS = _kinds_by_word(_TABLE["units"])
_PHRASES = _kinds_by_word(_TABLE["phrases"])
_VAGUE: dict[str, int] = _TABLE["vague"]
_SIGNATURES: dict[str, str] = _TABLE["signatures"]

# Fewer steps or samples only check that the code runs, and leave nothing to save.
_MIN_WORK = 5
# The longest phrase has this many words, as in `mini_batch_size`.
_MAX_PHRASE_WORDS = 3
_TOLERANCE = re.compile(r".?tols?|tolerances?|thresh?(old)?|eps(ilon)?|delta|abs|rel")
_DURATION = re.compile(
    r"sleep|wait|pause|delay|timeout|duration|seconds?|secs?|time|deadline|interval"
)
# An `n` before a plural. Before a vowel, it rather starts a word such as `names`.
_GLUED_COUNT = re.compile(r"n[^aeiou]\w{2,}s")
_PREPOSITIONS = ("per", "for", "in", "to", "of")
# An acronym with its plural, a word with or without a capital, or digits.
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")


class Meaning(NamedTuple):
    """The kind of knob that a name suggests, if any."""

    kind: Kind | None = None
    least: int = 0  # it counts from this value up
    is_vague: bool = False  # the name often means something else
    never: str = ""  # the word that rules it out
    declared: bool = False  # by the settings


@cache
def words(name: str) -> Words:
    """The lower-case words of a name, whatever its case style."""
    return tuple(word.lower() for word in _WORD.findall(name))


@cache
def is_counted(name: str) -> bool:
    """`n`, `num_things` or `nthings`, whatever the things are."""
    parts = words(last_part(name))
    if parts and _GLUED_COUNT.fullmatch(parts[0]):
        return True
    return bool(parts) and parts[0] in _COUNTING and parts[0] not in ("max", "total")


def is_tolerance(name: str) -> bool:
    return any(_TOLERANCE.fullmatch(word) for word in words(last_part(name)))


def is_duration(name: str) -> bool:
    return any(_DURATION.fullmatch(word) for word in words(last_part(name)))


@cache
def never_candidate(name: str) -> bool:
    """Whether it names a seed, a tolerance, an expected result or the like."""
    parts = words(last_part(name))
    return "".join(parts) in _NEVER_NAMES or not _NEVER_CANDIDATE.isdisjoint(parts)


@cache
def unlikely_candidate(name: str) -> bool:
    """Whether the name is that of a model's parameter, a position or a setting."""
    parts = words(last_part(name))
    if is_counted(name) or (parts and parts[-1] in SIZE_WORDS and "min" not in parts):
        return False
    return not _UNLIKELY.isdisjoint(parts)


@cache
def known_parameters(callee: str) -> list[str]:
    """The positional parameters of a well-known library call."""
    patterns = [
        each for each in _SIGNATURES if fnmatch.fnmatchcase(f".{callee}", f"*.{each}")
    ]
    if not patterns:
        return []
    most_specific = max(patterns, key=len)
    return _SIGNATURES[most_specific].split()


class Names:
    """The meaning of names. The settings go before the built-in table."""

    def __init__(self, settings: Settings) -> None:
        self._declared: list[tuple[Words, Meaning]] = []
        for name in settings.never_names:
            never = "_".join(words(name))
            self._declare(name, Meaning(never=never, declared=True))
        by_kind: dict[Kind, tuple[str, ...]] = {
            "work": settings.work_names,
            "rate": settings.rate_names,
            "batch": settings.batch_names,
            "chains": settings.chains_names,
        }
        for kind, names in by_kind.items():
            for name in names:
                self._declare(name, Meaning(kind, declared=True))
        self.meaning = cache(self._meaning)

    def _declare(self, name: str, meaning: Meaning) -> None:
        if words(name):
            self._declared.append((words(name), meaning))

    def _meaning(self, name: str) -> Meaning:
        parts = words(last_part(name))
        for phrase, meaning in self._declared:
            if _contains(parts, phrase):
                return meaning
        if "".join(parts) in _NEVER_NAMES:
            return Meaning(never=name)
        for word in parts:
            if word in _NEVER_WORDS:
                return Meaning(never=word)
        is_fitted_attribute = name.endswith("_")  # scikit-learn's `n_iter_`
        if is_fitted_attribute or _is_minimum(parts):
            return Meaning()
        return _by_head_word(parts) or _by_first_word(parts) or _by_vague_word(parts)


def _contains(parts: Words, phrase: Words) -> bool:
    return any(parts[at : at + len(phrase)] == phrase for at in range(len(parts)))


def _is_minimum(parts: Words) -> bool:
    """`min_steps` is a condition, but `min_num_live_points` sets an amount of work."""
    return "min" in parts and _COUNTING.isdisjoint(parts[parts.index("min") :])


def _by_head_word(parts: Words) -> Meaning | None:
    """By the word that the others describe: `steps` in `max_train_steps_large`."""
    head = _without_qualifier(parts)
    is_count = not _COUNTING.isdisjoint(head) or "count" in head or "per" in parts
    while head:
        kind = _kind_of_phrase(head) or _kind_of_unit(head[-1], is_count)
        if kind == "work" and not any(word in "".join(parts) for word in _HEAVY):
            return Meaning(kind, _MIN_WORK)
        if kind is not None:
            return Meaning(kind)
        last = head[-1]
        may_trail = last in _TRAILING or last.isdigit() or len(last) == 1
        if not may_trail:
            break
        head = head[:-1]
    return None


def _without_qualifier(parts: Words) -> Words:
    """`steps` for `steps_per_epoch`, but `number steps` for `number_of_steps`."""
    for at, word in enumerate(parts):
        if at > 0 and word in _PREPOSITIONS:
            before, after = parts[:at], parts[at + 1 :]
            return before + after if _COUNTING.issuperset(before) else before
    return parts


def _kind_of_phrase(parts: Words) -> Kind | None:
    for length in range(_MAX_PHRASE_WORDS, 0, -1):
        phrase = "".join(parts[-length:])
        if phrase in _PHRASES:
            return _PHRASES[phrase]
    return None


def _kind_of_unit(word: str, is_count: bool) -> Kind | None:
    """A unit counts in the plural or after a counting word, which may be glued on."""
    prefixes = [prefix for prefix in _COUNTING if word.startswith(prefix)]
    for stem in (word, *map(word.removeprefix, prefixes)):
        singulars = (
            stem.removesuffix("s"),
            stem.removesuffix("es"),
            re.sub("ies$", "y", stem),
        )
        for singular in singulars:
            if singular in _UNITS and (is_count or singular != word):
                return _UNITS[singular]
    return None


def _by_first_word(parts: Words) -> Meaning | None:
    """`lr_actor`"""
    if parts[:1] == ("lr",) or parts[:2] == ("learning", "rate"):
        return Meaning("rate")
    return None


def _by_vague_word(parts: Words) -> Meaning:
    """`N`, `n2` or `num_points`"""
    rest = [word for word in parts if not word.isdigit()]
    if len(rest) > 1 and rest[0] in _COUNTING:
        rest = rest[1:]
    if len(rest) == 1 and rest[0] in _VAGUE:
        return Meaning("work", _VAGUE[rest[0]], is_vague=True)
    return Meaning()
