"""Spelling new numbers, and splicing them into a file."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scanning import scan

from flakyfix.core.edits import Edit, apply
from flakyfix.core.errors import UserError
from flakyfix.core.knobs import Knob, Number, edits_for
from flakyfix.edits.literal import LiteralSite
from flakyfix.edits.spelling import spell

INTS = [
    "4000",
    "15_000",
    "int(5e6)",
    "int(1.5E+04)",
    "int(2_000.0)",
    "10**4",
    "2 ** 10",
    "2 * 1000",
    "3*10**4",
    "0x40",
]
FLOATS = [
    "0.01",
    ".5",
    "5.",
    "1e-3",
    "1.0e-03",
    "2.E-2",
    "1 / 8",
    "float(2)",
    "10**-2",
    "3 * 1e-2",
]


def knob(text: str) -> Knob:
    return Knob(
        (LiteralSite("test_a.py", 1, 1, 0, text, eval(text)),),
        "steps",
        "work",
        eval(text),
    )


def spelled(knob: Knob, value: Number) -> str:
    return spell(knob.text, knob.value, value)


@pytest.mark.parametrize(
    ("old", "value", "new"),
    [
        ("4000", 1500, "1500"),
        ("4000", 1500.0, "1500"),
        ("15_000", 1500, "1_500"),
        ("15_000", 300, "300"),
        ("int(5e6)", 1_500_000, "int(1.5e6)"),
        ("int(5e6)", 300, "int(3e2)"),
        ("10**4", 1000, "10**3"),
        ("10**4", 3000, "3000"),
        ("2 ** 10", 256, "2 ** 8"),
        ("2 * 1000", 5000, "5 * 1000"),
        ("2 * 1000", 300, "300"),
        ("3 * 10**4", 5000, "5 * 10**3"),
        ("1e-3", 0.02, "2e-2"),
        ("1e-03", 0.015, "1.5e-02"),
        ("1.0E-3", 0.02, "2.0E-2"),
        ("1e5", 20000, "2e4"),
        ("0.01", 0.00005, "0.00005"),
        ("0.01", 1, "1.0"),
        (".5", 0.2, ".2"),
        ("5.", 2.0, "2."),
        ("10_000.0", 2000, "2_000.0"),
        ("0.010", 0.01, "0.010"),
    ],
)
def test_spelled_like_the_old(old: str, value: Number, new: str) -> None:
    assert spelled(knob(old), value) == new


@given(
    st.tuples(st.sampled_from(INTS), st.integers(1, 10**20))
    | st.tuples(st.sampled_from(FLOATS), st.floats(1e-20, 1e20))
)
@settings(max_examples=400)
def test_spelling_keeps_value_type_and_precedence(case: tuple[str, Number]) -> None:
    old, value = case
    new = spelled(knob(old), value)
    assert (eval(new), type(eval(new))) == (value, type(value))
    if eval(f"7 / {old}") == 7 / eval(old):
        assert eval(f"7 / {new}") == 7 / value


def test_an_int_stays_an_int() -> None:
    with pytest.raises(ValueError, match="is an int"):
        spelled(knob("32"), 0.1)


@pytest.mark.parametrize("edits", [[(2, b"40")], [(9, b"")], [(2, b"50"), (3, b"0")]])
def test_refuses_when_the_old_bytes_are_not_there(
    edits: list[tuple[int, bytes]],
) -> None:
    with pytest.raises(UserError, match="source-changed"):
        apply(b"n=500", [Edit("a.py", offset, old, b"1") for offset, old in edits])


NOISE = [
    "",
    "# é 4000",
    "\f",
    "s = 'é4000' ; t = 4000",
    "try: pass\nexcept A : pass",
    "u = '''\n4000\n'''",
    "v = \\\n 1",
]
FORMS = [
    "fit('é', steps={})",
    "steps  =  ( {} )  # 4000",
    "fit({{'é': 4000, 'draws':{}}})",
    "a, epochs = 4000, {}",
]


@given(
    statements=st.lists(
        st.tuples(
            st.sampled_from(NOISE),
            st.sampled_from(FORMS),
            st.sampled_from(INTS),
            st.integers(5, 10**6),
        ),
        min_size=1,
        max_size=4,
    ),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "latin-1"]),
    indent=st.sampled_from(["\t", "  "]),
    ending=st.sampled_from(["", "\n", "\n\n  "]),
)
@settings(max_examples=120)
def test_an_edit_changes_its_literal_and_no_other_byte(
    tmp_path_factory: pytest.TempPathFactory,
    statements: list[tuple[str, str, str, int]],
    newline: str,
    encoding: str,
    indent: str,
    ending: str,
) -> None:
    def file_with(texts: list[str]) -> bytes:
        parts = [
            f"{noise}\ndef test_{index}():\n{indent}{form.format(text)}"
            for index, ((noise, form, _, _), text) in enumerate(
                zip(statements, texts, strict=True)
            )
        ]
        text = (
            "# coding: latin-1\n" * (encoding == "latin-1") + "\n".join(parts) + ending
        )
        return text.replace("\n", newline).encode(encoding)

    root = tmp_path_factory.getbasetemp() / "edits"
    before = file_with([old for _, _, old, _ in statements])
    knobs = scan(root, {"test_a.py": before}).knobs
    values = dict(zip(knobs, [value for *_, value in statements], strict=True))
    after = apply(before, edits_for(values))
    assert after == file_with([spelled(each, value) for each, value in values.items()])
    assert [each.value for each in scan(root, {"test_a.py": after}).knobs] == [
        *values.values()
    ]
