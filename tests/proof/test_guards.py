"""Each harmful cut is stopped by its own guard, on real runs."""

import ast
from operator import attrgetter, itemgetter

import pytest
from harness import NOISY, InProcess, bench

from flakyfix.core.edits import apply as apply_edits
from flakyfix.core.records import Decision
from flakyfix.core.trials import Outcome
from flakyfix.proof.faults import library
from flakyfix.proof.guards import (
    as_committed,
    bounds,
    faults,
    named_bug,
    other_seeds,
    saving,
    sensitivity,
)
from flakyfix.proof.prove import GUARDS, apply, first_failure, glance_at, prove
from flakyfix.report.remarks import words

LIBRARY = """
    import math
    import random
    import warnings
    import numpy as np

    def mean_of_normals(samples):
        return random.gauss(0, samples**-0.5)

    def noise():
        return random.gauss(0, 1)

    def mean_of_noise(samples):
        return noise() / samples**0.5

    def is_near_zero(value, tolerance):
        return abs(value) < tolerance

    def is_fine(samples):
        return samples > 0

    def clipped(samples):
        return [max(-2.0, min(2.0, 1.5 * random.gauss(0, 1))) for _ in range(samples)]

    def squashed(samples):
        return [3 * math.tanh(0.2 * random.gauss(0, 1)) for _ in range(samples)]

    def learner(episodes):
        noise = random.uniform(19, 21)
        gap = math.sqrt(200 / episodes)
        return 0.05 * noise * gap

    def settle(steps):
        error = 1 / steps
        warnings.simplefilter("always" if steps < 500 else "ignore")
        warnings.warn(f"Not settled after {steps} steps")
        return error

    def blockwise(values):
        sums = [sum(values[at : at + 4096]) for at in range(0, len(values), 4096)]
        return sum(sums)

    def tally(ones):
        return int(np.ones(ones).sum(dtype="int64"))

    def remaining(steps):
        return 1.0 / steps

    def total(counts):
        return sum(counts)
"""
TESTS = {
    "test_unread.py": """
        import sampling

        def test_scaled():
            n_samples = 20000
            mean = sampling.mean_of_normals(n_samples)
            assert sampling.is_near_zero(mean, 6 / n_samples**0.5)

        def test_floor():
            assert sampling.remaining(steps=2000) > 1e-4

        def test_fixed():
            n_samples = 20000
            assert sampling.is_near_zero(sampling.mean_of_normals(n_samples), 0.3)

        def test_opaque():
            assert sampling.mean_of_normals(10) < 9
            assert sampling.is_fine(samples=20000)
    """,
    "test_exact_z.py": """
        import sampling

        def test_exact_z():
            n_samples = 20000
            assert abs(sampling.mean_of_noise(n_samples)) * n_samples**0.5 < 6

        def test_rounded_z():
            n_samples = 20000
            assert round(sampling.mean_of_noise(n_samples) * n_samples**0.5 / 12) == 0
    """,
    "test_relative.py": """
        import pytest
        import sampling

        def test_approx():
            mean = sampling.mean_of_normals(samples=20000)
            assert mean * (1 + 1e-9) == pytest.approx(mean, rel=1e-6)

        def test_written_out():
            mean = sampling.mean_of_normals(samples=20000)
            found = mean * (1 + 1e-9)
            assert abs(found - mean) <= 1e-6 * abs(mean)

        def test_growing_share():
            n_samples = 20000
            mean = 1 + sampling.mean_of_normals(n_samples)
            assert mean == pytest.approx(1, rel=6 / n_samples**0.5)
    """,
    "test_ranges.py": """
        import sampling

        def test_clipped():
            assert max(sampling.clipped(samples=2000)) <= 2

        def test_squashed():
            assert max(sampling.squashed(samples=2000)) < 3
    """,
    "test_cure.py": """
        import sampling

        def test_learns():
            assert sampling.learner(episodes=200) < 1.02
    """,
    "test_little.py": """
        import sampling

        def test_little():
            assert sampling.mean_of_normals(samples=20000) is not None
    """,
    "test_child.py": """
        import subprocess, sys

        def test_child():
            code = "import random"
            done = subprocess.run([sys.executable, "-S", "-c", code, "--steps", "2000"])
            assert len(done.args) > 0 and done.returncode == 0
    """,
    "test_tracer.py": """
        import sys
        import sampling

        def test_tracer():
            # Counters do not survive this, so our own tracer is needed.
            __import__("marshal").dumps(sampling.mean_of_normals.__code__)
            sys.settrace(lambda *event: None)
            assert abs(sampling.mean_of_normals(samples=20000)) < 0.3
    """,
    "test_stream.py": """
        import random

        rng = random.Random(7)

        def test_draws():
            n_samples = 4000
            total = sum(rng.random() for _ in range(n_samples))
            assert abs(total / n_samples - 0.5) < 0.2

        def test_stored_value():
            other = random.Random(7)
            expected = [other.random() for _ in range(4001)][-1]
            assert rng.random() == expected
    """,
    "test_xfail.py": """
        import pytest
        import sampling

        N_SAMPLES = 40_000

        def test_beside_xfail():
            assert abs(sampling.mean_of_normals(N_SAMPLES)) < 0.3

        @pytest.mark.xfail(strict=True)
        def test_fits_16_bits():
            assert N_SAMPLES < 2**15
    """,
    "test_generated.py": """
        import pytest
        import sampling

        @pytest.fixture
        def estimate():
            return sampling.mean_of_normals(samples=100_000)

        def test_loose(estimate):
            assert abs(estimate) < 2

        def make(limit):
            def check(estimate):
                assert abs(estimate) < limit
            return check

        globals()["test_tight"] = make(0.016)
    """,
    "test_new.py": """
        import statistics
        import sampling

        def test_warning():
            assert sampling.settle(steps=2000) < 0.1

        def test_sum():
            n_samples = 20000
            assert sampling.blockwise([1] * n_samples) == n_samples

        def test_tally():
            n_samples = 40000
            assert sampling.tally(n_samples) == n_samples

        def test_installed():
            n_samples = 2000
            assert statistics.fmean([1.0] * n_samples) < 1.5

        def test_two_results():
            n_steps = 2000
            previous = sampling.remaining(n_steps)
            assert sampling.remaining(n_steps + 1) <= previous + 1e-9

        def test_two_random_results():
            n_samples = 2000
            error = abs(sampling.mean_of_normals(n_samples))
            assert error / 2 <= error
    """,
    "test_foreign.py": """
        import foreign

        def test_foreign():
            assert foreign.error(steps=2000) < 0.1
    """,
    "foreign.py": "def error(steps): return 1.0 / steps\n",
    "test_old_bug.py": """
        import sampling

        def test_no_history():
            # Regression test for issue 7.
            assert abs(sampling.mean_of_normals(samples=20000)) < 0.3

        def test_answered():
            # Regression test for issue 8.
            n_samples = 20000  # flakyfix: tune 1000..20000
            assert abs(sampling.mean_of_normals(n_samples)) < 0.3
    """,
}
REGRESSION_TEST = """
    import sampling

    def test_wrap():
        # Regression test for issue 12: the total wrapped around.
        n_samples = 200_000
        assert sampling.total([1] * n_samples) == n_samples
"""


@pytest.fixture(scope="module")
def traps(tmp_path_factory):
    project = InProcess.create(tmp_path_factory.mktemp("traps"), "traps")
    buggy = LIBRARY.replace("sum(counts)", "sum(counts) % 2**15")
    project.write({"sampling.py": buggy, **TESTS}).git("add", "-A")
    project.git("commit", "-q", "--amend", "--no-edit")
    project.commit({"sampling.py": LIBRARY, "test_wrap.py": REGRESSION_TEST})
    with bench(project, max_flake=0.3) as opened:
        yield opened


def assess(traps, test, **edits):
    """These tests are too quick for a saving to be measured."""
    guards = [guard for guard in GUARDS if guard is not saving.GUARD]
    return prove(traps.change(test, **edits), guards)


def cause_of(assessment):
    finding = assessment.cause.finding
    return assessment.decision, finding.reason, words(finding.remark)


@pytest.mark.parametrize(
    ("test", "edits", "reason", "detail"),
    [
        ("test_p_value", {"n_samples": 200}, "easier-with-less", "injected fault"),
        ("test_z_score", {"n_samples": 200}, "easier-with-less", "injected fault"),
        ("test_exact_z", {"n_samples": 200}, "easier-with-less", "injected fault"),
        ("test_rounded_z", {"n_samples": 200}, "easier-with-less", "injected fault"),
        (
            "test_tolerance_from_the_knob",
            {"n_samples": 200},
            "looser-tolerance",
            "from 0.134 to 0.424",
        ),
        ("test_scaled", {"n_samples": 2000}, "looser-tolerance", "injected fault"),
        ("test_growing_share", {"n_samples": 200}, "looser-tolerance", "The bound"),
        ("test_warning", {"steps": 200}, "new-warning", "Not settled after N steps"),
        ("test_sum", {"n_samples": 2000}, "fault-missed", "after its first round"),
        ("test_tally", {"n_samples": 4000}, "fault-missed", "narrowed to 16 bits"),
        ("test_late_assertion", {"n_steps": 100}, "assertion-lost", "descend(0.5, 20)"),
        ("test_late_branch", {"steps": 100}, "branch-lost", "no longer runs"),
        (
            "test_slow_drift",
            {"steps": 20},
            "fault-missed",
            "1 of 1 seeds before, 0 of 1 after",
        ),
        ("test_wrap", {"n_samples": 400}, "fault-missed", "bug that the test"),
        ("test_cliff", {"steps": 500}, "no-headroom", "steps=333"),
        (
            "test_rate_near_divergence",
            {"learning_rate": 1.5},
            "no-headroom",
            "rate=2.25",
        ),
        ("TestQuick::test_converges", {"steps": 100}, "not-reliable", "as committed"),
        ("test_loose", {"samples": 100}, "not-reliable", "limit"),
        ("test_draws", {"n_samples": 1000}, "file-broken", "test_stored_value"),
        ("test_beside_xfail", {"N_SAMPLES": 4000}, "file-broken", "test_fits_16_bits"),
        ("test_floor", {"steps": 200}, "easier-with-less", "1.0 / steps"),
    ],
)
def test_a_harmful_cut_is_rejected(traps, test, edits, reason, detail):
    proof = assess(traps, test, **edits)
    decision, found, said = cause_of(proof)
    assert (decision, found, detail in said) == (Decision.REFUSED, reason, True), said
    assert proof.cause.finding.witness.changed.edits


@pytest.mark.parametrize(
    ("test", "edits", "guard", "shows"),
    [
        ("test_warning", {"steps": 200}, as_committed.WARNINGS, attrgetter("warnings")),
        ("test_sum", {"n_samples": 2000}, faults.GUARD, attrgetter("passed")),
    ],
)
def test_a_witness_shows_the_difference_again(traps, test, edits, guard, shows):
    witness = first_failure(traps.change(test, **edits), [guard]).finding.witness
    runs = traps.runner.submit([witness.changed, witness.original], anew=True).result()
    assert [bool(shows(run)) for run in runs] == [True, False]


@pytest.mark.parametrize(
    ("test", "edits", "reason", "detail"),
    [
        ("test_expects_a_misfit", {"n_samples": 40}, "needs-answer", "a poor fit"),
        ("test_opaque", {"samples": 2000}, "unread-assertion", "is_fine"),
        ("test_child", {"steps": 200}, "runs-alike", "a child process"),
        ("test_tracer", {"samples": 2000}, "branches-unseen", "Another tracer"),
        ("test_little", {"samples": 200}, "no-fault-caught", "catches none"),
        ("test_no_history", {"samples": 2000}, "bug-unseen", "first commit"),
    ],
)
def test_what_was_not_observed_is_not_confirmed(traps, test, edits, reason, detail):
    assessment = assess(traps, test, **edits)
    said = {r.finding.reason: words(r.finding.remark) for r in assessment.results}
    assert assessment.decision is Decision.DRAFT
    assert detail in said.get(reason, ""), said
    assert assessment.count_of(traps.cases[test].id) is None  # no share was spent


def test_a_glance_finds_the_question_that_no_fault_could_settle(traps):
    glance = glance_at(traps.change("test_expects_a_misfit", n_samples=40))
    decision, reason, detail = cause_of(glance)
    assert (decision, reason) == (Decision.DRAFT, "needs-answer")
    assert "a poor fit" in detail
    assert {"licence", "faults", "confirmation"} <= set(glance.unfinished)
    assert glance_at(traps.change("test_cliff", steps=1000)).cause is None


@pytest.mark.parametrize(
    ("test", "edits", "guard", "support", "detail"),
    [
        ("test_cliff", {"steps": 1000}, "faults", "passed", "the original misses"),
        ("test_fixed", {"n_samples": 2000}, "unread", "passed", "1 unread assertion"),
        ("test_wrap", {"n_samples": 60_000}, "named-bug", "passed", "1 of 1 seeds"),
        ("test_installed", {"n_samples": 200}, "faults", "passed", "catches 1 of 3"),
    ],
)
def test_a_sound_cut_is_confirmed(traps, test, edits, guard, support, detail):
    assessment = assess(traps, test, **edits)
    assert assessment.decision is Decision.CONFIRMED, cause_of(assessment)
    findings = {result.name: result.finding for result in assessment.results}
    assert {"headroom", "branches", "reach", "files", "confirmation"} < findings.keys()
    assert findings[guard].support == support
    assert detail in words(findings[guard].remark)


def findings(guard, change):
    return [result.finding for result in apply(guard, change)]


@pytest.mark.parametrize(
    ("test", "edits", "guard"),
    [
        ("test_approx", {"samples": 200}, bounds.GUARD),
        ("test_written_out", {"samples": 200}, bounds.GUARD),
        ("test_two_results", {"n_steps": 200}, bounds.GUARD),
        ("test_two_random_results", {"n_samples": 20}, bounds.GUARD),
        ("test_clipped", {"samples": 200}, sensitivity.GUARD),
        ("test_squashed", {"samples": 200}, sensitivity.GUARD),
        ("test_warning", {"steps": 1000}, as_committed.WARNINGS),
        ("test_sum", {"n_samples": 10000}, faults.GUARD),
    ],
)
def test_what_only_looks_like_harm_passes(traps, test, edits, guard):
    proof = prove(traps.change(test, **edits), [other_seeds.SAMPLE, guard])
    assert [result.finding.support for result in proof.results] == ["passed"], cause_of(
        proof
    )


def test_code_that_cannot_be_parsed_is_no_evidence(traps, monkeypatch):
    """The project may have a newer Python than flakyfix has."""
    change, read = traps.change("test_foreign", steps=200), traps.suite.read
    assert findings(faults.GUARD, change)[0].support == "passed"
    newer = {"foreign.py": b"a statement of the future"}
    monkeypatch.setattr(traps.suite, "read", lambda path: newer.get(path) or read(path))
    (finding,) = findings(faults.GUARD, change)
    assert (finding.support, finding.reason) == ("no-evidence", "no-fault-caught")
    assert "cannot parse foreign.py" in words(finding.remark)


@pytest.mark.parametrize(
    ("test", "edits", "reasons"),
    [
        ("test_no_history", {"samples": 2000}, ["bug-unseen"]),
        ("test_no_history", {"samples": 40000}, []),
        ("test_answered", {"n_samples": 2000}, []),
    ],
)
def test_a_bug_that_cannot_be_undone_is_a_question_for_a_cut(
    traps, test, edits, reasons
):
    found = findings(named_bug.GUARD, traps.change(test, **edits))
    assert [finding.reason for finding in found] == reasons


def test_a_fault_that_a_cure_misses_is_stated_as_its_price(traps):
    change = traps.change("test_learns", "cure", episodes=800)
    (result,) = prove(change, [other_seeds.SAMPLE, faults.GUARD]).results
    assert result.finding.support == "passed"
    assert result.finding.note.facts["faults"]


def test_tune_gives_each_its_reason(project):
    source = """
        import random
        from noisy import mean

        def test_z_score():
            n_samples = 12_000
            assert abs(mean(n_samples) - 1) * n_samples**0.5 < 6

        def test_lucky_seed():
            random.seed(4)
            assert abs(mean(samples=12_000) - 1) < 0.006
    """
    project = InProcess(project.root).commit({"noisy.py": NOISY, "test_it.py": source})
    report = project.json("tune", "--min-saving", "0", "--jobs", "1")
    lucky, z_score = sorted(report["tests"], key=itemgetter("id"))
    assert (z_score["verdict"], z_score["reason"]) == ("refused", "easier-with-less")
    assert (lucky["verdict"], lucky["reason"]) == ("unchanged", "seed-dependent")
    assert report["patch"] is None and not (project.root / "flakyfix.patch").exists()
    seed = lucky["replays"][0]["seed"]
    again = project.json("measure", lucky["id"], "--replay", str(seed))
    assert again["tests"][0]["failures"] == again["cost"]["runs"]["baseline"] == 1


def test_faults_are_on_covered_lines_and_move_none():
    lines = ["# coding: latin-1", "# é", "def f(x, i):", "    x += 0.5 * x"]
    lines += ["    y = x[i + 1] - x", "    return 2.0", ""]
    source = "\n".join(lines).encode("latin-1")
    terms = library.terms({("f.py", 4): 100, ("f.py", 5): 100}, lambda path: source)
    made = [term.times(1.1) for term in terms]
    assert {f.splice.old for f in made} == {b"0.5", b"0.5 * x", b"x", b"x += 0.5 * x"}
    for fault in made:
        (function,) = ast.parse(apply_edits(source, [fault.splice])).body
        assert [statement.lineno for statement in function.body] == [4, 5, 6]
    said = {word for fault in made for word in words(fault.description).split()}
    assert {"dropped", "flipped", "skipped"} <= said


@pytest.mark.parametrize(
    ("start", "end", "still_runs", "said"),
    [
        (4, 5, False, "a.py:5 no longer runs."),
        (0, 5, True, "The function is no longer entered at a.py:5."),
        (4, 5, True, "The branch from a.py:4 to line 5 is lost."),
        (4, 0, False, "The branch from a.py:4 to its return is lost."),
    ],
)
def test_a_lost_step_is_named_by_real_lines(start, end, still_runs, said):
    after = Outcome("passed", 1, arcs=(("a.py", 2, end, 1),) if still_runs else ())
    assert words(as_committed.name_loss([("a.py", start, end)], after)) == said
