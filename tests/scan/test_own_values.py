"""One test gets its own value for a constant that others share."""

import codecs
import textwrap

import pytest
from scanning import scan

from flakyfix.core.edits import apply
from flakyfix.core.knobs import edits_for
from flakyfix.edits.numbers_only import differ_in_numbers_only

MODULE = """\
STEPS = {number}


def helper():
    fit(steps=STEPS)


def test_other():
    helper()


def test_it():
{body}
"""
CLASS = """\
class TestFit{base}:
    steps = 5000

    def helper(self):
        fit(steps=self.steps)

    def test_other(self):
        self.helper()

    def test_it(self):
{body}
"""


def module(body, number="5000"):
    return MODULE.format(number=number, body=textwrap.indent(body, " " * 4)).encode()


def in_class(body, base=""):
    return CLASS.format(base=base, body=textwrap.indent(body, " " * 8)).encode()


def narrowed(root, source, **others):
    result = scan(root, {"test_a.py": source, **others})
    [knob] = [knob for knob in result.knobs if knob.value in (5000, 10**4)]
    [test] = [test for test in knob.tests if test.endswith("::test_it")]
    own = result.narrow(knob, test)
    if own is not None:
        assert own.is_added
        assert (own.tests, own.value) == ((test,), knob.value)
        assert edits_for({own: knob.value}) == ()
    return own


def edited(root, source, **others):
    own = narrowed(root, source, **others)
    result = own and apply(source, edits_for({own: 100}))
    assert result is None or differ_in_numbers_only(source, result)
    return result


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("fit(steps=STEPS)  # why", "fit(steps=100)  # why"),
        ('fit("é", STEPS // 2)', 'fit("é", 100 // 2)'),
        ("fit(\n    a,\n    steps=STEPS,\n)", "fit(\n    a,\n    steps=100,\n)"),
        (
            '"""Doc."""\nseed()\n# Go.\nfit(steps=STEPS)\nassert hits / STEPS > 0.5',
            '"""Doc."""\nseed()\nsteps = 100\n# Go.\nfit(steps=steps)\n'
            "assert hits / steps > 0.5",
        ),
        (
            "steps = fit(STEPS, STEPS)",
            "n_steps = 100\nsteps = fit(n_steps, n_steps)",
        ),
        (
            "def run():\n    fit(STEPS)\n\nrun(STEPS)",
            "steps = 100\n\ndef run():\n    fit(steps)\n\nrun(steps)",
        ),
        ('run(f"--steps {STEPS}")', 'steps = 100\nrun(f"--steps {steps}")'),
        ("helper()", None),
        ("helper()\nfit(steps=STEPS)", None),
        ("fit(steps=STEPS, n=7)  # flakyfix: keep", None),
        ("fit(STEPS.bit_length())", None),
        ('run(f"{STEPS=}")', None),
        ("with pytest.raises(ValueError):\n    fit(steps=STEPS)", None),
        ("fit(steps=STEPS)\n\ndef reset():\n    global STEPS", None),
    ],
)
def test_a_module_constant(tmp_path, before, after):
    result = edited(tmp_path, module(before))
    assert result == (after and module(after))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("fit(steps=STEPS)", "fit(steps=10**2)"),
        ("fit(STEPS**2)", "steps = 10**2\nfit(steps**2)"),
    ],
)
def test_an_expression_keeps_its_spelling_and_binding(tmp_path, before, after):
    assert edited(tmp_path, module(before, "10**4")) == module(after, "10**4")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("fit(steps=self.steps)", "fit(steps=100)"),
        ("fit(self.steps, TestFit.steps)", "steps = 100\nfit(steps, steps)"),
        ("fit(self.steps)\nself.helper()", None),
        ("fit(self.steps)\ncheck(self)", None),
        ("self.steps += 1\nfit(self.steps)", None),
        ("fit(data[: self.steps])", "fit(data[: 100])"),
    ],
)
def test_a_class_attribute(tmp_path, before, after):
    assert edited(tmp_path, in_class(before)) == (after and in_class(after))


def test_a_candidate_leaves_the_repeats_of_other_tests_behind(tmp_path):
    source = (
        b"WIDTH = 640\n"
        b"def test_other():\n    x = np.zeros(WIDTH)\n    assert len(x) == 640\n"
        b"def test_it():\n    x = np.zeros(WIDTH)\n    assert len(x) == 640\n"
    )
    result = scan(tmp_path, {"test_a.py": source})
    [candidate] = result.candidates
    own = result.narrow(candidate, "test_a.py::test_it")
    assert (own.is_candidate, own.echoes) == (True, ("test_a.py:7",))
    assert [site.line for site in own.repeats] == [7]
    assert apply(source, edits_for({own: 64})).count(b"np.zeros(64)") == 1


def test_an_unknown_base_class_may_read_the_attribute(tmp_path):
    assert narrowed(tmp_path, in_class("fit(self.steps)", "(library.Case)")) is None


@pytest.mark.parametrize(
    "way",
    [
        "HALF = STEPS // 2\ndef test_it():\n    fit(STEPS, HALF)",
        "@pytest.fixture\ndef data(): return make(STEPS)\n"
        "def test_it(data):\n    fit(STEPS)",
        "@pytest.fixture(autouse=True)\ndef data(): make(STEPS)\n"
        "def test_it():\n    fit(STEPS)",
        "@pytest.mark.timeout(STEPS)\ndef test_it():\n    fit(STEPS)",
        "def test_it(limit=STEPS):\n    fit(STEPS)",
        "if SLOW:\n    STEPS = 70\ndef test_it():\n    fit(STEPS)",
        "def test_it():\n    fit(STEPS)\ndef test_again():\n    test_it()",
    ],
)
def test_the_constant_also_comes_another_way(tmp_path, way):
    source = f"STEPS = 5000\ndef test_other():\n    fit(steps=STEPS)\n{way}\n"
    assert narrowed(tmp_path, source.encode()) is None


def test_an_import_is_never_left_unused(tmp_path):
    shared = {"conftest.py": "STEPS = 5000\n"}
    source = b"from conftest import STEPS\ndef test_it():\n    fit(steps=STEPS)\n"
    assert narrowed(tmp_path, source, **shared) is None
    other = b"def test_other():\n    fit(steps=STEPS)\n"
    assert edited(tmp_path, source + other, **shared) == (
        source.replace(b"=STEPS", b"=100") + other
    )


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"    ", b"\t"),
        lambda data: codecs.BOM_UTF8 + data.rstrip(),
        lambda data: b"# coding: latin-1\n" + data.decode().encode("latin-1"),
    ],
)
def test_the_other_bytes_stay(tmp_path, saved):
    before = module("fit('é', STEPS)  # é\nfit( STEPS )")
    after = module("steps = 100\nfit('é', steps)  # é\nfit( steps )")
    assert edited(tmp_path, saved(before)) == saved(after)
