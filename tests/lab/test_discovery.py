"""What the first run of a test shows, on real workers."""

from harness import bench

from flakyfix.lab.discovery import Discovery, discover
from flakyfix.lab.project import diff_of
from flakyfix.run.reach import observe_reach


def first_run(opened, name):
    return opened.lab.runs.first_runs([opened.trial(name)])[0]


def discovered(opened, name):
    return discover(opened.workspace, opened.scan(), opened.cases[name])


def test_the_profile_costs_no_run_and_outlasts_the_call(project):
    library = """
        import time
        time.sleep(0.2)
        def fit(): forward(); backward()
        def forward(): time.sleep(0.1)
        def backward(): time.sleep(0.4)
    """
    source = """
        import threading, time
        import model
        time.sleep(0.05)
        def test_it():
            assert threading.active_count() == 1
            model.fit()
    """
    project.write({"model.py": library, "test_it.py": source})
    with bench(project) as opened:
        assert discovered(opened, "test_it") == Discovery()
        assert first_run(opened, "test_it").passed
        profile = discovered(opened, "test_it").profile
        assert opened.runner.runs.total() == 1

    names = [call.name for call in profile.calls]
    assert names[:2] == ["model.fit", "model.backward"]
    assert profile.calls[0].where == "test_it.py:6"
    assert profile.lines["test_it.py:6"] > profile.lines["test_it.py:3"]
    # The import of the library is not the test's time.
    assert profile.lines.get("test_it.py:2", 0) < profile.lines["test_it.py:3"]
    with bench(project) as opened:
        assert discovered(opened, "test_it").profile == profile


def test_what_is_found_can_be_run_observed_and_patched(project):
    library = """
        import random, time
        def load(): return list(range(500)), list(range(500))
        def fit(X, y, seed=None, steps=1000):
            time.sleep(2e-7 * steps * len(X))
            return random.Random(seed).random() + steps + len(X) + len(y)
    """
    source = """
        import pytest
        import model

        @pytest.mark.parametrize("runs", [True, False])
        def test_it(runs):
            if runs:
                X, y = model.load()
                assert model.fit(X, y, seed=1) < 3000
    """
    with bench(project.commit({"model.py": library, "test_it.py": source})) as opened:
        name = "test_it[True]"
        first = first_run(opened, name)
        # The hooks of the first run change neither its seeds nor its assertions.
        (plain,) = opened.runner.submit([opened.trial(name)], anew=True).result()
        assert plain.checks == first.checks
        assert (plain.fingerprint, plain.reached) == (first.fingerprint, first.reached)

        steps, rows = discovered(opened, name).knobs
        values = {steps: 100, rows: 50}
        (cut,) = opened.run(name, values=values)
        assert [int(check.value) for check in cut.checks] == [200]
        assert cut.reached.keys() == first.reached.keys()
        for knob in values:
            cases = list(opened.cases.values())
            seen = observe_reach(opened.runner, [knob], cases, (), 60)
            assert seen.cases == (opened.cases[name],)
        diff = diff_of(opened.workspace.snapshot, values).decode()
    assert [line for line in diff.splitlines() if line.startswith("+ ")] == [
        "+        X, y = X[:50], y[:50]",
        "+        assert model.fit(X, y, seed=1, steps=100) < 3000",
    ]
