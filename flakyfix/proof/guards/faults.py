"""The injected faults that the original always catches are still caught.

The changed tests go first, since they are cheap. Only the faults that they miss need
the original, which gets many of them in one run.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from flakyfix.core.binomial import runs_needed
from flakyfix.core.findings import Finding, lacks_evidence, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.requests import Fault, FaultKind
from flakyfix.core.trials import Case, Outcome, failed
from flakyfix.lab import originals
from flakyfix.lab.lab import later
from flakyfix.proof.change import Change, Findings, Guard
from flakyfix.proof.faults import library, sampling, trying
from flakyfix.proof.faults.trying import Faults

# Faults may take this many times the originals' time, and these seconds more.
_TIME_FACTOR = 2
_TIME_EXTRA = 2.0
_SECONDS_TO_SWITCH_ON = 0.06
_FEWEST_FAULTS = 12
_MOST_FAULTS = 100
# Runs of one original with the faults that the change misses: at least so many, and
# more while they fit in these seconds.
_FEWEST_BUNDLES = 2
_SECONDS_FOR_BUNDLES = 1.5
_HALVINGS_IF_SLOW = 3
_CASES_OF_A_FUNCTION = 4
_SEEDS_TO_TRUST_A_CATCH = 3  # of an unseeded test


def check(change: Change) -> Findings:
    cases = _representatives(change)
    for case in cases:
        for path in sampling.unreadable_files(change, case):
            detail = remark("faults.unreadable", path=path)
            yield case, lacks_evidence(Reason.NO_FAULT_CAUGHT, detail)
            return
    runs = _try(
        change, cases, sampling.of_library(change, cases, _affordable(change, cases))
    )
    if not any(_caught(runs[case]) for case in cases):
        # Compiled or installed code may do the work, or the checks may be loose.
        for case in cases:
            runs[case] |= _try(change, [case], sampling.gross(change, case))[case]

    def judge(case: Case) -> Finding:
        return _of_case(change, case, runs[case], _missed(change, case, runs[case]))

    findings = list(change.judge_each(cases, judge))
    refusals = [(case, finding) for case, finding in findings if finding.reason]
    if refusals or any(_caught(runs[case]) for case in cases):
        yield from refusals[:1] or findings
        return
    made = len({fault for case in cases for fault in runs[case]})
    detail = remark("faults.none-caught" if made else "faults.none-made", made=made)
    yield change.cases[0], lacks_evidence(Reason.NO_FAULT_CAUGHT, detail)


def _representatives(change: Change) -> list[Case]:
    """Of each function the tightest case, and those that cover most other lines."""
    chosen = []
    for family in change.families:
        lines = {
            case: library.hits(change.baseline(case).look).keys() for case in family
        }
        own, covered = [family[0]], set(lines[family[0]])
        while len(own) < _CASES_OF_A_FUNCTION:
            best = max(family, key=lambda case: len(lines[case] - covered))
            if lines[best] <= covered:
                break
            own.append(best)
            covered |= lines[best]
        chosen += own
    return chosen


def _affordable(change: Change, cases: Sequence[Case]) -> int:
    before = sum(change.baseline(case).seconds for case in change.cases)
    each = _SECONDS_TO_SWITCH_ON + sum(map(change.seconds_after, cases))
    count = int((_TIME_FACTOR * before + _TIME_EXTRA) / each)
    fewest = _FEWEST_FAULTS // 2 if change.settings.quick else _FEWEST_FAULTS
    return max(fewest, min(_MOST_FAULTS, count))


def _try(
    change: Change, cases: Sequence[Case], faults: Sequence[Fault]
) -> dict[Case, dict[Fault, Outcome]]:
    """Each fault on the changed tests that run its line."""
    lines = {case: library.hits(change.committed[case]) for case in cases}
    slowest = max(cases, key=change.seconds_after)
    batches = [
        (
            [case for case in cases if fault.line is None or fault.line in lines[case]],
            trying.as_committed(change, slowest, (fault,)),
        )
        for fault in faults
    ]
    runs: dict[Case, dict[Fault, Outcome]] = {case: {} for case in cases}
    for case, request, outcome in change.lab.stream(batches):
        runs[case][request.faults[0]] = outcome
        change.progress.count(faults.index(request.faults[0]) + 1, len(faults))
    return runs


def _caught(runs: dict[Fault, Outcome]) -> list[Fault]:
    """A fault that crashes on its own line would do so under any test."""

    def is_telling(fault: Fault, run: Outcome) -> bool:
        own_line = "{}:{}:".format(*fault.line) if fault.line else "\0"
        is_crash = run.status == "errored" and run.seconds > 0
        is_later_crash = is_crash and not run.error.startswith(own_line)
        return run.status == "failed" or is_later_crash

    return [fault for fault, run in runs.items() if is_telling(fault, run)]


def _missed(change: Change, case: Case, runs: dict[Fault, Outcome]) -> list[Fault]:
    return [f for f, run in runs.items() if not _is_sure(change, case, f, run)]


def _of_case(
    change: Change, case: Case, runs: dict[Fault, Outcome], missed: list[Fault]
) -> Finding:
    baseline = change.baseline(case)
    most = max(_FEWEST_BUNDLES, int(_SECONDS_FOR_BUNDLES / (baseline.seconds + 0.1)))
    compared, lost = 0, []
    for bundle in _bundles(change, case, missed)[:most] if baseline.look.passed else ():
        compared += len(bundle)
        for faults in _caught_by_original(change, case, bundle):
            loss = trying.loss(change, case, faults, Reason.FAULT_MISSED)
            if loss and not _is_cured(change, case):
                return loss
            if loss:
                lost += [fault.description for fault in faults]
                break
    facts = {"caught": len(_caught(runs)), "made": len(runs)}
    if lost:
        finding = passes(remark("faults.cure", **facts, lost=len(lost)))
        return replace(finding, note=remark("note.cure-misses", faults=lost))
    return passes(remark("faults.kept", **facts, compared=compared))


def _is_sure(change: Change, case: Case, fault: Fault, run: Outcome) -> bool:
    """Whether the changed test catches it. An unseeded one may have been lucky."""
    if run.status != "failed" or not change.baseline(case).look.drawn:
        return not run.passed
    if not any(check.slack < 0 for check in run.checks):
        return True
    request = later(trying.as_committed(change, case, (fault,)), 1)
    return all(
        map(failed, change.lab.series(case, request, _SEEDS_TO_TRUST_A_CATCH - 1))
    )


def _groups(faults: Sequence[Fault]) -> list[Faults]:
    """Faults that can be on together. Those that need scale would hide the others."""
    groups: dict[bool, list[list[Fault]]] = defaultdict(list)
    for fault in faults:
        own = groups[fault.kind is FaultKind.SCALE]
        free = (g for g in own if not any(library.overlap(fault, f) for f in g))
        group = next(free, None)
        if group is None:
            own.append([fault])
        else:
            group.append(fault)
    return sorted((tuple(g) for own in groups.values() for g in own), key=_rank)


def _rank(group: Faults) -> tuple[bool, int]:
    return group[0].kind is not FaultKind.SCALE, -len(group)


def _bundles(change: Change, case: Case, faults: Sequence[Fault]) -> list[Faults]:
    """Groups that the changed test also misses when all are on."""
    waiting, bundles = _groups(faults), []
    while waiting:
        bundle = waiting.pop()
        request = trying.as_committed(change, case, bundle)
        if len(bundle) == 1 or change.lab.run_one(case, request).passed:
            bundles.append(bundle)
        else:
            waiting += [bundle[::2], bundle[1::2]]
    return sorted(bundles, key=_rank)


def _caught_by_original(change: Change, case: Case, bundle: Faults) -> Iterator[Faults]:
    """Small parts of the bundle that the original catches as committed.

    A slow original is spared some runs, at the price of a witness with several faults.
    """
    if not trying.original_catches(change, case, bundle):
        return
    if len(bundle) > 1 and trying.is_caught(change, case, bundle, 3):
        return  # the changed test was merely lucky on its own seed
    if not trying.can_show_loss(change, case):
        return
    halvings = len(bundle) if change.baseline(case).is_cheap else _HALVINGS_IF_SLOW
    part = bundle
    for _ in range(min(halvings, math.ceil(math.log2(len(bundle))))):
        is_first = trying.original_catches(change, case, part[::2])
        part = part[::2] if is_first else part[1::2] or part
    yield from dict.fromkeys([part, bundle])


def _is_cured(change: Change, case: Case) -> bool:
    """More work can let a weakened learner pass. That is the price of a cure."""
    if change.cuts or not change.values:
        return False
    limit = change.settings.max_flake
    baseline = originals.sample(change.lab, case, runs_needed(limit), 2)
    return originals.is_flaky(baseline, limit)


GUARD = Guard("faults", 3, check)
