"""One pytest session: it collects, lists the cases, and is told what to run."""

from __future__ import annotations

import atexit
import gc
import threading
import traceback
from types import ModuleType
from typing import Any, NoReturn

import pytest

from .cases import CaseList
from .checks import hooks  # noqa: F401  # so that a warm process has it for all runs
from .listener import Listener
from .overrides import Overrides
from .profile.callees import seen_calls
from .profile.profiles import profile_of
from .profile.sampling import Sampler
from .profile.sightings import seen_values
from .protocol import CollectRequest, Preloaded, WorkRequest
from .running import CaseRunner


class Session:
    """A pytest plugin that takes the place of pytest's loop over the tests."""

    def __init__(self, listener: Listener, request: CollectRequest) -> None:
        self._listener = listener
        self._request = request
        self._cases = CaseList(listener.loader)
        self._pid = listener.pid  # of the process that starts the session and ends it
        self._listed = False
        self._sampler = Sampler(listener.loader)

    def main(self) -> int:
        overrides = Overrides(seeded=self._request["setup"]["seeds"] is not None)
        plugins = [self, self._cases, overrides]
        if self._request["observe"]:
            self._listener.loader.observed_test = self._request["observe"]
            self._sampler.start()  # now, so as to cover the import of test modules
        exit_code = pytest.main(self._request["args"], plugins=plugins)
        if not self._listed:
            self._listener.reply_last(self._cases.empty_listing())
        return int(exit_code)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        listing = self._cases.empty_listing()
        describes = self._request["describes"]
        listing["cases"] = self._cases.cases(session.items, with_unused_code=describes)
        if describes:
            listing["modules"] = self._listener.imported_modules()
        listing["state"] = self._state(session.config)
        runner = CaseRunner(session.config, self._listener)
        if self._request["is_traced"]:
            self._listener.library.compile_ahead()
        self._listed = True
        self._listener.reply(listing)

        try:
            request = self._listener.next_work()
            if self._is_fork():
                session.config.add_cleanup = atexit.register  # type: ignore[method-assign,assignment]
            self._work(request, runner)
        except BaseException:
            if not self._is_fork():
                raise
            traceback.print_exc()
            self._leave_fork(session, exit_code=1)
        if self._is_fork():
            self._leave_fork(session, exit_code=0)
        gc.freeze()  # pytest collects garbage several times as it ends
        return True

    def _work(self, request: WorkRequest, runner: CaseRunner) -> None:
        if request["op"] == "run":
            items = [self._cases.items[index] for index in request["indices"]]
            reply = runner.run(items, request)
            if self._request["observe"]:
                sampler = self._sampler
                sampler.stop()
                reply["observed"] = {
                    "profile": profile_of(sampler.seconds, sampler.costs),
                    "calls": seen_calls(self._listener.loader, sampler.hidden_limits),
                    "values": seen_values(),
                }
            self._listener.reply_last(reply)
        elif request["op"] == "time":
            runner.time([self._cases.items[index] for index in request["indices"]])

    def _is_fork(self) -> bool:
        return self._listener.pid != self._pid

    def _leave_fork(self, session: Any, exit_code: int) -> NoReturn:
        """End this process without ending the session, which its parent still needs."""
        try:
            session._setupstate.teardown_exact(None)  # what an interrupt left behind
        finally:
            self._listener.leave(exit_code)

    def _state(self, config: pytest.Config) -> Preloaded:
        state = self._listener.state()
        state["has_clean_up"] |= self._has_ending_hook(config)
        state["plugin_threads"] = self._count_plugin_threads(config)
        return state

    def _has_ending_hook(self, config: pytest.Config) -> bool:
        """Whether the project's own code runs when the session ends."""
        for hook in (config.hook.pytest_sessionfinish, config.hook.pytest_unconfigure):
            for implementation in hook.get_hookimpls():
                code = getattr(implementation.function, "__code__", None)
                if code and self._listener.loader.relative(code.co_filename):
                    return True
        return False

    def _count_plugin_threads(self, config: pytest.Config) -> int:
        """Threads of installed plugins, such as pytest-rerunfailures' server."""
        installed = set()
        for plugin in config.pluginmanager.get_plugins():
            if isinstance(plugin, ModuleType):
                file = getattr(plugin, "__file__", None)
                if file and not self._listener.loader.relative(file):
                    installed.add(plugin.__name__)
        targets = [getattr(thread, "_target", None) for thread in threading.enumerate()]
        modules = [getattr(target, "__module__", None) for target in targets]
        return sum(module in installed for module in modules)
