"""Asks the project's pytest which cases there are, and how long they take."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from flakyfix.core.errors import UserError
from flakyfix.core.trials import Case
from flakyfix.run.runner import Runner
from flakyfix.run.worker import Worker


@dataclass(frozen=True)
class Collection:
    cases: list[Case]
    errors: list[str]
    skipped: list[str]  # why whole files were skipped
    seconds: dict[str, float]


def collect(
    runner: Runner, targets: Sequence[str], timed: Sequence[str] = ()
) -> Collection:
    """`targets` are files and folders of the repository; none means pytest's own default."""
    key = runner.identity.key("collect", list(targets), list(timed))
    listing = runner.store.recall(key)
    if listing is None:
        listing = runner.start(partial(_ask, runner, targets, timed)).result()
        if (
            "stopped" in listing
            and not listing["cases"]
            and not listing["errors"]
            and not listing.get("skipped")
        ):
            raise UserError(
                "pytest-failed",
                f"pytest stopped before it could list the tests:\n{listing['output']}",
                "Check that the tests run with the same interpreter (--python) and the same arguments.",
            )
        if not listing["errors"]:
            runner.store.remember(key, listing)
    cases = [
        Case(**{**case, "numbers": tuple(case["numbers"])}) for case in listing["cases"]
    ]
    return Collection(cases, listing["errors"], listing["skipped"], listing["seconds"])


def _ask(
    runner: Runner,
    targets: Sequence[str],
    timed: Sequence[str],
    cancel: threading.Event,
) -> dict[str, Any]:
    listing, cpu_seconds = runner.use(
        partial(Worker.collect, targets=targets, timed=set(timed)), cancel
    )
    runner.charge("baseline", cpu_seconds, runs=len(listing["seconds"]))
    return listing
