"""A pytest plugin that tells how a case ended, and why."""

from __future__ import annotations

import linecache
import os
import re
import traceback
from collections.abc import Generator
from types import TracebackType
from typing import Any, Literal
from warnings import WarningMessage

import pytest
from _pytest.runner import runtestprotocol

from .introspection import PROBE_PACKAGE, is_installed

# Every outcome is stored, and its error may be shown in a report.
MAX_ERROR_CHARACTERS = 2000
_MAX_MESSAGE_CHARACTERS = 600  # so that an exception and its causes all fit
_MAX_CAUSES = 2
# A warning is known by the start of its text, without the numbers that it quotes.
_NUMBER = re.compile(r"0x[0-9a-f]+|-?\d[\d.]*(e[-+]?\d+)?")
_WARNING_CHARACTERS = 80
_MAX_WARNINGS = 100


class Ending:
    """Reads every report of one case.

    pytest's exit status would not do: 0 also covers skips, expected failures, retries
    and failed subtests.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.status: Literal["passed", "failed", "errored", "skipped"] = "passed"
        self.error = ""
        self.warnings: dict[str, None] = {}

    def pytest_warning_recorded(self, warning_message: WarningMessage) -> None:
        category = warning_message.category
        self.add_warning(category.__name__, str(warning_message.message))

    def add_warning(self, name: str, text: str) -> None:
        # These come whenever the garbage collector happens to run.
        is_timely = name not in ("ResourceWarning", "PytestUnraisableExceptionWarning")
        if is_timely and len(self.warnings) < _MAX_WARNINGS:
            start = _NUMBER.sub("N", " ".join(text.split()))[:_WARNING_CHARACTERS]
            self.warnings[f"{name}: {start}"] = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool:
        # Going first keeps out every plugin that would retry the test.
        runtestprotocol(item, nextitem=nextitem)
        return True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if self.error or not report.failed or call.excinfo is None:
            return
        errors = _ungrouped(call.excinfo.value)
        unexpected = [error for error in errors if not is_assertion(error)]
        if unexpected:
            self.status, error = "errored", unexpected[0]
        else:
            self.status, error = "failed", errors[0]
        self.error = _describe(error, error.__traceback__ or call.excinfo.tb)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.status != "passed":
            return
        is_subtest = hasattr(report, "context")
        if report.failed:
            self.status = "failed"
            self.error = str(report.longrepr)[-MAX_ERROR_CHARACTERS:]
        elif hasattr(report, "wasxfail") or (report.skipped and not is_subtest):
            self.status = "skipped"
            self.error = skip_reason(report)


def skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2])
    return "expected to fail"


def local_text(text: str, tree: str) -> str:
    """Shorten the worktree's paths to paths in the repository."""
    return text.replace(tree + os.sep, "")


def is_assertion(error: BaseException) -> bool:
    return isinstance(error, (AssertionError, pytest.fail.Exception))


def _ungrouped(error: BaseException) -> list[BaseException]:
    """The members of an exception group, or else the error itself."""
    # Before Python 3.11, the class comes from a package that may not be there.
    class_names = [base.__name__ for base in type(error).__mro__]
    if "BaseExceptionGroup" not in class_names:
        return [error]
    group: Any = error
    return [leaf for member in group.exceptions for leaf in _ungrouped(member)]


def _describe(error: BaseException, frames: TracebackType) -> str:
    """The project's line that raised, then the exception and its causes."""
    lines = [_raising_line(frames), _message(error)]
    cause = error.__cause__
    for _ in range(_MAX_CAUSES):
        if cause is not None:
            lines.append(f"caused by {_message(cause)}")
            cause = cause.__cause__
    return "\n".join(lines)


def _raising_line(frames: TracebackType) -> str:
    places = [
        (frame.f_code.co_filename, line or 0)
        for frame, line in traceback.walk_tb(frames)
    ]
    in_project = [place for place in places if _is_project_file(place[0])]
    filename, line = (in_project or places)[-1]
    return f"{filename}:{line}: {linecache.getline(filename, line).strip()}"


def _is_project_file(filename: str) -> bool:
    return not is_installed(filename) and PROBE_PACKAGE not in filename


def _message(error: BaseException) -> str:
    try:
        text = str(error).strip()[:_MAX_MESSAGE_CHARACTERS]
    except Exception:  # a broken __str__
        text = ""
    return f"{type(error).__name__}: {text}".rstrip(": ")
