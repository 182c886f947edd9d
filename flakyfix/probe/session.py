"""The pytest plugin: collects, waits for a request, runs one test once, and says how it ended."""

from __future__ import annotations

import hashlib
import linecache
import os
import re
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

import pytest
from _pytest.runner import runtestprotocol

from .branches import traced
from .margins import RECORD
from .seeds import SEEDER

if TYPE_CHECKING:
    from .server import Server

MAX_ERROR = 2000
# An option that shows a plugin to be present -> what keeps that plugin out of the way. Blocking the plugin instead
# would break a project whose addopts use it.
_OVERRIDES = {
    "numprocesses": ["-n0", "--dist=no"],
    "no_cov": ["--no-cov"],
    "randomly_reorganize": ["--randomly-dont-reorganize"],
}


class Session:
    def __init__(self, server: Server, request: dict[str, Any]) -> None:
        self._server = server
        self._request = request
        self._collected: list[pytest.Item] = []
        self._dormant: set[int] = set()
        self._errors: list[str] = []
        self._skipped_files: list[str] = []

    def main(self) -> NoReturn:
        status = pytest.main(self._request["args"], plugins=[self])
        self._server.reply(
            cases=[],
            errors=self._errors,
            stopped=int(status),
            skipped=self._skipped_files,
        )
        self._server.next_request()  # `exit`; if we left unasked, the process below would take that for itself
        self._server.leave()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, args: list[str]
    ) -> Generator[None, Any, None]:
        options = early_config.known_args_namespace
        for option, flags in _OVERRIDES.items():
            if hasattr(options, option):
                args.extend(flags)
        if hasattr(options, "randomly_reset_seed") and self._request["seeds"]:
            args.extend(
                ["--randomly-dont-reset-seed", "--randomly-seed=1"]
            )  # we do the seeding
        if hasattr(options, "no_cov"):
            options.no_cov = True  # pytest-cov starts in this very hook
        yield

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)
        # Read now: marks that a conftest adds later depend on options and hardware.
        marks = item.iter_markers()
        if any(
            m.name == "skip"
            or (m.name == "xfail" and not m.args and "condition" not in m.kwargs)
            for m in marks
        ):
            self._dormant.add(id(item))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(self._local(str(report.longrepr))[-MAX_ERROR:])
        elif report.skipped:
            self._skipped_files.append(_skip_reason(report))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> NoReturn:
        server, cases = self._server, self._cases(session)
        listed = {
            "cases": cases,
            "errors": self._errors,
            "skipped": self._skipped_files,
        }
        forking = {
            "frozen": SEEDER.holds_randomness(),
            "plugin_threads": self._plugin_threads(session.config),
        }
        server.reply(**listed, **forking, loaded=server.loader.loaded)
        request = server.next_request()
        if request["op"] == "time":
            self._time_each([self._collected[index] for index in request["indices"]])
        else:
            server.prepare(request)
            result = _run(self._collected[request["index"]], request, server)
            server.reply(
                **{**result, "error": self._local(result["error"])[:MAX_ERROR]}
            )
        server.leave()

    def _time_each(self, items: list[pytest.Item]) -> None:
        """As a suite would run them: in one process, sharing fixtures."""
        for item, following in zip(items, [*items[1:], None]):
            start = time.perf_counter()
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            self._server.reply(seconds=time.perf_counter() - start)

    def _plugin_threads(self, config: pytest.Config) -> int:
        """Threads that installed plugins run for themselves, such as pytest-rerunfailures' server for xdist."""
        plugins = [
            plugin
            for plugin in config.pluginmanager.get_plugins()
            if isinstance(plugin, ModuleType)
        ]
        files = {
            plugin.__name__: getattr(plugin, "__file__", None) for plugin in plugins
        }
        installed = {
            name
            for name, file in files.items()
            if file and not self._server.loader.relative(file)
        }
        targets = (getattr(thread, "_target", None) for thread in threading.enumerate())
        return sum(
            getattr(target, "__module__", None) in installed for target in targets
        )

    def _local(self, text: str) -> str:
        return text.replace(self._server.loader.tree + os.sep, "")

    def _cases(self, session: pytest.Session) -> list[dict[str, Any]]:
        selected = set(map(id, session.items))
        cases: list[dict[str, Any]] = []
        families: dict[str, list[str]] = {}
        for item in self._collected:
            name = f"{self._server.loader.relative(str(item.path)) or item.path}::{item.nodeid.partition('::')[2]}"
            callspec = getattr(item, "callspec", None)
            function = name[: len(name) - len(item.name)] + getattr(
                item, "originalname", item.name
            )
            family = families.setdefault(function, [])
            numbers = sorted(set(_numbers(callspec.params, 6))) if callspec else []
            cases.append(
                dict(id=name, function=function, position=len(family), numbers=numbers)
            )
            cases[-1].update(
                selected=id(item) in selected, dormant=id(item) in self._dormant
            )
            family.append(name)
        digests = {
            key: hashlib.sha256(repr(sorted(ids)).encode()).hexdigest()[:12]
            for key, ids in families.items()
        }
        return [{**case, "family": digests[case["function"]]} for case in cases]


def _numbers(value: object, depth: int) -> Iterator[float]:
    if (
        type(value) in (int, float)
        and isinstance(value, (int, float))
        and abs(value) < 1e18
    ):
        yield value
    elif isinstance(value, str):
        yield from map(
            float,
            re.findall(
                r"(?:^|[=\s])(\d{1,18}(?:\.\d+)?(?:e-?\d)?)(?=$|\s)", value[:1000]
            ),
        )
    elif depth and isinstance(value, (Mapping, list, tuple)):
        for item in list(value.values() if isinstance(value, Mapping) else value)[:200]:
            yield from _numbers(item, depth - 1)


def _skip_reason(report: Any) -> str:
    return (
        str(report.longrepr[2])
        if isinstance(report.longrepr, tuple)
        else "expected to fail"
    )


class _Verdict:
    """Judges from every report: exit status 0 also covers skips, expected failures, retries and failed subtests."""

    def __init__(self) -> None:
        self.status = "passed"
        self.error = ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        runtestprotocol(
            item, nextitem=None
        )  # going first keeps every retrying plugin out
        return True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed and call.excinfo and not self.error:
            error = call.excinfo.value
            self.status = (
                "failed"
                if isinstance(error, (AssertionError, pytest.fail.Exception))
                else "errored"
            )
            self.error = _describe(error, call.excinfo.traceback)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.status != "passed":
            return
        if report.failed:
            self.status, self.error = "failed", str(report.longrepr)[-MAX_ERROR:]
        elif hasattr(report, "wasxfail") or (
            report.skipped and not hasattr(report, "context")
        ):
            self.status, self.error = "skipped", _skip_reason(report)


def _describe(error: BaseException, traceback: Any) -> str:
    ours = [
        entry
        for entry in traceback
        if "-packages" not in str(entry.path) and __package__ not in str(entry.path)
    ]
    entry = next(
        (e for e in reversed(ours) if f"{os.sep}unittest{os.sep}" not in str(e.path)),
        traceback[-1],
    )
    line = entry.lineno + 1
    text = f"{entry.path}:{line}: {linecache.getline(str(entry.path), line).strip()}"
    for prefix in ("", "caused by ", "caused by "):
        text += f"\n{prefix}{type(error).__name__}: {str(error).strip()[:600]}".rstrip(
            ": "
        )
        if error.__cause__ is None:
            break
        error = error.__cause__
    return text


def _run(item: pytest.Item, request: dict[str, Any], server: Server) -> dict[str, Any]:
    verdict, loader = _Verdict(), server.loader
    item.config.pluginmanager.register(verdict)
    with ExitStack() as stack:
        arcs = stack.enter_context(traced(loader)) if request["trace"] else []
        start = time.perf_counter()
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        seconds = time.perf_counter() - start
    assertions = RECORD.summary(passed=verdict.status == "passed")
    learning = request["learn"]
    return {
        "status": verdict.status,
        "error": verdict.error,
        "seconds": seconds,
        **assertions,
        **SEEDER.summary(),
        "arcs": arcs,
        "loaded": {
            path: loader.loaded[path]
            for path in request["edited"]
            if path in loader.loaded
        },
        "foreign": loader.foreign() if learning else [],
        "modules": [(name, loader.relative(file)) for name, file in loader.modules()]
        if learning
        else [],
    }
