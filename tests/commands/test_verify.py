import codecs
import textwrap

import pytest
from flakyfix.pipeline.revision import Revision
from harness import DESCENT, DESCENT_TEST, LENIENT, InProcess
from hypothesis import given, settings
from hypothesis import strategies as st

from flakyfix.core.errors import UserError
from flakyfix.git.checkout import Checkout

ORIGINAL = textwrap.dedent(DESCENT_TEST).lstrip().replace("1500", "300")


@pytest.fixture
def project(tmp_path):
    return InProcess.create(tmp_path / "project")


@pytest.mark.parametrize(
    ("old", "new", "reason", "part"),
    [
        ("steps=300", "steps=150", None, None),
        ("steps=300", "steps=50", "no-headroom", 2),
        ("0.02", "0.2", "looser-tolerance", 3),
        ("assert descend(steps=300) < 0.02", "descend(steps=300)", "assertion-lost", 3),
        ("def test_descent", "def disabled", "assertion-lost", 3),
    ],
)
def test_the_uncommitted_change(project, old, new, reason, part):
    project.commit({"descent.py": DESCENT, "test_it.py": ORIGINAL}).write(
        {"test_it.py": ORIGINAL.replace(old, new)}
    )
    (test,) = project.json("verify", *LENIENT, status=1 if reason else 0)["tests"]
    assert test["reason"] == reason
    assert [guard["part"] for guard in test["guards"] if not guard["passed"]] == (
        [part] if part else []
    )


def test_an_edit_that_breaks_an_inherited_copy(tmp_path):
    project = InProcess.create(tmp_path, "traps")
    file = project.root / "tests/test_traps.py"
    file.write_text(
        file.read_text().replace("self.speed, steps=1000", "self.speed, steps=300")
    )
    project.git("diff", "--output", "theirs.patch")
    project.git("checkout", ".")
    report = project.json("verify", "theirs.patch", *LENIENT, status=1)
    verdicts = {test["id"].split("::")[1]: test["verdict"] for test in report["tests"]}
    assert verdicts == {"TestQuick": "accepted", "TestSlow": "rejected"}


@pytest.fixture(scope="module")
def patched(tmp_path_factory):
    project = InProcess.create(tmp_path_factory.mktemp("patched")).commit(
        {"test_it.py": ORIGINAL}
    )
    patch = (
        project.write({"test_it.py": ORIGINAL.replace("300", "150")})
        .git("diff")
        .encode()
    )
    project.git("checkout", ".")
    return project, patch


def read(project, patch):
    (project.root / "given.patch").write_bytes(patch)
    return Revision.of_patch(Checkout(project.root), project.root / "given.patch")


@pytest.mark.parametrize(
    "saved",
    [
        lambda patch: patch.replace(b"\n", b"\r\n"),
        lambda patch: codecs.BOM_UTF8 + patch,
        lambda patch: patch.rstrip(),
        lambda patch: b"Please merge this.\n\n" + patch + b"\n\n",
    ],
)
def test_a_patch_as_people_save_it(patched, saved):
    assert read(patched[0], saved(patched[1])).after == {
        "test_it.py": ORIGINAL.replace("300", "150").encode()
    }


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        (lambda patch: patch.decode().encode("utf-16"), "UTF-16"),
        (
            lambda patch: patch.replace(b"/test_it.py", b"/../test_it.py"),
            "outside the repository",
        ),
        (lambda patch: patch.replace(b"300", b"301"), "does not apply"),
        (lambda patch: b"", "does not apply"),
    ],
)
def test_a_bad_patch_names_its_cause(patched, saved, said):
    with pytest.raises(UserError, match=said):
        read(patched[0], saved(patched[1]))


@settings(max_examples=25)
@given(st.integers(0, 200), st.integers(0, 8), st.binary(max_size=8))
def test_a_mangled_patch_is_read_or_refused(patched, at, dropped, junk):
    project, patch = patched
    try:
        assert read(project, patch[:at] + junk + patch[at + dropped :]).after
    except UserError as error:
        assert error.slug == "bad-patch"
    assert (project.root / "test_it.py").read_text() == ORIGINAL
