"""The check of our own edits, before they go into a patch."""

import pytest

from flakyfix.core.edits import Edit
from flakyfix.core.errors import UnintendedEdit
from flakyfix.edits.numbers_only import verify_edits


def edit(source: bytes, marked: str, new: str) -> Edit:
    """`marked` is the text before the edit, a `|`, and the text to replace."""
    before, old = marked.encode().split(b"|")
    offset = source.index(before + old) + len(before)
    return Edit("test_a.py", offset, old, new.encode())


@pytest.mark.parametrize(
    ("source", "marked", "meant", "wrong"),
    [
        (b"fit(steps=4000)\n", "=|4000", "300", "n"),
        (b"fit(steps=(10**4))\r", "=(|10**4", "3000", "3000, 1"),
        (b"\xef\xbb\xbf\fn = int(5e6)\r\n", "= |int(5e6)", "int(3e2)", "3  # 5"),
        (b"x = a / 4000\n", "/ |4000", "10**3", "2 * 1000"),
        (b"run('go --n 10 --lr=1e-3')\n", "=|1e-3", "2e-2", "1 --fast"),
        (b"run(['--n', '10'])\n", " '|10", "5", "5', '6"),
        (b"train()\n", "(|", "lr=0.2, steps=5", "lr=0.2steps=5"),
        (b"train(\n    (a),  # b\n)\n", "(a)|", ", steps=5", ", 5"),
        (b"train(a  # b\n)\n", "(a|", ", steps=5", "+ 1, steps=5"),
        (b"train(a, **more)\n", "(a|", ", steps=5, lr=0.2", ", 5"),
        (b"train(rows)\n", "rows|", "[:50]", "_50"),
    ],
)
def test_only_the_intended_change_is_accepted(
    source: bytes, marked: str, meant: str, wrong: str
) -> None:
    verify_edits(source, [edit(source, marked, meant)])
    with pytest.raises(UnintendedEdit, match=r"test_a\.py"):
        verify_edits(source, [edit(source, marked, wrong)])


@pytest.mark.parametrize("marked", ["# |4000", "x|4000"])
def test_digits_that_are_not_a_whole_number_are_refused(marked: str) -> None:
    source = b"fit(x4000, steps=4000)  # 4000\n"
    with pytest.raises(UnintendedEdit):
        verify_edits(source, [edit(source, marked, "30")])
