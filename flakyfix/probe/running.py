"""Runs collected cases once each, in turn, and gathers what was observed."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from . import clock, faults
from .branches import Tracer
from .checks.hooks import RECORD
from .compilation import use_compilation_cache
from .endings import MAX_ERROR_CHARACTERS, Ending, local_text
from .listener import Listener
from .profile.fixture_time import FixtureTimer
from .protocol import CaseResult, Execution, RunReply, RunRequest, Timing
from .seeds.seeder import SEEDER
from .sharing import SharedFixtures


class Observers:
    """The plugins that watch a run.

    Registering a plugin takes longer than an empty test, so it is done before forking.
    """

    def __init__(self, config: pytest.Config) -> None:
        self.fixtures = FixtureTimer()
        self.ending = Ending()
        config.pluginmanager.register(self.fixtures)
        config.pluginmanager.register(self.ending)


def time_cases(items: list[pytest.Item], listener: Listener) -> None:
    """Run cases as a suite would, and send the time of each as soon as it is known."""
    for item, next_item in _with_next(items):
        # A suite pays for an import once, whichever test comes first.
        with listener.import_timer.lazy_imports() as imports:
            start = clock.now()
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
            seconds = clock.now() - start - sum(imports)
        listener.reply(Timing(seconds=max(0.0, seconds)))


def run_cases(
    items: list[pytest.Item],
    request: RunRequest,
    listener: Listener,
    observers: Observers,
) -> RunReply:
    """The cases share fixtures, and each result counts the time of those it uses.

    The results stop before the first one that would differ from a run alone.
    """
    if request["cache_compilations"]:
        use_compilation_cache()
    loader = listener.loader
    faults.switch_on(request["faults"], request["wraps"], loader)
    import_seconds = listener.import_timer.seconds
    fixtures = observers.fixtures
    sharing = SharedFixtures(fixtures, Tracer(loader))
    if len(items) > 1:
        items[0].config.pluginmanager.register(sharing)

    results: list[CaseResult] = []
    are_valid = True
    for item, next_item in _with_next(items):
        is_first = item is items[0]
        if not is_first:
            RECORD.reset()
        listener.prepare(request["setup"], "run")
        shared_before = fixtures.total()
        tracer = sharing.tracer = Tracer(loader)
        result = _run_case(item, next_item, request, listener, observers.ending, tracer)
        if not is_first:
            sharing.credit(item, result)
        result["execution"]["seconds"] -= fixtures.total() - shared_before
        if SEEDER.shared_draws.may_repeat and not is_first:
            are_valid = False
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
        for name, file in loader.modules():
            reply["modules"].append({"name": name, "path": loader.relative(file)})
    return reply


def _with_next(
    items: list[pytest.Item],
) -> Iterator[tuple[pytest.Item, pytest.Item | None]]:
    """pytest keeps the fixtures that the next item needs, and tears the others down."""
    next_items: list[pytest.Item | None] = [*items[1:], None]
    return zip(items, next_items)


def _run_case(
    item: pytest.Item,
    next_item: pytest.Item | None,
    request: RunRequest,
    listener: Listener,
    ending: Ending,
    tracer: Tracer,
) -> CaseResult:
    ending.reset()
    lazy_imports: list[float] = []
    with ExitStack() as stack:
        # pytest records the warnings first, unless the project turns that off.
        unrecorded = stack.enter_context(warnings.catch_warnings(record=True))
        if request["trace"]:
            stack.enter_context(tracer)
        if request["learn"]:
            lazy_imports = stack.enter_context(listener.import_timer.lazy_imports())
        start, waited_before = clock.now(), clock.waited()
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        seconds = max(0.0, clock.now() - start)

    for warning in unrecorded:
        ending.pytest_warning_recorded(warning)
    execution = Execution(
        status=ending.status,
        error=local_text(ending.error, listener.loader.tree)[:MAX_ERROR_CHARACTERS],
        seconds=seconds,
        shared_seconds={},
        import_seconds=0.0,
        lazy_import_seconds=sum(lazy_imports),
        waited_seconds=clock.waited() - waited_before,
        arcs=tracer.arcs(),
        trace_broken=tracer.broken,
        operands=tracer.operands,
        lengths=sorted(tracer.lengths),
        warnings=[local_text(text, listener.loader.tree) for text in ending.warnings],
    )
    return {
        "execution": execution,
        "assertions": RECORD.summary(passed=ending.status == "passed"),
        "randomness": SEEDER.summary(),
    }
