"""Each trap is stopped by its own guard: with that guard turned off, the reason below is not given."""

import pytest
from flakyfix.evidence.strength import name_loss
from harness import LENIENT, InProcess, bench

from flakyfix.core.errors import Refusal
from flakyfix.core.trials import Outcome
from flakyfix.evidence import faults


@pytest.fixture(scope="module")
def traps(tmp_path_factory):
    with bench(
        InProcess.create(tmp_path_factory.mktemp("traps"), "traps"), max_flake=0.3
    ) as opened:
        opened.warm("test_cliff")
        yield opened


def hear(traps, test, **edits):
    values = {traps.knob(name, test): value for name, value in edits.items()}
    judge = traps.lab.judge(reviewing=True)
    judge.hear(
        [
            traps.lab.defendant(case, values, list(values))
            for case in traps.catalogue.reached(values)
        ],
        False,
    )
    return judge.guards


@pytest.mark.parametrize(
    ("test", "edits", "reason", "detail"),
    [
        ("test_p_value", {"n_samples": 200}, "easier-with-less", "p-value"),
        (
            "test_expects_a_misfit",
            {"n_samples": 200},
            "easier-with-less",
            "distance > 0.1",
        ),
        ("test_z_score", {"n_samples": 200}, "easier-with-less", "no harder"),
        (
            "test_tolerance_from_the_knob",
            {"n_samples": 200},
            "looser-tolerance",
            "from 0.134 to 0.424",
        ),
        ("test_late_assertion", {"n_steps": 100}, "assertion-lost", "descend(0.5, 20)"),
        ("test_late_branch", {"steps": 100}, "branch-lost", "numerics.py:38"),
        (
            "test_slow_drift",
            {"steps": 20},
            "fault-missed",
            "1 of 1 seeds before, 0 of 1 after",
        ),
        ("test_cliff", {"steps": 500}, "no-headroom", "steps=333"),
        (
            "test_rate_near_divergence",
            {"learning_rate": 1.5},
            "no-headroom",
            "rate=2.25",
        ),
        ("TestQuick::test_converges", {"steps": 100}, "not-reliable", "6 of 6"),
    ],
)
def test_trap(traps, test, edits, reason, detail):
    with pytest.raises(Refusal) as refusal:
        hear(traps, test, **edits)
    assert (refusal.value.reason, detail in refusal.value.detail) == (reason, True), (
        refusal.value.detail
    )


def test_a_sound_cut_passes_every_guard(traps):
    guards = {
        guard.name: guard.detail for guard in hear(traps, "test_cliff", steps=1000)
    }
    assert guards.keys() == {
        "assertions",
        "bounds",
        "licence",
        "headroom",
        "own-seed",
        "branches",
        "faults",
        "confirmation",
    }
    assert guards["faults"].startswith("caught ") and not guards["faults"].startswith(
        "caught 0"
    )


def test_tune_gives_each_its_reason(tmp_path):
    project = InProcess.create(tmp_path, "traps")
    names = ["test_p_value", "test_lucky_seed"]
    report = project.json(
        "tune", *(f"tests/test_traps.py::{name}" for name in names), "--min-saving", "0"
    )
    assert [(test["verdict"], test["reason"]) for test in report["tests"]] == [
        ("refused", "easier-with-less"),
        ("unchanged", "seed-dependent"),
    ]
    assert report["patch"] is None and not (project.root / "flakyfix.patch").exists()
    replay = report["tests"][1]["replays"][0]
    again = project.json(
        "measure",
        f"tests/test_traps.py::{names[1]}",
        "--replay",
        str(replay["seed"]),
        *LENIENT,
    )
    assert again["tests"][0]["failures"] == again["cost"]["runs"]["baseline"] == 1


def test_faults_are_quiet_numeric_and_on_covered_lines():
    source = "# coding: latin-1\n# é\ndef f(x, i):\n    x += 0.5 * x\n    y = x[i + 1] - x\n    return 2.0\n".encode(
        "latin-1"
    )
    made = list(
        faults.sample(
            [("f.py", 0, 4, 100), ("f.py", 4, 5, 100)], lambda path: source, seed=0
        )
    )
    assert {fault.edit.old for fault in made} == {b"0.5", b"0.5 * x", b"x"}
    assert all(source[f.edit.offset :].startswith(f.edit.old) for f in made)
    assert {"dropped", "flipped"} <= {
        word for fault in made for word in fault.description.split()
    }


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
    assert name_loss([("a.py", start, end)], after) == said
