"""Asks the project's pytest which cases there are."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from pydantic import TypeAdapter

from flakyfix.core.errors import UserError
from flakyfix.run.jobs import Collection as Collection
from flakyfix.run.jobs import Executor
from flakyfix.run.runner import Runner


def collect(runner: Runner, targets: Sequence[str]) -> Collection:
    """`targets` are files and folders of the repository. None is pytest's default."""
    key = runner.identity.key("collection", list(targets))
    stored = runner.store.recall(key)
    if stored is not None:
        return TypeAdapter(Collection).validate_python(stored)

    work = partial(_collect_on, targets)
    collection, cpu_seconds = runner.start(partial(runner.use, work)).result()
    runner.charge("baseline", cpu_seconds, runs=0)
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


def _collect_on(targets: Sequence[str], worker: Executor) -> tuple[Collection, float]:
    return worker.collect(targets, timed=None)
