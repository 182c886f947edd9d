"""Candidates, tables and repeats. In the sources, a number is marked «kind text»."""

import json
import re
import textwrap

import pytest
from scanning import scan

from flakyfix.cli import main
from flakyfix.core.edits import apply
from flakyfix.core.knobs import edits_for
from flakyfix.core.ranges import least
from flakyfix.scan.comments import quoting_comments

MARK = re.compile(r"«(\w+) ([^»]+)»")
PATH = "test_a.py"


def in_test(body, head=""):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return f"import pytest\n{head}\ndef test_it(algo, case):\n{body}\n"


def kind_of(knob):
    if not knob.is_candidate:
        return knob.kind
    return "size" if knob.is_size else "count"


def check_marks(root, source):
    result = scan(root, {PATH: MARK.sub(r"\2", source)})
    found = sorted(result.knobs + result.candidates, key=lambda knob: knob.offset)
    assert result.errors == []
    assert [(kind_of(knob), knob.text) for knob in found] == MARK.findall(source)
    return found


@pytest.mark.parametrize(
    "body",
    [
        "X, y = make_blobs(n_samples=«size 250», n_features=«size 20», centers=3)",
        "x = rng.normal(50, 10, size=(«size 640», «size 30»))",
        "x = np.random.randn(«size 640», 3); y = np.zeros(«size 333»)",
        "y = [0] * «size 50» + [1] * «size 70»; expected = [0] * 60",
        "y = torch.randint(0, 100, («size 64»,))",
        "solve(np.linspace(0, 100, «size 401»), grid=«size 77»)",
        "fit(X[:«size 500»], y[20:], z[:3])",
        "steps = «count 100» * dim\nfit(steps)",
        "k = «size 100» * dim\nx = np.zeros(k)",
        "assert integrate(f, «size 6000») == pytest.approx(10.0)",
        "width = «size 96»\nboard = life(width)\nassert len(board) == width",
        "fit(photons=«size 5000», hidden_layer_sizes=(«size 64», «size 32»))",
        "fit(max_iter=«count 4», cv=«size 10», nlags=«size 14», n_jobs=8)",
        "for _ in range(«count 20»):\n    check()",
        "for n in [«size 40», «size 80»]:\n    build(n)",
        "fit(cv=«size 3»); KFold(«size 4»); grid(np.logspace(-3, 1, «size 6»))",
        "few = walks[:«size 6»]\nfit(few)",
        "run(shots=[«count 600», «count 900»])",
        "with pytest.warns(Slow):\n    fit(max_iter=«count 500», width=«size 64»)",
        "fit(prior_samples=«size 500»); BetaPrior(n_samples=«size 50»)",
        "run({'a': «size 4000», 'b': «size 9000»}[algo])",
    ],
)
def test_candidates(tmp_path, body):
    check_marks(tmp_path, in_test(body))


@pytest.mark.parametrize(
    "body",
    [
        "fit(seed=100, random_state=1000, rng=2000, n_seeds=50); make(42, 12345)",
        "base = 1000\nk = base + i\nfit(np.random.default_rng(k))",
        "set_all_seeds(100); rng = np.random.Generator(np.random.PCG64(1000))",
        "fit(tol=100, atol=10 * eps, reward_threshold=200, decimal=10)",
        "bound = 20 * spread\nassert error < bound",
        "assert error < 3 / np.sqrt(1000)",
        "limit = {'a': 50, 'b': 80}[algo]\nassert reward() > limit",
        "assert_allclose(x, np.zeros(50)); assert_allclose(a[:50], b[:50], 10)",
        "expected = np.ones(50)\ncheck(expected)",
        "level = 50\nassert estimate(simulate(level)) == pytest.approx(level)",
        "x = data[100]; y = data.sum(axis=10); z = np.array([10, 20, 30])",
        "particles = draw() * 50; run_nested(dlogz=10)",
        "x = rng.uniform(10, 100); y = n + 100; z = n / 100",
        "with pytest.raises(ValueError):\n    build(size=640)",
        "with pytest.raises(E), pytest.warns(W):\n    build(size=640)",
        "run(seeds=[600, 600], expected_shots=[600, 600]); np.linspace(10, 50)",
        "assert_allclose(found[:6], wanted[:6]); x, y, z = point[:3]",
        "build(size=640)  # flakyfix: keep",
        "fit(pseudo_samples=50, equivalent_sample_size=100, prior_sample_size=20)",
    ],
)
def test_neither_knob_nor_candidate(tmp_path, body):
    check_marks(tmp_path, in_test(body))


@pytest.mark.parametrize(
    ("head", "body"),
    [
        ("", "n_steps = {'a2c': «work 4000», 'ppo': «work 9000»}[algo]\nrun(n_steps)"),
        ("", "fit(steps={A2C: «work 400»}.get(algo, «work 900»))"),
        ("", "fit(steps=dict(a=«work 400»)[algo], draws=(«work 50», «work 90»)[i])"),
        ("", "steps, tol = {'a': («work 400», 10), 'b': («work 900», 20)}[algo]\nf()"),
        ("T = {A2C: «work 400», PPO: «work 900»}", "model.learn(T[algo])"),
        ("T = {'a': «work 400», 'b': «size 900»}", "fit(steps=T['a'])"),
        ("T = {'a': («work 400», 30)}", "steps, seed = T.get(algo)\nfit(steps, seed)"),
        ("T = {'a': «work 400»}", "for name, steps in T.items():\n    fit(steps)"),
        ("T = {'a': 400, 'b': 900}", "assert reward() > T[algo]"),
        ("T = [(«work 400», 30)]", "steps, seed = T[algo]\nfit(steps, seed)"),
        ("@pytest.mark.parametrize('case', [(f, «work 400»)])", "fit(steps=case[1])"),
        (
            "T = {\n'a': 400,  # flakyfix: keep\n'b': «work 900»,\n}",
            "fit(steps=T[algo])",
        ),
        (
            "T = {\n'a': «work 7»,  # flakyfix: tune 2..9\n'b': «size 900»,\n}",
            "fit(T[algo])",
        ),
    ],
)
def test_tables(tmp_path, head, body):
    check_marks(tmp_path, in_test(body, head))


def test_unpacked_rows_are_cases_of_their_own(tmp_path):
    head = (
        "ROWS = [(f, 100, «work 20_000»), (g, 200, «work 20_000»)]\n"
        "@pytest.mark.parametrize('case', ROWS)"
    )
    body = "method, seed, iterations = case\nassert method(iterations, seed) < 1"
    knobs = check_marks(tmp_path, in_test(body, head))
    assert {(k.name, k.form, k.echoes) for k in knobs} == {
        ("iterations", "parametrize", ())
    }


@pytest.mark.parametrize(
    ("head", "body"),
    [
        ("MU, LAMBDA = «work 50», «work 100»", "eaMuPlusLambda(pop, MU, LAMBDA)"),
        ("", "cma.Strategy(lambda_=«work 40»); run(pop_size=«work 30»)"),
        ("", "pop = toolbox.population(n=«work 300»)"),
        ("MU = 50", "evolve(rng.normal(MU, 2), mu=20.0)"),
        ("", "Adam(«rate 0.01», 0.9); SGD(params, «rate 1e-3»); SGD(lr, 0.9)"),
        ("", "tf.train.GradientDescentOptimizer(«rate 0.5»); Dropout(0.5)"),
    ],
)
def test_populations_and_rates(tmp_path, head, body):
    check_marks(tmp_path, in_test(body, head))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "h = run(steps=1000)\nassert len(h) == 1001 and sum(h) / 1e3 < 1000",
            "h = run(steps=200)\nassert len(h) == 201 and sum(h) / 2e2 < 1000",
        ),
        (
            "fit(rng.randn(640, 3), np.zeros(640), depth=8)",
            "fit(rng.randn(200, 3), np.zeros(200), depth=8)",
        ),
        ("fit(X[:500], y[:500])", "fit(X[:200], y[:200])"),
        ("fit(X[:8]).score(X[8:])", "fit(X[:200]).score(X[200:])"),
        (
            "s = score(cv=5)\nassert len(s) == 5 and best(s) == 5",
            "s = score(cv=200)\nassert len(s) == 200 and best(s) == 5",
        ),
        (
            "y = f(np.linspace(0, 1, 90))\nself.assertEqual(y.shape, (90, 2))",
            "y = f(np.linspace(0, 1, 200))\nself.assertEqual(y.shape, (200, 2))",
        ),
        ("f(Linear(8, 640), Linear(640, 1))", "f(Linear(8, 200), Linear(200, 1))"),
    ],
)
def test_repeats_change_with_their_knob(tmp_path, before, after):
    result = scan(tmp_path, {PATH: in_test(before)})
    knob = max(result.knobs + result.candidates, key=lambda knob: knob.value)
    edits = [edit for site in knob.repeats for edit in site.edits(200)]
    edited = apply((tmp_path / PATH).read_bytes(), [*edits_for({knob: 200}), *edits])
    assert edited.decode() == in_test(after)


@pytest.mark.parametrize(
    "source",
    [
        in_test("h = run(steps=1000)\nassert len(h) == 1000  # flakyfix: keep"),
        in_test("run(steps=1000)\nclose(a, b, atol=spread / 1000)"),
        "def check(h):\n    assert len(h) == 1000\n"
        "def test_a():\n    check(run(steps=1000))\n"
        "def test_b():\n    check(run())\n",
    ],
)
def test_an_echo_that_must_stay_gives_no_repeats(tmp_path, source):
    (knob,) = scan(tmp_path, {PATH: source}).knobs
    assert knob.echoes
    assert knob.repeats == ()


def test_the_cache_keeps_candidates_and_repeats(tmp_path):
    body = "fit(X[:500], y[:500], steps=1000)\nassert len(history) == 1001"
    fresh, cached = (
        scan(tmp_path, {PATH: in_test(body)}, cache=tmp_path / "cache")
        for _ in range(2)
    )
    assert all(knob.repeats for knob in fresh.knobs + fresh.candidates)
    assert (cached.knobs, cached.candidates) == (fresh.knobs, fresh.candidates)


COMMENTED = """\
# 1000 is far from here.

# Takes 1k steps,
# or so.
@mark
def test_a():
    # 1,000 or 10000
    text = "# 1000"
    fit(steps=1000)  # flakyfix: tune 10..1000
    # not 21000, 1000.5, v1000, #1000 or 1000%
    check()  # after 1_000.
    check()  # 1e3


def test_b():
    check()  # 1000
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_quoting_comments(tmp_path, newline):
    source = COMMENTED.replace("\n", newline).encode()
    (knob,) = scan(tmp_path, {PATH: source}).knobs
    assert quoting_comments(source, knob.sites[0]) == [3, 7, 11, 12]


def test_comments_of_a_constant(tmp_path):
    source = (
        b"A = 1  # 10**4\n# 10**4 is ample\nSTEPS = 10**4\ndef test_a(): f(STEPS)\n"
    )
    (knob,) = scan(tmp_path, {PATH: source}).knobs
    assert quoting_comments(source, knob.sites[0]) == [2]


LIBRARY = (
    "def sample(model, draws=1000, *, warmup=500, seed=100, epochs=2):\n    pass\n"
)
CALLER = """\
from lib import sample

def test_a():
    # sample(model) is slow
    sample(build("sample(", width=640), 200)
    sample(model, warmup=FEW); sample(model, **options)
    sample(model, 50)  # flakyfix: keep
"""


def test_the_command(project, monkeypatch, capsys):
    project.commit({"lib.py": LIBRARY, PATH: CALLER})
    monkeypatch.chdir(project.root)

    def output(*options):
        assert main(["scan", *options]) == 0
        return capsys.readouterr().out

    report = output("--json")
    assert output("--json") == report  # from the cache
    assert [
        (each["line"], each["column"], each["name"], each["value"], each["tests"])
        for each in json.loads(report)["candidates"]
    ] == [
        (5, 35, "width", 640, ["test_a.py::test_a"]),
        (5, 5, "warmup", None, ["test_a.py::test_a"]),
        (6, 5, "draws", None, ["test_a.py::test_a"]),
    ]
    assert "640" not in output()
    assert "1 candidate " in output()
    assert "test_a.py:5:35: 640 is a candidate" in output("--explain")


@pytest.mark.parametrize(
    ("call", "repeats"),
    [
        ("make(min_points=400, max_points=400)", 1),
        ("make(min_points=50, max_points=400)", 0),
        ("make(max_points=400), make(min_points=400)", 0),
    ],
)
def test_equal_ends_of_a_range_are_one_number(tmp_path, call, repeats):
    source = f"def test_it():\n    {call}\n"
    found = scan(tmp_path, {"test_it.py": source})
    numbers = [*found.knobs, *found.candidates]
    (knob,) = [each for each in numbers if each.name == "max_points"]
    assert len(knob.repeats) == repeats


def test_a_grid_keeps_a_point_between_its_ends(tmp_path):
    body = "sweep(np.linspace(0, 1, «size 6»), n_features=«size 7»)"
    assert list(map(least, check_marks(tmp_path, in_test(body)))) == [3, 2]
