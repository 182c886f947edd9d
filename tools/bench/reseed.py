"""A pytest plugin that repeats each test on new seeds.

It shares no code with flakyfix, so it can check flakyfix:

    PYTHONPATH=tools/bench pytest -p reseed --reseed 50 TEST

It shifts only integer seeds, and only where a function is called through its module.
"""

import random
import sys
from collections.abc import Callable
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

# By module, the functions whose first argument is a seed.
SEEDING_FUNCTIONS = {
    "random": ["seed"],
    "numpy.random": ["seed", "default_rng"],
    "torch": ["manual_seed"],
    "jax.random": ["key", "PRNGKey"],
}
# Leaves room for the test's own seed in the 31 bits that every library takes.
MAX_SHIFT = 2**30


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--reseed", type=int, default=1, help="runs of each test")


def pytest_runtest_protocol(item: pytest.Item, nextitem: Any) -> bool:
    runs = item.config.getoption("--reseed")
    # pytest keeps the fixtures that the next item shares. Naming the parent keeps all
    # but the test's own until its last run.
    successors: list[Any] = [item.parent] * (runs - 1) + [nextitem]
    shifts = random.Random(item.nodeid)  # the same with and without a patch
    for successor in successors:
        with pytest.MonkeyPatch.context() as patch:
            _shift_seeds(patch, shifts.randrange(MAX_SHIFT))
            runtestprotocol(item, nextitem=successor)
        if item.session.shouldfail:  # as under -x
            break
    return True


def _shift_seeds(patch: pytest.MonkeyPatch, shift: int) -> None:
    for module_name, functions in SEEDING_FUNCTIONS.items():
        module = sys.modules.get(module_name)
        if module is None:
            continue
        for name in functions:
            patch.setattr(module, name, _shifted(getattr(module, name), shift))
    if "numpy.random" in sys.modules:
        module = sys.modules["numpy.random"]
        patch.setattr(module, "RandomState", _shifted_class(module.RandomState, shift))


def _shifted_class(original: type, shift: int) -> type:
    """It makes instances of `original`, and takes those for its own."""

    class Maker(type):
        __call__ = staticmethod(_shifted(original, shift))

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, original)

    return Maker(original.__name__, (), {})


def _shifted(original: Callable[..., Any], shift: int) -> Callable[..., Any]:
    def call(seed: object = None, *args: Any, **kwargs: Any) -> Any:
        if type(seed) is int:
            seed += shift
        return original(seed, *args, **kwargs)

    return call
