"""Real runs of one project, whose tests get random numbers in every way we know."""

import os
import sys
from collections.abc import Iterator
from typing import Any

import pytest
from harness import bench
from projects import Project

from flakyfix.core.trials import Outcome, Seeding
from flakyfix.run.jobs import Warmth

# Each gives a number that has to differ by seed, and to repeat with the seed.
DRAWS = [
    "random.random()",
    "random.seed(1) or random.random()",
    "random.seed('text') or random.random()",
    "random.seed(10**30) or random.random()",
    "random._inst.seed(1) or random.random()",
    "random.Random(1).random()",
    "random.Random().random()",
    "np.random.rand()",
    "np.random.seed(1) or np.random.rand()",
    "np.random.seed(np.array([1, 2])) or np.random.rand()",
    "np.random.mtrand._rand.seed(1) or np.random.rand()",
    "np.random.RandomState(seed=1).rand()",
    "library.reseeded(np.random.RandomState()).rand()",
    "library.reseeded(copy.deepcopy(np.random.RandomState())).rand()",
    "default_rng(1).random()",
    "default_rng().random()",
    "default_rng([1, 2]).random()",
    "default_rng(1).spawn(1)[0].random()",
    "np.random.Generator(np.random.PCG64(1)).random()",
    "np.random.Generator(np.random.Philox(key=1)).random()",
    "np.random.Generator(np.random.Philox(None, 0, np.array([1, 2]))).random()",
    "default_rng(np.random.SeedSequence(1).spawn(1)[0]).random()",
    "library.draw(random_state=1)",
    "library.draw_and_restore()",
    "next(ThreadPoolExecutor().map(default_rng, [1])).random()",
    "ThreadPoolExecutor().submit(default_rng).result().random()",
    "installed.unseeded.random()",
    "installed.seeded.random()",
    "installed.modern.random()",
    "default_rng(installed.sequence).random()",
    "__import__('imported_late').seeded.random()",
    "library.in_executor(library.draw, 1)",
    "library.in_executor(default_rng, 1).random()",
    "sum(library.in_pool('fork', plain.draw, None))",
    "library.in_fork(random.random)",
    "float(library.python('import random; print(random.Random(1).random())'))",
]
# The same for those that take a new interpreter, and are run less often.
SPAWNED_DRAWS = [
    "sum(library.in_pool('spawn', plain.draw, 1))",
    "sum(library.in_pool('forkserver', plain.draw, None))",
    "float(library.python(DRAW, env={**os.environ, 'PYTHONPATH': 'elsewhere'}))",
    "float(subprocess.getoutput(f'{sys.executable} -c \"{DRAW}\" | cat'))",
]
# What a run has to report: `drawn`, `hidden` and `unvaried`.
NOTHING = (False, (), ())
DRAWN = (True, (), ())
CHILD = (False, ("child-process",), ())
COMPILED = (False, ("compiled-code",), ())
SUMMARIES: dict[str, tuple[bool, tuple[str, ...], tuple[str, ...]]] = {
    "np.random.seed(0), random.seed(0), default_rng(0)": NOTHING,
    "random.setstate(random.getstate())": NOTHING,
    "np.random.set_state(np.random.RandomState(1).get_state())": NOTHING,
    "tempfile.TemporaryDirectory().cleanup()": NOTHING,
    "installed.new_name()": NOTHING,
    "__import__('imported_late')": NOTHING,
    "ctypes.util.find_library('c'), platform.processor()": NOTHING,
    "subprocess.run(['git', '--version'])": NOTHING,
    "library.python('print(1)')": NOTHING,
    "library.in_pool('fork', abs, 1), library.in_executor(abs, 1)": NOTHING,
    "library.in_fork(float)": NOTHING,
    "os.urandom(1)": DRAWN,
    "random.SystemRandom().random()": DRAWN,
    "secrets.randbelow(9)": DRAWN,
    "library.python('import os; os.urandom(1)')": DRAWN,
    "subprocess.run(['true'])": CHILD,
    "os.system('true')": CHILD,
    "library.python(DRAW, '-S')": CHILD,
    "library.python(DRAW, '-I')": CHILD,
    "library.python(DRAW, env={})": CHILD,
    "library.python('import os; os.kill(os.getpid(), 9)')": CHILD,
    "library.python('import os; os.system(\"true\")')": CHILD,
    "ctypes.CDLL(None).drand48()": COMPILED,
    "sys.modules.setdefault('cupy', sys)": (False, ("device",), ()),
    "library.draw_from_stored_state()": (
        False,
        (),
        ("a stored generator state at test_seeds.py:14",),
    ),
}
if sys.platform == "linux":
    SUMMARIES["installed.c_rand()"] = COMPILED
EXPRESSIONS = [*DRAWS, *SPAWNED_DRAWS, *SUMMARIES]

INSTALLED = """
    import ctypes, random, subprocess, uuid
    import numpy as np

    unseeded = random.Random()
    seeded = np.random.RandomState(0)
    TABLE = seeded.rand()
    modern = np.random.default_rng(0)
    sequence = np.random.SeedSequence(0)
    NOISE = np.random.rand(), random.random(), unseeded.random()
    c_rand = ctypes.CDLL(None).rand
    subprocess.run(["true"])

    def new_name():
        return uuid.uuid4().hex
"""
PLAIN = """
    import random

    def draw(seed):
        return random.Random(seed).random()

    def keep(shared):
        global barrier
        barrier = shared

    def beside_the_other_worker(function, argument):
        barrier.wait()
        return function(argument)
"""
LIBRARY = """
    import multiprocessing, os, random, subprocess, sys
    from concurrent.futures import ProcessPoolExecutor
    import numpy as np
    import plain

    def draw(random_state):
        return np.random.RandomState(random_state).rand()

    def reseeded(generator):
        generator.seed(1)
        return generator

    def draw_and_restore():
        state = random.getstate()
        number = random.random()
        random.setstate(state)
        return number

    def draw_from_stored_state():
        random.setstate((3, (*range(624), 624), None))
        return random.random()

    def own_generator(seed):
        return (seed * 48271 % 2147483647) / 2147483647

    def from_options(options):
        return own_generator(options["seed"])

    class Model:
        def __init__(self, seed):
            self.seed = seed

        def fit(self):
            return random.Random(self.seed).random()

    def python(code, *flags, **options):
        command = [sys.executable, *flags, "-c", code]
        return subprocess.run(command, capture_output=True, text=True, **options).stdout

    def in_executor(function, argument):
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
            return next(executor.map(function, [argument]))

    def in_pool(method, function, argument):
        # Each worker has numbers of its own, and the system decides which one takes a
        # task. So each gets exactly one, and only the order of the results is open.
        context = multiprocessing.get_context(method)
        with context.Pool(2, plain.keep, [context.Barrier(2)]) as pool:
            tasks = [(function, argument)] * 2
            return pool.starmap(plain.beside_the_other_worker, tasks)

    def in_fork(function):
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.write(writer, str(function()).encode())
            os._exit(0)
        os.wait()
        return float(os.read(reader, 99))
"""
TESTS = f"""
    import copy, ctypes.util, os, pickle, platform, random, secrets, subprocess, sys
    import tempfile
    from concurrent.futures import ThreadPoolExecutor
    import numpy as np, pytest
    from numpy.random import default_rng
    import installed, library, plain

    DRAW = "import random; print(random.random())"
    SEED = 0
    EXPRESSIONS = {EXPRESSIONS!r}

    @pytest.mark.parametrize("n", range(len(EXPRESSIONS)))
    def test_expression(n):
        value = eval(EXPRESSIONS[n])
        assert (value if isinstance(value, float) else 0.5) < 2

    def test_hard_coded_data():
        data = random.Random(3).random()
        assert data == pytest.approx(0.23796462709189137)
        assert abs(default_rng(3).normal()) < 9

    def test_hard_coded_later():
        model = library.Model(seed=3)
        data = model.fit()
        assert data == pytest.approx(0.23796462709189137)

    def test_hard_coded_by_package():
        assert installed.seeded.rand() == pytest.approx(0.7151893663724195)

    def test_generators_are_still_themselves():
        np.random.seed(5)
        assert np.random.rand() == library.draw(5) != library.draw(6)
        bits = np.random.PCG64(5)
        assert default_rng(5).random() == np.random.Generator(bits).random()
        assert isinstance(np.random.mtrand._rand, np.random.RandomState)
        assert installed.TABLE == 0.5488135039273248
        for made in (np.random.RandomState(3), default_rng(3), random.Random(3)):
            assert pickle.loads(pickle.dumps(made)).random() == made.random()
        with pytest.raises(ValueError):
            default_rng(-1)
        with pytest.raises(TypeError):
            default_rng(0.5)

    def test_children_are_still_themselves():
        seed = 123456789
        code = "import random; print(random.Random(%d).random())"
        run = lambda seed: float(library.python(code % seed))
        assert run(seed=seed) == plain.draw(123456789)
        assert library.python(DRAW) != library.python(DRAW)
        assert library.in_fork(random.random) != library.in_fork(random.random)
        assert len(set(library.in_pool("fork", plain.draw, None))) == 2
        code = "import sitecustomize; print(sitecustomize.OWNER)"
        assert library.python(code) == "user\\n"

    def test_own_generator():
        assert library.own_generator(seed=7) < 2

    def test_equal_literal():
        np.random.seed(0)
        assert library.own_generator(seed=0) + 0 * library.draw(random_state=0) < 2

    def test_shared_constant():
        np.random.seed(SEED)
        assert library.own_generator(SEED) < 2

    def test_seed_in_dict():
        np.random.seed(SEED)
        assert library.from_options({{"seed": SEED}}) < 2

    def test_inline_generator():
        seed = 1
        default_rng(1)
        assert (seed * 48271 % 2147483647) / 2147483647 < 2

    def test_all_seeds_reach_generators():
        seed = 4
        assert default_rng(seed).random() + library.draw(random_state=SEED) < 2
"""
HYPOTHESIS_TESTS = """
    from hypothesis import given, settings, strategies
    from hypothesis.database import InMemoryExampleDatabase

    class Unusable(InMemoryExampleDatabase):
        def fetch(self, key):
            raise RuntimeError("the database was read")

    def test_examples():
        numbers = []

        @settings(max_examples=5, deadline=None, database=Unusable(), derandomize=False)
        @given(strategies.integers(0, 2**40))
        def collect(number):
            numbers.append(number)

        collect()
        assert sum(numbers) / 2**40 < 9
"""
# Each draws its number on import: in test code, or in the library that that imports.
FROZEN_IN_A_FORK = {
    "test_seeded": ("X = random.Random(0).random()", Warmth.LIBRARY),
    "test_global": ("X = random.random()", Warmth.LIBRARY),
    "test_imported": ("from data import X", Warmth.PACKAGES),
}


@pytest.fixture(scope="module")
def opened(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Any]:
    outside = Project(tmp_path_factory.mktemp("installed"))
    outside.write({"installed.py": INSTALLED, "sitecustomize.py": "OWNER = 'user'"})
    outside.write({"imported_late.py": INSTALLED})
    project = Project.create(tmp_path_factory.mktemp("seeds"))
    project.write({"test_seeds.py": TESTS, "library.py": LIBRARY, "plain.py": PLAIN})
    project.write({"test_hypothesis.py": HYPOTHESIS_TESTS})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(outside.root), prepend=os.pathsep)
        with bench(project) as opened:
            # The warmest start is kept only if it agrees with a fresh run.
            warming = opened.warm(name_of("installed.unseeded.random()"))
            assert warming.warmth == Warmth.COLLECTED
            yield opened


def name_of(expression: str) -> str:
    return f"test_expression[{EXPRESSIONS.index(expression)}]"


def values(runs: list[Outcome]) -> list[float]:
    assert [run.error for run in runs] == [""] * len(runs)
    return [run.checks[0].value for run in runs]


def with_literals(opened: Any, name: str, held: tuple[str, ...] = ()) -> Seeding:
    (first,) = opened.run(name)
    return Seeding(held=held, literals=first.unused_seeds)


@pytest.mark.parametrize("draw", DRAWS)
def test_draws_vary_and_repeat(opened: Any, draw: str) -> None:
    runs = opened.run(name_of(draw), [1, 2])
    runs += opened.run(name_of(draw), [1], mode="traced")
    first, second, again = values(runs)
    assert first == again != second
    assert {(run.drawn, run.hidden, run.unvaried) for run in runs} == {DRAWN}


@pytest.mark.parametrize("draw", SPAWNED_DRAWS)
def test_new_interpreters_vary_and_report_it(opened: Any, draw: str) -> None:
    runs = opened.run(name_of(draw), [1, 2])
    first, second = values(runs)
    assert first != second
    assert all(run.drawn for run in runs)


@pytest.mark.parametrize("expression", SUMMARIES)
def test_summary(opened: Any, expression: str) -> None:
    (run,) = opened.run(name_of(expression))
    assert run.error == ""
    assert (run.drawn, run.hidden, run.unvaried) == SUMMARIES[expression]


@pytest.mark.parametrize(
    "name",
    ["test_generators_are_still_themselves", "test_children_are_still_themselves"],
)
def test_equal_seeds_stay_equal_and_others_apart(opened: Any, name: str) -> None:
    (run,) = opened.run(name, [1], seeding=with_literals(opened, name))
    assert (run.status, run.error) == ("passed", "")


@pytest.mark.parametrize(
    "name",
    [
        "test_own_generator",
        "test_equal_literal",
        "test_shared_constant",
        "test_seed_in_dict",
        "test_inline_generator",
    ],
)
def test_a_seed_that_no_generator_takes_varies_in_the_source(
    opened: Any, name: str
) -> None:
    runs = opened.run(name, [1, 2], seeding=with_literals(opened, name))
    first, second = values(runs)
    assert first != second
    assert all(run.drawn for run in runs)


def test_seeds_that_reach_generators_are_left_in_the_source(opened: Any) -> None:
    (run,) = opened.run("test_all_seeds_reach_generators")
    assert (run.drawn, run.unused_seeds) == (True, ())


@pytest.mark.parametrize(
    ("name", "site", "drawn"),
    [
        ("test_hard_coded_data", "test_seeds.py:18", True),
        ("test_hard_coded_later", "test_seeds.py:24", True),
        ("test_hard_coded_by_package", "installed.py:5", False),
    ],
)
def test_one_held_line_restores_hard_coded_values(
    opened: Any, name: str, site: str, drawn: bool
) -> None:
    (varied,) = opened.run(name, seeding=with_literals(opened, name))
    assert varied.status == "failed"
    assert site in varied.seed_sites
    (held,) = opened.run(name, seeding=with_literals(opened, name, (site,)))
    assert (held.status, held.drawn, held.unvaried) == ("passed", drawn, ())


def test_hypothesis_varies_and_repeats_without_its_database(opened: Any) -> None:
    runs = opened.run("test_examples", [1, 2])
    runs += opened.run("test_examples", [1], mode="traced")
    first, second, again = values(runs)
    assert first == again != second


@pytest.fixture(scope="module")
def drawing_on_import(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Any]:
    project = Project.create(tmp_path_factory.mktemp("imports"))
    project.write({"data.py": "import random\nX = random.random()"})
    for name, (source, _) in FROZEN_IN_A_FORK.items():
        test = f"import random\n{source}\ndef {name}(): assert X < 2"
        project.write({f"{name}.py": test})
    with bench(project) as opened:
        yield opened


@pytest.mark.parametrize("name", FROZEN_IN_A_FORK)
def test_what_a_fork_would_freeze_still_varies(
    drawing_on_import: Any, name: str
) -> None:
    _, warmth = FROZEN_IN_A_FORK[name]
    drawing_on_import.runner.warmings.clear()  # each case learns for itself
    drawing_on_import.warm(name)
    assert drawing_on_import.warmth_of_run(name) == warmth
    runs = drawing_on_import.run(name, [1, 2])
    first, second = values(runs)
    assert first != second
    assert all(run.drawn for run in runs)
