"""Asks the project's pytest which cases there are, and how long they take."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from pydantic import TypeAdapter

from flakyfix.core.errors import UserError
from flakyfix.run.jobs import Collection as Collection
from flakyfix.run.jobs import Executor
from flakyfix.run.runner import Runner


def collect(
    runner: Runner, targets: Sequence[str], timed: Sequence[str] = ()
) -> Collection:
    """`targets` are files and folders of the repository, or none for pytest's default.

    The cases whose ids are in `timed` are run too, in one process.
    """
    key = runner.identity.key("collection", list(targets), list(timed))
    stored = runner.store.recall(key)
    if stored is not None:
        return TypeAdapter(Collection).validate_python(stored)

    work = partial(_collect_on, targets, timed)
    collection, cpu_seconds = runner.start(partial(runner.use, work)).result()
    runner.charge("baseline", cpu_seconds, runs=len(collection.seconds))
    said_something = collection.cases or collection.errors or collection.skipped
    if collection.stop_output is not None and not said_something:
        raise UserError(
            "pytest-failed",
            f"pytest stopped before it could list the tests:\n{collection.stop_output}",
            "Check that the tests run with the same interpreter (--python) "
            "and the same arguments.",
        )
    if not collection.errors:
        runner.store.remember(key, asdict(collection))
    return collection


def _collect_on(
    targets: Sequence[str], timed: Sequence[str], worker: Executor
) -> tuple[Collection, float]:
    return worker.collect(targets, timed)
