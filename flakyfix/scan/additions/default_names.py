"""Whether the name of a library's parameter suggests work, and how strongly."""

import re
from collections.abc import Sequence
from enum import Enum

from flakyfix.core.profiles import SeenDefault
from flakyfix.scan.names import Names, words

# Smaller values leave nothing to cut. Whole runs, such as chains, count from three.
_LEAST_COUNT = 3
_LEAST_SIZE = 5
# Flags, axes and modes are smaller. A name that says nothing counts from here.
_LEAST_UNNAMED = 100
_MOST_OF_A_LIMIT = 10**9  # a larger one stands for no limit at all
_SIZE_WORDS = frozenset(
    """
    n num nb number size length len width height depth points pts grid resolution bins
    cv folds splits components neighbors units layers hidden
    """.split()
)
# These set how the work is done or shown, or what is computed, and not how much.
_SETTING_WORDS = frozenset(
    """
    axis axes job jobs njobs workers threads processes procs cores cpus devices port
    cache buffer chunk chunks chunksize block batch bytes memory mb level verbosity
    precision flag flags mode code status version dpi fontsize linewidth indent min
    order degree start stop end ms seconds percent percentile random state key rng
    disp display print iprint refresh progress warn retries year class
    """.split()
)
_ITERATION_LIMIT = re.compile(r"max_?iter\w*")
_EVALUATION_LIMIT = re.compile(r"max_?(fun|n?fev|evals?)")


class Prior(Enum):
    """The value weighs a default's share of the time, when defaults are ranked."""

    COUNT = 1.0
    SIZE = 0.3
    UNNAMED = 0.1


def without_second_limits(defaults: Sequence[SeenDefault]) -> list[SeenDefault]:
    """Beside `max_iter`, `max_fun` is a safety net that nobody would tune."""
    if any(_ITERATION_LIMIT.fullmatch(each.name) for each in defaults):
        return [each for each in defaults if not _EVALUATION_LIMIT.fullmatch(each.name)]
    return list(defaults)


def prior_of(name: str, value: int, names: Names) -> Prior | None:
    """None for a default that is not to be overridden."""
    meaning = names.meaning(name)
    parts = words(name)
    is_setting = not _SETTING_WORDS.isdisjoint(parts) or name.startswith("_")
    if meaning.never or meaning.kind in ("rate", "batch") or value < _LEAST_COUNT:
        return None
    if value > _MOST_OF_A_LIMIT:
        return None
    is_count = meaning.kind is not None and not meaning.is_vague
    if is_count and (meaning.declared or not is_setting):
        return Prior.COUNT if value >= meaning.least else None
    if is_setting or value < _LEAST_SIZE:
        return None
    if meaning.is_vague or not _SIZE_WORDS.isdisjoint(parts):
        return Prior.SIZE
    return Prior.UNNAMED if value >= _LEAST_UNNAMED else None
