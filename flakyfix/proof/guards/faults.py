"""The injected faults that the original always catches are still caught.

The changed test goes first, since it is the cheap one. Only the faults that it misses
need the original.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from flakyfix.core.findings import Finding, fails, lacks_evidence, passes
from flakyfix.core.ranges import cut_counts, with_count
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.subject import Request
from flakyfix.core.trials import Arc, Outcome
from flakyfix.proof import cures, injection
from flakyfix.proof.evidence import FAULT_SEEDS, Evidence, Guard
from flakyfix.proof.faults import Fault, overlap, sample, terms_to_bias
from flakyfix.proof.thresholds import missed

# A dozen faults cost about a tenth of a confirmation. Where the original is slow, or
# the confirmation short, they would cost more than the confirmation itself.
_FAULTS = 12
_FEWER_FAULTS = 6
_STRICT_LIMIT = 0.02  # up to this --max-flake, a confirmation takes over 150 runs
_TRIES_PER_FAULT = 3  # one that crashes is replaced, but not for ever
_SEEDS_TO_TRUST_A_CATCH = 3
# If no quiet fault is caught, a few results are made grossly wrong, to tell a loose
# test from one that checks nothing.
_GROSS_BIAS = 100.0
_GROSS_FAULTS = 4


def check(evidence: Evidence) -> Finding | None:
    covered = _lines_to_fault(evidence)
    if evidence.tightest and not covered:
        return None
    made = _quiet_faults(evidence, covered)
    caught = _surely_caught(evidence, [fault for fault, run in made if not run.passed])
    doubtful = [fault for fault, _ in made if fault not in caught]
    lost: dict[Fault, Remark] = {}
    for fault in _caught_by_original(evidence, doubtful):
        after = injection.run_changed(evidence, [fault.edit], injection.THOROUGH_SEEDS)
        if injection.mostly_fail(after):
            caught.append(fault)
        elif injection.original_always_catches(evidence, [fault.edit]):
            lost[fault] = missed(evidence, fault, after)
            if not cures.is_cure(evidence):
                return fails(Reason.FAULT_MISSED, lost[fault])
    if lost:
        return _of_weaker_cure(evidence, lost, len(caught), len(made))
    if caught:
        return passes(remark("faults.kept", caught=len(caught), made=len(made)))
    if evidence.tightest:
        return None  # the tightest case tells whether the function checks anything
    return _gross_faults(evidence, len(made))


def _of_weaker_cure(
    evidence: Evidence, lost: Mapping[Fault, Remark], caught: int, made: int
) -> Finding:
    if evidence.seeks_cheaper_cure:
        cheaper = cures.cheaper_cure(evidence, list(lost))
        if cheaper:
            finding = fails(Reason.FAULT_MISSED, next(iter(lost.values())))
            return replace(finding, alternative=cheaper)
    finding = passes(remark("faults.cure", caught=caught, made=made, lost=len(lost)))
    if not caught:
        finding = _gross_faults(evidence, made)
    descriptions = [fault.description for fault in lost]
    return replace(finding, cost=remark("note.cure-misses", faults=descriptions))


def _lines_to_fault(evidence: Evidence) -> Sequence[Arc]:
    """A pooled case gets faults only where it goes beyond the tightest case."""
    if not evidence.tightest:
        return evidence.covered()
    shared = {(path, line) for path, _, line, _ in evidence.tightest.covered()}
    return [arc for arc in evidence.covered() if (arc[0], arc[2]) not in shared]


def _quiet_faults(
    evidence: Evidence, covered: Sequence[Arc]
) -> list[tuple[Fault, Outcome]]:
    wanted = _FEWER_FAULTS
    if evidence.baseline.is_cheap and evidence.settings.max_flake <= _STRICT_LIMIT:
        wanted = _FAULTS
    faults = sample(covered, evidence.read, evidence.settings.seed)
    return _without_crashes(evidence, faults, wanted)


def _without_crashes(
    evidence: Evidence, faults: Iterator[Fault], wanted: int
) -> list[tuple[Fault, Outcome]]:
    """The first faults that do not crash, each with a run of the changed test."""
    supply = islice(faults, _TRIES_PER_FAULT * wanted)
    quiet: list[tuple[Fault, Outcome]] = []
    while batch := list(islice(supply, wanted - len(quiet))):
        for fault, run in zip(batch, _run_each(evidence, batch, 0), strict=True):
            if run.status in ("passed", "failed"):
                quiet.append((fault, run))
    return quiet


def _run_each(evidence: Evidence, faults: Sequence[Fault], index: int) -> list[Outcome]:
    return evidence.subject.run(
        injection.changed_request(evidence, [fault.edit], index) for fault in faults
    )


def _surely_caught(evidence: Evidence, caught_once: list[Fault]) -> list[Fault]:
    """One worker runs a fault's seeds, since each fault costs it a new import."""
    seeds = range(1, _SEEDS_TO_TRUST_A_CATCH if evidence.random else 1)
    if not seeds:
        return caught_once
    results = evidence.subject.groups(
        [injection.changed_request(evidence, [fault.edit], index) for index in seeds]
        for fault in caught_once
    )
    pairs = zip(caught_once, results, strict=True)
    return [fault for fault, runs in pairs if not any(run.passed for run in runs)]


def _caught_by_original(evidence: Evidence, faults: Sequence[Fault]) -> Iterator[Fault]:
    """Those that the original catches on one seed.

    A slow original gets several in one run, and single ones only if that run fails.
    """
    seeds = injection.sound_seeds(evidence)
    if not seeds:
        return
    bundles = [[fault] for fault in faults]
    if not evidence.baseline.is_cheap:
        bundles = _bundled(faults)
    while bundles:
        runs = evidence.subject.run(
            injection.original_request(evidence, [f.edit for f in bundle], seeds[0])
            for bundle in bundles
        )
        halves = []
        for bundle, run in zip(bundles, runs, strict=True):
            if len(bundle) > 1 and not run.passed:
                halves += [bundle[::2], bundle[1::2]]
            elif injection.is_catch(run):
                yield bundle[0]
        bundles = halves


def _bundled(faults: Sequence[Fault]) -> list[list[Fault]]:
    """Faults on one line could undo each other, so they go into different runs."""
    bundles: list[list[Fault]] = []
    for fault in faults:
        for bundle in bundles:
            if not any(overlap(fault, other) for other in bundle):
                bundle.append(fault)
                break
        else:
            bundles.append([fault])
    return bundles


def _gross_faults(evidence: Evidence, quiet: int) -> Finding:
    terms = terms_to_bias(evidence.covered(), evidence.read)
    gross = (term.plus(_GROSS_BIAS) for term in terms)
    pairs = _without_crashes(evidence, gross, _GROSS_FAULTS)
    failing = [fault for fault, run in pairs if run.status == "failed"]
    caught = _surely_caught(evidence, failing)
    if caught:
        return passes(remark("faults.gross", made=quiet, fault=caught[0].description))
    unnoticed = [fault for fault, run in pairs if run.passed]
    for fault in _caught_by_original(evidence, unnoticed):
        after = injection.run_changed(evidence, [fault.edit], injection.THOROUGH_SEEDS)
        is_missed = not injection.mostly_fail(after)
        if is_missed and injection.original_always_catches(evidence, [fault.edit]):
            return fails(Reason.FAULT_MISSED, missed(evidence, fault, after))
    made = quiet + len(unnoticed)
    seen = [remark("faults.none-made")]
    if made:
        seen = [remark("faults.none-caught", made=made)]
    seen += _with_one_step(evidence)
    return lacks_evidence(Reason.NO_FAULT_CAUGHT, remark("plain.list", items=seen))


def _with_one_step(evidence: Evidence) -> list[Remark]:
    for knob in cut_counts(evidence.own_values)[:1]:
        one = type(knob.value)(1)
        values = with_count(evidence.values, knob, one, evidence.knobs)
        request = Request(values, "guard", FAULT_SEEDS, limit=evidence.fault_limit)
        if evidence.subject.run_one(request).passed:
            return [remark("faults.one-step", setting={knob: one})]
    return []


GUARD = Guard("faults", 3, check)
