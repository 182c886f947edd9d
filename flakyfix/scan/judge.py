"""Decides whether a number is a knob, from the places that it comes to."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from flakyfix.model import Kind, Number
from flakyfix.scan.facts import Flag, Scope, last_part
from flakyfix.scan.flow import Flow, Stop
from flakyfix.scan.names import DRAWS, NEVER_CALLEES, SEEDING, SHAPING, TRAINING, Names, words

_LEAST_LOOP = 5  # turns of a training loop that has no name
_LEAST_PLAIN_LOOP = 100  # the same, when nothing in the loop speaks of training or sampling
_LEAST_DATA = 100  # a named count that only sizes data
_LEAST_DRAWS = 1000  # random numbers drawn at once, without a name
_MOST = 10**9  # more than this means "no limit"
_LOOP_WORDS = re.compile(r"epoch|step|iter(ation)?|itr?|episode|ep|gen(eration)?|trial|round|sweep|rep(eat)?")
_ROLES = {"compare": "it is compared with", "index": "it is an index", "slice": "it is a slice bound"}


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
            return f"never-names lists {meaning.never}" if meaning.declared else f"its name says {meaning.never!r}"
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
        if start.verb in NEVER_CALLEES and (slot.role == "keyword" or start.verb not in SHAPING):
            return f"it is an argument of {start.verb}"
        return ""

    def _weigh(self, value: Number, stops: Sequence[Stop]) -> Verdict:
        start, *later = stops
        own = last_part(start.name)
        if any(is_seed(stop) for stop in stops):
            return _no("it is a seed", own)
        ends = [stop for stop in stops if stop.slot.role not in ("assignment", "default", "parametrize", "table")]
        if ends and all(self._is_meant_to_fail(stop) for stop in ends):
            return _no("it is only used where an error or warning is expected", own)
        if later and start.slot.role != "keyword" and all(stop.slot.flags & Flag.CHECKED for stop in later):
            return _no("it is only used as an expected value", own)
        refusal = _no("nothing marks it as steps, samples, a rate, a batch size or chains", own)
        for stop in stops:
            if stop.slot.flags & (Flag.ARITHMETIC | Flag.CHECKED | Flag.RAISES):
                continue
            verdict = self._by_name(value, stop, stops) or self._by_use(value, stop, stop is start)
            if verdict and verdict.kind:
                is_handle = start.slot.role in ("assignment", "default", "parametrize", "table") and not start.is_nested
                return verdict._replace(name=own if own and is_handle else verdict.name)
            if verdict and stop is start and start.name and self._names.meaning(start.name).least == 0:
                return verdict
            refusal = verdict or refusal
        return refusal

    def _is_meant_to_fail(self, stop: Stop) -> bool:
        """Under `raises`, or an argument of an object that is only used there."""
        call = stop.call
        uses = _uses_of(stop.scope, call.target) if call and call.target else []
        return bool(stop.slot.flags & Flag.RAISES) or (bool(uses) and all(flags & Flag.RAISES for flags in uses))

    def _by_name(self, value: Number, stop: Stop, stops: Sequence[Stop]) -> Verdict | None:
        name = last_part(stop.name)
        meaning = self._names.meaning(name)
        is_shape = "".join(words(name)) in ("sampleshape", "samplesize") and stop.slot.width == 1
        if not meaning.kind or (stop.is_nested and not is_shape) or stop.verb in NEVER_CALLEES:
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
            return _no(f"{name} is a vague name, which counts from {meaning.least} up", name)
        elif value < _LEAST_DATA and self._only_sizes_data(name, stops):
            return _no("it is the size of a small piece of data", name)
        return Verdict(meaning.kind, name, f"it is named {name}")

    def _only_sizes_data(self, name: str, stops: Sequence[Stop]) -> bool:
        works = [stop for stop in stops if stop.slot.role == "loop" and self._loop_verdict(_LEAST_LOOP, stop).kind]
        arguments = [stop for stop in stops if stop.call and not stop.slot.flags & Flag.CHECKED]
        named = [stop for stop in arguments if self._names.meaning(stop.name).kind and not stop.is_nested]
        if works or "shape" in words(name):
            return not works
        makers = [stop for stop in named if re.search("make|gen|data|load|create|random", stop.verb, re.IGNORECASE)]
        return bool(arguments) and len(makers) == len(named) and (not named or "samples" in words(name))

    def _by_use(self, value: Number, stop: Stop, is_literal: bool) -> Verdict | None:
        if not isinstance(value, int):
            return None
        if stop.slot.role == "loop" and not stop.slot.path:
            return self._loop_verdict(value, stop)
        if value >= _LEAST_DRAWS and self.is_draw(stop) and (not is_literal or self._is_flat(stop)):
            return Verdict("work", "samples", f"it is the number of values that {stop.verb} draws")
        return None

    def _loop_verdict(self, value: int, stop: Stop) -> Verdict:
        scope, variable = stop.scope, stop.slot.label
        loop = scope.loops[stop.slot.call]
        uses = [self._flow.stop(scope, slot) for slot in scope.uses.get(variable, ())]
        if "seed" in variable.lower() or any(map(is_seed, uses)):
            return _no("it is a loop over seeds")
        verbs = [last_part(call.callee) for call in scope.calls[loop.first_call : loop.end_call]]
        trains = any(not TRAINING.isdisjoint(words(verb)) for verb in verbs)
        draws = any(verb in DRAWS or verb == "gauss" for verb in verbs)
        is_named = any(_LOOP_WORDS.fullmatch(word) for word in words(variable))
        if is_named and (trains or value >= _LEAST_LOOP):
            return Verdict("work", f"{variable.strip('_')}s", f"it counts the turns of a loop over {variable}")
        indexes = any(use.slot.role == "index" for use in uses)
        is_busy = draws or (not indexes and any(verb not in _BOOKKEEPING for verb in verbs))
        if (trains and value >= _LEAST_LOOP) or (is_busy and value >= _LEAST_PLAIN_LOOP):
            return Verdict("work", "iterations", "it counts the turns of a loop that trains or samples")
        return _no("its loop is short, or neither trains nor samples")

    def is_draw(self, stop: Stop) -> bool:
        """Whether the value is the first dimension of an array of random numbers."""
        call, slot = stop.call, stop.slot
        if not call or any(slot.path) or (stop.verb not in DRAWS and stop.verb not in ("rvs", "sample", "split")):
            return False
        if slot.role == "keyword":
            return slot.label in ("size", "shape", "num")
        origin = self._flow.origin(stop.scope, call.callee)
        if origin.startswith("jax."):
            return slot.position == 1 if stop.verb == "split" else bool(slot.path)
        if stop.verb == "sample":
            return slot.position == call.positionals - 1 and not origin.startswith("random.")
        return slot.position == DRAWS.get(stop.verb) and not origin.startswith("random.")

    def _is_flat(self, stop: Stop) -> bool:
        call = stop.call
        return stop.slot.width < 2 and not (call and DRAWS.get(stop.verb) == 0 and call.positionals > 1)


_BOOKKEEPING = frozenset({"append", "add", "str", "int", "float", "len", "format", "range", "print", "list", "write"})


def is_seed(stop: Stop) -> bool:
    if stop.slot.role == "positional" and stop.verb in SEEDING:
        return True
    parts = words(last_part(stop.name))
    return "seed" in parts or parts[-2:] == ("random", "state")


def _uses_of(scope: Scope, variable: str) -> list[int]:
    named = (slots for name, slots in scope.uses.items() if name == variable or name.startswith(f"{variable}."))
    return [slot.flags for slots in named for slot in slots]
