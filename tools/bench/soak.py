"""Stops `tune` at random moments, by Ctrl-C and by `kill -9`, and looks for harm.

After each stop, the user's files have to be unchanged, an earlier patch and draft still
there, no cut-off run stored, and no process left.
"""

import contextlib
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil
from projects import Project
from steps import BENCH, parser_of

from flakyfix.store import connection

SIGNALS = {"Ctrl-C": signal.SIGINT, "kill -9": signal.SIGKILL}
GRACE_SECONDS = 10  # for a call to end after Ctrl-C, and for its processes to go
POLL_SECONDS = 0.05
# The moments spread until a call ends first, so they follow the machine's speed.
GROWTH = 1.02
# Every process of a call inherits this variable. It names a file to which each run adds
# a byte once it has passed.
MARK = "SOAK_JOURNAL"
PATCH, DRAFT = "flakyfix.patch", "flakyfix.draft.patch"
# The work is sleep, so that a round needs little CPU.
LIBRARY = """
    import random
    import time

    def mean(n_samples):
        time.sleep(n_samples * 1e-5)
        return 1 + random.gauss(0, n_samples**-0.5)
"""
TEST = f"""
    import os
    from library import mean

    def test_mean():
        assert abs(mean(n_samples=20_000) - 1) < 0.2
        with open(os.environ["{MARK}"], "a") as journal:
            journal.write(".")
"""
# Injected faults make runs fail too, but none of them in these ways.
SIGNS_OF_A_CUT = ("KeyboardInterrupt", "test's process", "could not be collected")


class Harm(Exception):
    """A promise was broken."""


@dataclass
class State:
    """What a later command needs in order to go on."""

    seconds_of_a_call: float
    earlier: dict[str, str]  # the patch and the draft of other tests, by file name
    seed: int = 0
    stops: dict[str, list[str]] = field(default_factory=dict)  # the stages, by signal


class Soak:
    """A project with staged, unstaged and untracked work, and the calls made in it."""

    def __init__(self, folder: Path, python: str, again: bool) -> None:
        self.project = Project(folder / "project", python)
        self._journal, self._log = folder / "journal", folder / "log"
        self._state_file = folder / "state.json"
        self._temporary = folder / "t"
        self._env = {
            MARK: str(self._journal),
            "TMPDIR": str(self._temporary),
            "PYTHONFAULTHANDLER": "1",
        }
        if self._state_file.exists() and not again:
            self.state = State(**json.loads(self._state_file.read_text()))
        else:
            if folder.exists():
                shutil.rmtree(folder)
            self.state = self._set_up()
            self._save()

    def _set_up(self) -> State:
        root = self.project.root
        self._temporary.mkdir(parents=True)
        tests = dict.fromkeys(("test_a.py", "test_b.py", "test_c.py"), TEST)
        Project.create(root).commit({"pytest.ini": "", "library.py": LIBRARY, **tests})
        self.project.write({"notes.txt": "staged"}).git("add", "notes.txt")
        self.project.write({"notes.txt": "unstaged", "new.txt": "untracked"})
        started = time.monotonic()
        self._finish("test_a.py", "--quick")
        seconds = time.monotonic() - started
        # This proof takes far longer than it is given, and so ends as a draft.
        self._finish("test_b.py", "--max-flake=0.0001", f"--budget={2 * seconds:.0f}s")
        earlier = {name: (root / name).read_text() for name in (PATCH, DRAFT)}
        return State(seconds, earlier)

    def _finish(self, *arguments: str) -> dict:
        return self.project.json("tune", "--jobs=2", *arguments, env=self._env)

    def _save(self) -> None:
        self._state_file.write_text(json.dumps(asdict(self.state)))

    def _arguments(self) -> list[str]:
        return ["test_c.py", "--quick", f"--seed={self.state.seed}"]

    def round(self, how: str) -> None:
        self.state.seed += 1  # Otherwise the call would only read the store.
        self._save()
        for file in self.project.root.glob("*.patch"):
            file.unlink()
        for name, content in self.state.earlier.items():
            (self.project.root / name).write_text(content)
        checkout, runs = self._checkout(), self._stored_runs()
        self._journal.write_text("")
        started = time.monotonic()
        stage = self._stop_after(random.uniform(0, self.state.seconds_of_a_call), how)
        seconds = time.monotonic() - started

        if survivors := self._survivors():
            raise Harm(f"Processes are left: {survivors}")
        if self._checkout() != checkout:
            raise Harm("The user's files, index, refs or stash have changed.")
        self._check_patches()
        self._check_runs(self._stored_runs() - runs)
        if stage is None:
            self.state.seconds_of_a_call = seconds
        else:
            self.state.seconds_of_a_call *= GROWTH
            self.state.stops.setdefault(how, []).append(stage)
        self._save()

    def finish(self) -> str:
        """The verdict of a call that is left alone. It has to clear up after kills."""
        (result,) = self._finish(*self._arguments())["tests"]
        _, *worktrees = self.project.git("worktree", "list").splitlines()
        if left := [*worktrees, *self._temporary.glob("ff*")]:
            raise Harm(f"These are left after a whole call: {left}")
        return result["verdict"]

    def _stop_after(self, seconds: float, how: str) -> str | None:
        """Returns the stage that the call was stopped in, or None if it ended first."""
        with self._log.open("w") as log:
            call = subprocess.Popen(
                self.project.command("tune", "--jobs=2", *self._arguments()),
                cwd=self.project.root,
                env=os.environ | self._env,
                stdout=log,
                stderr=log,
                process_group=0,
                # A job in the background would pass on that it ignores Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        with contextlib.suppress(subprocess.TimeoutExpired):
            call.wait(seconds)
        last_line = ["start", *self._log.read_text().splitlines()][-1]
        if call.poll() is None:
            # A terminal sends Ctrl-C to the whole group.
            (os.killpg if how == "Ctrl-C" else os.kill)(call.pid, SIGNALS[how])
        try:
            status = call.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            call.send_signal(signal.SIGABRT)  # The log then shows where it hangs.
            call.wait()
            raise Harm(f"The call went on after {how}.") from None
        if status == 0:
            return None
        if status not in (-SIGNALS[how], 128 + SIGNALS[how]):
            raise Harm(f"The call ended with status {status} after {how}.")
        return last_line.strip().removeprefix("test_mean; ").partition(";")[0][:20]

    def _checkout(self) -> object:
        root = self.project.root
        files = {
            path: path.read_bytes()
            for path in [*root.iterdir(), root / ".git/index", root / ".git/HEAD"]
            if path.name not in (".git", ".flakyfix") and path.suffix != ".patch"
        }
        return files, self.project.git("for-each-ref")

    def _check_patches(self) -> None:
        files = list(self.project.root.glob("*.patch"))
        contents = [file.read_text() for file in files]
        for name, content in self.state.earlier.items():
            if content not in contents:
                raise Harm(f"The earlier {name} is lost.")
        for file in files:
            self.project.git("apply", "--check", file.name)

    def _stored_runs(self) -> set[tuple]:
        file = self.project.root / ".flakyfix" / connection.FILE
        with contextlib.closing(sqlite3.connect(file)) as store:
            return set(store.execute("SELECT * FROM runs WHERE outcome IS NOT NULL"))

    def _check_runs(self, rows: set[tuple]) -> None:
        outcomes = [connection.unpack(row[-1]) for row in rows]
        for outcome in outcomes:
            if any(sign in outcome["error"] for sign in SIGNS_OF_A_CUT):
                raise Harm(f"A cut-off run is stored: {outcome['error']}")
        stored = sum(outcome["status"] == "passed" for outcome in outcomes)
        if stored > len(self._journal.read_text()):
            raise Harm("More passes are stored than there were runs that passed.")

    def _survivors(self) -> list[psutil.Process]:
        deadline = time.monotonic() + GRACE_SECONDS
        while (found := self._processes()) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        return found

    def _processes(self) -> list[psutil.Process]:
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(MARK) == self._env[MARK]:
                    found.append(process)
        return found


def main(words: list[str]) -> int:
    parser = parser_of("soak", __doc__)
    parser.add_argument("--stops", type=int, default=200, help="of each kind")
    parser.add_argument("--python", default=sys.executable)
    options = parser.parse_args(words)
    folder = BENCH / "soak"
    soak = Soak(folder, options.python, options.again)
    stops = soak.state.stops
    try:
        while True:
            counts = {how: len(stops.get(how, ())) for how in SIGNALS}
            how = min(counts, key=counts.__getitem__)
            if counts[how] >= options.stops:
                break
            started = time.monotonic()
            soak.round(how)
            print(f"{how} {counts[how] + 1}: {time.monotonic() - started:.1f} s")
        verdict = soak.finish()
    except Harm as harm:
        print(f"{harm}\nThe project and the call's log are in {folder}.")
        return 1
    for how, stages in stops.items():
        print(f"{how} did no harm in {len(stages)} calls: {dict(Counter(stages))}")
    print(f"The next call ended as {verdict}. The project is in {folder}.")
    return 0
