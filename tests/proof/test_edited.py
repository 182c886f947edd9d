"""Which quantities `verify` takes a change to have set."""

import textwrap

import pytest
from scanning import scan

from flakyfix.config.settings import Settings
from flakyfix.git.revision import Revision
from flakyfix.proof.edited import find_edited

PATH = "test_a.py"


def edited_by(tmp_path, before, after):
    sources = [
        b"def test_a():\n%b\n" % textwrap.indent(body, "    ").encode()
        for body in (before, after)
    ]
    old, new = (
        scan(tmp_path / name, {PATH: source})
        for name, source in zip(("old", "new"), sources, strict=True)
    )
    revision = Revision({PATH: sources[0]}, {PATH: sources[1]})
    return find_edited(revision, old, new, [PATH], Settings(), knobs_only=True)


@pytest.mark.parametrize(
    ("before", "after", "wanted"),
    [
        ("life(width=640)", "life(width=80)", [("width", 640, ["80"])]),
        ("life(width=640)", "life(\n  width=4,\n)", [("width", 640, ["4"])]),
        (
            "make_x(n_samples=5000)",
            "make_x(n_samples=200)",
            [("n_samples", 5000, ["200"])],
        ),
        (
            "h = run(steps=1000)\nassert len(h) == 1001 and sum(h) / 1000 < 2",
            "h = run(steps=10)\nassert len(h) == 11 and sum(h) / 10 < 2",
            [("steps", 1000, ["10", "11", "10"])],
        ),
        (
            "run(steps=1000)\nassert limit == 1000",
            "run(steps=100)\nassert limit == 1000",
            [("steps", 1000, ["100"])],
        ),
        (
            "fit(randn(640, 3), zeros(640))",
            "fit(randn(80, 3), zeros(80))",
            [("size", 640, ["80", "80"])],
        ),
        (
            "run(warmup=1000, draws=1000)",
            "run(warmup=100, draws=100)",
            [("warmup", 1000, ["100"]), ("draws", 1000, ["100"])],
        ),
        (
            "x = normal(size=5000)\ny = normal(size=5000)",
            "x = normal(size=8)\ny = normal(size=8)",
            [("samples", 5000, ["8", "8"])],
        ),
        (
            "run(steps=1000)\nrun(steps=100)",
            "run(steps=100)\nrun(steps=10)",
            [("steps", 1000, ["100"]), ("steps", 100, ["10"])],
        ),
        ("run(steps=900)", "steps = 900\nrun(steps=steps)", []),
        ("run(steps=900)", "steps = 90\nrun(steps=steps)", [("steps", 900, ["90"])]),
        ("fit(x, 7)", "fit(x, 7, max_iter=3)", [("max_iter", None, ["3"])]),
        ("fit(X, y)", "fit(X[:15], y[:15])", [("rows", None, ["15", "15"])]),
        ("fit(x)", "fit(x)\nother(steps=100)", []),
        ("fit(seed=100, tol=50)", "fit(seed=20, tol=10, verbose=2)", []),
        ("f(size=640)  # flakyfix: keep", "f(size=80)  # flakyfix: keep", []),
    ],
)
def test_edited_quantities(tmp_path, before, after, wanted):
    old_values = edited_by(tmp_path, before, after).old_values
    assert [
        (knob.name, old, [site.text for site in knob.sites])
        for knob, old in old_values.items()
    ] == wanted


@pytest.mark.parametrize(
    ("path", "change", "wanted"),
    [
        ("tests/fit.yml", ("draws: 900", "# Enough.\nseed: 1\ndraws: 90"), (900, 90)),
        ("tests/test_a.py", ("train()", "train(steps=50)"), (500, 50)),
    ],
)
def test_a_data_file_and_an_overridden_default(tmp_path, path, change, wanted):
    before = {
        "tests/fit.yml": "epochs: 40\ndraws: 900\n",
        "tests/helpers.py": "def train(steps=500):\n    fit('fit.yml', steps)\n",
        "tests/test_a.py": "from helpers import train\ndef test_a():\n    train()\n",
    }
    after = {**before, path: before[path].replace(*change)}
    old, new = scan(tmp_path / "old", before), scan(tmp_path / "new", after)
    revision = Revision({path: before[path].encode()}, {path: after[path].encode()})
    edited = find_edited(revision, old, new, [path], Settings(), knobs_only=True)
    assert [(was, knob.value) for knob, was in edited.old_values.items()] == [wanted]


def test_rows_that_were_equal_may_be_equal_again(tmp_path):
    body = "for name, steps in [('a', 900), ('b', 900), ('c', 500)]:\n    run(steps)"
    old_values = edited_by(tmp_path, body, body.replace("900", "100")).old_values
    assert [len(knob.sites) for knob in old_values] == [1, 1]
    assert [[value for _, value in knob.peers] for knob in old_values] == [[500], [500]]
