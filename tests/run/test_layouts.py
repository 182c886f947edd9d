"""In every layout, the code that runs is the worktree's and the value is the candidate's."""

import importlib.machinery
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from harness import bench, state_of
from projects import Project

from flakyfix.core.errors import UserError

LIBRARY = "import os\nWHERE = os.path.realpath(__file__)\ndef run(steps):\n    return float(steps)\n"
TEST = """
    from pkg import WHERE, run

    def test_it():
        assert "flakyfix-" in WHERE
        assert run(steps=4000) < 1e6
"""


def assert_runs_the_candidate(project, cwd=".", warm=False, **settings):
    before = state_of(project)
    with bench(project, cwd, **settings) as opened:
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
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if entry.name.split("-")[0] in (
            "pytest",
            "_pytest",
            "pluggy",
            "iniconfig",
            "packaging",
            "pygments",
            "py.py",
        ):
            (folder / entry.name).symlink_to(entry)
    return folder


@pytest.mark.parametrize("package", ["pkg", "src/pkg"])
def test_no_install_and_no_commit(project, package):
    assert_runs_the_candidate(
        project.write({f"{package}/__init__.py": LIBRARY, "tests/test_it.py": TEST})
    )


def test_editable_install_by_path(project, site):
    (site / "pkg.pth").write_text(str(project.root / "odd"))
    assert_runs_the_candidate(
        project.commit({"odd/pkg/__init__.py": LIBRARY, "tests/test_it.py": TEST}),
        warm=True,
    )


def test_editable_install_by_finder(project, site):
    origin = str(project.root / "odd/code/__init__.py")
    (site / "finder.py").write_text(
        "import importlib.util, sys\n"
        "class Finder:\n"
        "    def find_spec(name, *_):\n"
        f"        return importlib.util.spec_from_file_location(name, {origin!r}) if name == 'pkg' else None\n"
        "sys.meta_path.insert(0, Finder)\n"
    )
    (site / "pkg.pth").write_text("import finder")
    assert_runs_the_candidate(
        project.commit({"odd/code/__init__.py": LIBRARY, "tests/test_it.py": TEST})
    )


def test_regular_install_lends_only_what_the_checkout_lacks(project, site):
    Project(site).write(
        {
            "pkg/__init__.py": "stale",
            "pkg/sub/__init__.py": "stale",
            "pkg/sub/built.py": "",
        }
    )
    files = {
        "src/pkg/__init__.py": "import pkg.sub.built\n" + LIBRARY,
        "src/pkg/sub/__init__.py": "",
    }
    assert_runs_the_candidate(
        project.commit(
            {**files, "src/pkg/tests/__init__.py": "", "src/pkg/tests/test_it.py": TEST}
        )
    )


def test_subfolder_and_importlib_mode(project):
    config = "[tool.pytest.ini_options]\naddopts = '--import-mode=importlib'"
    files = {
        "a b/pyproject.toml": config,
        "a b/src/pkg/__init__.py": LIBRARY,
        "a b/tests/test_it.py": TEST,
    }
    assert_runs_the_candidate(project.commit(files), cwd="a b/tests")


def test_uncommitted_generated_and_compiled_files(project):
    project.commit(
        {
            ".gitignore": "_version.py\n*.so\n.venv/",
            "pkg/__init__.py": "broken",
            "test_it.py": TEST,
        }
    )
    compiled = importlib.import_module(
        "psutil._psutil_linux" if sys.platform == "linux" else "psutil._psutil_osx"
    )
    shutil.copy(compiled.__file__, project.root / "pkg")
    imports = f"import os\nfrom . import _version, {compiled.__name__.split('.')[1]}\nassert not os.path.exists('.venv')\n"
    project.write(
        {
            "pkg/__init__.py": imports + LIBRARY,
            "pkg/_version.py": "",
            ".venv/pyvenv.cfg": "",
        }
    )
    assert_runs_the_candidate(project)


def test_submodule(project, tmp_path):
    inner = Project.create(tmp_path / "inner").commit({"__init__.py": LIBRARY})
    project.git(
        "-c", "protocol.file.allow=always", "submodule", "add", str(inner.root), "pkg"
    )
    assert_runs_the_candidate(project.commit({"test_it.py": TEST}))


def test_shallow_sparse_linked_checkout_with_autocrlf_and_hooks(project, tmp_path):
    project.commit(
        {"pkg/__init__.py": LIBRARY, "tests/test_it.py": TEST, "docs/big.txt": "x"}
    ).commit()
    project.git(
        "clone",
        "--depth=1",
        "-c",
        "core.autocrlf=true",
        project.root.as_uri(),
        str(tmp_path / "clone"),
    )
    Project(tmp_path / "clone").git("worktree", "add", str(tmp_path / "linked"))
    linked = Project((tmp_path / "linked").resolve())
    linked.git("sparse-checkout", "set", "pkg", "tests")
    linked.git("update-index", "--index-version", "4")
    hook = tmp_path / "clone/.git/hooks/post-checkout"
    hook.write_text(f"#!/bin/sh\ntouch {tmp_path}/fired")
    hook.chmod(0o755)
    assert b"\r\n" in (linked.root / "tests/test_it.py").read_bytes()
    assert_runs_the_candidate(linked)
    assert not (tmp_path / "fired").exists()


def test_plugins_in_addopts_stay_out_of_the_way(project):
    plugins = "-p xdist -p pytest_cov.plugin -p pytest_rerunfailures -p pytest_randomly -p pytest_timeout"
    options = (
        "-n 2 --cov=pkg --cov-fail-under=100 --reruns 3 --timeout 60 -m 'not slow'"
    )
    retried = "\n    tries = []\n    def test_retried():\n        tries.append(1)\n        assert len(tries) == 2\n"
    project.commit(
        {
            "pytest.ini": f"[pytest]\naddopts = {plugins} {options}",
            "pkg.py": LIBRARY,
            "test_it.py": TEST + retried,
        }
    )
    with bench(project) as opened:
        assert opened.warm("test_it").warmth == 3
        assert (
            opened.run("test_it", values={opened.knob("steps"): 3700})[0]
            .checks[0]
            .value
            == 3700
        )
        assert opened.run("test_retried", mode="committed")[0].status == "failed"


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
    source = f"def test_it():\n    n_steps = 4000\n    print(n_steps, file=open({str(tmp_path / 'seen')!r}, 'a'))\n"
    with bench(project.write({"test_it.py": source})) as opened:
        for mode in ("committed", "probed"):
            opened.warm("test_it") if mode == "probed" else None
            (tmp_path / "seen").write_text("")
            for value in (3700, 3600, 3500):
                opened.run("test_it", values={opened.knob("n_steps"): value}, mode=mode)
            assert (tmp_path / "seen").read_text().split() == ["3700", "3600", "3500"]


def test_code_taken_from_the_checkout_is_an_error(project):
    source = f"""
        import importlib.util, sys
        spec = importlib.util.spec_from_file_location("pkg", {str(project.root / "pkg.py")!r})
        sys.modules["pkg"] = importlib.util.module_from_spec(spec)
        def test_it(): pass
    """
    with (
        bench(project.write({"pkg.py": LIBRARY, "test_it.py": source})) as opened,
        pytest.raises(UserError, match="wrong-code"),
    ):
        opened.warm("test_it")


def test_outside_git(tmp_path):
    done = Project(tmp_path).flakyfix(
        "tune", env={"GIT_CEILING_DIRECTORIES": str(tmp_path.parent)}
    )
    assert (done.returncode, "git init" in done.stderr) == (2, True)


def test_without_pytest(project, site):
    next(site.glob("pytest-*")).unlink()
    done = project.flakyfix("tune")
    assert (done.returncode, "-m pip install -U pytest" in done.stderr) == (2, True)
    assert subprocess.run(
        [project.python, "-c", "import flakyfix"], cwd=site, capture_output=True
    ).returncode
