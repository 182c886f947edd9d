"""Every check that measures something gets harder to pass with less work."""

from dataclasses import replace

from flakyfix.core.findings import Finding, fails, passes
from flakyfix.core.knobs import Knob
from flakyfix.core.margins import by_check
from flakyfix.core.ranges import cut_counts
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.proof.evidence import Evidence, Guard
from flakyfix.proof.faults import terms_to_bias
from flakyfix.proof.starvation import Doubt, Starvation, starve
from flakyfix.proof.thresholds import first_loss, thresholds

# After a lesser cut, an error that is scaled to the work catches nearly the same bias.
_TELLING_CUT = 4


def check(evidence: Evidence) -> Finding | None:
    cuts = cut_counts(evidence.own_values)
    if not cuts:
        return None
    if not by_check(evidence.original.runs):
        return _of_exact_assertions(evidence)
    if not _has_own_checks(evidence):
        return None
    for knob in cuts:
        finding = _of_cut(evidence, knob)
        if finding:
            return replace(finding, knob=knob)
    return passes(remark("sensitivity.kept"))


def check_without_faults(evidence: Evidence) -> Finding | None:
    """The part that takes a few cheap runs. It can only reject."""
    if not _has_own_checks(evidence):
        return None
    for knob in cut_counts(evidence.own_values):
        refusal = _starved(evidence, knob).refusal
        if refusal and refusal.detail:
            return replace(fails(refusal.reason, refusal.detail), knob=knob)
    return None


def _has_own_checks(evidence: Evidence) -> bool:
    """It is the form of a check that matters, and the cases of a pool share that."""
    checks = by_check(evidence.original.runs).keys()
    shared = by_check(evidence.tightest.original.runs) if evidence.tightest else {}
    return bool(checks - shared.keys())


def _starved(evidence: Evidence, knob: Knob) -> Starvation:
    return starve(evidence.subject, evidence.original, knob, evidence.knobs)


def _of_exact_assertions(evidence: Evidence) -> Finding | None:
    """They can hide an error that is scaled to the work, as in `round(z) == 0`."""
    is_left_to_others = any(run.unread for run in evidence.original.runs)
    if evidence.tightest or is_left_to_others:
        return None
    loss = first_loss(evidence)
    return fails(Reason.EASIER_WITH_LESS, loss) if loss else None


def _of_cut(evidence: Evidence, knob: Knob) -> Finding | None:
    found = _starved(evidence, knob)
    if found.refusal and found.refusal.detail:
        return fails(found.refusal.reason, found.refusal.detail)
    if found.has_unmoved_check:
        # If its error is scaled to the work, a bias now has to be larger to be caught.
        loss = first_loss(evidence)
        if loss:
            return fails(Reason.EASIER_WITH_LESS, loss)
    for doubt in found.doubts:
        weakening = _weakening(evidence, knob, doubt)
        if weakening:
            return fails(Reason.EASIER_WITH_LESS, weakening)
    return None


def _weakening(evidence: Evidence, knob: Knob, doubt: Doubt) -> Remark | None:
    """None if faults show that the check is as strict, or holds by construction."""
    can_inject = bool(terms_to_bias(evidence.covered(), evidence.read))
    if doubt.is_range and doubt.is_easier and can_inject:
        # The extreme of fewer samples always misses some finely chosen bias. So this
        # one is left to the guard on faults.
        return None
    is_telling = knob.value >= _TELLING_CUT * evidence.values[knob]
    for threshold in thresholds(evidence):
        if doubt.check.id in threshold.checks:
            if threshold.loss or doubt.is_range or is_telling:
                return threshold.loss or first_loss(evidence)
            return doubt.detail
    # No bias gets as far as the check, as when the values are clipped afterwards.
    return None if doubt.is_range and can_inject else doubt.detail


GUARD = Guard("licence", 3, check)  # the name that was released
# Finding the smallest caught bias can take a hundred runs, so the rest goes ahead.
EARLY_GUARD = replace(GUARD, check=check_without_faults)
