"""What failures on other seeds mean, on simulated tests."""

from dataclasses import replace

import pytest
from simulated_tests import FUNCTION, STEPS
from simulation import Suite

from flakyfix.core.binomial import runs_needed
from flakyfix.core.edits import Edit
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.reasons import Reason
from flakyfix.core.records import Decision
from flakyfix.core.remarks import remark
from flakyfix.core.requests import Fault, FaultKind
from flakyfix.core.trials import OWN_SEEDS, Case, Check, OldFailures, Outcome
from flakyfix.proof.faults import trying
from flakyfix.proof.guards import comparison, confirmation, headroom, other_seeds
from flakyfix.proof.prove import prove
from flakyfix.report.remarks import words

GUARDS = (other_seeds.SAMPLE, comparison.GUARD, confirmation.GUARD)


def failing_on(before, after, seeds_itself=True):
    """A test that fails where the last digit of the seed is one of those given."""

    def script(steps, trial):
        is_fixed = seeds_itself and trial.seeding.held == OWN_SEEDS
        digits = before if steps == STEPS.value else after
        fails = trial.seed % 10 in digits and not is_fixed
        return Outcome(
            "failed" if fails else "passed",
            1.0,
            checks=(Check("error", 1.1 if fails else 0.5, 1.0),),
            drawn=not is_fixed,
            seed_sites=("test_simulated.py:1",) if seeds_itself else (),
        )

    return script


@pytest.mark.parametrize(
    ("after", "failures", "runs"), [({3, 7}, 18, 90), ({3}, 3, 30)]
)
def test_quick_compares_a_self_seeding_test_with_its_original(
    scripted, after, failures, runs
):
    proof = prove(scripted(failing_on({3, 7}, after), 2000, quick=True), GUARDS)
    assert proof.decision is Decision.CONFIRMED
    count, (test,) = proof.count_of(FUNCTION), proof.tests
    assert (count.failures, count.runs) == (failures, runs)
    assert (count.bound, test.sample.bound, test.attempt) == (None, None, None)
    note = proof.results[-1].finding.note
    assert note.facts["made"] >= 10
    assert f"fails on {count.failures} of {runs}" in words(note)


def test_a_streak_of_the_original_does_not_excuse_a_change(scripted):
    usual, streak = failing_on(set(), {3, 7}), failing_on({3, 7}, {3, 7})

    def script(steps, trial):
        return (usual if 530 <= trial.seed < 590 else streak)(steps, trial)

    proof = prove(scripted(script, 2000, quick=True), GUARDS)
    assert proof.cause.finding.reason == "not-reliable"


@pytest.mark.parametrize(
    ("digits", "widening", "reason"),
    [({3, 7}, 1.7, "needs-answer"), ({3, 7}, 1.1, None), ({3}, 1.7, None)],
)
def test_equal_counts_of_many_failures_do_not_excuse_a_wider_spread(
    scripted, digits, widening, reason
):
    def script(steps, trial):
        run = failing_on(digits, digits)(steps, trial)
        scale = 1 if steps == STEPS.value else widening
        error = 1 + scale * (run.checks[0].value - 1)
        return replace(run, checks=(Check("error", error, 1.0),))

    cause = prove(scripted(script, 2000, quick=True), GUARDS).cause
    assert (cause and cause.finding.reason) == reason
    assert not cause or "varies 1." in words(cause.finding.remark)


def test_more_failures_than_the_original_has_are_a_witness(scripted):
    script = failing_on({3}, {3, 7})
    proof = prove(scripted(script, 2000, quick=True), GUARDS)
    finding = proof.cause.finding
    assert (proof.decision, finding.reason) == (Decision.REFUSED, "not-reliable")
    assert not script(2000, finding.witness.changed).passed
    assert script(STEPS.value, finding.witness.original).passed


@pytest.mark.parametrize(
    ("seeds_itself", "quick", "reason"),
    [(True, False, "seed-dependent"), (False, True, "flaky")],
)
def test_no_other_test_gets_a_comparison(scripted, seeds_itself, quick, reason):
    change = scripted(failing_on({3}, {3}, seeds_itself), 2000, quick=quick)
    assert prove(change, GUARDS).cause.finding.reason == reason


def seed_bound(digits, fails):
    """It fails on those other seeds, and on any where `fails(steps, trial)`."""
    unlucky = failing_on(digits, digits)

    def script(steps, trial):
        run = unlucky(steps, trial)
        return replace(run, status="failed") if fails(steps, trial) else run

    return script


NEARLY_ALL = set(range(10)) - {9}


@pytest.mark.parametrize(("least", "reason"), [(1500, "no-headroom"), (1000, None)])
def test_a_test_that_fits_only_its_own_seed_needs_headroom_there(
    scripted, least, reason
):
    script = seed_bound(NEARLY_ALL, lambda steps, trial: steps < least)
    change = scripted(script, 2000, quick=True)
    cause = prove(change, [other_seeds.SAMPLE, headroom.GUARD]).cause
    assert (cause and cause.finding.reason) == reason


@pytest.mark.parametrize("digits", [NEARLY_ALL, {0, 1, 2, 5, 6, 7}])
@pytest.mark.parametrize(("catching", "is_lost"), [(5000, True), (0, False)])
def test_a_failure_that_needs_no_fault_is_no_catch(scripted, digits, catching, is_lost):
    script = seed_bound(digits, lambda steps, trial: trial.faults and steps > catching)
    change = scripted(script, 2000, quick=True)
    prove(change, [other_seeds.SAMPLE])
    splice = Edit("simulated.py", 0, b"", b" ")
    fault = Fault(FaultKind.NUMERIC, remark("fault.zeroed"), None, splice)
    loss = trying.loss(change, change.cases[0], (fault,), Reason.FAULT_MISSED)
    assert bool(loss) == is_lost


def with_old_failures(change, old):
    change.lab.ledger.old_failures = lambda test, trial: old
    return change


@pytest.mark.parametrize("counted", [0, 2])
def test_the_failures_of_an_old_store_count_in_the_bound(scripted, counted):
    change = scripted(failing_on((), ()), 2000, max_flake=0.1)
    proof = prove(with_old_failures(change, OldFailures((), counted)), GUARDS)
    count = proof.count_of(FUNCTION)
    assert proof.decision is Decision.CONFIRMED
    assert (count.failures, count.runs) == (counted, runs_needed(0.1, 0, counted))
    assert count.bound <= 0.1


@pytest.mark.parametrize("seed", [7, 50_000_012])
def test_the_seeds_of_an_old_store_are_run_first(scripted, seed):
    def script(steps, trial):
        fails = steps < STEPS.value and trial.seed == seed
        return Outcome("failed" if fails else "passed", 1.0, drawn=True)

    change = with_old_failures(scripted(script, 2000), OldFailures((seed,)))
    finding = prove(change, GUARDS).cause.finding
    assert (finding.reason, finding.witness.changed.seed) == ("not-reliable", seed)
    assert change.lab.ledger.attempts == {}


@pytest.mark.parametrize(
    ("affordable", "failing", "is_confirmed"),
    [(32, None, True), (31, None, False), (34, 34, False)],
)
def test_a_pool_needs_its_equal_parts_and_no_more_once_time_is_up(
    scripted, affordable, failing, is_confirmed
):
    made = []

    def script(steps, trial):
        made.extend([trial] * (trial.stage == "confirm"))
        if len(made) > affordable or (made and not trial.edits):
            raise BudgetSpent
        status = "failed" if len(made) == failing else "passed"
        return Outcome(status, 1.0, drawn=True, fingerprint=trial.seed)

    change = scripted(script, 2000, quick=True, max_flake=0.1)
    cases = [Case(f"{FUNCTION}[{at}]", FUNCTION, at, order=at) for at in range(2)]
    change = replace(change, reached=cases, suite=Suite(cases))
    proof = prove(change, [confirmation.GUARD])
    assert (not proof.unfinished and not proof.cause) == is_confirmed
