"""Each harmful cut is stopped by its own guard, on real runs."""

import pytest
from harness import InProcess, bench

from flakyfix.core.records import Decision
from flakyfix.core.trials import Outcome
from flakyfix.lab.project import ProjectSuite
from flakyfix.proof import faults
from flakyfix.proof.assessing import Assessing, Change
from flakyfix.proof.guards.branches import name_loss
from flakyfix.report.remarks import words

LIBRARY = """
    import math
    import random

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

        def test_fixed():
            n_samples = 20000
            assert sampling.is_near_zero(sampling.mean_of_normals(n_samples), 0.3)

        def test_opaque():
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
    "test_old_bug.py": """
        import sampling

        def test_no_history():
            # Regression test for issue 7.
            assert abs(sampling.mean_of_normals(samples=20000)) < 0.3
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
        opened.warm("test_cliff")
        opened.suite = ProjectSuite(
            opened.workspace, opened.settings, opened.catalogue, opened.scan()
        )
        yield opened


def assess(traps, test, seeks_cheaper_cure=False, **edits):
    values = {traps.knob(name, test): value for name, value in edits.items()}
    case = traps.cases[test]
    # As a cure, since these tests are too quick for a saving to be measured.
    change = Change(
        case, values, list(values), {}, True, case, False, seeks_cheaper_cure
    )
    assessing = Assessing(
        change, traps.subjects, traps.suite, traps.settings, traps.progress
    )
    return assessing.run()


def cause_of(assessment):
    finding = assessment.cause.finding
    return assessment.decision, finding.reason, words(finding.remark)


@pytest.mark.parametrize(
    ("test", "edits", "reason", "detail"),
    [
        ("test_p_value", {"n_samples": 200}, "easier-with-less", "p-value"),
        ("test_expects_a_misfit", {"n_samples": 200}, "easier-with-less", "distance >"),
        ("test_z_score", {"n_samples": 200}, "easier-with-less", "no harder"),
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
        ("test_late_assertion", {"n_steps": 100}, "assertion-lost", "descend(0.5, 20)"),
        ("test_late_branch", {"steps": 100}, "branch-lost", "no longer runs"),
        (
            "test_slow_drift",
            {"steps": 20},
            "fault-missed",
            "1 of 1 seeds before, 0 of 1 after",
        ),
        ("test_wrap", {"n_samples": 400}, "fault-missed", "names a bug"),
        ("test_cliff", {"steps": 500}, "no-headroom", "steps=333"),
        (
            "test_rate_near_divergence",
            {"learning_rate": 1.5},
            "no-headroom",
            "rate=2.25",
        ),
        ("TestQuick::test_converges", {"steps": 100}, "not-reliable", "1 of 1"),
        ("test_loose", {"samples": 100}, "not-reliable", "limit"),
        ("test_draws", {"n_samples": 1000}, "file-broken", "test_stored_value"),
        ("test_beside_xfail", {"N_SAMPLES": 4000}, "file-broken", "test_fits_16_bits"),
    ],
)
def test_a_harmful_cut_is_rejected(traps, test, edits, reason, detail):
    decision, found, said = cause_of(assess(traps, test, **edits))
    assert (decision, found, detail in said) == (Decision.REJECTED, reason, True), said


@pytest.mark.parametrize(
    ("test", "edits", "reason", "detail"),
    [
        ("test_opaque", {"samples": 2000}, "unread-assertion", "is_fine"),
        ("test_child", {"steps": 200}, "runs-alike", "a child process"),
        ("test_tracer", {"samples": 2000}, "branches-unseen", "Another tracer"),
        ("test_little", {"samples": 200}, "no-fault-caught", "samples=1"),
        ("test_no_history", {"samples": 2000}, "bug-unseen", "first commit"),
    ],
)
def test_what_was_not_observed_is_not_confirmed(traps, test, edits, reason, detail):
    assessment = assess(traps, test, **edits)
    decision, found, said = cause_of(assessment)
    assert (decision, found) == (Decision.UNCONFIRMED, reason), said
    assert detail in said
    assert assessment.count_of(traps.cases[test].id) is None  # no share was spent


@pytest.mark.parametrize(
    ("test", "edits", "guard", "support", "detail"),
    [
        ("test_cliff", {"steps": 1000}, "faults", "passed", "misses none"),
        ("test_fixed", {"n_samples": 2000}, "unread", "passed", "1 unread assertion"),
        ("test_wrap", {"n_samples": 60_000}, "named-bug", "passed", "1 of 1 seeds"),
        ("test_approx", {"samples": 200}, "bounds", "passed", "no tolerance"),
        ("test_written_out", {"samples": 200}, "bounds", "passed", "no tolerance"),
        ("test_clipped", {"samples": 200}, "licence", "passed", "no check"),
        ("test_squashed", {"samples": 200}, "licence", "passed", "no check"),
    ],
)
def test_a_sound_cut_is_confirmed(traps, test, edits, guard, support, detail):
    assessment = assess(traps, test, **edits)
    assert assessment.decision is Decision.CONFIRMED, cause_of(assessment)
    findings = {result.name: result.finding for result in assessment.results}
    assert {"headroom", "branches", "reach", "files", "confirmation"} < findings.keys()
    assert findings[guard].support == support
    assert detail in words(findings[guard].remark)


def test_a_missed_fault_blocks_a_cure_only_if_a_cheaper_one_catches_it(traps):
    blocked = assess(traps, "test_learns", seeks_cheaper_cure=True, episodes=800)
    assert cause_of(blocked)[:2] == (Decision.REJECTED, "fault-missed")
    assert 200 < min(blocked.cause.finding.alternative.values()) < 800

    cheapest = assess(traps, "test_learns", seeks_cheaper_cure=True, episodes=400)
    assert cheapest.decision is Decision.CONFIRMED
    (cost,) = filter(None, (each.finding.cost for each in cheapest.results))
    assert "The cost of this cure" in words(cost)


def test_tune_gives_each_its_reason(tmp_path):
    project = InProcess.create(tmp_path, "traps")
    p_value, lucky = (
        f"tests/test_traps.py::test_{n}" for n in ("p_value", "lucky_seed")
    )
    report = project.json("tune", p_value, lucky, "--min-saving", "0")
    assert [(test["verdict"], test["reason"]) for test in report["tests"]] == [
        ("refused", "easier-with-less"),
        ("unchanged", "seed-dependent"),
    ]
    assert report["patch"] is None and not (project.root / "flakyfix.patch").exists()
    seed = report["tests"][1]["replays"][0]["seed"]
    again = project.json("measure", lucky, "--replay", str(seed))
    assert again["tests"][0]["failures"] == again["cost"]["runs"]["baseline"] == 1


def test_faults_are_quiet_numeric_and_on_covered_lines():
    lines = ["# coding: latin-1", "# é", "def f(x, i):", "    x += 0.5 * x"]
    lines += ["    y = x[i + 1] - x", "    return 2.0", ""]
    source = "\n".join(lines).encode("latin-1")
    arcs = [("f.py", 0, 4, 100), ("f.py", 4, 5, 100)]
    made = list(faults.sample(arcs, lambda path: source, seed=0))
    assert {fault.edit.old for fault in made} == {b"0.5", b"0.5 * x", b"x"}
    assert all(source[f.edit.offset :].startswith(f.edit.old) for f in made)
    said = {word for fault in made for word in words(fault.description).split()}
    assert {"dropped", "flipped"} <= said


@pytest.mark.parametrize(
    ("start", "end", "seeds", "said"),
    [
        (4, 5, 0, "a.py:5 no longer runs."),
        (0, 5, 1, "a.py:5 runs on only 1 of 4 seeds."),
        (0, 5, 4, "The function is no longer entered at a.py:5."),
        (4, 5, 4, "The branch from a.py:4 to line 5 is lost."),
        (4, 0, 0, "The branch from a.py:4 to its return is lost."),
    ],
)
def test_a_lost_step_is_named_by_real_lines(start, end, seeds, said):
    after = [
        Outcome("passed", 1, arcs=(("a.py", 2, end, 1),) if seed < seeds else ())
        for seed in range(4)
    ]
    assert words(name_loss([("a.py", start, end)], after)) == said
