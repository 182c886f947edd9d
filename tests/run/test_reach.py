"""Which tests are seen to use a number. A test with `yes` in its id does."""

import re
import textwrap
from collections.abc import Iterator

import harness
import pytest
from projects import Project

from flakyfix.core.knobs import Knob
from flakyfix.core.sites import Site
from flakyfix.edits.data_file import DataSite
from flakyfix.edits.keyword import KeywordSite
from flakyfix.edits.literal import LiteralSite
from flakyfix.probe.reach.derived import possible_callers
from flakyfix.run.collection import collect
from flakyfix.run.reach import observe_reach
from flakyfix.run.runner import Runner

# Each 4000 is a literal site, and each `fit( )` takes a keyword.
MARKED = """
    import concurrent.futures, dataclasses, json, multiprocessing
    import subprocess, sys, unittest
    import pytest

    STEPS = 4000
    OPTIONS = {"steps": 4000, "rate": 0.1}

    def fit(steps=4000):
        return len(range(steps))

    @pytest.fixture(scope="module")
    def model():
        return fit()

    @pytest.fixture(scope="module")
    def threaded():
        with concurrent.futures.ThreadPoolExecutor() as pool:
            return pool.submit(fit).result()

    alias = model

    @dataclasses.dataclass
    class Config:
        steps: int = 4000

    def test_yes_field(): fit(Config().steps)
    def test_no_field(): fit(Config(5).steps)

    def test_yes_default(): fit()
    def test_no_overridden(): fit(5)
    def test_no_other_key(): assert OPTIONS["rate"]
    def test_no_failing(): assert False
    def test_yes_key(): fit(OPTIONS["steps"])
    def test_yes_fixture(model): pass
    def test_yes_cached_fixture(model): pass
    def test_yes_alias(alias): pass
    def test_yes_requested(request): request.getfixturevalue("mod" + "el")
    def test_yes_thread(threaded): pass
    def test_yes_cached_thread(threaded): pass
    def test_yes_getattr(): fit(getattr(sys.modules[__name__], "STE" + "PS"))
    def test_yes_exec(): exec("fit(STEPS)")
    def test_yes_calls_a_test(): test_yes_default()
    def test_yes_exact_type(): assert type(STEPS) is int
    def test_yes_serialised(): json.dumps(OPTIONS)

    def test_yes_swallowed():
        try:
            fit()
        except BaseException:
            pass

    def test_yes_forked():
        child = multiprocessing.get_context("fork").Process(target=fit)
        child.start()
        child.join()

    def test_yes_started():
        subprocess.run([sys.executable, "-c", "import test_marked"], check=True)

    def yes_doctest():
        '''
        >>> fit() > 0
        True
        '''

    @pytest.mark.parametrize("n", [5, 4000], ids=["no", "yes"])
    def test_case(n): fit(n)

    @pytest.fixture(scope="module", params=[4000, 5], ids=["yes", "no"])
    def shared(request): return fit(request.param)

    def test_shared_parameter(shared): pass

    @pytest.mark.xfail(strict=True)
    def test_yes_xfail(): assert STEPS < 0

    @pytest.mark.slow
    def test_yes_deselected(): fit()

    globals()["test_yes_generated"] = lambda model: None

    class Checks:
        def test_it(self): fit(self.steps)

    TestMade_yes = type("TestMade_yes", (Checks,), {"steps": STEPS})
    TestMade_no = type("TestMade_no", (Checks,), {"steps": 5})

    class Shared(unittest.TestCase):
        @classmethod
        def setUpClass(cls): fit()
        def test_yes_one(self): pass
        def test_yes_two(self): pass
"""
DERIVED = """
    import functools
    import pytest

    @functools.cache
    def kept(): return list(range(4000))

    FIRST = kept()[0]
    def test_yes_kept(): kept()

    SIZE = 4000
    HALF = SIZE // 2
    def quarter(): return HALF // 2
    TABLE = {"n": quarter()}
    COMMAND = "--steps 4000"

    def fit(steps=9): pass

    @pytest.fixture(params=[HALF])
    def size(request): return request.param

    def test_yes_half(): assert HALF
    def test_yes_table(): assert TABLE["n"]
    def test_yes_helper(): quarter()
    def test_yes_fixture(size): pass
    def test_yes_string(): assert COMMAND
    def test_yes_exec(): exec("assert HALF")
    def test_no_plain(): fit()

    @pytest.mark.parametrize("n", [HALF + 1])
    def test_yes_parameter(n): pass

    @pytest.mark.parametrize("taken", [False, True], ids=["no", "yes"])
    def test_keyword(taken):
        if taken:
            fit( )
"""
SPELLED = """
    import pytest

    @pytest.mark.parametrize("n", [4000], ids=lambda n: f"yes{n}")
    def test_named(n): range(n)

    @pytest.mark.parametrize("n", [5, 4000])
    def test_numbered(n): assert n == 5 or n > 0
"""
REFUSED = """
    SIZE = 4000
    assert type(SIZE) is int

    def test_yes(): assert SIZE
    def test_no(): pass
"""
OPAQUE = """
    import os

    os.environ.update(SIZE=str(4000))

    def test_yes_anything(): pass
"""
ENCLOSED = """
    import os
    from math import *

    class TestBase:
        def test_yes(self): range(4000)

    class TestHeir(TestBase): pass

    def test_yes_caller(): TestBase().test_yes()
    def test_yes_callers_caller(): test_yes_caller()
    def test_yes_unspelled(): getattr(TestBase(), "test_y" + "es")()

    __all__ = ["test_yes_caller"]

    def test_no_and_never_run():
        os._exit(1)  # unlike test_yes
        getattr(os, "model").eval()

    if __name__ == "__main__":
        test_yes_caller()
"""
HANDED_ON = """
    def test_yes(): range(4000)

    CHECKS = [test_yes]

    def test_yes_from_table(): CHECKS[0]()
    def test_no(): pass
"""
THROUGH_HELPER = """
    import pytest

    def test_yes(): range(4000)

    @pytest.fixture
    def prepared(): test_yes()

    @pytest.mark.usefixtures("prepared")
    def test_yes_prepared(): pass
    def test_no(): pass
"""
NAMED_HELPER = """
    import os
    import pytest

    def fit(): range(4000)
    def run_text(text): eval(text)

    @pytest.fixture(scope="module")
    def fitted(): fit()

    def test_yes_called(): fit()
    def test_yes_fixture(fitted): pass
    def test_yes_text(): run_text("f" + "it()")
    def test_no_and_never_run(): os._exit(1)
"""
UNASKED = """
    import pytest

    @pytest.fixture(autouse=True)
    def fitted(request):
        if "yes" in request.node.name: range(4000)

    def test_yes(): pass
    def test_no(): pass
"""
CALLED_BACK = """
    class Model:
        def __len__(self): return len(range(4000))

    def test_yes(): len(Model())
    def test_no(): pass
"""
DYING = """
    import os

    STEPS = 4000

    def test_known(): os._exit(1)
    def test_other(): pass
"""
READING = """
    import json, pathlib, shutil, subprocess, sys

    FILE = pathlib.Path(__file__).with_name("fit" + ".json")
    AT_IMPORT = json.loads(FILE.read_text())

    def test_yes_opened(): open("fit.json").close()
    def test_yes_copied(tmp_path): shutil.copy(FILE, tmp_path)
    def test_yes_read_at_import(): assert AT_IMPORT["steps"]
    def test_yes_program(): subprocess.run([sys.executable, "-V"])
    def test_no_other_file(): open("pytest.ini").close()
    def test_no_name_only(): assert FILE.name
"""
SOURCES = {
    f"test_{name}.py": textwrap.dedent(text).lstrip()
    for name, text in dict(
        marked=MARKED,
        derived=DERIVED,
        spelled=SPELLED,
        refused=REFUSED,
        opaque=OPAQUE,
        enclosed=ENCLOSED,
        handed_on=HANDED_ON,
        through_helper=THROUGH_HELPER,
        named_helper=NAMED_HELPER,
        unasked=UNASKED,
        called_back=CALLED_BACK,
        dying=DYING,
        reading=READING,
    ).items()
}
LIMIT = 300.0


@pytest.fixture(scope="module")
def runner(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Runner]:
    project = Project.create(tmp_path_factory.mktemp("reach"))
    settings = "[pytest]\naddopts = --doctest-modules -m 'not slow'\nmarkers = slow"
    files = {**SOURCES, "pytest.ini": settings, "fit.json": '{"steps": 4000}'}
    with harness.bench(project.commit(files)) as bench:
        yield bench.runner


def knobs_in(path: str) -> list[Knob]:
    if path == "test_reading.py":
        site = DataSite("fit.json", 1, 11, 10, "4000", 4000)
        return [Knob((site,), "steps", "work", 4000)]
    source = SOURCES[path]
    sites: list[Site] = []
    for match in re.finditer(r"4000|(?<=fit\() \)", source):
        line = source.count("\n", 0, match.start()) + 1
        place = path, line, 1, match.start()
        if match[0] == "4000":
            sites.append(LiteralSite(*place, "4000", 4000))
        else:
            sites.append(KeywordSite(*place, "9", 9, "steps="))
    return [Knob((site,), "steps", "work", site.value) for site in sites]


@pytest.mark.parametrize(
    "name",
    [
        "marked",
        "derived",
        "refused",
        "opaque",
        "enclosed",
        "handed_on",
        "through_helper",
        "named_helper",
        "unasked",
        "called_back",
        "reading",
    ],
)
def test_exactly_the_users_are_reached(runner: Runner, name: str) -> None:
    path = f"test_{name}.py"
    observed = observe(runner, path)
    expected = [case for case in collect(runner, [path]).cases if "yes" in case.id]
    assert [case.id for case in observed.cases] == [case.id for case in expected]
    assert observed.cases == tuple(expected)
    assert observed.finished
    assert expected


def observe(runner, path, known=()):
    cases = collect(runner, [path]).cases
    return observe_reach(runner, knobs_in(path), cases, known, LIMIT)


def test_an_id_that_spells_the_number_is_no_use_of_it(runner: Runner) -> None:
    path = "test_spelled.py"
    observed = observe(runner, path)
    names = [case.id.partition("::")[2] for case in observed.cases]
    assert names == ["test_named[yes4000]", "test_numbered[4000]"]
    runs = runner.runs.total()
    assert observe(runner, path) == observed
    assert runner.runs.total() == runs


def test_a_known_test_is_not_run_and_a_dying_one_spoils_all(runner: Runner) -> None:
    path = "test_dying.py"
    known = [f"{path}::test_known"]
    observed = observe(runner, path, known)
    assert ([case.id for case in observed.cases], observed.finished) == (known, True)
    assert not observe(runner, path).finished


@pytest.mark.parametrize(
    ("lookup", "may_call"),
    [
        ("getattr(model, name)", False),
        ("getattr(model, f'test_{name}')", True),
        ("[getattr(model, each) for each in dir(model)]", True),
    ],
)
def test_a_computed_name_is_a_tests_only_if_some_code_could_come_by_it(
    lookup, may_call
):
    source = f"def test_it(): range(4000)\ndef helper(model, name): {lookup}\n"
    callers = possible_callers({"test_a.py": source.encode()}, [("test_a.py", 1)])
    assert ("helper" in callers) == may_call
