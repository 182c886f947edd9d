"""Tests that misbehave, and faults of the machine."""

import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
import pytest
from harness import bench, state_of
from processes import is_running
from projects import Project

from flakyfix.core.errors import UserError
from flakyfix.run.environment import is_machine_fault
from flakyfix.run.worker import is_uncollected

UNRULY = """
    import ctypes, os, pathlib, subprocess, sys, tempfile, time, unittest
    import pytest

    HERE = pathlib.Path(__file__).parent

    def test_fine(): pass
    def test_hangs(): time.sleep(600)
    def test_segfaults(): ctypes.string_at(0)
    def test_exits(): os._exit(0)
    def test_reads_stdin(): input()
    def test_skips(): pytest.skip("too small")
    @pytest.mark.xfail
    def test_expected_to_fail(): assert False
    def test_chained_error():
        try: [][0.1]
        except TypeError as error: raise RuntimeError("building failed") from error
    def test_floods():
        for _ in range(200): os.write(1, b"x" * 2**18)
    def test_forks():
        if os.fork(): os.wait()
    def test_leaves_children():
        for options in ({"start_new_session": True}, {"env": {}}):
            command = [sys.executable, "-c", "import time; time.sleep(600)"]
            assert subprocess.Popen(command, **options).pid + 0.0 > 0
    def test_writes():
        assert (HERE / "data.txt").read_text() == "old"
        assert (HERE / "link.txt").read_text() == "old"
        assert (HERE / "gone/file.txt").exists()
        assert not os.listdir(tempfile.gettempdir())
        (HERE / "made").mkdir()
        (HERE / "link.txt").write_text("new")
        (HERE / "gone/file.txt").unlink(); (HERE / "gone").rmdir()
        tempfile.mkdtemp()
    def test_threads():
        assert os.environ["OMP_NUM_THREADS"] == "1"
        assert os.environ["OPENBLAS_NUM_THREADS"] == "1"
    class Sub(unittest.TestCase):
        def test_subtest(self):
            with self.subTest(): self.assertLess(2, 1)
"""


@pytest.fixture(scope="module")
def unruly(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Any]:
    project = Project.create(tmp_path_factory.mktemp("unruly"))
    project.write({"test_unruly.py": UNRULY, "data.txt": "old", "gone/file.txt": ""})
    (project.root / "link.txt").symlink_to(project.root / "data.txt")
    before = state_of(project.commit())
    with bench(project) as opened:
        opened.warm("test_fine")
        yield opened
    assert state_of(project) == before


@pytest.mark.parametrize(
    ("name", "status", "error"),
    [
        ("test_segfaults", "errored", "signal 11"),
        ("test_exits", "errored", "exit status 0"),
        ("test_reads_stdin", "errored", "EOFError"),
        ("test_skips", "skipped", "too small"),
        ("test_expected_to_fail", "skipped", "expected to fail"),
        ("test_chained_error", "errored", "caused by TypeError: list indices"),
        ("Sub::test_subtest", "failed", "2 not less than 1"),
        ("test_floods", "passed", ""),
        ("test_forks", "passed", ""),
        ("test_threads", "passed", ""),
    ],
)
def test_each_ending_is_told_apart_and_leaves_the_worker_usable(
    unruly: Any, name: str, status: str, error: str
) -> None:
    (outcome,) = unruly.run(name)
    assert outcome.status == status, outcome.error
    assert error in outcome.error
    assert_usable(unruly)


def test_a_hang_times_out_and_leaves_the_worker_usable(unruly: Any) -> None:
    (outcome,) = unruly.run("test_hangs", limit=0.3)
    assert outcome.status == "timed out"
    assert "did not finish" in outcome.error
    assert_usable(unruly)


def assert_usable(opened: Any) -> None:
    unused_seed = 1 + opened.runner.runs.total()
    assert opened.run("test_fine", [unused_seed])[0].passed


def test_one_run_does_not_affect_the_next(unruly: Any) -> None:
    assert [run.error for run in unruly.run("test_writes", [1, 2, 3])] == [""] * 3


def test_children_do_not_outlive_their_run(unruly: Any) -> None:
    (outcome,) = unruly.run("test_leaves_children")
    pid = int(outcome.checks[0].value)
    assert not psutil.pid_exists(pid) or not is_running(psutil.Process(pid))
    scratch = str(unruly.workspace.snapshot.folder.parent)
    for process in psutil.process_iter(["cmdline", "cwd"]):
        if "time.sleep(600)" in str(process.info["cmdline"]):
            assert scratch not in str(process.info["cwd"])


def test_a_fork_that_hangs_falls_back_to_fresh_runs(project: Project) -> None:
    source = """
        import os, time
        IMPORTED_IN = os.getpid()
        def test_it():
            if os.getpid() != IMPORTED_IN: time.sleep(600)
        def test_fine(): pass
    """
    with bench(project.write({"test_it.py": source})) as opened:
        opened.warm("test_fine")
        assert opened.run("test_it", limit=2)[0].passed
        assert any("hung" in line for line in opened.said)


# The second run waits for the third, so that they overlap however slowly they start.
MEETING = """
    import os, time

    def arrive():
        with open({log!r}, "ab", buffering=0) as log:
            log.write(b".")
            return log.tell()

    def stay(number):
        while number == 2 and os.path.getsize({log!r}) < 3:
            time.sleep(0.01)
"""


@pytest.fixture
def meeting(project: Project, tmp_path: Path) -> Project:
    return project.write({"meeting.py": MEETING.format(log=str(tmp_path / "arrivals"))})


def test_runs_that_collide_on_a_port_go_one_at_a_time(meeting: Project) -> None:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    source = f"""
        import meeting, socket
        def test_it():
            with socket.socket() as server:
                try:
                    server.bind(("127.0.0.1", {port}))
                finally:
                    number = meeting.arrive()
                meeting.stay(number)
    """
    with bench(meeting.write({"test_it.py": source}), jobs=2) as opened:
        opened.warm("test_it")
        runs = opened.run("test_it", range(1, 5))
        assert [run.status for run in runs] == ["passed"] * 4
        assert opened.runner.width == 1


def test_runs_that_collide_on_a_file_go_one_at_a_time(
    meeting: Project, tmp_path: Path
) -> None:
    source = f"""
        import meeting, os, pathlib
        def test_it():
            shared = pathlib.Path({str(tmp_path / "shared")!r})
            shared.write_text(str(os.getpid()))
            meeting.stay(meeting.arrive())
            assert shared.read_text() == str(os.getpid())
    """
    with bench(meeting.write({"test_it.py": source}), jobs=2) as opened:
        opened.warm("test_it")
        assert [run.status for run in opened.run("test_it", [1, 2])] == ["passed"] * 2
        assert opened.runner.colliding == {"test_it.py::test_it"}


FAULTY = """
    import os, pathlib, signal, time
    def work(steps): pass
    def test_fine(): pass
    def test_device(): raise RuntimeError("Blas GEMM launch failed")
    def test_killed(): os.kill(os.getpid(), signal.SIGKILL)
    def test_once():
        flag = pathlib.Path(os.environ["FLAG"])
        if not flag.exists():
            flag.touch()
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    def test_grows():
        n_samples = 100
        kept = b"x" * (n_samples * 2**15)
        time.sleep(n_samples / 2000)
"""


def test_faults_of_the_machine_are_not_flakiness(
    project: Project, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("FLAG", str(tmp_path / "flag"))
    with bench(project.write({"test_it.py": FAULTY}), max_memory=150) as opened:
        opened.warm("test_fine")
        assert opened.run("test_once")[0].passed
        for name, cause in (
            ("test_device", "Blas GEMM"),
            ("test_killed", "memory runs out"),
        ):
            with pytest.raises(UserError, match=f"(?s)environment-fault.*{cause}"):
                opened.run(name)
        (greedy,) = opened.run("test_grows", values={opened.knob("n_samples"): 10_000})
        assert (greedy.status, "more memory" in greedy.error) == ("errored", True)


def test_a_test_about_memory_errors_is_no_fault() -> None:
    assert not is_machine_fault(
        "test_it.py:3: with pytest.raises(MemoryError):\nTypeError: no"
    )


def test_jobs_are_spread_over_the_visible_gpus(
    project: Project, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    source = """
        import os, time
        def test_it():
            time.sleep(0.3)
            assert float(os.environ["CUDA_VISIBLE_DEVICES"]) < 9
    """
    with bench(project.write({"test_it.py": source}), jobs=2) as opened:
        assert {run.checks[0].value for run in opened.run("test_it", [1, 2])} == {4, 6}
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "4,6"


@pytest.mark.parametrize("file", ["test_it.py", "conftest.py"])
def test_a_candidate_that_breaks_the_import_leaves_the_worker_usable(
    project: Project, file: str
) -> None:
    constant = "N_STEPS = 100\nif N_STEPS < 50: raise ValueError('too few')\n"
    test = "def test_it(): assert sum(range(N_STEPS))\n"
    files: dict[str, str | bytes] = {"test_it.py": constant + test}
    if file == "conftest.py":
        files = {file: constant, "test_it.py": f"from conftest import N_STEPS\n{test}"}
    with bench(project.write(files)) as opened:
        opened.warm("test_it")
        knob = opened.knob("N_STEPS")
        for broken in opened.run("test_it", [1, 2], values={knob: 10}):
            assert broken.status == "errored"
            assert is_uncollected(broken)
            assert "too few" in broken.error
        runs = opened.run("test_it", [1, 2], values={knob: 60})
        assert [run.status for run in runs] == ["passed"] * 2
