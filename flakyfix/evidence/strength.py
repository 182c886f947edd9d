"""Part 3 of the promise: the same assertions and branches run, and the same faults are caught."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from flakyfix.core.errors import Refusal
from flakyfix.core.knobs import Values
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import Arc, Outcome, failed
from flakyfix.evidence.baseline import Baseline
from flakyfix.evidence.faults import Fault

_TRACE_SEEDS, _FAULT_SEEDS = 100, 200  # where their ranges start
_ALWAYS = 5  # seeds on which the original has to do a thing for that to count as always
_QUICK, _THOROUGH = 3, 12


def require_same_assertions(before: Sequence[Outcome], after: Sequence[Outcome]) -> str:
    passing = [run.reached for run in before if run.passed]
    always = [
        name
        for name in (passing[0] if passing else {})
        if all(name in reached for reached in passing)
    ]
    for name in always:
        if 2 * sum(name in run.reached for run in after) < len(after):
            raise Refusal(
                "assertion-lost", f"The assertion at {passing[0][name]} no longer runs."
            )
    return (
        f"{len(always)} of {len(always)} still run" if always else "none could be read"
    )


def tracing_runs(values: Values) -> list[list[Request]]:
    return [[Request(side, "guard", _TRACE_SEEDS, "traced")] for side in (None, values)]


def _traces(subject: Subject, values: Values | None, count: int) -> list[Outcome]:
    return subject.run(
        Request(values, "guard", _TRACE_SEEDS + index, "traced")
        for index in range(count)
    )


def _steps(run: Outcome) -> set[tuple[str, int, int]]:
    return {(path, start, end) for path, start, end, _ in run.arcs}


def require_same_branches(
    subject: Subject, values: Values, random: bool
) -> tuple[str, tuple[Arc, ...]]:
    """Also returns what the original covers. Further seeds are run only while something seems to be missing."""
    before, after = subject.groups(tracing_runs(values))
    for more_before, more_after in (
        ((1, 8), (2, 8), (_ALWAYS, 8), (0, 0)) if random else ((0, 0),)
    ):
        if any(run.status == "timed out" for run in before + after):
            raise Refusal(
                "timed-out",
                "The test is too slow to finish while its branches are recorded.",
            )
        complete = [run for run in before if run.passed] or before
        always = set.intersection(*map(_steps, complete))
        taken = Counter(step for run in after for step in _steps(run))
        lost = sorted(step for step in always if 2 * taken[step] < len(after))
        if not lost:
            shown = (
                f"all {len(always)} steps in the project's code still run"
                if always
                else "no project code runs"
            )
            return shown, complete[0].arcs
        if more_before:
            before, after = (
                _traces(subject, None, more_before),
                _traces(subject, values, more_after),
            )
    raise Refusal("branch-lost", name_loss(lost, after))


def name_loss(lost: Sequence[tuple[str, int, int]], after: Sequence[Outcome]) -> str:
    """A line says more than a step between two. Line 0 is outside the function."""
    seeds = Counter(
        line for run in after for line in {(path, end) for path, _, end in _steps(run)}
    )
    path, start, end = min(
        lost, key=lambda step: seeds[step[0], step[2]] if step[2] else len(after)
    )
    if end and not seeds[path, end]:
        return f"{path}:{end} no longer runs."
    if end and 2 * seeds[path, end] < len(after):
        return f"{path}:{end} runs on only {seeds[path, end]} of {len(after)} seeds."
    if not start:
        return f"The function is no longer entered at {path}:{end}."
    return f"The branch from {path}:{start} to {f'line {end}' if end else 'its return'} is lost."


def require_same_faults(
    baseline: Baseline,
    values: Values,
    faults: Iterable[Fault],
    wanted: int,
    random: bool,
    limit: float,
) -> str:
    """The tuned test goes first: it is the cheaper one, and shows which faults merely crash."""
    subject = baseline.subject
    # Where a flaky original fails without any fault, its failing with one is no catch.
    sound = (
        [index for index, run in enumerate(baseline.runs) if run.passed]
        if baseline.failures
        else range(_ALWAYS)
    )
    if not sound:
        return "the original passes on no seed, so it has no catches to keep"

    def requests(
        side: Values | None, fault: Fault, start: int, stop: int
    ) -> Iterator[Request]:
        seeds = sound if side is None else range(_FAULT_SEEDS, _FAULT_SEEDS + _THOROUGH)
        for index in seeds[start : stop if random else min(stop, 1)]:
            yield Request(
                side,
                "guard",
                index,
                fault=fault.edit,
                limit=limit,
                shared_seed=side is None,
            )

    def caught(outcome: Outcome) -> bool:
        return outcome.status in ("failed", "errored")

    quiet: list[tuple[Fault, list[Outcome]]] = []
    supply = islice(faults, 3 * wanted)
    while batch := list(islice(supply, wanted - len(quiet))):
        firsts = subject.run(
            request for fault in batch for request in requests(values, fault, 0, 1)
        )
        quiet += [
            (f, [run])
            for f, run in zip(batch, firsts, strict=True)
            if run.status in ("passed", "failed")
        ]
    if not quiet:
        return "no fault could be made in the code that this test covers"

    originals = subject.run(
        request for fault, _ in quiet for request in requests(None, fault, 0, 1)
    )
    contested = [
        entry for entry, run in zip(quiet, originals, strict=True) if caught(run)
    ]
    again = iter(
        subject.run(
            request
            for fault, _ in contested
            for request in requests(values, fault, 1, _QUICK)
        )
    )
    caught_before = len(contested)
    for fault, after in contested:
        after += islice(again, _QUICK - 1 if random else 0)
        if not all(map(failed, after)):
            after += subject.run(requests(values, fault, _QUICK, _THOROUGH))
        if 2 * sum(map(failed, after)) < len(after):
            before = subject.run(
                requests(None, fault, 0, _ALWAYS), lambda outcome: not caught(outcome)
            )
            if caught(before[-1]):
                counts = f"{len(before)} of {len(before)} seeds before, {sum(map(failed, after))} of {len(after)} after"
                raise Refusal(
                    "fault-missed",
                    f"An injected fault, {fault.description}, is caught on {counts}.",
                )
            caught_before -= 1
    caught_after = sum(2 * sum(map(failed, after)) >= len(after) for _, after in quiet)
    return f"caught {caught_before} of {len(quiet)} before, {caught_after} of {len(quiet)} after"
