"""Decides whether a number is a knob, and of which kind, from the places it goes to."""

import re
from collections.abc import Sequence

from flakyfix.core.knobs import Number
from flakyfix.scan.facts import BINDING_ROLES, Flag, Role, Scope, Slot, last_part
from flakyfix.scan.link.flow import Flow, Use
from flakyfix.scan.names import DRAWS, NEVER_CALLEES, SHAPING, Meaning, Names, words
from flakyfix.scan.rules import exclusions, loops, models
from flakyfix.scan.rules.randomness import SAMPLERS, is_draw_size, is_flat
from flakyfix.scan.rules.records import Classification, rejected

# No optimiser takes a greater rate, so such a number only shares the name.
MAX_RATE = 10
# A smaller number with a name of its own, such as `width = 4`, means what that name
# says, even if it ends up as a count.
_MIN_RENAMED = 30
# Small data costs no time, and its size is more of a shape than a guess. Data counts
# as large from this many values or samples...
_MIN_VECTOR = 100
# ...or from this many rows, for which tests use 100 or 500 as a matter of course.
_MIN_ROWS = 1000
# Plain random numbers are so cheap that fewer than this are just data.
_MIN_DRAWS = 1000

_DATA_WORDS = re.compile("samp|points|data|obs|^[nm]$", re.IGNORECASE)
_DATA_MAKERS = re.compile("make_|data|^_?gen|^load")
_UNMARKED = "nothing marks it as steps, samples, a rate, a batch size or chains"


class Classifier:
    """Tries the exclusions, and then each use of the value, the nearest first."""

    def __init__(self, flow: Flow, names: Names) -> None:
        self._flow = flow
        self._names = names

    def classify(
        self, value: Number, scope: Scope, slot: Slot
    ) -> tuple[Classification, list[Use]]:
        """What a number is, and the uses that were looked at, its own place first."""
        written = self._flow.use(scope, slot)
        reason = exclusions.by_place(value, written, self._names)
        if reason:
            return rejected(reason, written.name), [written]
        uses = self._flow.follow(written)
        reason = exclusions.by_uses(uses, self._flow)
        if reason:
            return rejected(reason, last_part(written.name)), uses
        return self._by_nearest_use(value, uses), uses

    def _by_nearest_use(self, value: Number, uses: Sequence[Use]) -> Classification:
        written = uses[0]
        own_name = last_part(written.name)
        if written.slot.holder and not self._names.meaning(own_name).kind:
            own_name = ""  # a key such as "ppo" says whose number it is, and not what
        meaning = self._names.meaning(own_name)
        has_clear_name = own_name and not meaning.is_vague
        keeps_meaning = own_name and not meaning.kind and value < _MIN_RENAMED

        fallback = rejected(_UNMARKED, own_name)
        for use in uses:
            if use.has(Flag.ARITHMETIC | Flag.CHECKED | Flag.RAISES):
                continue
            result = self._by_one_use(value, use, uses)
            if result is None:
                continue
            if result.kind is None:
                if use is written and has_clear_name:
                    return result
                fallback = result
                continue
            if (
                use is not written
                and keeps_meaning
                and result.kind in ("work", "batch")
            ):
                continue
            # People know a number by the variable that holds it.
            if (
                own_name
                and written.slot.role in BINDING_ROLES
                and not written.is_nested
            ):
                return result._replace(name=own_name)
            return result
        return fallback

    def _by_one_use(
        self, value: Number, use: Use, uses: Sequence[Use]
    ) -> Classification | None:
        """None if this use says nothing about the number."""
        by_name = self._by_name(value, use, uses)
        if by_name is not None:
            is_final = by_name.kind or not self._names.meaning(use.name).is_vague
            if is_final:
                return by_name
        return self._by_effect(value, use, uses) or by_name

    def _by_name(
        self, value: Number, use: Use, uses: Sequence[Use]
    ) -> Classification | None:
        name = last_part(use.name)
        meaning = self._names.meaning(name)
        if meaning.kind is None or use.verb in NEVER_CALLEES:
            return None
        if use.is_nested and not _is_sample_shape(name, use.slot):
            return None
        # Only a fixture is named for the value that it returns.
        if use.slot.role is Role.RETURN and not use.scope.fixture:
            return None
        if meaning.declared:
            reason = f"{meaning.kind}-names lists {name}"
            return Classification(meaning.kind, name, reason)
        if meaning.kind == "work" and models.may_be_prior_strength(use):
            return rejected("it may be the strength of a prior", name)
        misfit = self._misfit(value, name, meaning, uses)
        if misfit:
            return rejected(misfit, name)
        return Classification(meaning.kind, name, f"it is named {name}")

    def _misfit(
        self, value: Number, name: str, meaning: Meaning, uses: Sequence[Use]
    ) -> str:
        """Why the value cannot be what its name suggests; empty if it can."""
        if meaning.kind == "rate":
            if isinstance(value, int) or value > MAX_RATE:
                return "it is too large or too coarse for a rate"
            return ""
        if value != int(value):
            return "it is a share, not a count"
        if value < meaning.least:
            return f"a number named {name} counts from {meaning.least} up"
        if meaning.kind == "work" and value < self._min_data_size(name, uses):
            return "it is the size of a small piece of data"
        return ""

    def _min_data_size(self, name: str, uses: Sequence[Use]) -> int:
        """From where up the number is work, if all that it does is to size data."""
        written = uses[0]
        is_sampled = written.verb == "sample" and written.slot.role is Role.POSITIONAL
        if "shape" in words(name) or (is_sampled and "sample" in name):
            return _MIN_VECTOR
        if not _DATA_WORDS.search(name) or any(map(loops.trains_or_samples, uses)):
            return 0

        makes_data_set = False
        arrays = []
        for use in uses:
            if use.call is None or use.has(Flag.CHECKED):
                continue
            if _DATA_MAKERS.search(use.verb):
                makes_data_set = True
            elif self._names.meaning(use.name).kind:
                return 0  # some other call takes it as a count
            if use.verb in DRAWS or use.verb in SHAPING:
                arrays.append(use)

        has_rows = makes_data_set or not all(map(is_flat, arrays))
        if has_rows and name.lower() in ("n_samples", "n"):
            return _MIN_ROWS
        if has_rows or arrays:
            return _MIN_VECTOR
        return 0

    def _by_effect(
        self, value: Number, use: Use, uses: Sequence[Use]
    ) -> Classification | None:
        """Whatever its name, a number is work if it counts a loop or random draws."""
        if models.is_learning_rate(value, use):
            reason = f"it is the first number that {use.verb} takes"
            return Classification("rate", "learning_rate", reason)
        if not isinstance(value, int):
            return None
        if models.is_population(value, use, uses):
            reason = "it is the size of a population that evolves"
            return Classification("work", last_part(use.name), reason)
        if use.slot.role is Role.LOOP and not use.slot.path:
            return loops.classify_count(value, use)
        least = _MIN_VECTOR if use.verb in SAMPLERS else _MIN_DRAWS
        if value < least or not is_draw_size(use, self._flow.program):
            return None
        if use is uses[0] and not is_flat(use):
            return None  # other arrays probably have to match its shape
        reason = f"it is the number of values that {use.verb} draws"
        return Classification("work", "samples", reason)


def _is_sample_shape(name: str, slot: Slot) -> bool:
    """`sample_shape=(2000,)`, whose only item is a count."""
    return slot.width == 1 and "".join(words(name)) in ("sampleshape", "samplesize")
