"""A fault is a witness only if it is what makes the original fail."""

import pytest
from simulated_tests import STEPS

from flakyfix.core.edits import Edit
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.requests import Fault, FaultKind
from flakyfix.core.trials import OWN_SEEDS, Outcome
from flakyfix.proof.faults import trying

SPLICE = Edit("library.py", 0, b"x", b"-x")
FAULT = Fault(FaultKind.NUMERIC, remark("fault.flipped"), ("library.py", 1), SPLICE)


@pytest.mark.parametrize(
    ("fails", "is_witness"),
    [
        (lambda trial: trial.has_faults, True),
        (lambda trial: trial.seeding.held != OWN_SEEDS, False),
    ],
    ids=["with the fault", "on every other seed anyway"],
)
def test_the_original_fails(scripted, fails, is_witness):
    def script(steps, trial):
        is_failure = steps == STEPS.value and fails(trial)
        return Outcome("failed" if is_failure else "passed", 2.0, drawn=True)

    change = scripted(script, 2000)
    (case,) = change.cases
    loss = trying.loss(change, case, (FAULT,), Reason.FAULT_MISSED)
    assert bool(loss) == is_witness
