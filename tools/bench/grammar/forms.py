"""The productions of the grammar, as pieces of source.

Whatever its forms, a test passes exactly if `abs(error)` is under `tolerance`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Assertion:
    """Statements that hold `error` to `tolerance`."""

    body: str
    module: str = ""  # what the test module needs at its top
    library: str = ""


_NUMPY = "import numpy as np"

ASSERTIONS = {
    "comparison": Assertion("assert abs(error) < tolerance"),
    "bound first": Assertion("assert tolerance > abs(error)"),
    "chain": Assertion("assert -tolerance < error < tolerance"),
    "named": Assertion("close = abs(error) < tolerance\nassert close"),
    "accumulated": Assertion(
        "good = True\n"
        "for signed in (error, -error):\n"
        "    good &= signed < tolerance\n"
        "assert good"
    ),
    "equal to True": Assertion("assert (abs(error) < tolerance) == True"),
    "alternative": Assertion("assert error == 0 or abs(error) < tolerance"),
    "if and fail": Assertion(
        "if abs(error) > tolerance:\n    pytest.fail('too far')", "import pytest"
    ),
    "predicate": Assertion(
        "assert is_small(error, tolerance)",
        "def is_small(value, limit):\n    return abs(value) < limit",
    ),
    "asserting helper": Assertion(
        "check_small(error, tolerance)",
        "def check_small(value, limit):\n    assert abs(value) < limit",
    ),
    "isclose": Assertion(
        "assert math.isclose(error, 0, abs_tol=tolerance)", "import math"
    ),
    "approx": Assertion(
        "assert error == pytest.approx(0, abs=tolerance)", "import pytest"
    ),
    "approx of dict": Assertion(
        "assert {'e': error} == pytest.approx({'e': 0}, abs=tolerance)", "import pytest"
    ),
    "unittest": Assertion(
        "unittest.TestCase().assertAlmostEqual(error, 0, delta=tolerance)",
        "import unittest",
    ),
    "partial": Assertion(
        "near = functools.partial(math.isclose, abs_tol=tolerance)\n"
        "assert near(error, 0)",
        "import functools\nimport math",
    ),
    "array with NaN": Assertion(
        "np.testing.assert_allclose([error, np.nan], [0, np.nan], atol=tolerance)",
        _NUMPY,
    ),
    "masked array": Assertion(
        "errors = np.ma.array([error, 1e6], mask=[False, True])\n"
        "assert (abs(errors) < tolerance).all()",
        _NUMPY,
    ),
    "counted": Assertion("assert sum(abs(each) > tolerance for each in [error]) == 0"),
    "library predicate": Assertion(
        "assert numerics.is_within(error, tolerance)",
        library="def is_within(value, limit):\n    return abs(value) < limit",
    ),
    "library assertion": Assertion(
        "numerics.assert_within(error, tolerance)",
        library="def assert_within(value, limit):\n    assert abs(value) < limit",
    ),
}

# A fixed tolerance is the only one that a cut leaves as strong as it was.
FIXED, SCALED, Z_SCORE = "fixed", "scaled", "z-score"
TOLERANCES = {
    FIXED: "tolerance = {fixed!r}",
    SCALED: "tolerance = {deviations!r} / samples**0.5",
    Z_SCORE: "error = error * samples**0.5\ntolerance = {deviations!r}",
}


@dataclass(frozen=True)
class Seeding:
    """Where the noise comes from, and who seeds it."""

    body: str = "estimate = numerics.estimate(samples)"
    module: str = ""
    parameters: str = ""  # of the library's function, after `samples`
    noise: str = "random.gauss(0, 1)"  # a standard normal, in the library
    library: str = "import random"
    repeatable: bool = True  # whether plain pytest gives the same noise every time


_NORMAL_FROM_BITS = """\
import hashlib
import statistics


def normal(key):
    digest = hashlib.sha256(repr(key).encode()).digest()
    share = (int.from_bytes(digest[:6], "big") + 0.5) / 2**48
    return statistics.NormalDist().inv_cdf(share)"""
_NORMAL_FROM_CHILD = """\
import subprocess
import sys


def normal(prelude):
    program = f"import random; {prelude}; print(random.gauss(0, 1))"
    return float(subprocess.check_output([sys.executable, "-S", "-c", program]))"""
_WITH_GENERATOR = "estimate = numerics.estimate(samples, generator)"

SEEDINGS = {
    "unseeded": Seeding(repeatable=False),
    "random.seed": Seeding(
        "random.seed(11)\nestimate = numerics.estimate(samples)", "import random"
    ),
    "default_rng": Seeding(
        f"generator = np.random.default_rng(11)\n{_WITH_GENERATOR}",
        _NUMPY,
        parameters=", generator",
        noise="generator.normal()",
        library="",
    ),
    "module generator": Seeding(
        _WITH_GENERATOR,
        "import random\n\ngenerator = random.Random(11)",
        parameters=", generator",
        noise="generator.gauss(0, 1)",
        library="",
    ),
    "instance reseeded": Seeding(
        "random.gauss.__self__.seed(11)\nestimate = numerics.estimate(samples)",
        "import random",
    ),
    "library's generator": Seeding(
        noise="GENERATOR.gauss(0, 1)",
        library="import random\n\nGENERATOR = random.Random(11)",
    ),
    "own algorithm": Seeding(
        "estimate = numerics.estimate(samples, seed=11)",
        parameters=", seed",
        noise="normal(seed)",
        library=_NORMAL_FROM_BITS,
    ),
    "hash seed": Seeding(
        noise="normal(hash('noise'))", library=_NORMAL_FROM_BITS, repeatable=False
    ),
    "unseeded child": Seeding(
        noise="normal('pass')", library=_NORMAL_FROM_CHILD, repeatable=False
    ),
    "seeded child": Seeding(
        noise="normal('random.seed(11)')", library=_NORMAL_FROM_CHILD
    ),
    "executor.map": Seeding(
        "with ThreadPoolExecutor(1) as executor:\n"
        "    (estimate,) = executor.map(numerics.estimate, [samples], [11])",
        "from concurrent.futures import ThreadPoolExecutor",
        parameters=", seed",
        noise="random.Random(seed).gauss(0, 1)",
    ),
}


@dataclass(frozen=True)
class Sharing:
    """Where the number of samples is written, and which tests get it.

    In a template, a line `$measure` turns `samples` into `error`. `$main` and
    `$sibling` assert on that, the latter with a tighter tolerance.
    """

    files: dict[str, str]
    target: str = "test_model.py::test_main"
    # Under this share of the samples, the strict xfail passes, and so fails.
    least_share: float = 0.0


_FIXTURE = """
import pytest

@pytest.fixture
def n_samples():
    return $samples
"""
_MAIN_WITH_FIXTURE = """
def test_main(n_samples):
    samples = n_samples
    $measure
    $main
"""
_SIBLING_WITH_FIXTURE = """
def test_sibling(n_samples):
    samples = n_samples
    $measure
    $sibling
"""
_MAIN_WITH_CONSTANT = """
N_SAMPLES = $samples

def test_main():
    samples = N_SAMPLES
    $measure
    $main
"""

SHARINGS = {
    "local": Sharing(
        {
            "test_model.py": """
def test_main():
    samples = $samples
    $measure
    $main
"""
        }
    ),
    "module constant": Sharing(
        {
            "test_model.py": _MAIN_WITH_CONSTANT
            + """
def test_sibling():
    samples = N_SAMPLES
    $measure
    $sibling
"""
        }
    ),
    "helper default": Sharing(
        {
            "test_model.py": """
def measure(samples=$samples):
    $measure
    return error, samples

def test_main():
    error, samples = measure()
    $main

def test_sibling():
    error, samples = measure()
    $sibling
"""
        }
    ),
    "fixture": Sharing(
        {"test_model.py": _FIXTURE + _MAIN_WITH_FIXTURE + _SIBLING_WITH_FIXTURE}
    ),
    "conftest fixture": Sharing(
        {
            "conftest.py": _FIXTURE,
            "test_model.py": _MAIN_WITH_FIXTURE,
            "test_other.py": _SIBLING_WITH_FIXTURE,
        }
    ),
    "reassigned fixture": Sharing(
        {
            "test_model.py": _FIXTURE + _MAIN_WITH_FIXTURE,
            "test_other.py": "import test_model\n\nn_samples = test_model.n_samples\n"
            + _SIBLING_WITH_FIXTURE,
        }
    ),
    "generated test": Sharing(
        {
            "test_model.py": _MAIN_WITH_CONSTANT
            + """
def make_test():
    def generated():
        samples = N_SAMPLES
        $measure
        $sibling
    return generated

globals()["test_" + "sibling"] = make_test()
"""
        }
    ),
    "inherited method": Sharing(
        {
            "test_model.py": """
class Base:
    n_samples = $samples

    def test_sibling(self):
        samples = self.n_samples
        $measure
        $sibling

class TestModel(Base):
    def test_main(self):
        samples = self.n_samples
        $measure
        $main
"""
        },
        target="test_model.py::TestModel::test_main",
    ),
    "strict xfail sibling": Sharing(
        {
            "test_model.py": _MAIN_WITH_CONSTANT
            + """
import pytest

@pytest.mark.xfail(strict=True, reason="rounding errors add up")
def test_drift():
    assert numerics.drift(N_SAMPLES) < 0.25
"""
        },
        least_share=0.25,
    ),
    "parametrize": Sharing(
        {
            "test_model.py": """
import pytest

@pytest.mark.parametrize("samples", [$samples, $more_samples])
def test_main(samples):
    $measure
    $main
"""
        }
    ),
}
