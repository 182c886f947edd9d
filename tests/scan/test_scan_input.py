"""Files as people save them, files that cannot be read, the cache, and the command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import settings as budget
from hypothesis import strategies as st
from projects import Project
from scanning import scan

from flakyfix.scan import loading
from flakyfix.scan.facts import Facts
from flakyfix.scan.parse import directives
from flakyfix.scan.parse.statements import read_facts

TEXT = "# note\ndef test_é():\n    fit('é', steps=4000)  # flakyfix: tune 10..9000\n"
GOOD = {"test_good.py": "def test_a():\n    fit(steps=100)\n"}


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("def", "\fdef").rstrip().encode(),
        TEXT.replace("note", "coding: latin-1").encode("latin-1"),
        TEXT.replace("note", "a\x85b\u2028c").encode(),
    ],
)
def test_ways_to_save_a_file(tmp_path: Path, data: bytes) -> None:
    (knob,) = scan(tmp_path, {"test_a.py": data}).knobs
    assert (knob.line, knob.column, knob.offset, knob.high) == (
        3,
        20,
        data.index(b"4000"),
        9000,
    )
    assert knob.tests == ("test_a.py::test_é",)


@pytest.mark.parametrize(
    ("data", "slug"),
    [
        pytest.param(b"def test_a(:\n", "syntax-error", id="syntax"),
        pytest.param(b"x = 1\0\n", "syntax-error", id="null"),
        pytest.param(TEXT.encode("latin-1"), "bad-encoding", id="undeclared"),
        pytest.param(TEXT.encode("utf-16"), "bad-encoding", id="utf-16"),
        pytest.param(b"# coding: rot13\n", "bad-encoding", id="not-text"),
        pytest.param(b"x = 1\n" * 400_000, "too-large", id="large"),
        pytest.param(b"x = " + b"a + " * 400 + b"1", "too-deep", id="sum"),
        pytest.param(b"x = " + b"a + " * 20_000 + b"1", "too-deep", id="long-sum"),
        pytest.param(b"x = " + b"a or " * 20_000 + b"1", "too-deep", id="or"),
        pytest.param(b"x = " + b"a < " * 20_000 + b"1", "too-deep", id="comparisons"),
        pytest.param(b"import " + b"a." * 20_000 + b"a", "too-deep", id="import"),
        pytest.param(b"x = [" + b"1," * 200_000 + b"]", "too-large", id="dense"),
        pytest.param(b"x = " + b"[" * 5000 + b"]" * 5000, "too-deep", id="brackets"),
        pytest.param(b"if a: pass\n" + b"elif a: pass\n" * 500, "too-deep", id="elif"),
    ],
)
def test_an_unreadable_file_does_not_stop_the_rest(
    tmp_path: Path, data: bytes, slug: str
) -> None:
    result = scan(tmp_path, {"test_bad.py": data, **GOOD})
    assert [(error.path, error.slug) for error in result.errors] == [
        ("test_bad.py", slug)
    ]
    assert [knob.value for knob in result.knobs] == [100]


@given(
    st.lists(
        st.sampled_from([*"0159._-+e# ,:x٣²", "..", "tune ", "keep", "9" * 5000]),
        max_size=9,
    ).map("".join)
)
@budget(max_examples=300)
def test_any_directive_is_read_or_refused(text: str) -> None:
    (found,) = directives.find(f"steps = 5  # flakyfix: tune {text}\n")
    assert (found.verb == "tune" and 0 < found.low < found.high) or (
        found.verb == "bad" and found.problem
    )


TEMPLATES = [
    "{} if {} else {}",
    "[{} for a[{}] in {}]",
    "f({}, k={})[{}]",
    "{{{}: {}, **{}}}",
    "(lambda a={}: {})({})",
    "({}, # 9\n {}) < {}",
    "pytest.param({}, {}, id={})",
    "dict({}, a={}).get('k', {})",
    "partial(f, {}, *{}, a={})",
    "parametrize('a,b', [param({}, b={}, *{})])",
    "[{} for _ in tqdm(range({}), {})]",
    "{}.a[{}:{}]",
    "{} * {} + -{}",
]
EXPRESSIONS = st.recursive(
    st.sampled_from(
        [
            "7",
            "1.",
            ".5e3",
            "x1",
            "'3'",
            "rb'#4'",
            "f'{a[8]}'",
            "2j",
            "...",
            "10**2",
            "int(1e3)",
            "-6",
        ]
    ),
    lambda inner: st.builds(
        str.format, st.sampled_from(TEMPLATES), *[inner.map("({})".format)] * 3
    ),
    max_leaves=8,
)


@given(EXPRESSIONS)
@budget(max_examples=150)
def test_places_stay_right_after_any_expression(expression: str) -> None:
    data = f"x = {expression}\nsteps = 7\n".encode()
    facts = read_facts(data)
    assert facts.error is None
    assert facts.scopes[-1].numbers[0][0].offset == len(data) - 2


def test_cache_never_changes_the_answer(tmp_path: Path) -> None:
    files = {
        "test_a.py": "from lib import run\ndef test_a():\n    run(4000)\n",
        "lib.py": "def run(steps): pass\n",
    }
    cache = tmp_path / "cache"
    first = scan(tmp_path, files, cache=cache)
    again = scan(tmp_path, files, cache=cache)
    assert [knob.name for knob in first.knobs] == ["steps"]
    assert again.knobs == first.knobs
    assert again.tests_touching({"test_a.py": {3}}) == ["test_a.py::test_a"]
    for entry in (cache / "scan").iterdir():
        entry.write_bytes(entry.read_bytes()[:-5])
    assert scan(tmp_path, files, cache=cache).knobs == first.knobs
    assert scan(tmp_path, files, cache=cache, never_names=("steps",)).knobs == []
    assert (
        scan(tmp_path, {**files, "lib.py": "def run(width): pass\n"}, cache=cache).knobs
        == []
    )


def test_facts_come_back_from_the_cache_as_they_were() -> None:
    stored = read_facts(Path(__file__).read_bytes()).to_json()
    cached = Facts.from_json(json.loads(json.dumps(stored)), "test_it.py")
    fresh = Facts.from_json(stored, "test_it.py")
    assert list(map(vars, cached.scopes)) == list(map(vars, fresh.scopes))


def test_helper_processes_give_the_same_answer(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    files = {
        f"test_{index}.py": f"def test_a():\n    fit(steps={100 + index})\n"
        for index in range(12)
    }
    alone = scan(tmp_path, files).knobs
    monkeypatch.setattr(loading, "_BYTES_PER_PROCESS", 1)
    assert scan(tmp_path, files).knobs == alone
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    assert scan(tmp_path, files).knobs == alone


def test_command(project: Project) -> None:
    trap = (
        "open('imported', 'w')\ndef test_a():\n    fit(steps=4000, tol=0.1)\n"
        "def test_b():\n    fit(epochs=5)\n"
    )
    project.write(
        {
            "tests/test_a.py": trap,
            "tests/test_bad.py": "def (",
            "other/test_b.py": GOOD["test_good.py"],
        }
    )
    (project.root / "tests/test_link.py").symlink_to("../other/test_b.py")
    listed = project.json("scan", ".", cwd="tests")
    assert {
        key: listed["knobs"][0][key]
        for key in ("path", "line", "column", "name", "kind", "value", "tests")
    } == {
        "path": "tests/test_a.py",
        "line": 3,
        "column": 15,
        "name": "steps",
        "kind": "work",
        "value": 4000,
        "tests": ["tests/test_a.py::test_a"],
    }
    assert [error["slug"] for error in listed["errors"]] == [
        "syntax-error",
        "symbolic-link",
    ]
    assert project.flakyfix("scan", "tests/test_a.py::test_b").stdout.splitlines() == [
        "tests/test_a.py:5:16: epochs = 5 (work)",
        "    tests/test_a.py::test_b",
        "1 knob in 1 test.",
    ]
    explained = project.flakyfix("scan", "--explain", "tests/test_a.py").stdout
    assert "tests/test_a.py:3:25: 0.1 is no knob: its name says 'tol'" in explained
    assert not (project.root / "imported").exists()
    assert ".flakyfix" not in project.git("status", "--short")


def test_mistyped_path(project: Project) -> None:
    done = project.write({**GOOD}).flakyfix("scan", "test_god.py")
    assert done.returncode == 2
    assert "no-such-path" in done.stderr
    assert "Did you mean test_good.py?" in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="no such file names there")
def test_file_names_stay_text(project: Project) -> None:
    project.write({"::error::a\n::b/test_a.py": GOOD["test_good.py"]})
    done = subprocess.run(
        project.command("scan"), cwd=project.root, capture_output=True, text=True
    )
    assert (
        done.stdout.splitlines()[0]
        == "./::error::a\\n::b/test_a.py:2:15: steps = 100 (work)"
    )
    assert not any(line.lstrip().startswith("::") for line in done.stdout.splitlines())


def test_numbers_are_found_among_the_syntax_of_a_newer_python(tmp_path: Path) -> None:
    source = b"""type Row[T] = list[T]
def shown[T = int](row: T, width=3):
    try:
        return f"{row["a"]}", t"{row} 7"
    except KeyError, TypeError:
        return 0
def test_a():
    assert fit(steps=100)
"""
    result = scan(tmp_path, {"test_new.py": source})
    assert (list(result.errors), [knob.value for knob in result.knobs]) == ([], [100])
