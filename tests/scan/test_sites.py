"""Knobs with several sites, and sites of a kind that the scanner has never heard of."""

import importlib
import json
from pathlib import Path

import pytest

from flakyfix import edits as kinds
from flakyfix.core.edits import apply
from flakyfix.core.knobs import Knob, edits_for
from flakyfix.edits.keyword import KeywordSite
from flakyfix.edits.literal import LiteralSite
from flakyfix.edits.numbers_only import verify_edits
from flakyfix.scan import knob_json

SOURCE = b"assert len(fit(rows, steps=1_000)) == 10**3 == len(refit())\n"
NEW_KIND = """
from dataclasses import dataclass
from flakyfix.core.edits import Edit
from flakyfix.core.sites import Site

@dataclass(frozen=True)
class FirstRows(Site):
    brackets: tuple[str, str]

    def edits(self, value):
        text = f":{value}".join(self.brackets)
        return (Edit(self.path, self.offset, b"", text.encode()),)
"""


def test_every_site_changes_and_survives_the_cache(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / "first_rows.py").write_text(NEW_KIND)
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path)])
    new_kind = importlib.import_module("flakyfix.edits.first_rows")
    places = (
        LiteralSite("a.py", 1, 1, SOURCE.index(b"1_000"), "1_000", 1000),
        LiteralSite("a.py", 1, 1, SOURCE.index(b"10**3"), "10**3", 1000),
        KeywordSite("a.py", 1, 1, SOURCE.rindex(b"))"), "1000", 1000, "steps="),
        new_kind.FirstRows("a.py", 1, 1, SOURCE.index(b","), "", 1000, ("[", "]")),
    )
    knob = Knob(places, "steps", "work", 1000, peers=((("a.py", 0), 5),))

    stored = json.dumps(knob_json.to_json(knob))
    assert knob_json.from_json(json.loads(stored)) == knob
    edits = edits_for({knob: 100})
    verify_edits(SOURCE, edits)
    assert apply(SOURCE, edits) == (
        b"assert len(fit(rows[:100], steps=100)) == 10**2 == len(refit(steps=100))\n"
    )
