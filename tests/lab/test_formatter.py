"""The project's formatter lays out a changed statement, and nothing else."""

import sys

import pytest

from flakyfix.lab.formatter import laid_out

RUFF = {"pyproject.toml": "[tool.ruff]\nline-length = 40\n"}
SOURCE = "def test_it():\n    a  =  1\n    {}\n    b  =  2\n    fit(steps={})\n"
CALL = 'fit(model, data, "quietly")'
LONGER = 'fit(model, data, "quietly", max_iter=5)'


def result(root, settings, before, after, newline="\n"):
    for name, text in settings.items():
        (root / name).write_text(text)
    old, new = (
        SOURCE.format(*parts).replace("\n", newline).encode()
        for parts in ((before, 900), (after, 90))
    )
    return laid_out(sys.executable, root, "tests/test_a.py", old, new).decode()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_line_that_grew_too_long_is_wrapped(tmp_path, newline):
    before, after = (
        "result = fit(model, some_data)",
        "result = fit(model, some_data, n=5000)",
    )
    wrapped = "result = fit(\n        model, some_data, n=5000\n    )"
    expected = SOURCE.format(wrapped, 90).replace("\n", newline)
    assert result(tmp_path, RUFF, before, after, newline) == expected


@pytest.mark.parametrize(
    ("settings", "quote"),
    [
        ({}, '"'),
        (RUFF, "'"),  # the project does not format with it
        ({"ruff.toml": "line-length = 40\nexclude = ['tests']\n"}, '"'),
        ({"ruff.toml": "line-length = ]"}, '"'),
    ],
)
def test_otherwise_the_smallest_diff_stays(tmp_path, settings, quote):
    before, after = (call.replace('"', quote) for call in (CALL, LONGER))
    assert result(tmp_path, settings, before, after) == SOURCE.format(after, 90)
