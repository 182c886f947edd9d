"""What one run reports besides its assertions: endings, branches and shared time."""

from collections.abc import Iterator
from typing import Any

import pytest
from harness import bench
from projects import Project

from flakyfix.core.trials import Outcome, Trial
from flakyfix.probe.protocol import MOST_HITS

# Time passes only where the project says so, which makes measured times exact.
CLOCK = """
    from _flakyfix_probe import clock
    now = 0
    clock.now = lambda: now

    def spend(seconds):
        global now
        now += seconds
"""
LIBRARY = """
    import clock
    clock.spend(1000)

    def sign(x):
        if x < 0:
            return -1
        return 1
"""
HELPER = """
    import clock
    clock.spend(20)
"""
CONFTEST = """
    import clock
    import pytest

    @pytest.fixture(scope="session")
    def database():
        clock.spend(100)
        yield
        clock.spend(200)

    @pytest.fixture(scope="session", params=["small", "large"])
    def size(request):
        return request.param
"""
SHARING = """
    import os, random, unittest
    import clock, library, pytest, test_helper
    clock.spend(3)
    RAN = []

    @pytest.fixture(scope="module")
    def model(request):
        clock.spend(10)
        request.getfixturevalue("database")
        yield
        clock.spend(30)

    @pytest.fixture(scope="module")
    def data(size): clock.spend(5)

    @pytest.fixture(scope="module")
    def checked(): assert RAN == []

    @pytest.fixture(scope="module")
    def signed(): library.sign(-1)

    def test_signed(signed): pass
    def test_signed_too(signed): pass

    @pytest.fixture
    def own(): clock.spend(1)

    def test_first(model, database, own):
        RAN.append(1)
        clock.spend(2)
        assert os.getpid() + 0.0 > 0

    def test_second(database):
        clock.spend(4)
        assert os.getpid() + 0.0 > 0

    def test_needs_to_be_first(): assert not RAN
    def test_data(data): pass
    def test_same_data(data): pass
    def test_checked(checked): pass
    def test_checked_too(checked): pass

    @pytest.fixture(scope="module")
    def sample(): return random.random()

    def test_sample(sample): pass
    def test_resample(sample): assert random.random() != sample
    def test_spoils(): RAN.append(1)
    def test_unlucky(): assert random.random() + len(RAN) < 1

    class TestOld(unittest.TestCase):
        @classmethod
        def setUpClass(cls): clock.spend(7)
        def test_it(self): pass
"""
ENDINGS = """
    import os, sys
    import pytest
    from library import sign

    def test_assertions(): raise ExceptionGroup("", [AssertionError("one")] * 2)
    def test_mixed(): raise ExceptionGroup("", [AssertionError(), KeyError("k")])
    def test_surrogate(): raise ValueError(os.fsdecode(b"\\xff.csv"))
    def test_quits(): pytest.exit("enough")
    def test_fails(): assert sign(1) < 0
    def test_through_python(): import json; json.loads('')

    def test_traced():
        for x in (1, 2, 3): sign(x)
        sys.settrace(None)
        sign(-1)

    def in_worker(method):
        import multiprocessing
        sign(1)
        with multiprocessing.get_context(method).Pool(1) as pool:
            pool.apply(sign, (-1,))

    def test_fork(): in_worker("fork")
    def test_spawn(): in_worker("spawn")

    def test_debugged():
        sys.settrace(lambda *args: None)
        sign(1)
        sys.settrace(None)

    def test_busy():
        for x in range(1000, -2, -1): sign(x)

    def test_lazy():
        import lazy
        lazy.twice(1)

    def test_pickled():
        import cloudpickle, types
        copy = types.FunctionType(sign.__code__, {})
        assert cloudpickle.loads(cloudpickle.dumps(copy))(-1) == -1

    def test_script():
        import runpy
        runpy.run_path("library.py")["sign"](-1)

    def test_reads_code():
        import marshal
        marshal.dumps(sign.__code__)
        sign(-1)
"""
LAZY = """
    import library
    library.sign(1)

    def twice(x):
        return 2 * x
"""
ADDOPTS = "--pdb --trace --sw --lf -x"


@pytest.fixture(scope="module")
def opened(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Any]:
    project = Project.create(tmp_path_factory.mktemp("observing"))
    files: dict[str, str | bytes] = {
        "pytest.ini": f"[pytest]\naddopts = {ADDOPTS}",
        "clock.py": CLOCK,
        "library.py": LIBRARY,
        "lazy.py": LAZY,
        "conftest.py": CONFTEST,
        "test_helper.py": HELPER,
        "test_sharing.py": SHARING,
        "test_endings.py": ENDINGS,
    }
    with bench(project.write(files)) as opened:
        opened.warm("test_first")
        yield opened


@pytest.mark.parametrize(
    ("name", "status", "error"),
    [
        ("test_assertions", "failed", "AssertionError: one"),
        ("test_mixed", "errored", "KeyError: 'k'"),
        ("test_surrogate", "errored", "ValueError: \\udcff.csv"),
        ("test_through_python", "errored", "json.loads('')"),
        ("test_quits", "errored", "exit status"),
        ("test_fails", "failed", "test_endings.py:9: def test_fails()"),
    ],
)
def test_endings_with_interactive_options_in_addopts(
    opened: Any, name: str, status: str, error: str
) -> None:
    (outcome,) = opened.run(name)
    assert outcome.status == status
    assert error in outcome.error


def hits_of(outcome: Outcome) -> dict[tuple[int, int], int]:
    """Without the counters' steps that stay on one line."""
    own = [arc[1:] for arc in outcome.arcs if arc[0] == "library.py"]
    return {(start, end): hits for start, end, hits in own if start != end}


@pytest.mark.parametrize("mode", ["traced", "stepped"])
def test_tracing_survives_being_switched_off(opened: Any, mode: str) -> None:
    (outcome,) = opened.run("test_traced", mode=mode)
    assert hits_of(outcome) == {(0, 5): 4, (5, 7): 3, (7, 0): 3, (5, 6): 1, (6, 0): 1}
    assert not outcome.trace_broken


@pytest.mark.parametrize("mode", ["traced", "stepped"])
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_branch_that_only_a_worker_takes_is_seen(
    opened: Any, method: str, mode: str
) -> None:
    (outcome,) = opened.run(f"test_{method}", mode=mode)
    assert hits_of(outcome) == {(0, 5): 1, (5, 7): 1, (7, 0): 1, (5, 6): 0, (6, 0): 0}


def test_another_tracer_disturbs_only_the_tracer(opened: Any) -> None:
    assert opened.run("test_debugged", mode="stepped")[0].trace_broken
    (counted,) = opened.run("test_debugged", mode="traced")
    assert not counted.trace_broken and hits_of(counted)


def test_a_late_branch_is_seen_after_counting_has_stopped(opened: Any) -> None:
    hits = hits_of(opened.run("test_busy", mode="traced")[0])
    assert (hits[5, 7], hits[5, 6]) == (MOST_HITS, 1)


def test_a_lazy_import_takes_no_step_but_its_functions_do(opened: Any) -> None:
    (outcome,) = opened.run("test_lazy", mode="traced")
    assert not hits_of(outcome) and not outcome.trace_broken
    assert ("lazy.py", 0, 5, 1) in outcome.arcs


def test_a_function_can_be_pickled_with_its_counters(opened: Any) -> None:
    assert opened.run("test_pickled", mode="traced")[0].passed


@pytest.mark.parametrize("name", ["test_script", "test_reads_code"])
def test_the_tracer_steps_in_where_counters_cannot_serve(
    opened: Any, name: str
) -> None:
    baseline = opened.baseline(name)
    assert baseline.tracing == "stepped"
    assert (5, 6) in hits_of(baseline.look)
    assert opened.trial(name, mode="traced").mode == "stepped"


def test_shared_fixtures_are_timed_apart_from_each_other(opened: Any) -> None:
    (first,), (second,) = opened.run("test_first"), opened.run("test_second")
    assert (first.seconds, sorted(first.shared_seconds.values())) == (343, [40, 300])
    assert (second.seconds, list(second.shared_seconds.values())) == (304, [300])
    assert second.shared_seconds.keys() < first.shared_seconds.keys()
    assert list(opened.run("TestOld::test_it")[0].shared_seconds.values()) == [7]


def test_a_fixture_is_shared_only_for_equal_parameters(opened: Any) -> None:
    names = ["test_data[small]", "test_same_data[small]", "test_data[large]"]
    small, same, large = (opened.run(name)[0].shared_seconds for name in names)
    assert small == same
    assert small.keys().isdisjoint(large)


def test_import_time_is_that_of_test_code_only(opened: Any) -> None:
    assert opened.run("test_first", [5])[0].import_seconds == 23


def run_together(opened: Any, *names: str) -> list[Outcome]:
    trials = [Trial(opened.cases[name], (), 77, "confirm", 60) for name in names]
    outcomes: list[Outcome] = opened.runner.submit(trials).result()
    runs = opened.runner.runs.total()
    assert opened.runner.submit(trials).result() == outcomes
    assert opened.runner.runs.total() == runs
    return outcomes


def test_cases_in_one_process_are_reported_as_if_alone(opened: Any) -> None:
    names = ["test_first", "test_second", "test_needs_to_be_first"]
    first, second, third = run_together(opened, *names)
    assert (first.seconds, second.seconds) == (343, 304)
    assert [check.value for check in second.checks] == [first.checks[0].value]
    assert third.passed


def test_each_case_is_credited_with_the_assertions_of_its_fixtures(opened: Any) -> None:
    runs = opened.runner.runs.total()
    first, second = run_together(opened, "test_checked", "test_checked_too")
    assert opened.runner.runs.total() == runs + 2
    assert len(first.reached) == 1
    assert second.reached == first.reached


def test_no_case_draws_the_numbers_of_a_shared_fixture_again(opened: Any) -> None:
    runs = opened.runner.runs.total()
    _, shared = run_together(opened, "test_sample", "test_resample")
    assert shared.passed and opened.runner.runs.total() == runs + 2
    trial = Trial(opened.cases["test_resample"], (), 77, "confirm", 60)
    (alone,) = opened.runner.submit([trial], anew=True).result()
    assert alone.fingerprint == shared.fingerprint


def test_a_random_failure_gets_no_second_chance(opened: Any) -> None:
    assert run_together(opened, "test_spoils", "test_unlucky")[1].status == "failed"


def test_each_case_is_credited_with_the_branches_of_its_fixtures(opened: Any) -> None:
    cases = [opened.cases[name] for name in ("test_signed", "test_signed_too")]
    trials = [Trial(case, (), 78, "confirm", 60, "traced") for case in cases]
    first, second = opened.runner.submit(trials).result()
    for run in (first, second):
        assert ("library.py", 5, 6, 1) in run.arcs
