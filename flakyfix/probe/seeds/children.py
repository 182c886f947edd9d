"""Hands the plan to Python child processes, and gathers what they report."""

from __future__ import annotations

import json
import os
import threading
import time
from dataclasses import asdict, dataclass, replace

from .findings import CHILD_PROCESS, Findings
from .reports import PID_RANGE, Report, ReportFolder
from .variation import Plan, Variation

PLAN_VARIABLE = "FLAKYFIX_SEEDING"
_STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
STARTUP_SCRIPT = os.path.join(_STARTUP_FOLDER, "sitecustomize.py")
# Few tests write more large seeds than this, and a variable has a limited length.
_MAX_ISSUED = 32


@dataclass(frozen=True)
class Inheritance:
    """What a child process is told through its environment."""

    plan: Plan
    tree: str
    folder: str
    series: int  # counts the phases, so that each numbers its children from 0
    issued: list[tuple[int, int]]  # see `Shift.issued`

    @classmethod
    def from_environment(cls) -> Inheritance:
        fields = json.loads(os.environ[PLAN_VARIABLE])
        plan = fields.pop("plan")
        for name in ("held", "literals", "lineage"):
            plan[name] = tuple(plan[name])
        return cls(Plan(**plan), **fields)


class Children:
    """Both ends of the exchange, since a child may have children of its own."""

    def __init__(self, variation: Variation) -> None:
        self.is_child = False
        self.has_reported_draw = False
        self._variation = variation
        self._tree = ""
        self._temporary = ""
        self._folder = ReportFolder("")
        self._owner = 0  # the process that the folder is for
        self._series = 0
        self._retired: set[int] = set()
        self._last_written: object = None
        self._writing = threading.RLock()

    def install(self, tree: str) -> None:
        import tempfile  # not at the top, as a child process does not need it

        self._tree = tree
        # `gettempdir` would fix the folder before a conftest.py can choose another.
        self._temporary = os.environ.get("TMPDIR") or tempfile.gettempdir()

    def install_in_child(self, inherited: Inheritance) -> Plan:
        """Become a child, and return the plan for this process."""
        self.is_child = True
        self._tree = inherited.tree
        self._folder = ReportFolder(inherited.folder)
        self._series = inherited.series
        number = self._folder.claim_number(inherited.series)
        # Forks are numbered from 0 upwards by their parent.
        return replace(inherited.plan, lineage=(-1 - number,))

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
        variation = self._variation
        issued = list(variation.shift.issued.items())[-_MAX_ISSUED:]
        inherited = Inheritance(
            variation.plan, self._tree, self._folder.path, self._series, issued
        )
        os.environ[PLAN_VARIABLE] = json.dumps(asdict(inherited))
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
        return True  # there, signal 0 is no harmless question
    try:
        os.kill(pid % PID_RANGE, 0)
    except OSError:
        return False
    return True
