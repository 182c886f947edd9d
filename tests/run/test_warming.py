"""The first run, the check of the warm start, and the hash seed."""

from dataclasses import replace
from typing import Any

import pytest
from harness import bench
from projects import Project

from flakyfix.core.trials import Outcome, Trial
from flakyfix.run import hash_seeds
from flakyfix.run.collection import collect
from flakyfix.run.jobs import Warmth
from flakyfix.run.runner import Runner
from flakyfix.run.warming import check_warm_start, first_runs


@pytest.fixture(autouse=True)
def _without_hash_seed(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)


def trial_of(opened: Any, name: str, seed: int = 0) -> Trial:
    return Trial(opened.cases[name], (), seed, "baseline", 60)


def first_run(runner: Runner, trial: Trial, fork: bool) -> Outcome:
    return first_runs(runner, [trial], fork)[0]


def warmth_of(opened: Any, name: str) -> Warmth:
    return Warmth(opened.runner.warmings[opened.cases[name].function].warmth)


def test_warming_takes_three_runs_and_a_later_call_none(project: Project) -> None:
    project.write({"test_it.py": "def test_it(): pass"})
    for expected_runs in ([1, 3], [0, 0]):
        with bench(project) as opened:
            runner, trial = opened.runner, trial_of(opened, "test_it")
            assert first_run(runner, trial, fork=True).passed
            runs = [runner.runs.total()]
            check_warm_start(runner, trial)
            assert [*runs, runner.runs.total()] == expected_runs
            assert warmth_of(opened, "test_it") == Warmth.COLLECTED


def test_a_run_that_was_too_warm_answers_for_no_cooler_one(project: Project) -> None:
    source = """
        import os
        IMPORTED_IN = os.getpid()
        def test_it(): assert os.getpid() == IMPORTED_IN
    """
    with bench(project.write({"test_it.py": source})) as opened:
        runner, later = opened.runner, trial_of(opened, "test_it", seed=1)
        first_run(runner, trial_of(opened, "test_it"), fork=True)
        assert runner.submit([later]).result()[0].status == "failed"
        check_warm_start(runner, trial_of(opened, "test_it"))
        assert warmth_of(opened, "test_it") == Warmth.LIBRARY
        assert runner.submit([later]).result()[0].passed

        runner.warmings.clear()  # as in a later call
        first_run(runner, trial_of(opened, "test_it"), fork=True)
        assert warmth_of(opened, "test_it") == Warmth.LIBRARY


def test_what_a_test_imports_is_no_part_of_its_first_time(project: Project) -> None:
    source = """
        import pytest
        def test_it():
            with pytest.warns(UserWarning) as seen:
                import slow
            assert seen[0].filename == __file__
    """
    slow = "import time, warnings\ntime.sleep(0.3)\nwarnings.warn('', stacklevel=2)"
    project.write({"test_it.py": source, "slow.py": slow})
    with bench(project) as opened:
        forked = first_run(opened.runner, trial_of(opened, "test_it"), fork=True)
    with bench(project, fork=False) as opened:
        fresh = first_run(opened.runner, trial_of(opened, "test_it"), fork=False)
    assert forked.passed and fresh.passed
    assert min(forked.lazy_import_seconds, fresh.seconds) > 0.25
    assert forked.seconds < forked.lazy_import_seconds


def test_a_fresh_run_leaves_the_imported_packages_warm(project: Project) -> None:
    source = """
        import os
        def test_it(): assert float(os.environ["PYTHONHASHSEED"]) > 0
    """
    with bench(project.write({"test_it.py": source})) as opened:
        runner = opened.runner
        first_run(runner, trial_of(opened, "test_it"), fork=True)
        fresh = replace(trial_of(opened, "test_it"), mode="committed")
        trials = [trial_of(opened, "test_it", 1), fresh, trial_of(opened, "test_it", 2)]
        before, _, after = runner.submit(trials).result()
    assert before.checks[0].value == after.checks[0].value


def test_the_order_of_a_set_makes_runs_fresh(project: Project) -> None:
    source = "def test_it(): assert next(iter({'north', 'south'})) == 'north'"
    with bench(project.write({"test_it.py": source})) as opened:
        assert opened.warm("test_it").warmth == Warmth.FRESH
        assert any("hash seed" in line for line in opened.said)


@pytest.mark.parametrize("fork", [True, False])
@pytest.mark.parametrize(
    ("noise", "further_check", "counts"),
    [
        ("hash('noise')", "", True),
        ("7", "", False),
        ("len({'a', 'b'})", "assert 0.5 < 1", False),
    ],
)
def test_hash_seeds_count_as_draws_if_no_assertion_shows_a_value(
    project: Project, noise: str, further_check: str, counts: bool, fork: bool
) -> None:
    test = f"""
        import library
        def test_it():
            assert library.converges()
            {further_check}
    """
    library = f"def converges(): return {noise} != 0"
    with bench(project.write({"test_it.py": test, "library.py": library})) as opened:
        first = first_run(opened.runner, trial_of(opened, "test_it"), fork)
        (later,) = opened.runner.submit([trial_of(opened, "test_it", 1)]).result()
        is_fresh = warmth_of(opened, "test_it") == Warmth.FRESH
    assert first.drawn == later.drawn == counts
    assert is_fresh == (counts or not fork)


def test_a_warm_process_is_replaced_by_one_with_a_new_hash_seed(
    project: Project, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(hash_seeds, "_RUNS_PER_SEED", 3)
    source = """
        import os
        def test_it(): assert float(os.environ["PYTHONHASHSEED"]) > 0
    """
    with bench(project.write({"test_it.py": source})) as opened:
        first_run(opened.runner, trial_of(opened, "test_it"), fork=True)
        trials = [trial_of(opened, "test_it", seed) for seed in range(1, 6)]
        seen = [run.checks[0].value for run in opened.runner.submit(trials).result()]
    assert seen == [seen[0]] * 3 + [seen[3]] * 2
    assert seen[0] != seen[3]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("names = {'a', 'b'}", True),
        ("names = {x for x in y}", True),
        ("groups = defaultdict(set)", True),
        ("seed = hash(name)", True),
        ("both = a.keys() & b", True),
        ("sizes = {'a': 1}; rest = n - len(sizes.keys())", False),
        ("ax.set_title('hash')", False),
    ],
)
def test_which_code_may_depend_on_the_hash_seed(source: str, expected: bool) -> None:
    assert hash_seeds.uses_hashes(source.encode()) == expected


def test_a_skipped_first_case_leaves_the_others_their_warm_start(project):
    test = """
        import pytest

        @pytest.mark.parametrize("supported", [False, True])
        def test_one(supported):
            if not supported:
                pytest.skip("not supported")
    """
    project.commit({"test_a.py": test})
    for order in ([True], [False, True]):  # the second call has the first one's store
        with bench(project) as opened:
            for supported in order:
                opened.baseline(f"test_one[{supported}]")
            warming = opened.runner.warmings["test_a.py::test_one"]
            assert warming.warmth == Warmth.COLLECTED


def test_the_tests_of_a_file_share_their_imports(project: Project) -> None:
    source = """
        def test_one(): pass
        def test_other(): import slow
    """
    project.write({"test_it.py": source, "slow.py": "import time; time.sleep(0.1)"})
    with bench(project) as opened:
        for name in opened.cases:
            first_run(opened.runner, trial_of(opened, name), fork=True)
        one, other = opened.runner.warmings.values()
    assert one.library == other.library == ("slow",)


def test_only_runs_with_varied_seeds_repeat_the_draws_of_an_import(project):
    source = "import random\nX = random.Random(0).random()\ndef test_it(): assert X < 1"
    with bench(project.write({"test_it.py": source})) as opened:
        opened.warm("test_it")
        assert opened.warmth_of_run("test_it") == Warmth.LIBRARY
        assert opened.warmth_of_run("test_it", as_committed=True) == Warmth.COLLECTED


@pytest.mark.parametrize(
    ("at_fork", "warmth"), [("stop", Warmth.COLLECTED), ("list", Warmth.LIBRARY)]
)
def test_a_thread_that_ends_at_a_fork_is_harmless(project, at_fork, warmth):
    source = f"""
        import os, threading, time
        stopped = threading.Event()
        pool = threading.Thread(target=stopped.wait, daemon=True)
        pool.start()
        def stop(): stopped.set(), pool.join(), time.sleep(0.1)
        os.register_at_fork(before={at_fork})
        def test_it(): pass
    """
    with bench(project.write({"test_it.py": source})) as opened:
        assert opened.warm("test_it").warmth == warmth


def test_installed_code_without_bytecode_is_compiled_once(
    project, tmp_path_factory, monkeypatch
):
    installed = tmp_path_factory.mktemp("installed")
    (installed / "outside.py").write_text("")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    source = f"""
        import sys
        def test_it():
            compiled = []
            sys.addaudithook(lambda event, a: event == "compile" and compiled.append(1))
            sys.path.append({str(installed)!r})
            import outside
            assert not compiled
    """
    with bench(project.write({"test_it.py": source})) as opened:
        runs = opened.run("test_it", seeds=(0, 1))
    assert [run.passed for run in runs] == [False, True]
    assert [file.name for file in installed.iterdir()] == ["outside.py"]


@pytest.mark.parametrize(
    ("check", "passed", "runs"),
    [("assert False", [False] * 4, 5), ("assert len(SEEN) == 1", [True] * 4, 7)],
)
def test_cases_that_fail_alike_are_run_alone_only_if_one_then_passes(
    project, check, passed, runs
):
    source = f"""
        import pytest
        SEEN = []
        @pytest.mark.parametrize("n", range(4))
        def test_it(n):
            SEEN.append(n)
            {check}
    """
    with bench(project.write({"test_it.py": source})) as opened:
        outcomes = opened.runner.submit(list(map(opened.trial, opened.cases))).result()
        assert [run.passed for run in outcomes] == passed
        assert opened.runner.runs.total() == runs


def test_code_that_a_child_compiles_without_asserts_is_not_reused(
    project, tmp_path_factory, monkeypatch
):
    installed = tmp_path_factory.mktemp("installed")
    (installed / "outside.py").write_text("assert False")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    source = f"""
        import subprocess, sys
        def status(*flags):
            command = [sys.executable, *flags, "-c", "import outside"]
            return subprocess.run(command, cwd={str(installed)!r}).returncode
        def test_it(): assert (status("-O"), status()) == (0, 1)
    """
    with bench(project.write({"test_it.py": source})) as opened:
        assert opened.run("test_it")[0].passed


@pytest.mark.parametrize(("target", "warmth"), [("test_it.py", 2), (".", 0)])
def test_a_first_run_starts_with_what_a_few_files_were_seen_to_import(
    project, target, warmth
):
    with bench(project.write({"test_it.py": "def test_it(): pass"})) as opened:
        collect(opened.runner, [target])
        execute, used = opened.runner.execute, []
        opened.runner.execute = lambda *a: used.extend(execute(*a)) or used
        assert opened.baseline("test_it").look.passed
    assert [done.warmth for done in used] == [warmth]


def test_another_file_starts_with_the_packages_of_the_first(project):
    project.write({"one.py": "", "other.py": ""})
    for name in ("one", "other"):
        source = f"import decimal, {name}\ndef test_{name}(): pass"
        project.write({f"test_{name}.py": source})
    with bench(project) as opened:
        runner = opened.runner
        execute, used = runner.execute, []
        runner.execute = lambda *a: used.extend(execute(*a)) or used[-1:]
        for name in ("test_one", "test_other"):
            assert first_run(runner, trial_of(opened, name), fork=True).passed
        assert [done.warmth for done in used] == [Warmth.FRESH, Warmth.PACKAGES]
        assert [each.library for each in runner.warmings.values()] == [
            ("one",),
            ("other",),
        ]
