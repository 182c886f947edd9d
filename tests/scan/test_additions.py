"""Keywords and slices to add. The probe's hooks watch each test, in this process."""

import ast
import importlib
import sys
import textwrap
from types import SimpleNamespace

import pytest
import scanning
from pydantic import TypeAdapter

from flakyfix.config.settings import Settings
from flakyfix.core.edits import apply
from flakyfix.core.knobs import edits_for
from flakyfix.core.profiles import Observation
from flakyfix.edits.numbers_only import verify_edits
from flakyfix.probe import sighting_hooks
from flakyfix.probe.profile import callees, sightings
from flakyfix.probe.profile.hidden_limits import HiddenLimits
from flakyfix.scan.additions import added_knobs

LIBRARY = """
from dataclasses import dataclass
from types import SimpleNamespace
import numpy as np

def sample(model=None, draws=1000, **options): return [0] * 3
def warm(model=None, draws=1000, tune=500): pass
def tidy(seed=42, axis=10, n_jobs=8, verbose=100, tol=100, batch_size=200): pass
def load(): return np.zeros((1797, 4)), np.zeros(1797)
def features(): return load()[0]
def generate(n_samples=400): return np.zeros((n_samples, 2)), np.zeros(n_samples)
def bunch(): return SimpleNamespace(data=load()[0], target=load()[1])
def by_class(): return np.zeros((150, 4)), np.arange(150) // 50
def distances(): return np.zeros((200, 200))

@dataclass
class Net:
    label: str = ""
    max_iter: int = 200
    def fit(self, X=None, y=None):
        self.labels = y
        return self

class Deep(Net):
    def __init__(self, **options): super().__init__(**options)

class Tree:
    def __init__(self, depth=30): pass
"""
HEADER = """\
import functools

import pytest

from library import *

iris = bunch()
X_all, y_all = load()
n_all = len(X_all)


"""
PATH = "test_it.py"


def observe(source, calls):
    tree = ast.parse(source)
    sighting_hooks.mark(tree, PATH, "test_it")
    sighting_hooks.add_hooks(tree)
    importlib.reload(callees)
    importlib.reload(sightings)
    module = {sighting_hooks.SIGHTINGS: sightings}
    exec(compile(ast.fix_missing_locations(tree), PATH, "exec"), module)
    for call in calls:
        eval(call, module)
    loader = SimpleNamespace(relative=lambda file: None, test_code={PATH})
    return {
        "calls": callees.seen_calls(loader, HiddenLimits()),
        "values": sightings.seen_values(),
    }


@pytest.fixture
def found(tmp_path, monkeypatch):
    library = type(sys)("library")
    monkeypatch.setitem(sys.modules, "library", library)
    exec(LIBRARY, vars(library))

    def find(source, calls=("test_it()",), files=None, lines=None, **settings):
        seen = {**observe(source, calls), "profile": {"lines": lines or {}}}
        observation = TypeAdapter(Observation).validate_python(seen)
        files = {PATH: source, **(files or {})}
        scan = scanning.scan(tmp_path, files, **settings)
        test = f"{PATH}::{calls[0].partition('(')[0]}"
        return added_knobs(scan, Settings(**settings), test, observation)

    return find


def module(body, signature="test_it()"):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"{HEADER}def {signature}:\n{body}\n".encode()


def edited(source, knobs):
    verify_edits(source, edits_for(dict.fromkeys(knobs, 20)))
    return apply(source, edits_for(dict.fromkeys(knobs, 20)))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("sample()", "sample(draws=20)"),
        ("warm()", "warm(draws=20, tune=20)"),
        ("sample()  # the default model", "sample(draws=20)  # the default model"),
        ("warm(None, 5)", "warm(None, 5, tune=20)"),
        ("net = Net('é')\nnet.fit()", "net = Net('é', max_iter=20)\nnet.fit()"),
        ("Deep().fit()", "Deep(max_iter=20).fit()"),
        ("assert Net() == Net()", "assert Net(max_iter=20) == Net(max_iter=20)"),
        ("for kind in Net, Deep: kind()", "for kind in Net, Deep: kind(max_iter=20)"),
        ("o = dict(a=1)\nsample(**o)", "o = dict(a=1)\nsample(draws=20, **o)"),
        ("sample()[:1000]", "sample(draws=20)[:1000]"),
        ("X, y = generate()\nlen(X)", "X, y = generate(n_samples=20)\nlen(X)"),
        ("warm('a',\n     tune=1)", "warm('a',\n     tune=1, draws=20)"),
        ("X = features()\nX.mean()", "X = features()[:20]\nX.mean()"),
        ("X, y = X_all, y_all", "X, y = X_all[:20], y_all[:20]"),
        ("X = iris.data[:, :2]", "X = iris.data[:, :2][:20]"),
        ("sample(iris.data)", "sample(iris.data[:20], draws=20)"),
        (
            "net = Net('', 3)\nnet.fit(iris.data, iris.target)\nnet.labels.sum()",
            "net = Net('', 3)\nnet.fit(iris.data[:20], iris.target[:20])\n"
            "net.labels.sum()",
        ),
        (
            "if X_all.any():\n    print(X_all)",
            "if X_all[:20].any():\n    print(X_all[:20])",
        ),
    ],
)
def test_what_is_added(found, before, after):
    source = module(before)
    assert edited(source, found(source)) == module(after)


def test_arrays_that_are_bound_together_get_one_line(found):
    source = module("X, y = load()  # digits\n\nscaled = y * X[:, 0]\nscaled.sum()")
    (knob,) = found(source)
    assert (knob.name, knob.value, knob.tests) == ("rows", 1797, (f"{PATH}::test_it",))
    assert knob.is_candidate and knob.is_size
    line = b"# digits\n    X, y = X[:20], y[:20]\n"
    assert edited(source, [knob]) == source.replace(b"# digits\n", line)


def test_a_fixture_is_sliced_at_the_start_of_the_test(found):
    source = module('"""Doc."""\n# Why.\nlen(y), len(X)', "test_it(X, y)")
    knobs = found(source, ["test_it(*load())"])
    line = b"    X, y = X[:20], y[:20]\n    # Why."
    assert edited(source, knobs) == source.replace(b"    # Why.", line)


@pytest.mark.parametrize(
    "body",
    [
        "tidy()",
        "sample(draws=5)",
        "sample(None, 5)",
        "sample(*[None])",
        "options = {'draws': 5}\nsample(**options)",
        "options = {}\noptions.update(a=1)\nsample(**options)",
        "functools.partial(sample, draws=5)()",
        "sample(x for x in 'a')",
        "f'{sample()}'",
        "for kind in Net, Tree: kind()",
        "sample()  # flakyfix: keep",
        "with pytest.raises(TypeError):\n    sample() + 1",
        # The default is what is checked.
        '"""The default is enough."""\nsample()',
        "sample()  # with the default number of draws",
        "sample()  # The default settings have to do.",
        "assert len(sample()) != 1000",
        "size = 1000\nassert len(sample()) < size",
        "sum(sample()) / 1000",
        "net = Net()\nassert net.max_iter",
        "assert Net() == Net(max_iter=200)",
        "same = Net() == Net('', 200)",
        # The data cannot be sliced alike.
        "X, y = load()\nassert len(X) == 1797",
        "X, y = load()\ntrain, rest = X[:900], X[900:]",
        "len(X_all), range(n_all)",
        "# No NaN on the full digits dataset.\nlen(X_all)",
        "X_all[0] = 1",
        "X_all.sum()  # flakyfix: keep",
    ],
)
def test_what_is_left_alone(found, body):
    assert found(module(body)) == ()


@pytest.mark.parametrize(
    ("cases", "is_offered"),
    [
        ("[{'model': 1}, dict(depth=2)]", True),
        ("list(functools.reduce(max, [[{'model': 1}]]))", False),
        ("sorted([{'model': 1}])", True),
        ("[{}, {'draws': 5}]", False),
        ("[{}, dict(draws=5)]", False),
        ("[{}, iris]", False),
        ("load()", False),
        ("[{}], indirect=True", False),
    ],
)
def test_a_keyword_may_stand_beside_the_options_of_cases(found, cases, is_offered):
    mark = f"@pytest.mark.parametrize('options', {cases})\ndef test_it"
    source = module("sample(**options)", "test_it(options)")
    source = source.replace(b"def test_it", mark.encode())
    names = [knob.name for knob in found(source, ["test_it({})"])]
    assert names == ["draws"] * is_offered


def test_a_slice_knows_the_rows_that_hold_every_class(found):
    (rows,) = found(module("X, y = by_class()\nlen(X), len(y)"))
    assert (rows.value, rows.fewest) == (150, 103)


def test_a_test_of_the_defaults_keeps_them(found):
    source = module("sample()", "test_it_by_default()")
    assert found(source, ["test_it_by_default()"]) == ()


def test_data_that_a_helper_reads_too_is_not_sliced(found):
    source = module("helper(X_all)") + b"def helper(X): len(X), len(X_all)\n"
    assert found(source) == ()


def test_the_settings_can_rule_a_name_out(found):
    knobs = found(module("warm()"), never_names=("tune",))
    assert [knob.name for knob in knobs] == ["draws"]


def test_counts_and_slow_calls_come_first_and_quick_ones_not_at_all(found):
    source = module("tree = Tree()\nnet = Net()\nsample()\nwarm(1, 2)\nnet.fit(tree)")
    first = HEADER.count("\n") + 2
    shares = {f"{PATH}:{first + 3}": 0.3, f"{PATH}:{first + 4}": 0.7}
    ranked = [(knob.name, knob.is_size) for knob in found(source, lines=shares)]
    assert ranked == [("max_iter", False), ("tune", False), ("depth", True)]


def test_another_value_of_the_parameter_is_a_peer(found):
    (knob,) = found(module("assert Net(max_iter=5) != Net()"))
    assert [value for _, value in knob.peers] == [5]


DATA = """
import pandas as pd

class Table:
    asked = 0
    def __init__(self, **columns): self.columns = columns
    def __len__(self):
        Table.asked += 1
        return len(self.columns["x"])
    def __getitem__(self, rows):
        return Table(**{name: each[rows] for name, each in self.columns.items()})

class Pairs(Table):
    def __getitem__(self, rows): return self.columns["x"][rows], self.columns["x"][rows]

class ByName(Table):
    def __getitem__(self, name): return self.columns[name]

def noise(*shape): return np.random.default_rng(0).normal(size=shape)
def table(kind=Table, **more): return kind(x=noise(90), **more)
def series(): return pd.Series(noise(48), pd.period_range("2001", periods=48, freq="M"))
def frame(): return pd.DataFrame(distances())
def nested(): return distances().tolist()
def text(): return "ab" * 900
def cube(): return noise(40, 40, 40)
def scan(): return noise(4, 50, 60)
def costs(): return noise(30, 70), noise(70)
def images(): return noise(30, 40, 40), noise(30)
def mask():
    regions = np.zeros((40, 40, 40), int)
    regions[25:, 10:, 10:] = 1
    return regions
"""


@pytest.fixture
def with_data(found):
    exec(DATA, vars(sys.modules["library"]))
    return found


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("t = table()\nprint(t)", "t = table()[:20]\nprint(t)"),
        ("y = series()\ny.sum()", "y = series()[:20]\ny.sum()"),
        ("s = text()\ns.upper()", "s = text()[:20]\ns.upper()"),
        ("s = text()\ny = series()\ns, y", "s = text()\ny = series()[:20]\ns, y"),
        ("D = distances()\nD.sum()", "D = distances()[:20, :20]\nD.sum()"),
        ("D = frame()\nD.sum()", "D = frame().iloc[:20, :20]\nD.sum()"),
        ("v = cube()\nv.sum()", "v = cube()[:20, :20, :20]\nv.sum()"),
        ("v = scan()\nv[:2]", "v = scan()[:, :20, :20]\nv[:2]"),
        ("M, b = costs()\nM @ b", "M, b = costs()\nM, b = M[:, :20], b[:20]\nM @ b"),
        ("X, y = images()\nX, y", "X, y = images()\nX, y = X[:20], y[:20]\nX, y"),
    ],
)
def test_what_is_sliced(with_data, before, after):
    source = module(before)
    assert edited(source, with_data(source)) == module(after)


@pytest.mark.parametrize(
    "body",
    [
        "t = table(Pairs)\nprint(t)",
        "t = table(ByName)\nprint(t)",
        "t = table()\nt[60:]",
        "y = series()\ny.iloc[36:]",
        "y = series()\nassert len(y) == 48",
        "expected = text()\nassert text() == expected",
        "D = nested()\nprint(D)",
        "D = distances()\nD[:, 150:]",
        "v = scan()\nv[..., 45:]",
    ],
)
def test_what_a_slice_would_break(with_data, body):
    assert with_data(module(body)) == ()


@pytest.mark.parametrize(
    ("data", "fewest"),
    [("table(y=by_class()[1][20:110])", 83), ("series()", 0), ("mask()", 26)],
)
def test_every_class_is_kept(with_data, data, fewest):
    (knob,) = with_data(module(f"data = {data}\nprint(data)"))
    assert knob.fewest == fewest


def test_a_tables_own_code_does_not_run_during_the_test(with_data):
    assert with_data(module("t = table()\nprint(t)\nassert not Table.asked"))
