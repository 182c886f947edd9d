"""Reading a change, and following its tests through renames and moves."""

import codecs
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import Project

from flakyfix.config.pytest_names import PytestNames
from flakyfix.config.settings import Settings
from flakyfix.core.errors import UserError
from flakyfix.core.knobs import Number
from flakyfix.git.checkout import Checkout
from flakyfix.git.moves import tests_in as defined_in
from flakyfix.git.revision import Contents, Revision
from flakyfix.proof.edited import find_edited
from flakyfix.scan import scan

MEAN = "def test_mean():\n    return abs(mean(steps=3000))\n"
OTHER = "def test_other():\n    return sorted(letters)\n"
METHOD = (
    "class TestA:\n    def test_mean(self):\n        return abs(mean(steps=3000))\n"
)
CONSTANT = "N = 3000\n\ndef test_mean():\n    return abs(mean(N))\n"
Saving = Callable[[bytes], bytes]


def cut(source: str) -> str:
    return source.replace("3000", "30")


def is_test_code(path: str) -> bool:
    return "test" in path


def followed(before: dict[str, str], after: dict[str, str]) -> Revision:
    def files(side: dict[str, str]) -> Contents:
        missing: Contents = dict.fromkeys([*before, *after])
        return missing | {path: text.encode() for path, text in side.items()}

    return Revision(files(before), files(after)).following_moves(is_test_code)


def result_of(test: str, files: Contents) -> object:
    """What a test of the sources above returns: the number that it ran with."""
    path, *names = test.split("::")
    namespace: dict[str, Any] = {"mean": lambda steps: steps}
    exec(files[path] or b"", namespace)
    found = namespace[names[0]]
    for name in names[1:]:
        found = getattr(found(), name)
    return found()


def edits(revision: Revision) -> list[tuple[str, Number | None, Number]]:
    old, new = (
        scan(Path(), [], Settings(), replaced={p: s for p, s in side.items() if s})
        for side in (revision.before, revision.after)
    )
    edited = find_edited(revision, old, new, revision.differing(), Settings(), False)
    return [(knob.tests[0], was, knob.value) for knob, was in edited.old_values.items()]


@pytest.mark.parametrize(
    ("before", "after", "new_id"),
    [
        (
            {"test_a.py": MEAN + OTHER},
            {"test_a.py": cut(MEAN).replace("test_mean", "test_moment") + OTHER},
            "test_a.py::test_moment",
        ),
        (
            {"test_a.py": METHOD},
            {"test_a.py": cut(METHOD).replace("TestA", "TestB")},
            "test_a.py::TestB::test_mean",
        ),
        (
            {"test_a.py": MEAN + OTHER},
            {"test_a.py": OTHER, "test_b.py": cut(MEAN)},
            "test_b.py::test_mean",
        ),
        (
            {"test_a.py": METHOD, "test_b.py": OTHER},
            {"test_b.py": cut(METHOD).replace("test_mean", "test_moment") + OTHER},
            "test_b.py::TestA::test_moment",
        ),
        (
            {"test_a.py": CONSTANT + OTHER, "test_b.py": "M = 1\n"},
            {"test_a.py": OTHER, "test_b.py": "M = 1\n" + cut(CONSTANT)},
            "test_b.py::test_mean",
        ),
        (
            {"test_a.py": MEAN + OTHER},
            {"b/test_b.py": cut(MEAN).replace("test_mean", "test_moment") + OTHER},
            "b/test_b.py::test_moment",
        ),
    ],
)
def test_the_old_test_runs_under_its_new_id(
    before: dict[str, str], after: dict[str, str], new_id: str
) -> None:
    revision = followed(before, after)
    assert sorted(revision.untraced_origins) == []
    assert result_of(new_id, revision.before) == 3000
    assert result_of(new_id, revision.after) == 30
    names = PytestNames()
    assert set(defined_in(revision.before, names)) == set(
        defined_in(revision.after, names)
    )
    if "N = " not in before["test_a.py"]:
        assert edits(revision) == [(new_id, 3000, 30)]


def test_a_function_that_became_a_method_is_untraced_but_its_cut_is_seen() -> None:
    revision = followed({"test_a.py": MEAN}, {"test_a.py": cut(METHOD)})
    assert sorted(revision.untraced_origins) == ["test_a.py::TestA::test_mean"]
    assert edits(revision) == [("test_a.py::TestA::test_mean", 3000, 30)]


def test_a_move_to_where_a_name_means_something_else_is_untraced() -> None:
    before = {"test_a.py": CONSTANT + OTHER, "test_b.py": "N = 30\n"}
    revision = followed(before, {"test_a.py": OTHER, "test_b.py": cut(CONSTANT)})
    assert sorted(revision.untraced_origins) == ["test_b.py::test_mean"]
    assert revision.before["test_b.py"] == b"N = 30\n"


def test_unrelated_files_and_library_files_are_not_paired() -> None:
    revision = followed(
        {"test_a.py": OTHER, "lib.py": MEAN}, {"test_b.py": MEAN, "new.py": MEAN}
    )
    assert revision.before["test_b.py"] is revision.before["new.py"] is None
    assert edits(revision)[-1] == ("test_b.py::test_mean", None, 3000)


def test_old_code_imports_from_where_its_helpers_now_are() -> None:
    before = {"t/test_a.py": "from .util import mean\n" + MEAN}
    after = {"t/deep/test_a.py": "from ..util import mean\n" + cut(MEAN)}
    old_code = followed(before, after).before["t/deep/test_a.py"]
    assert old_code == b"from ..util import mean\n" + MEAN.encode()


def test_a_cut_is_seen_where_the_diff_aligns_two_different_tests() -> None:
    small = cut(MEAN).replace("test_mean", "test_small")
    revision = followed({"test_a.py": small + MEAN}, {"test_a.py": cut(MEAN) + small})
    assert edits(revision) == [("test_a.py::test_mean", 3000, 30)]


def test_a_knob_that_was_renamed_as_it_was_cut() -> None:
    after = cut(MEAN).replace("steps", "draws")
    revision = followed({"test_a.py": MEAN}, {"test_a.py": after})
    assert edits(revision) == [("test_a.py::test_mean", 3000, 30)]


def read(project: Project, patch: bytes) -> Revision:
    (project.root / "given.patch").write_bytes(patch)
    return Revision.of_patch(Checkout(project.root), project.root / "given.patch")


def test_a_renamed_file_unstaged_staged_and_as_a_patch(project: Project) -> None:
    project.commit({"test_a.py": MEAN + OTHER}).write({"test_b.py": cut(MEAN) + OTHER})
    (project.root / "test_a.py").unlink()
    checkout = Checkout(project.root)
    revisions = [Revision.of_checkout(checkout, None)]
    project.git("add", "-A")
    revisions.append(Revision.of_checkout(checkout, None))
    patch = project.git("diff", "--cached", "-M").encode()
    assert b"rename from" in patch
    revisions.append(read(project, patch))
    project.git("reset", "-q", "--hard")
    revisions.append(read(project, patch))
    for revision in revisions:
        moved = revision.following_moves(is_test_code)
        assert moved.before == {"test_b.py": (MEAN + OTHER).encode()}
        assert edits(moved) == [("test_b.py::test_mean", 3000, 30)]


@pytest.fixture(scope="module")
def patched(tmp_path_factory: pytest.TempPathFactory) -> tuple[Project, bytes]:
    project = Project.create(tmp_path_factory.mktemp("patched"))
    project.commit({"test_it.py": MEAN}).write({"test_it.py": cut(MEAN)})
    patch = project.git("diff").encode()
    project.git("checkout", ".")
    return project, patch


@pytest.mark.parametrize(
    "saved",
    [
        lambda patch: patch.replace(b"\n", b"\r\n"),
        lambda patch: codecs.BOM_UTF8 + patch,
        lambda patch: patch.rstrip(),
        lambda patch: b"Please merge this.\n\n" + patch + b"\n\n",
    ],
)
def test_a_patch_as_people_save_it(
    patched: tuple[Project, bytes], saved: Saving
) -> None:
    project, patch = patched
    assert read(project, saved(patch)).after == {"test_it.py": cut(MEAN).encode()}


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        (lambda patch: patch.decode().encode("utf-16"), "UTF-16"),
        (lambda patch: patch.replace(b"/test_", b"/../test_"), "outside the repo"),
        (lambda patch: patch.replace(b"=30", b"=31"), "does not apply"),
        (lambda patch: b"", "does not apply"),
    ],
)
def test_a_bad_patch_names_its_cause(
    patched: tuple[Project, bytes], saved: Saving, said: str
) -> None:
    project, patch = patched
    with pytest.raises(UserError, match=said):
        read(project, saved(patch))


@settings(max_examples=25)
@given(st.integers(0, 200), st.integers(0, 8), st.binary(max_size=8))
def test_a_mangled_patch_is_read_or_refused(
    patched: tuple[Project, bytes], at: int, dropped: int, junk: bytes
) -> None:
    project, patch = patched
    try:
        assert read(project, patch[:at] + junk + patch[at + dropped :]).after
    except UserError as error:
        assert error.slug == "bad-patch"
    assert (project.root / "test_it.py").read_text() == MEAN
