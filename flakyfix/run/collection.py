"""Asks the project's pytest which cases there are."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from operator import methodcaller

from pydantic import TypeAdapter

from flakyfix.core.errors import UserError
from flakyfix.run.jobs import Collection
from flakyfix.run.runner import Runner, Ticket


def collect(runner: Runner, targets: Sequence[str]) -> Collection:
    """`targets` are files and folders of the repository. None is pytest's default."""
    collection = _stored_or_new(runner, targets)
    if collection.learnt:
        runner.collected_warmings.update(dict.fromkeys(targets, collection.learnt))
    return collection


def _stored_or_new(runner: Runner, targets: Sequence[str]) -> Collection:
    key = runner.identity.key("collection", list(targets))
    stored = runner.store.recall(key)
    if stored is not None:
        return TypeAdapter(Collection).validate_python(stored)

    # A cluster pickles the work, so it cannot be a lambda.
    work = methodcaller("collect", targets, None)
    ticket: Ticket[tuple[Collection, float]] = runner.start(partial(runner.use, work))
    collection, cpu_seconds = ticket.result()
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
