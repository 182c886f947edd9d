"""A task that runs tests to see which of them use certain numbers.

Each literal is replaced by a marker, whose first use ends the test. What a marker
cannot follow, such as a value computed at import, is followed by name and by line. A
number in a data file is used by whatever opens that file.
"""

from __future__ import annotations

import inspect
import os
import re
import sys
import tempfile
import threading
import traceback
from collections.abc import Generator, Iterator
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypedDict

import pytest
from _pytest.runner import runtestprotocol

from ..introspection import belongs_to
from ..loading import Loader
from ..seeds.callers import frames_outside
from ..whole_suite import case_id, repository_path, run_pytest
from . import markers
from .derived import Derived, Line, called_by_name_only, derive, possible_callers
from .derived_uses import UseTracer

# Functions of pytest and dataclasses that merely spell a value, for a case's id or for
# a class's docstring. That is no use of it.
_SPELLERS = ("_idval", "_process_class")
_STARTS_PROGRAM = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.exec")


class Site(TypedDict):
    path: str
    line: int
    offset: int
    length: int  # in bytes; 0 for a site that is not to be replaced by a marker


class Request(TypedDict):
    sites: list[Site]
    paths: list[str]
    known: list[str]  # ids of the cases that need not run
    case_count: int  # how many pytest collects from the unchanged files
    pytest_args: list[str]


class Reply(TypedDict):
    collected: list[str]
    reached: list[str]
    finished: bool


class _Reached(pytest.skip.Exception):  # type: ignore[name-defined,misc]
    """Ends a test at once.

    As a skip, it passes through `except Exception` and Hypothesis, and a module or
    session fixture raises it again for each test that requests the fixture.
    """


def run(request: Request, loader: Loader) -> Reply:
    in_code = [site for site in request["sites"] if site["path"].endswith(".py")]
    unmarked = _write_markers(in_code, loader)
    with tempfile.TemporaryDirectory() as folder:
        observer = _Observer(request, loader, unmarked, Path(folder, "used"))
        data = {site["path"] for site in request["sites"] if site not in in_code}
        if data:
            sys.addaudithook(partial(observer.on_audit, data))
        arguments = [*request["pytest_args"], "--assert=plain"]
        ended = run_pytest(arguments, request["paths"], loader, observer)
    return Reply(
        collected=[case_id(item, loader) for item in observer.items],
        reached=observer.reached,
        finished=ended and observer.finished,
    )


def _write_markers(sites: list[Site], loader: Loader) -> set[Line]:
    """Edit the worktree's files. Returns the sites that cannot take a marker."""
    unmarked = set()
    for path in {site["path"] for site in sites}:
        file = Path(loader.tree, path)
        source = file.read_bytes()
        spans = []
        for site in sites:
            if site["path"] != path:
                continue
            span = site["offset"], site["length"]
            if site["length"] and markers.can_mark(source, *span):
                spans.append(span)
            else:
                unmarked.add((path, site["line"]))
        if spans:
            file.unlink()  # it may be read-only
            file.write_bytes(markers.marked(source, spans))
    return unmarked


class _Observer:
    """The pytest plugin."""

    def __init__(
        self, request: Request, loader: Loader, origins: set[Line], flag: Path
    ) -> None:
        self.items: list[pytest.Item] = []
        self.reached: list[str] = []
        self.finished = False
        self._request = request
        self._loader = loader
        self._flag = flag
        self._origins = origins  # the statements to follow by name
        self._called_at_import: set[str] = set()
        self._derived = Derived()
        self._reaches_all = False
        self._collecting = True
        self._may_interrupt = False
        self._uses = 0
        self._used_fixtures: set[str] = set()
        markers.listen(self._on_use, str(flag))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        # Deselected tests count too: another job of the project's CI may run them.
        self.items.append(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool:
        if len(self.items) != self._request["case_count"]:
            return True  # the markers have disturbed the collection
        self._collecting = False
        self._reaches_all |= self._flag.exists()
        sources = self._imported_test_code()
        if self._origins:
            self._derived = derive(sources, self._origins, self._called_at_import)
        pending = self._sort_out(self._possible_users(sources))
        tracer = UseTracer(self._derived, self._loader, self._on_use)
        for item, following in zip_longest(pending, pending[1:]):
            uses = self._count_uses()
            with tracer.active():
                item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
            fixtures = getattr(item, "fixturenames", ())
            if self._count_uses() > uses or self._used_fixtures.intersection(fixtures):
                self.reached.append(case_id(item, self._loader))
        self.finished = True
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool:
        # Answering this hook first keeps every retrying plugin out.
        runtestprotocol(item, log=False, nextitem=nextitem)
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Iterator[None]:
        self._may_interrupt = True
        yield
        self._may_interrupt = False

    pytest_runtest_call = pytest_runtest_setup

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        uses = self._count_uses()
        outcome = yield
        # A use in a thread does not stop the fixture, whose result is then cached.
        is_shared = fixturedef.scope != "function"
        if is_shared and outcome.excinfo is None and self._count_uses() > uses:
            self._used_fixtures.add(fixturedef.argname)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Iterator[None]:
        yield  # unittest's own failures get into `call` here
        if call.excinfo and _is_caused_by_marker(call.excinfo.value):
            self._uses += 1

    def on_audit(self, data: set[str], event: str, arguments: tuple[Any, ...]) -> None:
        """To open one of the `data` files is to use its numbers."""
        if event == "open" and not isinstance(arguments[0], int):
            file = os.path.realpath(os.fsdecode(arguments[0]))
            if self._loader.relative(file) in data:
                markers.report_use()
        elif event in _STARTS_PROGRAM and not self._collecting:
            markers.report_use()  # what another program opens cannot be seen

    def _possible_users(self, sources: dict[str, bytes]) -> set[pytest.Item]:
        sites = [(site["path"], site["line"]) for site in self._request["sites"]]
        functions = possible_callers(sources, sites)
        if functions is None:
            return set(self.items)
        text = b"\n".join(sources.values())
        others = {name.decode() for name in re.findall(rb"def (\w+)", text)} - functions
        items = [i for i in self.items if i.name.partition("[")[0] not in others]
        # The library may call a helper that lies outside the test files.
        files = {repository_path(item, self._loader) for item in self.items}
        is_inside = all(
            path in files or path.endswith("conftest.py") for path, _ in sites
        )
        helpers = called_by_name_only(sources) if is_inside else set()
        users = set()
        for function in functions:
            # Libraries that generate tests extend the function's name.
            tests = {item for item in items if item.name.startswith(function)}
            if not tests and function not in helpers:
                return set(self.items)
            users |= tests
        return users

    def _sort_out(self, possible_users: set[pytest.Item]) -> list[pytest.Item]:
        """Note the tests that count as reached without a run. Return those to run."""
        known = set(self._request["known"])
        test_files = {repository_path(item, self._loader) for item in self.items}
        # A helper's or a conftest's effect may show anywhere.
        self._reaches_all |= not self._derived.opaque_files <= test_files
        pending = []
        for item in self.items:
            name = case_id(item, self._loader)
            if self._reaches_all or name in known or self._is_derived(item):
                self.reached.append(name)
            elif item in possible_users:
                pending.append(item)
        return pending

    def _is_derived(self, item: pytest.Item) -> bool:
        """Whether the test itself was made from a derived value."""
        names = {getattr(item, "originalname", item.name)}
        files = {repository_path(item, self._loader)}
        for node in item.listchain():
            if isinstance(node, pytest.Class):
                names.add(node.name)
                names.update(base.__name__ for base in node.obj.__mro__)
        function = getattr(item, "function", None)
        code = getattr(function, "__code__", None)
        if code:
            files.add(self._loader.relative(code.co_filename) or "")
        names.update(getattr(item, "fixturenames", ()))
        if files & self._derived.opaque_files:
            return True
        return bool(names & self._derived.names)

    def _imported_test_code(self) -> dict[str, bytes]:
        paths = {self._loader.relative(file) for _, file in self._loader.modules()}
        paths.update(self._loader.loaded)
        return {
            path: Path(self._loader.tree, path).read_bytes()
            for path in paths
            if path and path in self._loader.test_code
        }

    def _count_uses(self) -> int:
        if self._flag.exists():
            self._flag.unlink()
            self._uses += 1
        return self._uses

    def _on_use(self) -> None:
        if self._collecting:
            self._note_use_in_collection()
            return
        if _is_asked_by_fixture_cache():
            return
        self._uses += 1
        # An exception in another thread could leave the test waiting for ever.
        is_main = threading.current_thread() is threading.main_thread()
        if self._may_interrupt and is_main:
            raise _Reached("it uses the number")

    def _note_use_in_collection(self) -> None:
        in_project = False
        for frame, line in traceback.walk_stack(inspect.currentframe()):
            code = frame.f_code
            path = self._loader.relative(code.co_filename)
            if path is None and code.co_name.startswith(_SPELLERS):
                return
            if path is None:
                continue
            in_project = True
            # Only the code of a function has this flag. The rest runs at import.
            if not code.co_flags & inspect.CO_OPTIMIZED:
                self._origins.add((path, line))
                return
            self._called_at_import.add(code.co_name)
        # A hook such as `pytest_generate_tests` may hand the result to any test.
        self._reaches_all |= in_project


def _is_asked_by_fixture_cache() -> bool:
    """pytest compares a shared fixture's parameter with the one before it."""
    return belongs_to(next(frames_outside()), "_pytest.fixtures")


def _is_caused_by_marker(error: BaseException) -> bool:
    """Compiled code, or `type(n) is int`, may refuse a marker without using it."""
    if isinstance(error, _Reached):
        return True
    if isinstance(error, pytest.skip.Exception):
        return False
    if markers.FlakyfixMarker.__name__ in repr(error):
        return True
    values: list[object] = []
    for frame, _ in traceback.walk_tb(error.__traceback__):
        values += frame.f_locals.values()
        values += map(frame.f_globals.get, frame.f_code.co_names)
    return any(type(value) is markers.FlakyfixMarker for value in values)
