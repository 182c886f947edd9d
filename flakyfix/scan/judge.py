"""Decides whether a number is a knob, from the places that it comes to."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from flakyfix.core.knobs import Kind, Number
from flakyfix.scan.facts import Flag, Scope, last_part
from flakyfix.scan.flow import Flow, Stop
from flakyfix.scan.names import (
    DRAWS,
    NEVER_CALLEES,
    SEEDING,
    SHAPING,
    TRAINING,
    Names,
    words,
)

_LEAST_LOOP = 5  # turns of a training loop that has no name
_LEAST_PLAIN_LOOP = (
    100  # the same, when nothing in the loop speaks of training or sampling
)
_LEAST_RENAMED = 30  # a count whose own name says nothing
_LEAST_VECTOR = 100  # a named count that only sizes flat arrays
_LEAST_TABLE = 1000  # a named count that only sizes a data set
_LEAST_DRAWS = 1000  # random numbers drawn at once, without a name
_MOST = 10**9  # more than this means "no limit"
_LOOP_WORDS = re.compile(
    r"epoch|step|iter(ation)?|itr?|episode|ep|gen(eration)?|trial|round|sweep|rep(eat)?"
)
_DATA_WORDS = re.compile("samp|points|data|obs|^[nm]$", re.IGNORECASE)
_SAMPLES = re.compile("sample|draw")
_DATA_MAKERS = re.compile("make_|data|^_?gen|^load")
_BOOKKEEPING = frozenset(
    {
        "append",
        "add",
        "str",
        "int",
        "float",
        "len",
        "format",
        "range",
        "print",
        "list",
        "write",
    }
)
_ROLES = {
    "compare": "it is compared with",
    "index": "it is an index",
    "slice": "it is a slice bound",
}


class Verdict(NamedTuple):
    kind: Kind | None
    name: str
    reason: str


def _no(reason: str, name: str = "") -> Verdict:
    return Verdict(None, name, reason)


class Judge:
    def __init__(self, flow: Flow, names: Names) -> None:
        self._flow = flow
        self._names = names

    def verdict(self, value: Number, start: Stop) -> tuple[Verdict, list[Stop]]:
        if objection := self._objection(value, start):
            return _no(objection, start.name), [start]
        stops = self._flow.follow(start)
        return self._weigh(value, stops), stops

    def _objection(self, value: Number, start: Stop) -> str:
        slot = start.slot
        meaning = self._names.meaning(start.name)
        if meaning.never:
            return (
                f"never-names lists {meaning.never}"
                if meaning.declared
                else f"its name says {meaning.never!r}"
            )
        if slot.flags & Flag.RAISES:
            return "an error or warning is expected there"
        if slot.flags & Flag.CHECKED:
            return "it is an expected value or a bound in an assertion"
        if slot.role in _ROLES:
            return _ROLES[slot.role]
        if slot.flags & Flag.ARITHMETIC:
            return "it is a part of a formula"
        if value <= 0 or (value == 1 and isinstance(value, int)) or value > _MOST:
            return "it is a switch or a limit, not an amount"
        if start.verb in NEVER_CALLEES and (
            slot.role == "keyword" or start.verb not in SHAPING
        ):
            return f"it is an argument of {start.verb}"
        return ""

    def _weigh(self, value: Number, stops: Sequence[Stop]) -> Verdict:
        start, *later = stops
        own = last_part(start.name)
        if any(is_seed(stop) for stop in stops):
            return _no("it is a seed", own)
        if any(
            stop.slot.role == "loop" and self._is_over_seeds(stop) for stop in stops
        ):
            return _no("it counts a loop over seeds", own)
        ends = [
            stop
            for stop in stops
            if stop.slot.role not in ("assignment", "default", "parametrize", "table")
        ]
        if ends and all(self._is_meant_to_fail(stop) for stop in ends):
            return _no("it is only used where an error or warning is expected", own)
        if (
            later
            and start.slot.role != "keyword"
            and all(stop.slot.flags & Flag.CHECKED for stop in later)
        ):
            return _no("it is only used as an expected value", own)
        refusal = _no(
            "nothing marks it as steps, samples, a rate, a batch size or chains", own
        )
        for stop in stops:
            if stop.slot.flags & (Flag.ARITHMETIC | Flag.CHECKED | Flag.RAISES):
                continue
            verdict = self._by_name(value, stop, stops)
            if not verdict or (
                not verdict.kind and self._names.meaning(stop.name).is_vague
            ):
                verdict = self._by_use(value, stop, stop is start) or verdict
            # A small number under a name of its own, such as `width = 4`, is not redefined by where it ends up.
            is_stretch = (
                stop is not start
                and own
                and not self._names.meaning(own).kind
                and value < _LEAST_RENAMED
            )
            if (
                verdict
                and verdict.kind
                and not (is_stretch and verdict.kind in ("work", "batch"))
            ):
                is_handle = (
                    start.slot.role in ("assignment", "default", "parametrize", "table")
                    and not start.is_nested
                )
                return verdict._replace(name=own if own and is_handle else verdict.name)
            if (
                verdict
                and stop is start
                and start.name
                and not self._names.meaning(start.name).is_vague
            ):
                return verdict
            refusal = verdict if verdict and not verdict.kind else refusal
        return refusal

    def _is_meant_to_fail(self, stop: Stop) -> bool:
        """Under `raises`, or an argument of an object that is only used there."""
        call = stop.call
        uses = _uses_of(stop.scope, call.target) if call and call.target else []
        return bool(stop.slot.flags & Flag.RAISES) or (
            bool(uses) and all(flags & Flag.RAISES for flags in uses)
        )

    def _by_name(
        self, value: Number, stop: Stop, stops: Sequence[Stop]
    ) -> Verdict | None:
        name = last_part(stop.name)
        meaning = self._names.meaning(name)
        is_shape = (
            "".join(words(name)) in ("sampleshape", "samplesize")
            and stop.slot.width == 1
        )
        if (
            not meaning.kind
            or (stop.is_nested and not is_shape)
            or stop.verb in NEVER_CALLEES
        ):
            return None
        if stop.slot.role == "return" and not stop.scope.fixture:
            return None
        if meaning.declared:
            return Verdict(meaning.kind, name, f"{meaning.kind}-names lists {name}")
        if meaning.kind == "rate":
            if isinstance(value, int) or value > 10:
                return _no("it is too large or too coarse for a rate", name)
        elif value != int(value):
            return _no("it is a share, not a count", name)
        elif value < meaning.least:
            return _no(f"a number named {name} counts from {meaning.least} up", name)
        elif meaning.kind == "work" and value < self._least_data(name, stops):
            return _no("it is the size of a small piece of data", name)
        return Verdict(meaning.kind, name, f"it is named {name}")

    def _least_data(self, name: str, stops: Sequence[Stop]) -> int:
        """Small data costs no time, and its size is more of a shape than a guess."""
        if "shape" in words(name) or (
            stops[0].verb == "sample"
            and stops[0].slot.role == "positional"
            and "sample" in name
        ):
            return _LEAST_VECTOR
        if not _DATA_WORDS.search(name) or any(
            stop.slot.role == "loop" and self._trains(stop) for stop in stops
        ):
            return 0
        arguments = [
            stop for stop in stops if stop.call and not stop.slot.flags & Flag.CHECKED
        ]
        makers = [stop for stop in arguments if _DATA_MAKERS.search(stop.verb)]
        if any(
            stop not in makers and self._names.meaning(stop.name).kind
            for stop in arguments
        ):
            return 0
        arrays = [
            stop for stop in arguments if stop.verb in DRAWS or stop.verb in SHAPING
        ]
        if makers or not all(map(self._is_flat, arrays)):
            return _LEAST_TABLE if name.lower() in ("n_samples", "n") else _LEAST_VECTOR
        return _LEAST_VECTOR if arrays else 0

    def _trains(self, stop: Stop) -> bool:
        return bool(self._loop_verdict(_LEAST_RENAMED, stop).kind)

    def _by_use(self, value: Number, stop: Stop, is_literal: bool) -> Verdict | None:
        if not isinstance(value, int):
            return None
        if stop.slot.role == "loop" and not stop.slot.path:
            return self._loop_verdict(value, stop)
        least = (
            _LEAST_VECTOR if stop.verb in ("split", "sample", "rvs") else _LEAST_DRAWS
        )
        if (
            value >= least
            and self.is_draw(stop)
            and (not is_literal or self._is_flat(stop))
        ):
            return Verdict(
                "work", "samples", f"it is the number of values that {stop.verb} draws"
            )
        return None

    def _is_over_seeds(self, loop: Stop) -> bool:
        variable = loop.slot.label
        uses = (
            self._flow.stop(loop.scope, slot)
            for slot in loop.scope.uses.get(variable, ())
        )
        return "seed" in variable.lower() or any(map(is_seed, uses))

    def _loop_verdict(self, value: int, stop: Stop) -> Verdict:
        scope, variable = stop.scope, stop.slot.label
        loop = scope.loops[stop.slot.call]
        uses = [self._flow.stop(scope, slot) for slot in scope.uses.get(variable, ())]
        verbs = [
            last_part(call.callee)
            for call in scope.calls[loop.first_call : loop.end_call]
        ]
        trains = any(not TRAINING.isdisjoint(words(verb)) for verb in verbs)
        draws = any(verb in DRAWS or verb == "gauss" for verb in verbs)
        only_samples = all(
            TRAINING.isdisjoint(words(verb)) or "sample" in verb for verb in verbs
        )
        is_named = any(_LOOP_WORDS.fullmatch(word) for word in words(variable))
        if is_named and (
            (trains and re.search("epoch|episode", variable)) or value >= _LEAST_LOOP
        ):
            unit = variable.strip("_").removeprefix("i_")
            name = f"{unit}s" if len(unit) > 3 else "iterations"
            return Verdict(
                "work", name, f"it counts the turns of a loop over {variable}"
            )
        indexes = any(use.slot.role == "index" for use in uses)
        is_busy = draws or (
            not indexes and any(verb not in _BOOKKEEPING for verb in verbs)
        )
        least = _LEAST_RENAMED if only_samples else _LEAST_LOOP
        if (trains and value >= least) or (is_busy and value >= _LEAST_PLAIN_LOOP):
            return Verdict(
                "work",
                "iterations",
                "it counts the turns of a loop that trains or samples",
            )
        return _no("its loop is short, or neither trains nor samples")

    def is_draw(self, stop: Stop) -> bool:
        """Whether the value is the first dimension of an array of random numbers."""
        call, slot = stop.call, stop.slot
        if (
            call
            and not any(slot.path)
            and slot.label in ("size", "shape")
            and _SAMPLES.search(call.target)
        ):
            return stop.verb not in SHAPING
        if (
            not call
            or any(slot.path)
            or (stop.verb not in DRAWS and stop.verb not in ("rvs", "sample", "split"))
        ):
            return False
        if slot.role == "keyword":
            return slot.label in ("size", "shape", "num")
        origin = self._flow.origin(stop.scope, call.callee)
        if origin.startswith("jax."):
            return slot.position == 1 if stop.verb == "split" else bool(slot.path)
        if stop.verb == "sample":
            return slot.position == call.positionals - 1 and not origin.startswith(
                "random."
            )
        return slot.position == DRAWS.get(stop.verb) and not origin.startswith(
            "random."
        )

    def _is_flat(self, stop: Stop) -> bool:
        call = stop.call
        return stop.slot.width < 2 and not (
            call and DRAWS.get(stop.verb) == 0 and call.positionals > 1
        )


def is_seed(stop: Stop) -> bool:
    if stop.slot.role == "positional" and stop.verb in SEEDING:
        return True
    parts = words(last_part(stop.name))
    return "seed" in parts or parts[-2:] == ("random", "state")


def _uses_of(scope: Scope, variable: str) -> list[int]:
    named = (
        slots
        for name, slots in scope.uses.items()
        if name == variable or name.startswith(f"{variable}.")
    )
    return [slot.flags for slots in named for slot in slots]
