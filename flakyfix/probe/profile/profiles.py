"""Sums sampled stacks up, by line of test code and by the calls that leave it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ..introspection import PROBE_PACKAGE
from ..protocol import SampledCall, SampledProfile
from .costs import Costs
from .sampling import Frame, Stack

# A call with this share says little, so the calls within it are listed too.
_NEARLY_ALL = 0.8
# Smaller shares are within the error of a few hundred samples.
_LEAST_SHARE = 0.02
_MAX_CALLS = 5
# Decorators and dispatchers, whose names tell a user nothing.
_WRAPPERS = frozenset(
    "wrapper wrapped wrap inner inner_f decorated decorator decorate_context "
    "_wrapped_call_impl _call_impl _use_grad cache_miss "
    "reraise_with_filtered_traceback".split()
)


class _Step(NamedTuple):
    name: str
    where: str


_Shares = dict[tuple[_Step, ...], float]  # by the calls that lead to the sampled code


def profile_of(seconds: Mapping[Stack, float], costs: Costs) -> SampledProfile:
    total = sum(seconds.values())
    lines: defaultdict[str, float] = defaultdict(float)
    shares: _Shares = defaultdict(float)
    for stack, spent in seconds.items():
        for where in {_where(frame) for frame in stack if frame.path}:
            lines[where] += spent / total
        shares[_steps(stack)] += spent / total
    return SampledProfile(
        calls=_top_calls(shares), lines=dict(lines), costs=costs.shares(total)
    )


def _where(frame: Frame) -> str:
    return f"{frame.path}:{frame.line}"


def _name(frame: Frame) -> str:
    function = getattr(frame.code, "co_qualname", frame.code.co_name)  # Python 3.11
    return f"{frame.module}.{function}"


def _steps(stack: Stack) -> tuple[_Step, ...]:
    """The calls outside test code. Without any, the function of test code itself."""
    steps = []
    caller = stack[0]
    for frame in stack:
        if frame.module.startswith(f"{PROBE_PACKAGE}.branches"):
            break  # what our tracer calls is no call of the test's
        if frame.path:
            caller = frame
        elif _is_worth_naming(frame):
            steps.append(_Step(_name(frame), _where(caller)))
    return tuple(steps) or (_Step(_name(caller), _where(caller)),)


def _is_worth_naming(frame: Frame) -> bool:
    name = frame.code.co_name
    is_anonymous = name.startswith("<")  # a lambda or a comprehension
    is_machinery = frame.module.startswith((f"{PROBE_PACKAGE}.", "importlib."))
    return not (is_anonymous or is_machinery or name in _WRAPPERS)


def _top_calls(shares: _Shares) -> list[SampledCall]:
    """Where one call takes nearly all: it, and the calls among which it divides."""
    calls = _calls_within((), shares)
    above: tuple[_Step, ...] = ()
    while calls and calls[0][1] >= _NEARLY_ALL:
        deeper = _calls_within((*above, calls[0][0]), shares)
        if not deeper:
            break
        above, calls = (*above, calls[0][0]), deeper
    if above:
        calls = [*_calls_within((), shares), *calls]
    calls.sort(key=lambda call: -call[1])
    return [
        SampledCall(name=step.name, where=step.where, share=share)
        for step, share in calls[:_MAX_CALLS]
    ]


def _calls_within(
    above: tuple[_Step, ...], shares: _Shares
) -> list[tuple[_Step, float]]:
    """The slowest first."""
    depth = len(above)
    totals: defaultdict[_Step, float] = defaultdict(float)
    for steps, share in shares.items():
        if len(steps) > depth and steps[:depth] == above:
            totals[steps[depth]] += share
    calls = [call for call in totals.items() if call[1] >= _LEAST_SHARE]
    return sorted(calls, key=lambda call: -call[1])
