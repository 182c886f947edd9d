"""Makes knobs of the defaults that calls into libraries leave alone."""

import ast
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from flakyfix.core.knobs import Knob
from flakyfix.core.profiles import Observation, Profile, SeenDefault
from flakyfix.core.source import lines_of
from flakyfix.core.syntax import last_name
from flakyfix.edits.buffer import EditedFile, Unclean
from flakyfix.edits.keyword import keyword_site
from flakyfix.scan.additions import default_checks
from flakyfix.scan.additions.default_names import Prior, prior_of, without_second_limits
from flakyfix.scan.additions.reached import ReachedCode
from flakyfix.scan.additions.shares import share_of
from flakyfix.scan.additions.unpacked import keys_of
from flakyfix.scan.facts import Scope
from flakyfix.scan.names import Names

# The search tries them in halves, so each doubling costs more runs of a slow test.
_MAX_KNOBS = 12
# A call that governs less of the time has no saving to offer.
_LEAST_SHARE = 0.05


class _Parameter(NamedTuple):
    """The calls of one scope that share a default change together.

    A test often compares two such calls, and would then compare unlike things.
    """

    scope: Scope
    name: str
    value: int


@dataclass
class _Offer:
    parameter: _Parameter
    calls: list[ast.Call]
    prior: Prior
    share: float


def default_knobs(
    code: ReachedCode, observation: Observation, names: Names
) -> list[Knob]:
    """The likeliest first."""
    offers = []
    for parameter, calls in _unset_defaults(code, observation).items():
        offer = _offer(code, parameter, calls, names, observation.profile)
        if offer is not None:
            offers.append(offer)
    offers.sort(key=lambda offer: -offer.prior.value * offer.share)
    del offers[_MAX_KNOBS:]

    knobs = []
    for offer in offers:
        with suppress(Unclean):
            knobs.append(_knob(code, offer))
    return knobs


def _unset_defaults(
    code: ReachedCode, observation: Observation
) -> dict[_Parameter, list[ast.Call]]:
    found = defaultdict(list)
    for seen in sorted(observation.calls, key=lambda seen: seen.span):
        path, line, *_ = seen.span
        scope = code.scope_at(path, line)
        if scope is None:
            continue
        file = code.file(path)
        call = file.calls.get(seen.span)
        if call is None or _expects_error(file, call):
            continue
        for default in without_second_limits(seen.defaults):
            if not _may_pass(file, call, default):
                found[_Parameter(scope, default.name, default.value)].append(call)
    return found


def _expects_error(file: EditedFile, call: ast.Call) -> bool:
    """Whether the call stands under `pytest.raises` or the like.

    One under `warns` does all its work, and still has to warn after a cut.
    """
    around: list[ast.AST] = []
    for node in file.ancestors(call):
        around.append(node)
        if isinstance(node, ast.With | ast.AsyncWith):
            around += [item.context_expr for item in node.items]
    calls = [node for node in around if isinstance(node, ast.Call)]
    return any("raises" in last_name(each).lower() for each in calls)


def _may_pass(file: EditedFile, call: ast.Call, default: SeenDefault) -> bool:
    """Other cases of the test may unpack other arguments than the one that was seen."""
    if default.position is not None:
        is_starred = any(isinstance(each, ast.Starred) for each in call.args)
        if is_starred or default.position < len(call.args):
            return True
    keys: set[str | None] = set()
    for keyword in call.keywords:
        keys.update([keyword.arg] if keyword.arg else keys_of(file, keyword.value))
    return default.name in keys or None in keys


def _offer(
    code: ReachedCode,
    parameter: _Parameter,
    calls: list[ast.Call],
    names: Names,
    profile: Profile,
) -> _Offer | None:
    scope, name, value = parameter
    prior = prior_of(name, value, names)
    if prior is None or default_checks.speaks_of_defaults(code, scope, name):
        return None
    if prior is not Prior.COUNT and not scope.is_function:
        return None  # it would change the data or model of a whole module
    file = code.file(scope.path)
    beside = code.scopes_beside(scope)
    for call in calls:
        if code.is_kept(scope, lines_of(call)):
            return None
        if default_checks.is_checked(beside, last_name(call), name, value):
            return None
    share = share_of(file, scope, calls, profile)
    return None if share < _LEAST_SHARE else _Offer(parameter, calls, prior, share)


def _knob(code: ReachedCode, offer: _Offer) -> Knob:
    scope, name, value = offer.parameter
    file = code.file(scope.path)
    sites = [keyword_site(file, call, name, value) for call in offer.calls]
    return Knob(
        tuple(sites),
        name,
        "work",
        value,
        code.reach.tests_of(scope),
        form="default",
        peers=default_checks.values_passed(scope, name),
        is_candidate=True,
        is_size=offer.prior is not Prior.COUNT,
    )
