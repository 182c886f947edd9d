"""What the first run of a test shows, on real workers."""

from harness import bench

from flakyfix.core.subject import Request
from flakyfix.core.trials import Seeding
from flakyfix.pipeline.discovering import Discovery, discover


def first_run(opened, name):
    request = Request(None, "baseline", 0)
    trial = opened.subjects.trial(opened.cases[name], Seeding(), request)
    return opened.runs.first_run(trial)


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
