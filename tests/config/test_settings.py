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
from flakyfix.report.reasons import REASONS
from flakyfix.run import durations

TOML = '[tool.flakyfix]\nmax-flake = 0.05\nbudget = "1h30m"\nwork-names = ["sweeps"]\n'
CFG = "[flakyfix]\nmax_flake = 5%  # to save time\nbudget = '90 min'\nwork-names =\n  sweeps\n"


@pytest.mark.parametrize(
    ("name", "text"), [("pyproject.toml", TOML), ("setup.cfg", CFG)]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_settings_are_found_from_a_subfolder_and_options_win(
    tmp_path, name, text, encoding
):
    (tmp_path / name).write_text(text, encoding, newline="\r\n")
    loaded = settings.load(tmp_path / "tests", tmp_path, {"jobs": "3", "goal": None})
    assert loaded == settings.Settings(
        jobs=3, max_flake=0.05, budget=5400, work_names=("sweeps",)
    )
    assert settings.load(tmp_path, tmp_path, {"budget": "10s"}).budget == 10


def test_pytest_arguments_pasted_from_a_web_page_are_split(tmp_path):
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
    ids=range(7),
)
def test_bad_settings_name_their_cause(tmp_path, content, said):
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
def test_durations_are_matched_with_collected_ids(tmp_path, text, encoding):
    (tmp_path / "file").write_text(text, encoding)
    assert durations.read(tmp_path / "file", [*IDS, "other.py::test_two"]) == {
        IDS[0]: 2.5,
        IDS[1]: 1,
    }


@pytest.mark.parametrize(
    "text",
    ['<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "[" * 100_000, '{"a": -1}', ""],
    ids=range(4),
)
def test_bad_durations(tmp_path, text):
    (tmp_path / "file").write_text(text)
    with pytest.raises(UserError, match="bad-durations"):
        durations.read(tmp_path / "file", IDS)


@given(
    st.sampled_from([JUNIT.encode(), SPLIT.encode()]),
    st.integers(0, 300),
    st.integers(0, 20),
    st.binary(max_size=9),
)
def test_mangled_durations_are_read_or_refused(content, at, dropped, junk):
    try:
        read = durations.parse(content[:at] + junk + content[at + dropped :])
    except ValueError as error:
        assert str(error)
    else:
        assert all(seconds >= 0 for seconds in read.values())


def test_every_slug_and_setting_is_documented():
    docs = "".join(
        page.read_text(encoding="utf-8") for page in (REPOSITORY / "docs").glob("*.md")
    )
    source = "".join(
        file.read_text(encoding="utf-8")
        for file in Path(REPOSITORY, "flakyfix").rglob("*.py")
    )
    assert set(re.findall(r'Refusal\(\s*"([\w-]+)"', source)) <= REASONS.keys()
    names = {
        *re.findall(r'UserError\(\s*"([\w-]+)"', source),
        *REASONS,
        *(n.replace("_", "-") for n in settings.PARSERS),
    }
    assert {name for name in names if f"`{name}`" not in docs} == set()
