"""Which other calls would still use a default that a change overrides."""

from types import SimpleNamespace

import pytest

from flakyfix.scan.default_users import calls_with_default

SOURCE = b"def test_it():\n    check(lib.fit(data), other())\n"


def others_in(source):
    """Beside the call of `fit` in `SOURCE`, which gets the keyword `steps`."""
    site = SimpleNamespace(path="test_a.py", line=2, offset=SOURCE.index(b"),"))
    knob = SimpleNamespace(sites=[site], name="steps", **vars(site))
    files = {"test_a.py": SOURCE, "test_b.py": source.encode()}
    own, alike = calls_with_default(knob, files, files.__getitem__)
    assert own == {("test_a.py", 2, 10)}
    return alike - own


@pytest.mark.parametrize("source", ["fit(x)", "other.fit()", "fit(x, rate=1)"])
def test_a_call_without_the_keyword_uses_the_default(source):
    assert others_in(source) == {("test_b.py", 1, 0)}


@pytest.mark.parametrize(
    "source",
    [
        "fit(x, steps=5)",
        "fit(x, 5)",
        "fit(x, **options)",
        "fit(*arguments)",
        "refit(x)",
        "check(1, 2), other()",
        "fit(x",
    ],
)
def test_no_other_call_is_known_to(source):
    assert others_in(source) == set()
