"""Numbers that only the model or optimiser around them explains."""

import re
from collections.abc import Sequence

from flakyfix.core.knobs import Number
from flakyfix.scan.facts import Role, last_part
from flakyfix.scan.link.flow import Use
from flakyfix.scan.names import DRAWS, EVOLVING, is_counted, words

# A smaller population leaves nothing to cut.
_MIN_POPULATION = 5
# The rate comes first, or after the parameters to optimise.
_LAST_RATE_POSITION = 1

# For names in lower case and without separators.
_OPTIMISER = re.compile(
    r".*(sgd|adam(w|ax)?|adagrad|adadelta|rmsprop|momentum|gradientdescent)"
    r"(optimi[sz]er)?"
)
# What an optimiser's rate is called where no table of names knows it. `params` is the
# name of that position in torch, which other libraries with an `optim` do not share.
_RATE_NAMES = ("", "params", "alpha", "eta", "rate", "step")
_POPULATION_NAMES = ("mu", "lambda", "lam", "lmbda", "lambd")


def is_learning_rate(value: Number, use: Use) -> bool:
    """`Adam(0.01)` or `SGD(params, 0.01)`"""
    slot = use.slot
    if not isinstance(value, float) or value >= 1 or use.is_nested:
        return False
    if slot.role is not Role.POSITIONAL or slot.position > _LAST_RATE_POSITION:
        return False
    if use.name not in _RATE_NAMES or not _OPTIMISER.fullmatch(
        "".join(words(use.verb))
    ):
        return False
    return slot.position == 0 or not _may_start_with_rate(use)


def is_population(value: int, use: Use, uses: Sequence[Use]) -> bool:
    """`MU` and `LAMBDA` of an evolution strategy, and not a mean or a Poisson rate."""
    if value < _MIN_POPULATION or use.is_nested:
        return False
    if use.verb == "population" and use.name in ("", "n", "size"):
        return True
    if "".join(words(last_part(use.name))) not in _POPULATION_NAMES:
        return False
    if any(each.verb in DRAWS and each.name != "size" for each in uses):
        return False
    scopes = {each.scope for each in uses}
    callees = (call.callee for scope in scopes for call in scope.calls)
    return any(not EVOLVING.isdisjoint(words(callee)) for callee in callees)


def may_be_prior_strength(use: Use) -> bool:
    """`prior_samples=50` or `BetaPrior(n_samples=50)`: as if from so many samples."""
    if "prior" in words(last_part(use.name)):
        return not is_counted(use.name)
    is_class = use.verb[:1].isupper()
    return is_class and words(use.verb)[-1:] == ("prior",)


def _may_start_with_rate(use: Use) -> bool:
    """`SGD(0.01, 0.9)` or `SGD(lr, 0.9)`, whose second number is no rate."""
    scope, call = use.scope, use.slot.call
    slots = [slot for _, slot in scope.numbers]
    for name, uses in scope.uses.items():
        if not {"lr", "rate", "step", "stepsize"}.isdisjoint(words(name)):
            slots += uses
    return any(
        slot.role is Role.POSITIONAL and (slot.call, slot.position) == (call, 0)
        for slot in slots
    )
