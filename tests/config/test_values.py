"""Values whose reading depends on the platform."""

import sys

import pytest

from flakyfix.config.values import arguments


@pytest.mark.parametrize(("platform", "path"), [("win32", r"a\b"), ("linux", "ab")])
def test_a_backslash_escapes_only_where_it_is_no_separator(monkeypatch, platform, path):
    with monkeypatch.context() as patched:
        patched.setattr(sys, "platform", platform)
        found = arguments(r"""--ignore=a\b -k "x and #y" """)
    assert found == (f"--ignore={path}", "-k", "x and #y")
