"""A run sees what it would see under plain pytest."""

import os
import sys
import tempfile
from types import SimpleNamespace

import pytest
from harness import bench
from projects import Project

from flakyfix.git.checkout import Checkout
from flakyfix.probe.compilation import use_compilation_cache
from flakyfix.run import layout
from flakyfix.run.interpreter import Distribution, Interpreter
from flakyfix.run.scratch import new_folder_path
from flakyfix.run.snapshot import Snapshot

FILES = {
    "library.py": "def check(): assert False",
    "conftest.py": """
        import pytest
        @pytest.fixture
        def broken(): assert False
    """,
    "test_it.py": """
        import getpass, os, subprocess, sys
        import library

        def test_own(): assert len("a") > 5
        def test_fixture(broken): pass
        def test_library(): library.check()

        def test_temporary(tmp_path):
            plain = f"{os.environ['USUAL']}/pytest-of-{getpass.getuser()}/pytest-0"
            assert len(str(tmp_path.parent)) <= len(plain)
            inner = tmp_path / "test_inner.py"
            inner.write_text("def test_inner(tmp_path): pass")
            subprocess.run([sys.executable, "-m", "pytest", inner], check=True)
            assert inner.exists()
    """,
}


@pytest.fixture(scope="module")
def optimized(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("optimized")).commit(FILES)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONOPTIMIZE", "1")
        patch.setenv("USUAL", os.path.realpath(tempfile.gettempdir()))
        with bench(project) as opened:
            opened.warm("test_library")
            yield opened


@pytest.mark.parametrize("mode", ["probed", "traced", "timed", "committed"])
def test_only_the_library_loses_its_asserts(optimized, mode):
    names = ("test_own", "test_fixture", "test_library")
    statuses = [optimized.run(name, mode=mode)[0].status for name in names]
    assert statuses == ["failed", "failed", "passed"]


def test_tmp_path_is_short_and_safe_from_a_nested_pytest(optimized):
    assert optimized.run("test_temporary")[0].error == ""


def test_a_long_temporary_folder_gets_no_longer(monkeypatch):
    with tempfile.TemporaryDirectory(prefix="a-long-name-" * 3, dir="/tmp") as usual:
        monkeypatch.setattr(tempfile, "tempdir", usual)
        assert len(str(new_folder_path() / "t0")) <= len(os.path.realpath(usual))


PROJECT = "[project]\nname = 'Our_Tool'"


@pytest.mark.parametrize(
    ("files", "provider", "is_ours"),
    [
        ({"pyproject.toml": PROJECT}, "our-tool", True),
        ({"setup.cfg": "[metadata]\nname = our.tool"}, "our-tool", True),
        ({"setup.py": "setup(name='our-tool')"}, "our-tool", True),
        ({"src/pkg/core.py": ""}, None, True),
        ({"pyproject.toml": PROJECT, "src/pkg/core.py": ""}, "theirs", False),
        ({}, "theirs", False),
        ({}, None, False),
    ],
)
def test_an_installed_name_is_ours_only_if_the_install_is(
    project, tmp_path, files, provider, is_ours
):
    site = Project(tmp_path / "site").write({"pkg/__init__.py": "", "pkg/core.py": ""})
    distributions = {}
    if provider:
        distributions[provider] = Distribution("", ["pkg"], "", editable=False)
    interpreter = Interpreter("", "", "", {}, distributions, [str(site.root)])
    project.write({"src/pkg/__init__.py": "", **files})
    snapshot = Snapshot.take(Checkout(project.root), tmp_path / "snapshot", {})
    found = layout.packages(project.root, snapshot, ["."], interpreter)
    assert ("pkg" in found) == is_ours


def test_a_module_imported_as_src_name_does_not_answer_to_name(project, tmp_path):
    project.write({"src/torch.py": "", "test_it.py": "from src.torch import fit"})
    snapshot = Snapshot.take(Checkout(project.root), tmp_path / "snapshot", {})
    found = layout.packages(project.root, snapshot, ["."], Interpreter("", "", "", {}))
    assert "torch" not in found


def test_jax_gets_the_offered_cache_when_it_is_imported_later(monkeypatch):
    monkeypatch.delitem(sys.modules, "jax", raising=False)
    own_limit = {"JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "5"}
    monkeypatch.setattr(os, "environ", {"FLAKYFIX_JAX_CACHE": "cache", **own_limit})
    use_compilation_cache()
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == "cache"
    assert os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] == "0"
    assert os.environ["JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES"] == "5"


@pytest.mark.parametrize(("own", "used"), [(None, "cache"), ("own", "own")])
def test_an_imported_jax_keeps_a_cache_that_the_project_set(monkeypatch, own, used):
    config = SimpleNamespace(jax_compilation_cache_dir=own)
    config.update = lambda name, value: setattr(config, name, value)
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(config=config))
    monkeypatch.setenv("FLAKYFIX_JAX_CACHE", "cache")
    use_compilation_cache()
    assert config.jax_compilation_cache_dir == used
