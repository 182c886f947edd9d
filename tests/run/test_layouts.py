"""In every layout, the code that runs is the worktree's, with the candidate's value."""

import importlib
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from harness import InProcess, bench, state_of
from projects import Project

from flakyfix.core.errors import UserError

LIBRARY = """
import os
WHERE = os.path.realpath(__file__)
def run(steps):
    return float(steps)
"""
TEST = """
import os
from pkg import WHERE, run

def test_it():
    worktree = os.path.commonpath([WHERE, os.path.realpath(__file__)])
    while not os.path.exists(os.path.join(worktree, ".git")):
        assert worktree != "/"
        worktree = os.path.dirname(worktree)
    assert run(steps=4000) < 1e6
"""
PYTEST_AND_ITS_NEEDS = "pytest _pytest pluggy iniconfig packaging pygments py.py"


def assert_runs_the_candidate(project, cwd=".", warm=False):
    before = state_of(project)
    with bench(project, cwd) as opened:
        if warm:
            opened.warm("test_it")
        (outcome,) = opened.run("test_it", values={opened.knob("steps"): 3700})
    assert (outcome.error, outcome.checks[-1].value) == ("", 3700)
    assert state_of(project) == before


@pytest.fixture
def site(project, tmp_path):
    """The site-packages of an interpreter that has pytest and not flakyfix."""
    venv.create(tmp_path / "env", symlinks=True)
    project.python = str(tmp_path / "env/bin/python")
    (folder,) = (tmp_path / "env").glob("lib/*/site-packages")
    for entry in Path(pytest.__file__).parent.parent.iterdir():
        if entry.name.split("-")[0] in PYTEST_AND_ITS_NEEDS.split():
            (folder / entry.name).symlink_to(entry)
    return folder


@pytest.mark.parametrize("package", ["pkg", "src/pkg"])
def test_no_install_and_no_commit(project, package):
    project.write({f"{package}/__init__.py": LIBRARY, "tests/test_it.py": TEST})
    assert_runs_the_candidate(project)


def test_editable_install_by_path(project, site):
    (site / "pkg.pth").write_text(str(project.root / "odd"))
    project.commit({"odd/pkg/__init__.py": LIBRARY, "tests/test_it.py": TEST})
    assert_runs_the_candidate(project, warm=True)


def test_editable_install_by_finder(project, site):
    origin = str(project.root / "odd/code/__init__.py")
    finder = f"""
        import importlib.util, sys
        class Finder:
            def find_spec(name, *_):
                if name == "pkg":
                    return importlib.util.spec_from_file_location(name, {origin!r})
        sys.meta_path.insert(0, Finder)
    """
    Project(site).write({"finder.py": finder, "pkg.pth": "import finder"})
    project.commit({"odd/code/__init__.py": LIBRARY, "tests/test_it.py": TEST})
    assert_runs_the_candidate(project)


def test_regular_install_lends_only_what_the_checkout_lacks(project, site):
    installed = {
        "pkg/__init__.py": "stale",
        "pkg/sub/__init__.py": "stale",
        "pkg/sub/built.py": "",
    }
    Project(site).write(installed)
    files = {
        "src/pkg/__init__.py": "import pkg.sub.built\n" + LIBRARY,
        "src/pkg/sub/__init__.py": "",
        "src/pkg/tests/__init__.py": "",
        "src/pkg/tests/test_it.py": TEST,
    }
    assert_runs_the_candidate(project.commit(files))


@pytest.mark.parametrize("folder", ["py", "bindings/python3"])
def test_regular_install_of_a_package_in_a_folder_of_any_name(project, site, folder):
    Project(site).write({"pkg/__init__.py": "stale", "pkg/more.py": ""})
    files = {
        "pyproject.toml": "[project]\nname = 'pkg'",
        "examples/pkg.py": "unrelated",
        f"{folder}/pkg/__init__.py": LIBRARY,
        f"{folder}/pkg/more.py": "",
        "tests/test_it.py": TEST,
    }
    assert_runs_the_candidate(project.commit(files), warm=True)


def test_a_module_under_src_hides_no_installed_one_even_in_a_child(project, site):
    Project(site).write({"metrics.py": "WHOSE = 'installed'"})
    check = """
import metrics, pkg, statistics
assert metrics.WHOSE == "installed" and statistics.mean([pkg.run(1)])
"""
    child = f"""
import subprocess, sys
subprocess.run([sys.executable, "-c", {check!r}], check=True)
"""
    files = {
        "src/pkg/__init__.py": LIBRARY,
        "src/metrics.py": "WHOSE = 'ours'",
        "src/statistics.py": "",
        "tests/test_it.py": check + child + TEST,
    }
    assert_runs_the_candidate(project.commit(files))


def test_pythonpath_in_the_ini_hides_an_installed_module_in_warm_runs(project, site):
    Project(site).write({"metrics.py": "WHOSE = 'installed'"})
    files = {
        "pytest.ini": "[pytest]\npythonpath = src",
        "src/pkg.py": "from metrics import WHOSE",
        "src/metrics.py": "WHOSE = 'ours'",
        "tests/test_it.py": "import pkg\ndef test_it(): assert pkg.WHOSE == 'ours'",
    }
    with bench(project.commit(files)) as opened:
        assert opened.warm("test_it").warmth == 3
        assert opened.run("test_it", seeds=[1])[0].passed


def test_subfolder_and_importlib_mode(project):
    config = "[tool.pytest.ini_options]\naddopts = '--import-mode=importlib'"
    files = {
        "a b/pyproject.toml": config,
        "a b/src/pkg/__init__.py": LIBRARY,
        "a b/tests/test_it.py": TEST,
    }
    assert_runs_the_candidate(project.commit(files), cwd="a b/tests")


def test_uncommitted_generated_and_compiled_files(project):
    committed = {
        ".gitignore": "_version.py\n*.so\n.venv/",
        "pkg/__init__.py": "broken",
        "test_it.py": TEST,
    }
    project.commit(committed)
    extension = {"linux": "_psutil_linux", "darwin": "_psutil_osx"}[sys.platform]
    compiled = importlib.import_module(f"psutil.{extension}")
    shutil.copy(compiled.__file__, project.root / "pkg")
    imports = f"""
import os
from . import _version, {extension}
assert not os.path.exists(".venv")
"""
    uncommitted = {
        "pkg/__init__.py": imports + LIBRARY,
        "pkg/_version.py": "",
        ".venv/pyvenv.cfg": "",
    }
    assert_runs_the_candidate(project.write(uncommitted))


def test_submodule(project, tmp_path):
    inner = Project.create(tmp_path / "inner").commit({"__init__.py": LIBRARY})
    allow_local = ("-c", "protocol.file.allow=always")
    project.git(*allow_local, "submodule", "add", str(inner.root), "pkg")
    assert_runs_the_candidate(project.commit({"test_it.py": TEST}))


def test_shallow_sparse_linked_checkout_with_autocrlf_and_hooks(project, tmp_path):
    files = {"pkg/__init__.py": LIBRARY, "tests/test_it.py": TEST, "docs/big.txt": "x"}
    project.commit(files).commit()
    clone = Project(tmp_path / "clone")
    options = ("--depth=1", "-c", "core.autocrlf=true")
    project.git("clone", *options, project.root.as_uri(), str(clone.root))
    linked = Project((tmp_path / "linked").resolve())
    clone.git("worktree", "add", str(linked.root))
    linked.git("sparse-checkout", "set", "pkg", "tests")
    linked.git("update-index", "--index-version", "4")
    hook = clone.root / ".git/hooks/post-checkout"
    hook.write_text(f"#!/bin/sh\ntouch {tmp_path}/fired")
    hook.chmod(0o755)
    assert b"\r\n" in (linked.root / "tests/test_it.py").read_bytes()
    assert_runs_the_candidate(linked)
    assert not (tmp_path / "fired").exists()


def test_plugins_in_addopts_stay_out_of_the_way(project):
    config = """
        [pytest]
        addopts = -p xdist -p pytest_cov.plugin -p pytest_rerunfailures
            -p pytest_randomly -p pytest_timeout
            -n 2 --cov=pkg --cov-fail-under=100 --reruns 3 --timeout 60 -m 'not slow'
    """
    retried = """
tries = []
def test_retried():
    tries.append(1)
    assert len(tries) == 2
"""
    files = {"pytest.ini": config, "pkg.py": LIBRARY, "test_it.py": TEST + retried}
    with bench(project.commit(files)) as opened:
        assert opened.warm("test_it").warmth == 3
        (outcome,) = opened.run("test_it", values={opened.knob("steps"): 3700})
        assert outcome.checks[-1].value == 3700
        assert opened.run("test_retried", mode="committed")[0].status == "failed"


def test_the_seed_of_pytest_randomly_is_not_the_tests_own(project):
    files = {
        "pytest.ini": "[pytest]\naddopts = -p pytest_randomly\n",
        "test_it.py": "import random\ndef test_it(): assert random.random() < 2\n",
    }
    with bench(project.commit(files)) as opened:
        (outcome,) = opened.run("test_it")
        assert (outcome.drawn, outcome.seed_sites) == (True, ())


def test_a_thread_that_a_conftest_starts_rules_out_forking_after_collection(project):
    conftest = """
        import threading, time
        def serve(): time.sleep(600)
        def pytest_configure(): threading.Thread(target=serve, daemon=True).start()
    """
    project.commit({"conftest.py": conftest, "test_it.py": "def test_it(): pass"})
    with bench(project) as opened:
        assert opened.warm("test_it").warmth == 2


def test_same_size_edits_never_run_stale_bytecode(project, tmp_path):
    seen = tmp_path / "seen"
    source = f"""
        def test_it():
            n_steps = 4000
            with open({str(seen)!r}, "a") as file:
                print(n_steps, file=file)
    """
    with bench(project.write({"test_it.py": source})) as opened:
        knob = opened.knob("n_steps")
        opened.warm("test_it")
        for mode in ("committed", "probed"):
            seen.write_text("")
            for value in (3700, 3600, 3500):
                opened.run("test_it", values={knob: value}, mode=mode)
            assert seen.read_text().split() == ["3700", "3600", "3500"]


def test_code_taken_from_the_checkout_is_an_error(project):
    library = str(project.root / "pkg.py")
    source = f"""
        import importlib.util, sys
        spec = importlib.util.spec_from_file_location("pkg", {library!r})
        sys.modules["pkg"] = importlib.util.module_from_spec(spec)
        def test_it(): pass
    """
    project.write({"pkg.py": LIBRARY, "test_it.py": source})
    with bench(project) as opened, pytest.raises(UserError, match="wrong-code"):
        opened.warm("test_it")


def test_outside_git(tmp_path):
    ceiling = {"GIT_CEILING_DIRECTORIES": str(tmp_path.parent)}
    done = InProcess(tmp_path).flakyfix("tune", env=ceiling)
    assert done.returncode == 2
    assert "git init" in done.stderr


def test_without_pytest(project, site):
    next(site.glob("pytest-*")).unlink()
    done = InProcess(project.root, project.python).flakyfix("tune")
    assert done.returncode == 2
    assert "-m pip install -U pytest" in done.stderr


def test_the_other_interpreter_lacks_flakyfix(project, site):
    command = [project.python, "-c", "import flakyfix"]
    done = subprocess.run(command, cwd=site, capture_output=True, text=True)
    assert "ModuleNotFoundError" in done.stderr


@pytest.mark.parametrize("folder", ["pkg", "pkg/sub"])
def test_a_setup_file_inside_a_package_makes_no_project(project, folder):
    files = {
        "pkg/__init__.py": LIBRARY,
        "pkg/sub/__init__.py": "",
        "pkg/sub/tests/__init__.py": "",
        "pkg/sub/tests/test_it.py": "import importlib.util\n"
        f"assert not importlib.util.find_spec('inner')\n{TEST}",
        f"{folder}/setup.py": "def configuration(): pass",
        f"{folder}/inner.py": "",
        f"{folder}/_json.so": "It would hide Python's own module.",
    }
    assert_runs_the_candidate(project.commit(files), cwd="pkg/sub/tests")
