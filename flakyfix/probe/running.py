"""Runs collected cases once each, in turn, and gathers what was observed."""

from __future__ import annotations

import warnings
from contextlib import ExitStack
from itertools import groupby, zip_longest
from typing import Any

import pytest

from . import child_checks, clock, faults
from .branches.counting import CountingRecorder
from .branches.recorder import Recorder
from .branches.stepping import SteppingRecorder
from .checks.assertion_record import RECORD
from .compilation import use_compilation_cache
from .endings import MAX_ERROR_CHARACTERS, Ending, local_text
from .listener import Listener
from .profile.fixture_time import FixtureTimer
from .profile.profiles import profile_of
from .profile.sampling import Sampler
from .protocol import CaseResult, Execution, RunReply, RunRequest, Timing
from .seeds.seeder import SEEDER
from .sharing import SharedFixtures

_SECONDS_FOR_A_PROFILE = 1.0  # a timed run samples a shorter function too seldom


class CaseRunner:
    """It is made before forking, as registering plugins is slower than an empty test.

    pytest is told each case's successor, so as to keep the fixtures that both need.
    """

    def __init__(self, config: pytest.Config, listener: Listener) -> None:
        self._config, self._listener = config, listener
        self._fixtures, self._ending = FixtureTimer(), Ending()
        config.pluginmanager.register(self._fixtures)
        config.pluginmanager.register(self._ending)

    def time(self, items: list[pytest.Item]) -> None:
        """Run cases as a suite would, and send each time as soon as it is known."""
        pairs = zip_longest(items, items[1:])
        for _, family in groupby(pairs, lambda pair: _function_of(pair[0])):
            self._time_function(list(family))

    def _time_function(self, pairs: list[tuple[pytest.Item, Any]]) -> None:
        sampler = Sampler(self._listener.loader, is_sparse=True)
        sampler.start()
        for item, next_item in pairs:
            # A suite pays for an import once, whichever test comes first.
            with self._listener.import_timer.lazy_imports() as imports:
                seconds = self._seconds_to_run(item, next_item) - sum(imports)
            timing = Timing(seconds=max(0.0, seconds), profile=None)
            if item is pairs[-1][0]:
                sampler.stop()
                if sum(sampler.seconds.values()) >= _SECONDS_FOR_A_PROFILE:
                    timing["profile"] = profile_of(sampler.seconds, sampler.costs)
            self._listener.reply(timing)

    def run(self, items: list[pytest.Item], request: RunRequest) -> RunReply:
        """The cases share fixtures, and each result counts the time of those it uses.

        The results stop before the first one that would differ from a run alone.
        """
        if request["cache_compilations"]:
            use_compilation_cache()
        loader, fixtures = self._listener.loader, self._fixtures
        faults.switch_on(request["faults"], request["wraps"], loader)
        import_seconds = self._listener.import_timer.seconds
        sharing = SharedFixtures(fixtures, Recorder(loader))
        if len(items) > 1:
            self._config.pluginmanager.register(sharing)

        results: list[CaseResult] = []
        are_valid = True
        for item, next_item in zip_longest(items, items[1:]):
            is_first = item is items[0]
            if not is_first:
                RECORD.reset()
            self._listener.prepare(request["setup"], "run")
            shared_before = fixtures.total()
            sharing.recorder = self._recorder(request["mode"])
            result = self._run_case(item, next_item, request, sharing.recorder)
            result["execution"]["seconds"] -= fixtures.total() - shared_before
            if not is_first:
                sharing.credit(item, result)
                are_valid &= not SEEDER.shared_draws.may_repeat
            if are_valid:
                results.append(result)

        # Only now have all the shared fixtures been torn down.
        for item, result in zip(items, results):
            execution = result["execution"]
            execution["shared_seconds"] = fixtures.shared_seconds(item)
            execution["seconds"] += sum(execution["shared_seconds"].values())
            execution["import_seconds"] = import_seconds

        reply = RunReply(
            results=results, loaded=loader.loaded, modules=[], foreign=[], observed=None
        )
        if request["learn"]:
            reply["foreign"] = loader.foreign()
            reply["modules"] = self._listener.imported_modules()
        return reply

    def _recorder(self, mode: str) -> Recorder:
        loader = self._listener.loader
        if mode == "traced":
            return CountingRecorder(loader, self._listener.library)
        return SteppingRecorder(loader) if mode == "stepped" else Recorder(loader)

    def _seconds_to_run(self, item: pytest.Item, next_item: Any) -> float:
        start = clock.now()
        self._config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        return max(0.0, clock.now() - start)

    def _run_case(
        self, item: pytest.Item, next_item: Any, request: RunRequest, recorder: Recorder
    ) -> CaseResult:
        ending, tree = self._ending, self._listener.loader.tree
        ending.reset()
        imports: list[float] = []
        with ExitStack() as stack:
            # pytest records the warnings first, unless the project turns that off.
            unrecorded = stack.enter_context(warnings.catch_warnings(record=True))
            if request["mode"] in ("traced", "stepped"):
                child_checks.watch_forks()
                stack.enter_context(recorder)
            if request["learn"]:
                imports = stack.enter_context(
                    self._listener.import_timer.lazy_imports()
                )
            waited_before = clock.waited()
            seconds = self._seconds_to_run(item, next_item)

        for warning in unrecorded:
            ending.pytest_warning_recorded(warning)
        for name, text in recorder.journal.warnings():
            ending.add_warning(name, text)
        assertions = RECORD.summary(passed=ending.status == "passed")
        child_checks.add_to(assertions, recorder.journal, self._listener.loader)
        execution = Execution(
            status=ending.status,
            error=local_text(ending.error, tree)[:MAX_ERROR_CHARACTERS],
            seconds=seconds,
            shared_seconds={},
            import_seconds=0.0,
            lazy_import_seconds=sum(imports),
            waited_seconds=clock.waited() - waited_before,
            arcs=recorder.arcs(),
            trace_broken=recorder.broken,
            operands=recorder.operands,
            lengths=sorted(recorder.lengths),
            warnings=[local_text(text, tree) for text in ending.warnings],
        )
        return {
            "execution": execution,
            "assertions": assertions,
            "randomness": SEEDER.summary(),
        }


def _function_of(item: pytest.Item) -> tuple[object, str]:
    return item.parent, getattr(item, "originalname", item.name)
