"""Turns what a probe said, or its silence, into outcomes."""

import signal
from dataclasses import replace
from functools import cache
from itertools import starmap
from typing import Any

from pydantic import TypeAdapter

from flakyfix.core.profiles import Observation, Profile
from flakyfix.core.trials import Case, Outcome, Span
from flakyfix.probe.protocol import (
    CaseResult,
    ListedCase,
    Listing,
    RunReply,
    SampledProfile,
)
from flakyfix.run import environment
from flakyfix.run.process import Cause, Ended

UNCOLLECTED = "The test could not be collected."
_KILLED = -9  # SIGKILL, which the system sends when memory runs out
_OUTPUT_CHARACTERS = 1500  # keeps the error as short as those that the probe sends


@cache
def _outcome_adapter() -> TypeAdapter[Outcome]:
    return TypeAdapter(Outcome)


def as_case(listed: ListedCase) -> Case:
    numbers, unused = tuple(listed["numbers"]), tuple(starmap(Span, listed["unused"]))
    fields: dict[str, Any] = {**listed, "numbers": numbers, "unused": unused}
    return Case(**fields)


def index_of(case: Case, listing: Listing) -> int | None:
    """Find a case by its id, or by its position if an edit has changed the ids."""
    for index, listed in enumerate(listing["cases"]):
        if listed["function"] != case.function:
            continue
        if listed["family"] == case.family:
            is_same = listed["id"] == case.id
        else:
            is_same = listed["position"] == case.position
        if is_same:
            return index
    return None


def answered(result: CaseResult) -> Outcome:
    fields = {**result["execution"], **result["assertions"], **result["randomness"]}
    return _marking_faults(_outcome_adapter().validate_python(fields))


def observation(reply: RunReply) -> Observation | None:
    if reply["observed"] is None:
        return None
    return TypeAdapter(Observation).validate_python(reply["observed"])


def as_profile(sampled: SampledProfile) -> Profile:
    return TypeAdapter(Profile).validate_python(sampled)


def uncollected(listing: Listing, output: str) -> Outcome:
    if listing["skipped"] and not listing["errors"]:
        return Outcome("skipped", 0.0, listing["skipped"][0])
    error = next(iter(listing["errors"]), output)
    return _marking_faults(Outcome("errored", 0.0, f"{UNCOLLECTED}\n{error}"))


def unanswered(ended: Ended, limit: float, output: str) -> Outcome:
    if ended.cause is Cause.TIME:
        return Outcome("timed out", limit, f"The test did not finish in {limit:.3g} s.")
    if ended.cause is Cause.MEMORY:
        error = "The test took more memory than one run is allowed (see --max-memory)."
        return Outcome("faulted", 0.0, error)
    code = ended.exit_code
    if code == _KILLED:
        error = "The test's process was killed, as happens when memory runs out."
        return Outcome("faulted", 0.0, error)
    how = f"exit status {code}"
    if code < 0:
        how = f"signal {-code} ({signal.strsignal(-code)})"
    error = f"The test's process ended with {how}.\n{output[-_OUTPUT_CHARACTERS:]}"
    return _marking_faults(Outcome("errored", 0.0, error.strip()))


def _marking_faults(outcome: Outcome) -> Outcome:
    if outcome.status == "errored" and environment.is_machine_fault(outcome.error):
        return replace(outcome, status="faulted")
    return outcome
