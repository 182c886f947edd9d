"""Which other calls would still use a default that a change overrides."""

from types import SimpleNamespace

import pytest

from flakyfix.scan.default_users import default_users

SOURCE = b"def test_it():\n    check(lib.fit(data), other())\n"


def others_in(source, further=()):
    """Beside the call of `fit` in `SOURCE`, which gets the keyword `steps`."""
    site = SimpleNamespace(path="test_a.py", line=2, offset=SOURCE.index(b"),"))
    knob = SimpleNamespace(sites=[site], name="steps", **vars(site))
    files = {"test_a.py": SOURCE, "test_b.py": f"def test_b(): {source}".encode()}
    return set(default_users(knob, further, files, files.__getitem__))


def test_the_function_that_fills_the_default_in_counts_too():
    assert others_in("inner(x, y)", ["inner"]) == {("test_b.py", "test_b")}


@pytest.mark.parametrize("source", ["fit(x)", "other.fit()", "fit(x, rate=1)"])
def test_a_call_without_the_keyword_uses_the_default(source):
    assert others_in(source) == {("test_b.py", "test_b")}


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
