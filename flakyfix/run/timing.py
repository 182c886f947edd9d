"""Times many tests, once each, on all workers."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from functools import partial

from flakyfix.core.errors import BudgetSpent
from flakyfix.core.trials import Case
from flakyfix.run.jobs import Collection, Executor
from flakyfix.run.runner import Runner, Ticket

# Each batch starts a pytest of its own. A few for each worker even out their loads.
_BATCHES_PER_WORKER = 3
# Fewer cases than this for each batch are not worth a further start.
_LEAST_CASES = 10
_WAIT_SECONDS = 0.25  # between redraws of the progress

_Timed = Ticket[tuple[Collection, float]]


def are_timed(runner: Runner, cases: Sequence[Case]) -> bool:
    known = {
        p: runner.store.recall(_key(runner, p)) or {} for p in {c.path for c in cases}
    }
    return all(case.id in known[case.path] for case in cases)


def _key(runner: Runner, path: str) -> str:
    return runner.identity.key("times", path)


def time_cases(
    runner: Runner, cases: Sequence[Case], on_count: Callable[[int, int], None]
) -> dict[str, float]:
    """Seconds by id. A case that ends its process has none. The times are stored."""
    keys = {case.path: _key(runner, case.path) for case in cases}
    known: dict[str, dict[str, float | None]] = {
        path: runner.store.recall(key) or {} for path, key in keys.items()
    }
    missing = [case for case in cases if case.id not in known[case.path]]
    running = {
        _start(runner, batch): batch for batch in _batches(missing, runner.width)
    }
    while running and _may_go_on(runner, running):
        on_count(len(cases) - sum(map(len, running.values())), len(cases))
        wait([ticket.future for ticket in running], _WAIT_SECONDS, FIRST_COMPLETED)
        for ticket in [ticket for ticket in running if ticket.future.done()]:
            batch = running.pop(ticket)
            collection, cpu_seconds = ticket.result()
            runner.charge("baseline", cpu_seconds, runs=len(collection.seconds))
            untimed = [case for case in batch if case.id not in collection.seconds]
            # If the process died, the first of them killed it. The others get another.
            later = untimed[1:] if collection.seconds or collection.cases else []
            for case in batch:
                if case not in later:
                    known[case.path][case.id] = collection.seconds.get(case.id)
            for path in {case.path for case in batch}:
                runner.store.remember(keys[path], known[path])
            if later and _were_collected(later, collection):
                running[_start(runner, later)] = later
    times = {case.id: known[case.path].get(case.id) for case in cases}
    return {test: seconds for test, seconds in times.items() if seconds is not None}


def _may_go_on(runner: Runner, running: Iterable[_Timed]) -> bool:
    """When the budget ends, the batches under way are given up."""
    try:
        runner.while_waiting()
    except BudgetSpent:
        for ticket in running:
            ticket.cancel()
        return False
    return True


def _were_collected(cases: Sequence[Case], collection: Collection) -> bool:
    """Ids that hold an address differ in every process, and never get a time."""
    return not {case.id for case in cases}.isdisjoint(c.id for c in collection.cases)


def _batches(cases: Sequence[Case], width: int) -> list[list[Case]]:
    """Runs of neighbours, so that they share fixtures. No function is split."""
    count = max(width, min(_BATCHES_PER_WORKER * width, len(cases) // _LEAST_CASES))
    size = math.ceil(len(cases) / count) if width > 1 else len(cases)
    by_function = defaultdict(list)
    for case in cases:
        by_function[case.function].append(case)
    batches: list[list[Case]] = []
    for function in by_function.values():
        if not batches or len(batches[-1]) >= size:
            batches.append([])
        batches[-1] += function
    return batches


def _start(runner: Runner, cases: Sequence[Case]) -> _Timed:
    paths = list(dict.fromkeys(case.path for case in cases))
    work = partial(_time_on, paths, [case.id for case in cases])
    return runner.start(partial(runner.use, work))


def _time_on(
    paths: Sequence[str], ids: Sequence[str], worker: Executor
) -> tuple[Collection, float]:
    return worker.collect(paths, ids)
