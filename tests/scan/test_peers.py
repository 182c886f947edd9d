"""The values that share a column with a knob."""

from pathlib import Path

import pytest

from flakyfix.config.settings import Settings
from flakyfix.scan import scan

TEST = "\ndef test_a(steps, dim): fit(steps, dim)\n"


@pytest.mark.parametrize(
    ("code", "peers"),
    [
        ("@parametrize('steps', [1, 500, pytest.param(900, id='a')])", [1, 900]),
        ("@parametrize('steps,dim', [(500, 7), pytest.param(9, 8), (2 * n, 6)])", [9]),
        ("@parametrize('steps,dim', product([500, 900], [7, 8]))", [900]),
        ("@parametrize('dim', [7, 8])\n@parametrize('steps', [500])", []),
        ("@parametrize('dim', [{'steps': 500, 'd': 7}, dict(d=8, steps=9)])", [9]),
        ("@parametrize('dim', [Run(steps=500, d=7), Run(steps=9, d=8)])", [9]),
        ("ROWS = [(500, 7), (900, 8)]\n@parametrize('steps,dim', ROWS)", [900]),
        ("FEW, MANY = 500, 900\n@parametrize('steps', [1, FEW, MANY])", [900, 1]),
        ("pytestmark = [parametrize('dim', [Run(steps=500), Run(steps=9)])]", [9]),
        (
            "@fixture(params=[500, 900])\ndef steps(request): return request.param",
            [900],
        ),
        ("@parameterized.parameters((500, 7), (900, 8))", [900]),
        ("@parameterized.product(steps=[500, 900], dim=[7, 8])", [900]),
        ("def test_b():\n    stages = [Run(steps=500), Run(steps=9)]", []),
    ],
)
def test_peers(tmp_path: Path, code: str, peers: list[int]) -> None:
    source = (code + TEST).encode()
    result = scan(tmp_path, [], Settings(), replaced={"test_a.py": source})
    [knob] = [knob for knob in result.knobs if knob.value == 500]
    assert [value for _, value in knob.peers] == peers
    for (path, offset), value in knob.peers:
        assert path == "test_a.py"
        assert source.startswith(b"%d" % value, offset)
