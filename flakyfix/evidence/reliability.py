"""Parts 1 and 2 of the promise: the failure bound, the test's own seed, and headroom."""

from collections.abc import Callable, Collection, Iterator, Sequence

from flakyfix.core.errors import Refusal
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.ranges import describe, edges
from flakyfix.core.results import Confirmation
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import Outcome, failed
from flakyfix.evidence.binomial import runs_needed, upper_bound

SEEDS_PER_ATTEMPT = 200_000
KEPT_RUNS = 400  # for the report; the rest are only counted, so that memory stays flat
_FIRST_RUNS = 6
_HEADROOM_SEEDS, _HEADROOM_CLEAN, _HEADROOM_RUNS = 1000, 20, 30


def first_runs(values: Values, random: bool) -> list[list[Request]]:
    return [
        [Request(values, "guard", 500 + index)]
        for index in range(_FIRST_RUNS if random else 2)
    ]


def first_look(subject: Subject, values: Values, random: bool) -> list[Outcome]:
    """A few runs, to turn down a bad candidate before anything costly."""
    return subject.run(request for (request,) in first_runs(values, random))


def require_own_seed(subject: Subject, values: Values) -> str:
    (outcome,) = subject.run([Request(values, "confirm", 0, "committed")])
    if not outcome.passed:
        raise Refusal("own-seed-fails", outcome.error)
    return "passes as committed, in a fresh process"


def headroom_runs(
    values: Values, knobs: Sequence[Knob], headroom: float
) -> list[list[Request]]:
    seeds = range(_HEADROOM_SEEDS, _HEADROOM_SEEDS + _HEADROOM_CLEAN)
    return [
        [Request(edge, "guard", index)]
        for edge in edges(values, knobs, headroom)
        for index in seeds
    ]


def confirming_runs(
    values: Values | None, attempt: int, start: int, stop: int
) -> Iterator[list[Request]]:
    return (
        [Request(values, "confirm", attempt * SEEDS_PER_ATTEMPT + index)]
        for index in range(start, stop)
    )


def require_headroom(
    subject: Subject,
    values: Values,
    knobs: Sequence[Knob],
    headroom: float,
    random: bool,
    tolerated: int,
) -> str:
    """Each edge has to pass 20 of 20, or fail at most `tolerated` of 30."""
    shown = []
    for edge in edges(values, knobs, headroom):
        runs: list[Outcome] = []
        for count in (_HEADROOM_CLEAN, _HEADROOM_RUNS) if random else (1,):
            requests = (
                Request(edge, "guard", _HEADROOM_SEEDS + index)
                for index in range(len(runs), count)
            )
            runs += subject.run(
                requests, _after_failures(tolerated + 1 - sum(map(failed, runs)))
            )
            failures = [run for run in runs if failed(run)]
            if len(failures) > (tolerated if random else 0):
                seen = f"With {describe(edge)} it fails {len(failures)} of {len(runs)} runs:\n{failures[0].error}"
                raise Refusal("no-headroom", seen)
            if not failures:
                break
        moved = {
            knob: value for knob, value in edge.items() if value != values.get(knob)
        }
        shown.append(
            f"{len(runs) - len(failures)} of {len(runs)} pass with {describe(moved or edge)}"
        )
    return "; ".join(shown) or "no work knob to reduce"


def _after_failures(count: int) -> Callable[[Outcome], bool]:
    def reached(outcome: Outcome) -> bool:
        nonlocal count
        count -= failed(outcome)
        return count <= 0

    return reached


def confirm(
    subject: Subject,
    values: Values | None,
    max_flake: float,
    attempt: int,
    failed_before: Collection[int] = (),
    tolerated: int = 0,
    on_run: Callable[[int, int], None] = lambda done, needed: None,
) -> tuple[Confirmation, bool, list[tuple[int, Outcome]]]:
    """Returns the count, whether it meets the promise, and some of the runs with their seeds' indices.

    `failed_before` holds the indices of recorded failures; they count wherever they lie. Each tolerated failure moves
    on to the next share of the 5%, and so asks for more runs.
    """
    first, failures, done = attempt * SEEDS_PER_ATTEMPT, set(failed_before), 0
    kept: list[tuple[int, Outcome]] = []
    while len(failures) <= tolerated:
        needed = runs_needed(max_flake, attempt + len(failures), len(failures))
        if done >= needed:
            break
        results = subject.groups(confirming_runs(values, attempt, done, needed))
        try:
            for (outcome,) in results:
                if failed(outcome) or len(kept) < KEPT_RUNS:
                    kept.append((first + done, outcome))
                done += 1
                on_run(done, needed)
                if failed(outcome):
                    failures.add(first + done - 1)
                    break
        finally:
            results.close()
    runs = done + sum(not first <= index < first + done for index in failures)
    count = Confirmation(
        subject.id, runs, len(failures), upper_bound(len(failures), runs)
    )
    return count, len(failures) <= tolerated, kept
