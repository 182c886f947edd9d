"""A pytest plugin that repeats each test on new seeds. It shares no code with flakyfix, so it can check flakyfix.

PYTHONPATH=tools pytest -p reseed --reseed 50 TEST
"""

import random
import sys

import pytest
from _pytest.runner import runtestprotocol

SEEDERS = {
    "random": ["seed"],
    "numpy.random": ["seed", "default_rng"],
    "torch": ["manual_seed"],
    "jax.random": ["key", "PRNGKey"],
}


def pytest_addoption(parser):
    parser.addoption("--reseed", type=int, default=1)


def _shifted(original, shift):
    def call(seed=None, *args, **kwargs):
        return original(seed + shift if type(seed) is int else seed, *args, **kwargs)

    return call


def pytest_runtest_protocol(item, nextitem):
    runs = item.config.getoption("--reseed")
    for run in range(runs):
        with pytest.MonkeyPatch.context() as patch:
            shift = random.SystemRandom().randrange(2**30)
            for module in filter(None, map(sys.modules.get, SEEDERS)):
                for name in SEEDERS[module.__name__]:
                    patch.setattr(module, name, _shifted(getattr(module, name), shift))
            runtestprotocol(item, nextitem=nextitem if run == runs - 1 else item.parent)
    return True
