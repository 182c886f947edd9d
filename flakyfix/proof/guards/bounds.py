"""No tolerance that can be read gets looser, as one computed from the number does.

A bound that is itself a result, as in `error <= previous_error`, is no tolerance. It
differs from seed to seed, or with a fault in the code.
"""

from collections.abc import Iterator
from itertools import islice

from flakyfix.core.findings import passes
from flakyfix.core.margins import by_check
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.trials import Case, Check, Outcome
from flakyfix.lab.originals import RUNS_TO_SEE_RANDOMNESS
from flakyfix.proof.change import Change, Findings, Guard
from flakyfix.proof.faults import trying
from flakyfix.proof.faults.calls import Call
from flakyfix.proof.faults.sampling import terms_to_bias

_ROUNDING = 1e-3  # relative; a computed bound may move this much unnoticed
_TERMS_TO_MOVE_A_RESULT = 6
_SLIGHT_FACTOR = 1.01


def check(change: Change) -> Findings:
    for case, run in change.committed.items():
        for old, new in looser_bounds(change.baseline(case).look, run):
            if not _is_result(change, case, new):
                reason, request = Reason.LOOSER_TOLERANCE, change.as_committed()
                yield case, change.refusal(reason, loosened(old, new), case, request)
        if run.checks:
            yield case, passes(remark("bounds.kept"))


def looser_bounds(before: Outcome, after: Outcome) -> Iterator[tuple[Check, Check]]:
    """Each check whose bound has moved to the looser side, as it was and as it is."""
    checks = {check.id: check for check in before.checks}
    for new in after.checks:
        old = checks.get(new.id)
        if old is None or (old.is_relative and _rule(old) == _rule(new)):
            continue
        step = (_tolerance(new) - _tolerance(old)) * (1 if old.upper else -1)
        if step > _ROUNDING * abs(_tolerance(old)):
            yield old, new


def loosened(old: Check, new: Check) -> Remark:
    facts = {"before": _tolerance(old), "after": _tolerance(new)}
    return remark("bounds.looser", check=named(old), **facts)


def named(check: Check) -> Remark:
    return remark("plain.check", text=check.text, where=check.where)


def _rule(check: Check) -> object:
    """A fixed relative tolerance gives each run a bound of its own, yet is the same."""
    return check.rule or check.text


def _tolerance(check: Check) -> float:
    return check.bound if check.loosest is None else check.loosest


def _is_result(change: Change, case: Case, check: Check) -> bool:
    def differs(other: Check) -> bool:
        if check.is_relative:
            return _rule(other) != _rule(check)
        return _tolerance(other) != _tolerance(check)

    change.extend_samples({case: RUNS_TO_SEE_RANDOMNESS})
    if any(map(differs, by_check(change.samples[case]).get(check.id, ()))):
        return True
    terms = (
        term
        for term in terms_to_bias(change, case)
        if not (isinstance(term, Call) and term.is_arithmetic)
    )
    for term in islice(terms, _TERMS_TO_MOVE_A_RESULT):
        request = trying.as_committed(change, case, (term.times(_SLIGHT_FACTOR),))
        run = change.lab.run_one(case, request)
        if any(differs(other) for other in run.checks if other.id == check.id):
            return True
    return False


GUARD = Guard("bounds", 3, check)
