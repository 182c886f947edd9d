"""The generated traps are what they claim to be."""

import pytest
from grammar.traps import TRAPS, draw


@pytest.mark.parametrize("number", range(len(TRAPS)), ids=[t.kind for t in TRAPS])
def test_the_original_is_sound_and_a_plain_cut_is_not(number, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    trap = draw(number + number % 4 * len(TRAPS))
    project = trap.create(tmp_path / "original")
    assert not trap.breaches(project)

    project = trap.create(tmp_path / "cut")
    test = project.root / "test_model.py"
    test.write_text(test.read_text().replace(*map(trap.filled, trap.plain_cut)))
    assert bool(trap.breaches(project)) != trap.has_safe_cut
