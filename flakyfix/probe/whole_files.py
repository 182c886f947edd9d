"""A task that runs test files whole and unchanged, and says how each test ended."""

from __future__ import annotations

import time
from collections.abc import Generator
from typing import Any, Literal, TypedDict

import pytest
from _pytest.runner import runtestprotocol

from .endings import is_assertion, local_text
from .focus import Focus
from .loading import Loader
from .whole_suite import case_id, repository_path, run_pytest

Status = Literal["passed", "skipped", "failed", "errored"]

# Characters kept of a failure's text: its end, where the exception is.
_MAX_ERROR = 1500


class Request(TypedDict):
    paths: list[str]
    focus: list[str]  # test functions; with none, every test runs
    seconds_for_others: float
    pytest_args: list[str]


class Reply(TypedDict):
    statuses: dict[str, Status]
    errors: dict[str, str]
    finished: bool
    seconds: float
    left_out: int


def run(request: Request, loader: Loader) -> Reply:
    results = _Results(loader)
    focus = Focus(loader, request["focus"], request["seconds_for_others"])
    start = time.perf_counter()
    ended = run_pytest(request["pytest_args"], request["paths"], loader, results, focus)
    return Reply(
        statuses=results.statuses,
        errors=results.errors,
        finished=ended and results.not_run == focus.left_out,
        seconds=time.perf_counter() - start,
        left_out=focus.left_out,
    )


class _Results:
    """Reads every report, as a failed subtest or teardown leaves a test "passed"."""

    def __init__(self, loader: Loader) -> None:
        self.statuses: dict[str, Status] = {}
        self.errors: dict[str, str] = {}
        self.not_run = 0
        self._loader = loader
        self._running = ""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed:
            path = repository_path(collector, self._loader)
            self.errors[path] = self._text(report)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.not_run = len(session.items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool:
        # Answering this hook first keeps every retrying plugin out.
        self._running = case_id(item, self._loader)
        self.statuses.setdefault(self._running, "passed")
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        runtestprotocol(item, nextitem=nextitem)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        self.not_run -= 1
        return True

    # As the outermost wrapper, this sees the report after xfail marks have had effect.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed and call.excinfo and not is_assertion(call.excinfo.value):
            self._fail("errored", report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_subtest = hasattr(report, "context")
        if report.failed:
            self._fail("failed", report)
        elif report.skipped and not is_subtest and self._running not in self.errors:
            self.statuses[self._running] = "skipped"

    def _fail(self, status: Status, report: pytest.TestReport) -> None:
        """Only a test's first failure counts."""
        if self._running not in self.errors:
            self.statuses[self._running] = status
            self.errors[self._running] = self._text(report)

    def _text(self, report: pytest.TestReport | pytest.CollectReport) -> str:
        text = local_text(str(report.longrepr), self._loader.tree)
        return text[-_MAX_ERROR:].encode(errors="backslashreplace").decode()
