"""Hands the plan to Python child processes, and gathers what they report."""

from __future__ import annotations

import json
import os
import threading
import time

from .findings import CHILD_PROCESS, Findings
from .reports import PID_RANGE, Report, ReportFolder
from .variation import Plan, Variation

PLAN_VARIABLE = "FLAKYFIX_SEEDING"
_STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
STARTUP_SCRIPT = os.path.join(_STARTUP_FOLDER, "sitecustomize.py")
# Few tests write more large seeds than this, and a variable has a limited length.
_MAX_ISSUED = 32


class Children:
    """Both ends of the exchange, since a child may have children of its own."""

    def __init__(self, variation: Variation) -> None:
        self.is_child = False
        self.has_reported_draw = False
        self._variation = variation
        self.tree = ""
        self._temporary = ""
        self._folder = ReportFolder("")
        self._owner = 0  # the process that the folder is for
        self._series = 0  # counts the phases, so that each numbers its children from 0
        self._retired: set[int] = set()
        self._last_written: object = None
        self._writing = threading.RLock()

    def install(self, tree: str) -> None:
        import tempfile  # not at the top, as a child process does not need it

        self.tree = tree
        # `gettempdir` would fix the folder before a conftest.py can choose another.
        self._temporary = os.environ.get("TMPDIR") or tempfile.gettempdir()

    def install_in_child(self) -> None:
        """Become a child, and follow what the parent has published."""
        published = json.loads(os.environ[PLAN_VARIABLE])
        plan, self.tree, folder, self._series, issued = published
        self.is_child = True
        self._folder = ReportFolder(folder)
        # Forks are numbered from 0 upwards by their parent, so these count downwards.
        lineage = (-1 - self._folder.claim_number(self._series),)
        self._variation.begin(Plan(*plan)._replace(lineage=lineage))
        self._variation.shift.issued.update(issued)

    def enter_fork(self) -> None:
        self.is_child = True
        self.has_reported_draw = False
        self._last_written = None
        self._writing = threading.RLock()

    def begin(self) -> None:
        """Start a phase, to which the children that have ended do not belong."""
        if self._owner != os.getpid():
            self._owner = os.getpid()
            name = f"flakyfix-children-{self._owner}-{time.time_ns()}"
            self._folder = ReportFolder(os.path.join(self._temporary, name))
        self._series += 1
        self._retired = {
            pid
            for pid, report in self._folder.read().items()
            if report.is_final or not _is_running(pid)
        }
        self.publish()

    def publish(self) -> None:
        """Put the plan where new children find it."""
        plan, shift = self._variation.plan, self._variation.shift
        issued = list(shift.issued.items())[-_MAX_ISSUED:]
        published = plan, self.tree, self._folder.path, self._series, issued
        os.environ[PLAN_VARIABLE] = json.dumps(published)
        os.environ["PYTHONPATH"] = with_startup(os.environ.get("PYTHONPATH", ""))

    def report(self, findings: Findings, is_final: bool) -> None:
        """In a child: tell the test's process, if there is anything new."""
        with self._writing:
            content = findings.to_json(), is_final
            if content != self._last_written:
                self._last_written = content
                self._folder.write(Report(findings, is_final))
                self.has_reported_draw = findings.drawn

    def resolve(self, findings: Findings) -> Findings:
        """`findings` with those of the children added, and no report left owing."""
        total = Findings()
        total.add(findings)
        reports = self._folder.read()
        owing = list(findings.children)
        for pid, report in reports.items():
            if pid not in self._retired:
                total.add(report.findings)
                owing.extend(report.findings.children)
        seen = set()
        while owing:
            pid = owing.pop()
            seen.add(pid)
            if pid in reports:
                total.add(reports[pid].findings)
                owing.extend(reports[pid].findings.children - seen)
            if pid not in reports or not reports[pid].is_final:
                total.hidden.add(CHILD_PROCESS)
        total.children.clear()
        return total


def with_startup(python_path: str) -> str:
    """A PYTHONPATH on which our `sitecustomize` is found before any other."""
    if not python_path:
        return _STARTUP_FOLDER
    entries = python_path.split(os.pathsep)
    others = [entry for entry in entries if entry != _STARTUP_FOLDER]
    return os.pathsep.join([_STARTUP_FOLDER, *others])


def _is_running(pid: int) -> bool:
    if os.name != "posix":
        return True  # On Windows, `os.kill` with signal 0 would interrupt the process.
    try:
        os.kill(pid % PID_RANGE, 0)
    except OSError:
        return False
    return True
