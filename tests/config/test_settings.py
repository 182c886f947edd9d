"""Settings and durations files, as people save them."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from projects import REPOSITORY

from flakyfix.config import settings
from flakyfix.core.errors import UserError
from flakyfix.run import durations

TOML = '[tool.flakyfix]\nmax-flake = 0.05\nbudget = "1h30m"\nwork-names = ["sweeps"]\n'
CFG = """\
[flakyfix]
max_flake = 5%  # to save time
budget = '90 min'
work-names =
  sweeps
"""


@pytest.mark.parametrize(
    ("name", "text"), [("pyproject.toml", TOML), ("setup.cfg", CFG)]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_settings_are_found_from_a_subfolder_and_options_win(
    tmp_path: Path, name: str, text: str, encoding: str
) -> None:
    (tmp_path / name).write_text(text, encoding, newline="\r\n")
    loaded = settings.load(tmp_path / "tests", tmp_path, {"jobs": "3", "goal": None})
    assert loaded == settings.Settings(
        jobs=3, max_flake=0.05, budget=5400, work_names=("sweeps",)
    )
    assert settings.load(tmp_path, tmp_path, {"budget": "10s"}).budget == 10


def test_pytest_arguments_pasted_from_a_web_page_are_split(tmp_path: Path) -> None:
    assert settings.load(
        tmp_path, tmp_path, {"pytest_args": "-m\xa0'not gpu'"}
    ).pytest_args == ("-m", "not gpu")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"[tool.flakyfix]\nmax-flakes = 0.1", "Did you mean max-flake?"),
        (b"[tool.flakyfix]\nmax-flake = 5", "such as 0.01"),
        (b"[tool.flakyfix]\nheadroom = nan", "a factor"),
        (b"[tool.flakyfix\n", "line 1"),
        (TOML.encode("utf-16"), "not UTF-8"),
        (b"a = " + b"[" * 100_000, "Cannot read"),
        (b"#" * 3_000_000, "larger than"),
    ],
    ids=["name", "range", "nan", "syntax", "utf-16", "nesting", "size"],
)
def test_bad_settings_name_their_cause(
    tmp_path: Path, content: bytes, said: str
) -> None:
    (tmp_path / "pyproject.toml").write_bytes(content)
    with pytest.raises(UserError, match=re.escape(said)):
        settings.load(tmp_path, tmp_path, {})


IDS = ["sub/tests/test_a.py::TestA::test_one[1.5-a/b]", "sub/tests/test_a.py::test_two"]
JUNIT = """<?xml version="1.0"?><testsuites><testsuite>
<testcase classname="tests.test_a.TestA" name="test_one[1.5-a/b]" time="2.5"/>
<testcase classname="tests.test_a" name="test_two" time="0.5"/>
<testcase classname="tests.test_a" name="test_two" time="1"/>
</testsuite></testsuites>"""
SPLIT = json.dumps(
    {"tests\\test_a.py::TestA::test_one[1.5-a/b]": 2.5, "tests/test_a.py::test_two": 1}
)


@pytest.mark.parametrize("text", [JUNIT, SPLIT], ids=["junit", "split"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_durations_are_matched_with_collected_ids(
    tmp_path: Path, text: str, encoding: str
) -> None:
    (tmp_path / "file").write_text(text, encoding)
    found = durations.Durations([tmp_path / "file"]).of([*IDS, "other.py::test_two"])
    assert {test: each.seconds for test, each in found.items()} == {
        IDS[0]: 2.5,
        IDS[1]: 1,
    }


@pytest.mark.parametrize(
    "text",
    ['<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "[" * 100_000, '{"a": -1}', ""],
    ids=["entity", "nesting", "negative", "empty"],
)
def test_bad_durations(tmp_path: Path, text: str) -> None:
    (tmp_path / "file").write_text(text)
    with pytest.raises(UserError, match="bad-durations"):
        durations.Durations([tmp_path / "file"])


@given(
    st.sampled_from([JUNIT.encode(), SPLIT.encode()]),
    st.integers(0, 300),
    st.integers(0, 20),
    st.binary(max_size=9),
)
def test_mangled_durations_are_read_or_refused(
    content: bytes, at: int, dropped: int, junk: bytes
) -> None:
    try:
        read = durations.parse(content[:at] + junk + content[at + dropped :])
    except ValueError as error:
        assert str(error)
    else:
        assert all(each.seconds >= 0 for each in read.values())


def test_every_error_and_setting_is_documented() -> None:
    pages = (REPOSITORY / "docs").glob("*.md")
    docs = "".join(page.read_text(encoding="utf-8") for page in pages)
    names = {name.replace("_", "-") for name in settings.PARSERS}
    for file in (REPOSITORY / "flakyfix").rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        names.update(re.findall(r'UserError\(\s*"([\w-]+)"', source))
    assert {name for name in names if f"`{name}`" not in docs} == set()


@pytest.mark.parametrize(
    ("table", "options", "max_flake"),
    [
        ("", {"quick": True}, 0.1),
        ("quick = true", {"quick": None}, 0.1),
        ("max-flake = 0.02", {"quick": True}, 0.1),
        ("", {"quick": True, "max_flake": "5%"}, 0.05),
        ("quick = false", {}, 0.01),
    ],
)
def test_quick_raises_the_limit_unless_one_was_typed(
    tmp_path: Path, table: str, options: dict[str, object], max_flake: float
) -> None:
    (tmp_path / "pyproject.toml").write_text(f"[tool.flakyfix]\n{table}\n")
    assert settings.load(tmp_path, tmp_path, options).max_flake == max_flake


def test_a_whole_number_is_read_within_its_range() -> None:
    assert settings.whole_number(None, "--runs", 1, 1000) is None
    assert settings.whole_number("1_000", "--runs", 1, 1000) == 1000
    for typed in ("0", "1001", "2.5", "many", ""):
        with pytest.raises(UserError, match=r"bad-setting: --runs .* from 1 to 1,000"):
            settings.whole_number(typed, "--runs", 1, 1000)
