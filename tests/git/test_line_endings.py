"""A patch applies whether its files have the same line endings or the others."""

import pytest
from projects import Project

from flakyfix.core.errors import UserError
from flakyfix.git import patches, publish
from flakyfix.git.checkout import Checkout

STORED = {
    "converted.py": b"a = 1\nb = 4000\nc = 3\n",
    "no_last_newline.py": b"a = 1\nb = 4000",
    "always_crlf.py": b"a = 1\r\nb = 4000\r\n",
    "always_lf.py": b"a = 1\nb = 4000\n",
}
CHECKED_OUT = STORED | {
    "converted.py": b"a = 1\r\nb = 4000\r\nc = 3\r\n",
    "no_last_newline.py": b"a = 1\r\nb = 4000",
}
ATTRIBUTES = b"converted.py eol=crlf\nno_last_newline.py eol=crlf\n"


def cut(files: dict[str, bytes]) -> dict[str, bytes]:
    return {path: content.replace(b"4000", b"500") for path, content in files.items()}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory: pytest.TempPathFactory) -> Checkout:
    project = Project.create(tmp_path_factory.mktemp("endings"))
    project.commit({".gitattributes": ATTRIBUTES, **CHECKED_OUT})
    return Checkout(project.root)


def test_a_commit_keeps_each_files_stored_endings(checkout: Checkout) -> None:
    patch = patches.diff(CHECKED_OUT, cut(CHECKED_OUT))
    made = publish.commit_patch(checkout.root, "HEAD", patch, "Cut")
    assert {path: checkout.content(made, path) for path in STORED} == cut(STORED)


def test_the_stored_form_of_a_patch_applies_to_the_checkout(checkout: Checkout) -> None:
    patch = b"# header\n\n" + patches.diff(CHECKED_OUT, cut(CHECKED_OUT))
    stored = publish.as_stored(checkout.root, "HEAD", patch)
    assert stored.startswith(b"# header\n")
    assert stored.count(b"+b = 500\r\n") == 1
    assert patches.patched(checkout.root, stored) == cut(CHECKED_OUT)


def test_a_patch_for_other_content_is_still_refused(checkout: Checkout) -> None:
    with pytest.raises(UserError, match="bad-patch"):
        patches.patched(checkout.root, patches.diff(cut(STORED), STORED))
