"""The hook's quick list of numbers agrees with the full scan."""

from pathlib import Path

import pytest
from projects import FIXTURES

from flakyfix.config.settings import Settings
from flakyfix.scan import scan
from flakyfix.scan.preview import Preview

FORMS = """
STEPS: int = 15_000
@pytest.mark.parametrize("draws, rate", [(2 * 1000, 0.1), pytest.param(10**4, 1 / 8)])
class TestFit:
    n_iter, dim = int(5e6), -3
    def test_a(self, draws, rate, epochs=1 << 5, *, trials=float(40)):
        config["max_steps"] = 7 // 2 + 100 - 1
        fit(STEPS, {"lr": 1e-3}, samples=int(2 * 1e3), flag=True, big=9**99 * 0)
        main(["--max-epoch", "10", "-n", str(20), "steps=30"], "run --lr=0.5 --n 40")
        for _ in range(0x40):
            step()
"""
SOURCES = {path.name: path.read_bytes() for path in FIXTURES.glob("*/tests/*.py")}
SOURCES["test_forms.py"] = FORMS.encode()


@pytest.mark.parametrize("name", sorted(SOURCES))
def test_both_see_the_same_numbers(tmp_path: Path, name: str) -> None:
    result = scan(tmp_path, [], Settings(), replaced={name: SOURCES[name]})
    scanned = sorted((each.line, each.value) for each in result.decisions())
    listed = Preview(name, SOURCES[name]).numbers_apart_from(Preview(name, b""))
    assert scanned
    assert sorted((each.line, each.value) for each in listed) == scanned
