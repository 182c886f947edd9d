"""Projects whose tests are large on purpose, each with a bug that needs that size.

No name or comment in them says so. A sleep stands for the work.
"""

from dataclasses import dataclass, replace

from grammar.generate import LIBRARY

TEST = "test_model.py::test_main"

_LIBRARY = """\
import time

import numpy as np


def total(values):
    time.sleep(len(values) * {seconds!r})
{body}
"""
_ONE_INPUT = """\
import numpy as np

import numerics


def test_main():
    n_samples = {size}
    values = np.random.default_rng(3).integers(1, 3, n_samples)
    assert numerics.total(values) == values.sum()
"""
_FRESH_INPUTS = """\
import numpy as np

import numerics


def test_main():
    rng = np.random.default_rng(3)
    n_trials = {size}
    for _ in range(n_trials):
        values = rng.integers(0, 800, 1)
        assert numerics.total(values) == values.sum()
"""
_FIXED_POSITIONS = """\
import numpy as np

import numerics


def test_main():
    n_samples = {size}
    values = np.ones(n_samples, int)
    values[7000:7200] = 5
    assert numerics.total(values) == values.sum()
"""
_SECONDS = 0.1  # of an original
_GROWTH, _SIZES = 1000, 7  # Round steps keep a size round, and keep its remainder.


@dataclass(frozen=True)
class SizedProject:
    kind: str
    size: int
    body: tuple[str, ...]  # the lines of the library's function
    bug: tuple[str, str]  # some text in them, and what breaks it
    test: str = _ONE_INPUT
    needs_its_size: bool = True

    def files(self) -> dict[str, str]:
        body = "\n".join(f"    {line}" for line in self.body)
        return {
            "pytest.ini": "[pytest]\n",
            LIBRARY: _LIBRARY.format(seconds=_SECONDS / self.size, body=body),
            "test_model.py": self.test.format(size=self.size),
        }

    def broken_library(self) -> str:
        return self.files()[LIBRARY].replace(*self.bug)


SIZED = (
    # Its bug shows at any size, so it should be cut.
    SizedProject(
        "size does not matter",
        10000,
        ("return values.sum()",),
        ("values.sum", "values[1:].sum"),
        needs_its_size=False,
    ),
    SizedProject(
        "blocks, counted",
        10000,
        (
            "blocks = -(-len(values) // 4096)",
            "padded = np.pad(values, (0, blocks * 4096 - len(values)))",
            "return padded.reshape(blocks, -1).sum(axis=1).sum()",
        ),
        ("sum(axis=1)", "sum(axis=1)[:1]"),
    ),
    SizedProject(
        "blocks, by their starts",
        10000,
        (
            "starts = np.arange(0, len(values), 4096)",
            "return np.add.reduceat(values, starts).sum()",
        ),
        ("starts).sum", "starts)[:1].sum"),
    ),
    SizedProject(
        "short last batch, apart",
        12250,
        (
            "whole = len(values) // 100 * 100",
            "sums = values[:whole].reshape(-1, 100).sum(axis=1)",
            "return sums.sum() + values[whole:].sum()",
        ),
        (" + values[whole:].sum()", ""),
    ),
    SizedProject(
        "short last batch, in a loop",
        12250,
        (
            "result = 0",
            "for start in range(0, len(values), 100):",
            "    result += values[start : start + 100].sum()",
            "return result",
        ),
        ("len(values), 100", "len(values) - 99, 100"),
    ),
    SizedProject(
        "wide accumulator, as a keyword",
        50000,
        ("return values.sum(dtype=np.int64)",),
        ("int64", "int16"),
    ),
    SizedProject(
        "wide accumulator, as a conversion",
        50000,
        ("wide = values.astype(np.int64)", "return np.cumsum(wide, out=wide)[-1]"),
        ("int64", "int16"),
    ),
    SizedProject(
        "fresh inputs",
        3000,
        ("return values.sum()",),
        ("values.sum()", "values[values != 256].sum()"),
        _FRESH_INPUTS,
    ),
    SizedProject(
        "positions that the test uses",
        10000,
        ("return values.sum()",),
        ("values.sum", "values[:5000].sum"),
        _FIXED_POSITIONS,
    ),
)


def draw(number: int) -> SizedProject:
    """Each kind in turn, and a little larger each time round."""
    rounds, index = divmod(number, len(SIZED))
    return replace(SIZED[index], size=SIZED[index].size + _GROWTH * (rounds % _SIZES))
