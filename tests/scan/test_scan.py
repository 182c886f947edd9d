"""Which numbers are knobs. In the sources, each is marked as «name:kind text»."""

import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest
from scanning import scan

from flakyfix import scan as scanner
from flakyfix.config.settings import Settings
from flakyfix.scan import Scan

MARK = re.compile(r"«([\w.-]+)(?::(\w+))? ([^»]+)»")


def check_marks(root: Path, files: Mapping[str, str], **settings: Any) -> Scan:
    result = scan(
        root, {name: MARK.sub(r"\3", text) for name, text in files.items()}, **settings
    )
    wanted = [
        (path, name, kind or "work", text)
        for path in sorted(files)
        for name, kind, text in MARK.findall(files[path])
    ]
    assert result.errors == []
    assert [
        (knob.path, knob.name, knob.kind, knob.text) for knob in result.knobs
    ] == wanted
    for knob in result.knobs:
        data = (root / knob.path).read_bytes()
        assert data[knob.offset :].startswith(knob.text.encode())
        assert (
            data.decode()
            .split("\n")[knob.line - 1][knob.column - 1 :]
            .startswith(knob.text)
        )
    return result


def in_test(body: str) -> dict[str, str]:
    head = "import numpy as np, optax, pytest, torch, jax\ndef test_it():\n"
    return {
        "tests/test_a.py": head + textwrap.indent(textwrap.dedent(body), "    ") + "\n"
    }


@pytest.mark.parametrize(
    "body",
    [
        (
            "fit(max_steps=«max_steps 4000», lr=«lr:rate 1e-3», "
            "batch_size=«batch_size:batch 32», tol=1e-4, seed=7)"
        ),
        (
            "sample(numChains=«numChains:chains 4», NUM_WARMUP=«NUM_WARMUP 500», "
            "nwalkers=«nwalkers:chains 32»)"
        ),
        (
            "fit(maxiter=«maxiter 50», nsim=«nsim 100», "
            "steps_per_epoch=«steps_per_epoch 20», epochs=«epochs 2»)"
        ),
        (
            "fit(Config(trainer=Trainer(epochs=«epochs 30»)), "
            "dict(n_estimators=«n_estimators 50», depth=8))"
        ),
        (
            "fit({'learning_rate': «learning_rate:rate 0.05», 'momentum': 0.9, "
            "'inner': {'draws': «draws 200»}})"
        ),
        "steps, dim, lr = «steps 100», 300, «lr:rate .5»",
        "steps: int = «steps 15_000»",
        "config.n_iter = «n_iter int(5e6)»; config['n_samples'] = «n_samples 10**4»",
        "run(steps=(«steps 2 * 1000»), max_steps=«max_steps 1e5»)",
        "steps = «steps 100» if LENIENT else «steps 5000»",
        "steps = int(os.environ.get('N_STEPS', «N_STEPS 300»))",
        "for _ in range(«iterations 150»):\n    optimizer.step()",
        "for epoch in tqdm(range(1, «epochs 21»)):\n    go()",
        "draws = [rng.normal() for _ in range(«iterations 5000»)]",
        "while step < 10 and x:\n    go()\nwhile n_steps < «n_steps 2000»:\n    go()",
        (
            "main(['--max-epoch', '«max-epoch 10»', '--seed', '10', "
            "'--lr=«lr:rate 0.1»', '--steps', str(«steps 90»)])"
        ),
        "run('train.py --num-samples «num-samples 100» --hidden 100')",
        (
            "optax.sgd(«learning_rate:rate 1e-2»); optax.clip(1.0); "
            "torch.optim.Adam(p, «lr:rate 0.1»)"
        ),
        "sampler.run_mcmc(start, «nsteps 2000»); model.learn(«total_timesteps 500»)",
        (
            "x = rng.normal(0, 1, «samples 100_000»); "
            "y = d.sample(torch.Size([«sample_shape 2000»]))"
        ),
        "keys = jax.random.split(key, «samples 500»); pair = jax.random.split(key, 2)",
        "k = «k 300»\nfit(n_iter=k)",
        "def inner(a, epochs, draws=«draws 40»):\n    pass\ninner(300, «epochs 30»)",
        "assert estimate(n_samples=«n_samples 1000») == pytest.approx(3.14, abs=0.01)",
        (
            "s = f'{x:5} {y[300]!r} é' + 'a' '1' # 55\n"
            "fit(x[1:...], 0x1F, 2j, x1.y2, steps=«steps 300»)"
        ),
        "match x:\n    case 1 | [2, 'a']:\n        fit(steps=«steps 300»)",
        (
            "try:\n    fit(steps=«steps 300»)\nexcept (A, B[1]):\n"
            "    fit(steps=«steps 600»)\nfinally:\n    del x[2]"
        ),
        "s = f'''{a}\n  1 {b}\n  2'''\nfit(steps=«steps 300»)",
    ],
)
def test_forms(tmp_path: Path, body: str) -> None:
    check_marks(tmp_path, in_test(body))


@pytest.mark.parametrize(
    "body",
    [
        (
            "fit(atol=1e-3, threshold=200, random_state=1234, n_features=500, "
            "hidden_dim=128, log_steps=100)"
        ),
        (
            "fit(min_samples_leaf=20, n_iter_no_change=10, max_samples=0.5, "
            "sample_rate=16000, step=50)"
        ),
        "fit(max_iter=1, n_steps=0, epochs=-1, max_steps=10**12, step_size=30)",
        "expected_steps = 500\nassert fit().steps == expected_steps",
        "steps = 500\nassert fit().steps == steps",
        "assert config == {'epochs': 10} and other == dict(epochs=20)",
        "self.assertEqual(config, {'epochs': 10})",
        "for seed in range(200):\n    model.fit()",
        "for i in range(200):\n    model.fit(random_state=i)",
        (
            "n_runs = 20\nfor i in range(n_runs):\n    torch.manual_seed(i)\n"
            "    model.fit()"
        ),
        "for i in range(200):\n    assert x[i] == y[i]",
        "with pytest.raises(ValueError):\n    fit(steps=1000)",
        "with pytest.warns(ConvergenceWarning):\n    fit(max_iter=10)",
        "self.assertRaises(ValueError, fit, steps=1000)",
        "steps = 1000\nwith pytest.raises(ValueError):\n    fit(steps=steps)",
        "model = Model(steps=1000)\nwith pytest.raises(ValueError):\n    model.fit()",
        (
            "x = np.zeros((1000, 20))[500:, 10]; y = np.random.randn(5000, 3); "
            "z = np.linspace(0, 1, num=1000)"
        ),
        "n_samples = 30\nx = rng.randn(n_samples, 2)",
        "steps = 100 * dim",
        "model = Mock(n_steps=100)",
    ],
)
def test_never_knobs(tmp_path: Path, body: str) -> None:
    check_marks(tmp_path, in_test(body))


def test_parametrize(tmp_path: Path) -> None:
    source = """
        import pytest
        CASES = [("a", «steps 700»), ("b", «steps 800»)]

        @pytest.mark.parametrize(
            "dim, steps", [(100, «steps 100»), pytest.param(200, «steps 200», id="big")]
        )
        @pytest.mark.parametrize("lr", [«lr:rate 0.1», pytest.param(«lr:rate 0.2»)])
        @pytest.mark.parametrize(("options", "seed"), [({"epochs": «epochs 30»}, 500)])
        def test_a(dim, steps, lr, options, seed):
            fit(dim, steps, lr, options, seed)

        @pytest.mark.parametrize("name, steps", CASES)
        def test_b(name, steps):
            fit(name, steps)

        @pytest.fixture(params=[«draws 900»])
        def draws(request):
            return request.param

        @pytest.mark.parametrize("model", [Model(epochs=«epochs 40»)])
        def test_c(model, draws):
            pass
    """
    knobs = check_marks(tmp_path, {"tests/test_a.py": source}).knobs
    assert [knob.value for knob in knobs if knob.form != "parametrize"] == [40]


def test_positional_arguments_are_named_by_their_definition(tmp_path: Path) -> None:
    library = """
        class Base:
            def __init__(self, n_particles, dimensions, steps=1000):
                pass

        class Swarm(Base):
            def optimize(
                self, objective,  # what: to minimise
                iters: int = 50
            ) -> None:
                fit(epochs=100)
    """
    test = """
        import pytest
        from lib import Swarm
        from helpers import run

        @pytest.fixture
        def maker():
            return Swarm

        def test_a(maker):
            swarm = maker(«n_particles 100», 200)
            swarm.optimize(f, «iters 300»)
            Swarm(«n_particles 400», 500).optimize(f, «iters 600»)
            run(700, «how_long 800»)
    """
    helpers = "def run(width, how_long):\n    fit(width=width, max_steps=how_long)\n"
    files = {
        "src/lib/swarm.py": library,
        "tests/test_a.py": test.replace("how_long", "max_steps"),
    }
    check_marks(tmp_path, {**files, "tests/helpers.py": helpers})


def test_settings_extend_the_names(tmp_path: Path) -> None:
    files = in_test(
        "fit(n_photons=«n_photons 3», warm_gain=«warm_gain:rate 0.5», "
        "envSteps=100, steps=«steps 100»)"
    )
    check_marks(
        tmp_path,
        files,
        work_names=("photons",),
        rate_names=("warmGain",),
        never_names=("env_steps",),
    )


def test_only_test_code() -> None:
    code = [
        "conftest.py",
        "pkg/a_test.py",
        "pkg/tests/helpers.py",
        "pkg/tests/test_a.py",
        "tests/data/make.py",
    ]
    rest = [
        "pkg/core.py",
        "pkg/test/base.py",
        "pkg/testing/tools.py",
        "tests/data.txt",
        "v/site-packages/test_a.py",
    ]
    assert scanner.test_code([*code, *rest, "qa/fit.py"], Settings()) == {*code}
    assert scanner.test_code(
        [*code, *rest, "qa/fit.py"], Settings(test_paths=("qa",))
    ) == {*code, "qa/fit.py"}


@pytest.mark.parametrize(
    ("body", "echo_lines"),
    [
        ("run(steps=1000)\nassert len(history) == 1000", [4]),
        ("run(steps=1000)\nassert len(history) == 1001", [4]),
        ("run(steps=1000)\nwanted = (1000, 2)\nassert x.shape == wanted", [4]),
        (
            (
                "for _ in range(100000):\n    hits += rng.random() < 0.5\n"
                "assert hits / 100000 > 0.4"
            ),
            [5],
        ),
        ("x = np.zeros(500)\nfor i in range(500):\n    x[i] = draw()", [3]),
        ("run(steps=1000)\nassert loss < 1000", []),
        ("run(steps=100, width=100)\nnp.testing.assert_allclose(mean, 100)", []),
        ("run(epochs=10)\nassert best == 10", []),
        ("dim = 50\nrun(steps=50, x=np.zeros(dim))\nassert out.shape == (dim,)", []),
        ("steps = 1000\nrun(steps)\nassert len(history) == steps", []),
    ],
)
def test_echoes(tmp_path: Path, body: str, echo_lines: list[int]) -> None:
    (knob,) = scan(tmp_path, in_test(body)).knobs
    assert knob.echoes == tuple(f"tests/test_a.py:{line}" for line in echo_lines)


def test_echo_in_an_inherited_test(tmp_path: Path) -> None:
    base = """
        class Base:
            @pytest.mark.parametrize("name, wanted", [("cost", (1000,))])
            def test_history(self, trained, name, wanted):
                assert trained[name].shape == wanted
    """
    test = """
        from base import Base
        class TestA(Base):
            @pytest.fixture
            def trained(self):
                return fit(iters=1000)
            def test_other(self):
                fit(iters=1000)
    """
    knobs = scan(tmp_path, {"tests/base.py": base, "tests/test_a.py": test}).knobs
    assert [knob.echoes for knob in knobs] == [("tests/base.py:2",), ()]


@pytest.mark.parametrize(
    ("body", "is_below"),
    [
        ("sample(n_steps=5000, burn_in=1000)", True),
        ("steps, warmup = 5000, 1000\nchain = sample(steps)[warmup:]", True),
        ("sample(num_samples=5000, num_warmup=1000)", False),
        ("draws, burn = 5000, 1000\nchain = sample(burn + draws)[burn:]", False),
    ],
)
def test_burn_in(tmp_path: Path, body: str, is_below: bool) -> None:
    total, burn_in = scan(tmp_path, in_test(body)).knobs
    assert (total.below, burn_in.below) == ((), (total.place,) * is_below)


def test_batch_is_at_most_the_data(tmp_path: Path) -> None:
    (batch,) = scan(
        tmp_path, in_test("X = rng.normal(size=(200, 5))\nfit(X, batch_size=32)")
    ).knobs
    assert (batch.low, batch.high) == (None, 200)


def test_directives(tmp_path: Path) -> None:
    source = """
        SHARED_STEPS = 100

        def test_line():
            fit(steps=200, lr=0.1)  # noqa  # flakyfix: keep (from the paper)
            # flakyfix: keep
            fit(steps=300)
            fit(
                steps=400,  # flakyfix:keep
                epochs=«epochs 50»,
            )
            fit(
                steps=500,
            )  # flakyfix: keep
            fit(SHARED_STEPS, "# flakyfix: keep", steps=«steps 600»)
            fit(grid=«grid 64», seed=1)  # flakyfix: tune 16..1_024
            fit(steps=«steps 700», lr=«lr:rate 0.1»)  # flakyfix: tune 1e-3 .. 0.5

        def test_whole():  # flakyfix: keep
            fit(SHARED_STEPS, steps=800)

        # flakyfix: keep
        @pytest.mark.parametrize("epochs", [90])
        def test_above(epochs):
            fit(epochs, steps=900)

        class TestKept:  # flakyfix: keep
            def test_method(self):
                fit(steps=1000)
    """
    knobs = check_marks(tmp_path, {"tests/test_a.py": source}).knobs
    assert [(knob.name, knob.low, knob.high) for knob in knobs if knob.low] == [
        ("grid", 16, 1024),
        ("lr", 0.001, 0.5),
    ]


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"fit(steps=100)  # flakyfix: {text}"
            for text in ("kep", "", "tune", "tune 5", "tune 9..3", "tune 0..5")
        ),
        *(
            f"fit(steps=100)  # flakyfix: tune {text}"
            for text in ("a..b", "1...5", "10-500", "1..1e999", "1..5,000")
        ),
        "fit()  # flakyfix: tune 1..9",
        "fit(3, 4)  # flakyfix: tune 1..9",
    ],
)
def test_malformed_directive(tmp_path: Path, line: str) -> None:
    result = scan(tmp_path, in_test(f"{line}\nfit(epochs=30)"))
    assert [(error.line, error.slug) for error in result.errors] == [
        (3, "bad-directive")
    ]
    assert [knob.value for knob in result.knobs] == [30]
