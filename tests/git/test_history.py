"""Where a branch left another, with all of the history and with a part of it."""

import pytest
from projects import Project

from flakyfix.core.errors import UserError
from flakyfix.git.checkout import Checkout, changed_lines


@pytest.fixture(scope="module")
def upstream(tmp_path_factory: pytest.TempPathFactory) -> Project:
    """`work` left main at the start, and has merged the commit `merged` since.

    A short side branch also leads from main's tip to the start.
    """
    project = Project.create(tmp_path_factory.mktemp("history") / "upstream").commit()
    project.git("branch", "work")
    project.git("branch", "side")
    project.commit({"merged": ""}).git("tag", "merged")
    for number in range(3):
        project.commit({"later": str(number)})
    project.git("switch", "-q", "side")
    project.commit({"side": ""}).git("switch", "-q", "main")
    project.git("merge", "-q", "--no-edit", "side")
    project.git("switch", "-q", "work")
    project.commit({"own": ""}).git("merge", "-q", "--no-edit", "merged")
    return project


def test_the_fork_point_is_the_last_commit_merged_in(upstream: Project) -> None:
    merged = upstream.git("rev-parse", "merged").strip()
    assert Checkout(upstream.root).fork_point("main") == merged


@pytest.mark.parametrize("depth", [1, 3], ids=["no-base", "only-an-older-base"])
def test_a_shallow_clone_asks_for_more_history(upstream: Project, depth: int) -> None:
    folder = upstream.root.parent / f"depth-{depth}"
    options = [f"--depth={depth}", "--no-single-branch", "--no-tags"]
    upstream.git("clone", "-q", *options, upstream.root.as_uri(), str(folder))
    with pytest.raises(UserError, match=r"(?s)unknown-ref.*fetch more history"):
        Checkout(folder).fork_point("origin/main")
    assert Checkout(folder).fork_point("HEAD") == Checkout(folder).commit("HEAD")


@pytest.mark.parametrize(
    ("after", "lines"),
    [
        (b"a\r\nb\r\nc\r\n", set()),
        (b"a\nB\nc\n", {2}),
        (b"a\nb\nx\ny\nc\n", {3, 4}),
        (b"a\nb\n", {2}),
        (b"b\nc\n", {1}),
    ],
)
def test_changed_lines(after: bytes, lines: set[int]) -> None:
    assert changed_lines(b"a\nb\nc\n", after) == lines
