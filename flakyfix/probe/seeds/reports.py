"""The folder in which child processes leave their findings for the test's process."""

from __future__ import annotations

import itertools
import json
import os
import sys
from contextlib import suppress
from typing import NamedTuple

from .findings import Findings

_SUFFIX = ".json"
PID_RANGE = 2**32


def id_of(interpreter: int) -> int:
    """Names an interpreter of this process. For the main one, it is the process id."""
    return os.getpid() + interpreter * PID_RANGE


def own_id() -> int:
    if sys.version_info < (3, 14):
        return os.getpid()
    return id_of(__import__("_interpreters").get_current()[0])


def _launcher() -> int | None:
    """On Windows, a virtual environment's python.exe starts Python as its own child.

    The test knows only the launcher's process id.
    """
    if sys.platform == "win32" and sys.prefix != sys.base_prefix:
        return os.getppid()
    return None


class Report(NamedTuple):
    findings: Findings
    is_final: bool  # False while the child may still draw


class ReportFolder:
    """It is made by the first child, so a test without children leaves nothing."""

    def __init__(self, path: str) -> None:
        self.path = path

    def claim_number(self, series: int) -> int:
        """The lowest number in `series` that no other child has taken."""
        os.makedirs(self.path, exist_ok=True)
        for number in itertools.count():
            with suppress(FileExistsError):
                os.mkdir(os.path.join(self.path, f"{series}-{number}"))
                break
        return number

    def write(self, report: Report) -> None:
        """Replace this process's report. If that fails, the parent finds none."""
        fields = {"findings": report.findings.to_json(), "final": report.is_final}
        fields["launcher"] = _launcher()
        unfinished = os.path.join(self.path, str(own_id()))
        with suppress(OSError):
            os.makedirs(self.path, exist_ok=True)
            with open(unfinished, "w", encoding="utf-8") as file:
                json.dump(fields, file)
            os.replace(unfinished, unfinished + _SUFFIX)

    def read(self) -> dict[int, Report]:
        """The latest report of each child, by its id and by that of its launcher."""
        if not os.path.isdir(self.path):
            return {}
        reports = {}
        for name in sorted(os.listdir(self.path)):
            pid, suffix = os.path.splitext(name)
            if suffix == _SUFFIX:
                with open(os.path.join(self.path, name), encoding="utf-8") as file:
                    fields = json.load(file)
                findings = Findings.from_json(fields["findings"])
                report = reports[int(pid)] = Report(findings, fields["final"])
                if fields["launcher"] is not None:
                    reports.setdefault(fields["launcher"], report)
        return reports
