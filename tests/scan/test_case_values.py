"""The cases of one test get their own values, in its `parametrize` list."""

import codecs
from functools import partial

import pytest
from scanning import scan
from workspaces import workspace_of

from flakyfix.core.edits import apply
from flakyfix.core.errors import UserError
from flakyfix.core.file_runs import newly_failing
from flakyfix.core.knobs import edits_for
from flakyfix.core.trials import Trial
from flakyfix.edits.numbers_only import differ_in_numbers_only
from flakyfix.lab.catalogue import Catalogue
from flakyfix.run.collection import collect
from flakyfix.run.files import run_files
from flakyfix.scan.case_lists import KeptRows
from flakyfix.scan.case_values import per_case

LAST_OF_TWO = KeptRows(0, frozenset({1}))
LONG = "a" * 30


def source(arguments, parameters="algo", body="fit(algo, steps=5000)"):
    lines = "".join(f"    {line}".rstrip() + "\n" for line in body.split("\n"))
    decorator = f"@pytest.mark.parametrize({arguments})"
    return f"{decorator}\ndef test_it({parameters}):\n{lines}".encode()


def column(root, data, value=5000, **others):
    result = scan(root, {"test_a.py": data, **others})
    [knob] = [knob for knob in result.knobs if knob.value == value]
    return per_case(result, knob, "test_a.py::test_it", LAST_OF_TWO)


def edited(root, data, **others):
    knob = column(root, data, **others)
    result = knob and apply(data, edits_for({knob: 500}))
    assert result is None or differ_in_numbers_only(data, result)
    return result


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('"algo", ["a", "b"]', '"algo, steps", [("a", 500), ("b", 5000)]'),
        ('"algo", ((1, 2), f())', '"algo, steps", (((1, 2), 500), (f(), 5000))'),
        ('"n,algo", [(1, A), [2, B]]', '"n,algo,steps", [(1, A, 500), [2, B, 5000]]'),
        ('("algo",), [(A,), (B,)]', '("algo", "steps"), [(A, 500), (B, 5000)]'),
        (
            '["n", "algo"], [(1, A), (2, B)]',
            '["n", "algo", "steps"], [(1, A, 500), (2, B, 5000)]',
        ),
        (
            '"algo", [A, pytest.param(B, id="b")]',
            '"algo, steps", [(A, 500), pytest.param(B, 5000, id="b")]',
        ),
        (
            '"algo", [A, B], ids=["a", "b"]',
            '"algo, steps", [(A, 500), (B, 5000)], ids=["a", "b"]',
        ),
        (
            'argnames="algo", argvalues=[A, B]',
            'argnames="algo, steps", argvalues=[(A, 500), (B, 5000)]',
        ),
        (
            '\n    "algo",\n    [\n        A,  # easy\n        pytest.param(\n'
            "            B,  # hard\n            marks=slow,\n        ),\n    ],\n",
            '\n    "algo, steps",\n    [\n        (A, 500),  # easy\n'
            "        pytest.param(\n            B,  # hard\n            5000,\n"
            "            marks=slow,\n        ),\n    ],\n",
        ),
        ('"algo", ALGOS', None),
        ('"algo", [A, *MORE]', None),
        ('"n, algo", [ROW, (2, B)]', None),
        ('"algo", [A, B], indirect=True', None),
        ('"algo", [A, B], ids=lambda algo: algo.name', None),
        ('"algo", [A, B if X else pytest.param(B)]', None),
        ('\n    "algo",\n    [1, 2],  # flakyfix: keep\n', None),
    ],
)
def test_the_list(tmp_path, before, after):
    result = edited(tmp_path, source(before))
    assert result == (after and source(after, "algo, steps", "fit(algo, steps=steps)"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (("algo", "steps = 5000\n\nfit(steps)"), ("algo, steps", "fit(steps)")),
        (
            ("algo", "seed()\nsteps = 5000\n\nfit(steps)"),
            ("algo, steps", "seed()\n\nfit(steps)"),
        ),
        (
            ("algo: str, tol=0.1", "fit(steps=5000)"),
            ("algo: str, steps: int, tol=0.1", "fit(steps=steps)"),
        ),
        (
            ("\n    algo,  # why\n", "fit(steps=5000)"),
            ("\n    algo,  # why\n    steps,\n", "fit(steps=steps)"),
        ),
        (("algo", "steps = 5000  # enough\nfit(steps)"), None),
        (("algo", "# Enough.\nsteps = 5000\nfit(steps)"), None),
        (("algo", 'run("--steps 5000")'), None),
    ],
)
def test_the_function(tmp_path, before, after):
    data = source('"algo", [A, B]', *before)
    result = edited(tmp_path, data)
    assert result == (after and source('"algo, steps", [(A, 500), (B, 5000)]', *after))


def test_the_column_overrides_no_fixture(tmp_path):
    fixtures = (
        "@pytest.fixture\ndef steps(): pass\n@pytest.fixture\ndef model(steps): pass\n"
    )
    data = source('"algo", [A, B]', "algo, model", "steps = 5000\nfit(steps)")
    assert edited(tmp_path, data, **{"conftest.py": fixtures}) == source(
        '"algo, n_steps", [(A, 500), (B, 5000)]',
        "algo, model, n_steps",
        "steps = n_steps\nfit(steps)",
    )


@pytest.mark.parametrize(
    "more",
    [b"def test_again():\n    test_it(1)\n", b"B = pytest.param(1, marks=slow)\n"],
)
def test_code_elsewhere_stands_in_the_way(tmp_path, more):
    assert column(tmp_path, source('"algo", [A, B]') + more) is None


@pytest.mark.parametrize("names", ['"n, algo"', '("n", "algo")'])
def test_two_columns_in_one_list_are_refused(tmp_path, names):
    data = source(f"{names}, [(1, A), (2, B)]", body="fit(steps=5000, epochs=90)")
    values = {column(tmp_path, data, value): 10 for value in (5000, 90)}
    with pytest.raises(UserError):
        apply(data, edits_for(values))


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data.replace(b"\n", b"\r\n").replace(b'"', b"'"),
        lambda data: codecs.BOM_UTF8 + data.replace(b"    ", b"\t"),
        lambda data: b"# coding: latin-1\n" + data.decode().encode("latin-1"),
    ],
)
def test_the_other_bytes_stay(tmp_path, saved):
    before = source(f'"algo", [{LONG}, "é"]', body="steps = 5000\nfit(steps)")
    after = source(
        f'"algo, steps", [({LONG}, 500), ("é", 5000)]',
        "algo, steps",
        "fit(steps)",
    )
    assert edited(tmp_path, saved(before)) == saved(after)


SUITE = b"""\
import pytest


def fit(algo, steps):
    assert len([algo for _ in range(steps)]) > {"hard": 4000, "b": 400}.get(algo, 0)


@pytest.fixture(params=[True, False])
def jit(request):
    return request.param


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("algo", ["a", "hard", "b"])
def test_stacked(algo, dtype):
    steps = 5000
    fit(algo, steps)


@pytest.mark.parametrize("dtype", [int, float])
class TestMultiplied:
    @pytest.mark.parametrize("algo", ["a", pytest.param("hard", id="h")])
    def test_it(self, jit, algo, dtype):
        steps = 6000
        fit(algo, steps)
"""


def test_pytest_finds_the_same_cases_after_the_edit(project):
    project.commit({"test_a.py": SUITE})
    result = scan(project.root, {"test_a.py": SUITE})
    stacked, multiplied = result.knobs
    with workspace_of(project) as workspace:
        runner = workspace.runner
        catalogue = Catalogue(partial(collect, runner), workspace.snapshot.read, print)
        cases = {
            case.id.partition("[")[2][:-1]: case
            for case in catalogue.cases_in(["test_a.py"])
        }

        def kept_with(knob, *names):
            own = catalogue.per_case(result, knob, [cases[name] for name in names])
            reached = partial(catalogue.reaches, own)
            family = [name for name in cases if catalogue.reaches(knob, cases[name])]
            return own, own and [name for name in family if not reached(cases[name])]

        assert kept_with(stacked, "a-f8", "hard-f8")[1] == ["a-f8", "hard-f8", "b-f8"]
        assert kept_with(stacked, "a-f4", "b-f8", "hard-f4") == (None, None)
        first, kept = kept_with(stacked, "hard-f8")
        assert kept == ["hard-f4", "hard-f8"]
        second, kept = kept_with(multiplied, "False-h-int")
        assert kept == ["True-h-int", "True-h-float", "False-h-int", "False-h-float"]

        def worse_with(edits):
            runs = (run_files(runner, ["test_a.py"], each, 60) for each in ((), edits))
            return [test.partition("::")[2] for test in newly_failing(*runs)]

        assert worse_with(edits_for({first: 500, second: 500})) == []
        too_few = edits_for({first: 50})
        assert worse_with(too_few) == ["test_stacked[b-50-f4]", "test_stacked[b-50-f8]"]
        trials = [
            Trial(cases[name], too_few, 0, "guard", 60) for name in ("hard-f8", "b-f4")
        ]
        statuses = [runner.submit([each]).result()[0].status for each in trials]
        assert statuses == ["passed", "failed"]
