import textwrap

import pytest
from harness import DESCENT, DESCENT_TEST, LENIENT, InProcess

ORIGINAL = textwrap.dedent(DESCENT_TEST).lstrip().replace("1500", "300")


@pytest.fixture
def project(tmp_path):
    return InProcess.create(tmp_path / "project")


@pytest.mark.parametrize(
    ("old", "new", "reason", "part"),
    [
        ("steps=300", "steps=150", None, None),
        ("steps=300", "steps=50", "no-headroom", 2),
        ("0.02", "0.2", "looser-tolerance", 3),
        ("assert descend(steps=300) < 0.02", "descend(steps=300)", "assertion-lost", 3),
        ("def test_descent", "def disabled", "assertion-lost", 3),
        ("def test", "import pytest\n@pytest.mark.skip\ndef test", "assertion-lost", 3),
    ],
)
def test_the_uncommitted_change(project, old, new, reason, part):
    project.commit({"descent.py": DESCENT, "test_it.py": ORIGINAL}).write(
        {"test_it.py": ORIGINAL.replace(old, new)}
    )
    (test,) = project.json("verify", *LENIENT, status=1 if reason else 0)["tests"]
    assert test["reason"] == reason
    assert [guard["part"] for guard in test["guards"] if not guard["passed"]] == (
        [part] if part else []
    )


FITTING = """
    def fit(steps, learning_rate):
        x = 0.0
        for _ in range(steps):
            x += learning_rate * (3 - x)
        return x
"""
WITH_A_RATE = """
    from fitting import fit

    def test_fit():
        assert abs(fit(steps=20000, learning_rate=0.0003) - 3) < 0.01
"""


def test_sensitivity_to_less_work_is_judged_at_the_old_rate(project):
    project.commit({"fitting.py": FITTING, "test_it.py": WITH_A_RATE})
    changed = WITH_A_RATE.replace("20000", "100").replace("0.0003", "0.5")
    project.write({"test_it.py": changed})
    (test,) = project.json("verify", *LENIENT, status=1)["tests"]
    outcomes = {guard["name"]: guard["outcome"] for guard in test["guards"]}
    assert outcomes["licence"] == "passed"
    # At the new rate, a weakened step converges too.
    assert test["reason"] == "fault-missed"


def test_an_edit_that_breaks_an_inherited_copy(tmp_path):
    project = InProcess.create(tmp_path, "traps")
    file = project.root / "tests/test_traps.py"
    file.write_text(
        file.read_text().replace("self.speed, steps=1000", "self.speed, steps=300")
    )
    project.git("diff", "--output", "theirs.patch")
    project.git("checkout", ".")
    report = project.json("verify", "theirs.patch", *LENIENT, status=1)
    verdicts = {test["id"].split("::")[1]: test["verdict"] for test in report["tests"]}
    assert verdicts == {"TestQuick": "accepted", "TestSlow": "rejected"}


SIZES = """
    import pytest
    from descent import descend

    @pytest.mark.parametrize("steps", [200, 300, 400])
    def test_descent(steps):
        assert descend(steps) < 0.02
"""


@pytest.mark.parametrize(
    ("new", "options"), [("[200, 300]", ["--knobs-only"]), ("[200, 300, 300]", [])]
)
def test_a_lost_case_is_rejected(project, new, options):
    project.commit({"descent.py": DESCENT, "test_it.py": SIZES})
    project.write({"test_it.py": SIZES.replace("[200, 300, 400]", new)})
    report = project.json("verify", *LENIENT, *options, status=1)
    assert {test["reason"] for test in report["tests"]} == {"case-lost"}


def test_a_cut_in_a_renamed_file(project):
    project.commit({"descent.py": DESCENT, "test_it.py": ORIGINAL})
    project.git("mv", "test_it.py", "test_moved.py")
    project.write({"test_moved.py": ORIGINAL.replace("300", "10")})
    (test,) = project.json("verify", "--knobs-only", *LENIENT, status=1)["tests"]
    assert (test["id"], test["reason"]) == (
        "test_moved.py::test_descent",
        "not-reliable",
    )
    assert (test["changes"][0]["old"], test["changes"][0]["new"]) == (300, 10)


DRAWING = """
    import random

    def draw(width=900):
        return [random.random() for _ in range(width)]

    def spread(values):
        return max(values) - min(values) if len(values) >= 50 else 0.0
"""
REPEATED = """
    from drawing import draw, spread

    def test_spread():
        values = draw(width=900)
        assert len(values) == 900
        assert sum(values) / 900 > 0.3
        assert spread(values) > 0.5
"""
UNSIZED = """
    from drawing import draw, spread

    def test_spread():
        assert spread(draw()) > 0.5
"""


@pytest.mark.parametrize(
    ("source", "old", "new", "reason"),
    [
        (REPEATED, "900", "100", None),
        (UNSIZED, "draw()", "draw()[:60]", "no-headroom"),
    ],
    ids=["repeats", "slice on a cliff"],
)
def test_sizes_and_slices(project, source, old, new, reason):
    project.commit({"drawing.py": DRAWING, "test_it.py": source})
    project.write({"test_it.py": source.replace(old, new)})
    status = 1 if reason else 0
    (test,) = project.json("verify", "--knobs-only", *LENIENT, status=status)["tests"]
    assert test["reason"] == reason
    assert len(test["changes"]) == 1
