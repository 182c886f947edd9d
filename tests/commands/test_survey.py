"""`survey`, and the ranking that `tune` shares with it."""

import json
import shlex
import textwrap
from collections import Counter

import pytest
from harness import InProcess

from flakyfix.core.profiles import TimedCall
from flakyfix.core.surveys import Prospect, Survey, SurveyedKnob, SurveyedTest
from flakyfix.report import survey as views

LIBRARY = """
    import os
    import pathlib
    import time

    def descend(steps):
        time.sleep(steps * 1e-4)
        return 1 / steps

    def load(steps):
        time.sleep(0.3)
        return 1 / steps

    def compile_and_descend(steps):
        cache = os.environ.get("JAX_COMPILATION_CACHE_DIR")
        if cache and pathlib.Path(cache).exists():
            return 1 / steps
        if cache:
            pathlib.Path(cache).mkdir()
        return load(steps)
"""
TESTS = """
    import library

    def test_fixed_cost():
        assert library.load(steps=2000) < 0.1

    def test_compiles():
        assert library.compile_and_descend(steps=2000) < 0.1

    def test_at_limit():
        assert library.descend(steps=2500) < 1 / 2000

    def test_roomy():
        assert library.descend(steps=2000) < 0.02

    def test_checks_little():
        assert library.descend(steps=1500) > 0

    def test_quick():
        assert library.descend(steps=10) < 1
"""


def test_a_survey_tells_tests_apart_and_tune_follows_it(tmp_path):
    project = InProcess.create(tmp_path)
    project.commit({"library.py": LIBRARY, "test_it.py": TESTS})
    outputs = ["--html", "page.html", "--write-durations", ".test_durations"]
    survey = project.json("survey", *outputs)
    tests = {test["id"].partition("::test_")[2]: test for test in survey["tests"]}
    assert {name: test["finding"] for name, test in tests.items()} == {
        "roomy": "roomy",
        "checks_little": "checks-little",
        "fixed_cost": "fixed-cost",
        "compiles": "fixed-cost",
        "at_limit": "at-limit",
        "quick": "not-probed",
    }
    assert survey["cost"]["runs"]["baseline"] < 2 * len(tests)  # the looks time them
    roomy = tests["roomy"]
    assert set(list(tests)[:2]) == {"roomy", "checks_little"}
    assert roomy["seconds"] / 2 < roomy["expected_saving"] < roomy["seconds"]
    assert 0 < roomy["draft_seconds"] <= roomy["cost_seconds"]
    assert [knob["value"] for knob in roomy["knobs"]] == [2000]
    assert tests["at_limit"]["detail"].startswith("With steps=")
    assert tests["fixed_cost"]["calls"][0]["name"] == "library.load"
    assert tests["fixed_cost"]["expected_saving"] == 0
    assert tests["quick"]["expected_saving"] is None
    assert "test_roomy" in (tmp_path / "page.html").read_text()
    times = json.loads((tmp_path / ".test_durations").read_text())
    assert times["test_it.py::test_roomy"] == pytest.approx(roomy["seconds"], abs=0.001)

    again = project.json("survey", *outputs)
    # With time to spare, it may try a mild cut of test_at_limit that it passed over.
    assert sum(again["cost"]["runs"].values()) <= 1 and again["cost"]["reused_runs"] > 9
    assert shlex.split(survey["next_command"])[:3] == ["flakyfix", "tune", "--quick"]
    # Nothing can save this much, so each test ends after its stored first runs.
    tuned = project.json("tune", "--min-saving", "9", "--goal", "fast")
    assert {test["id"] for test in tuned["tests"][:2]} == {
        test["id"] for test in survey["tests"][:2]
    }
    assert tuned["cost"]["reused_runs"] >= 4
    limits = ["--quick", "--total-budget", "9m", "--min-saving", "9", "--goal", "fast"]
    of_file = project.json("tune", "test_it.py", *limits)
    assert [t["id"] for t in of_file["tests"][:5]] == [t["id"] for t in tuned["tests"]]


def test_the_slowest_are_listed_and_the_unknown_is_not_called_none():
    tests = [SurveyedTest(f"t{n}", 1, 1.0, Prospect.FIXED_COST, 0) for n in range(30)]
    tests.append(SurveyedTest("slowest", 1, 10.0))
    shown = views.text(Survey(tests=tests, seconds=40, unknown_seconds=10))
    assert shown.splitlines()[1].split() == ["10", "s", "unknown", "slowest"]
    assert "unknown for 1 test function, with 25% of the time" in shown
    assert "No saving is expected" not in shown


def test_the_timed_run_shows_a_fixed_cost_so_that_no_look_is_needed(tmp_path):
    compiler = """
        import time
        __name__ = "numba.core.dispatcher"
        def compile(steps):
            with open(LOG, "a") as log:
                log.write("ran")
            time.sleep(2)
    """.replace("LOG", repr(str(tmp_path / "log")))
    tests = """
        import compiler, time
        def test_compiles():
            compiler.compile(steps=2000)
        def test_other():
            steps = 2000
            time.sleep(steps * 5e-4)
        def test_third():
            steps = 2000
            time.sleep(steps * 5e-4)
    """
    project = InProcess.create(tmp_path / "project")
    project.commit({"compiler.py": compiler, "test_it.py": tests})
    found = project.json("survey", "--total-budget", "5m", "--jobs", "1")["tests"]
    fixed = next(test for test in found if test["id"].endswith("compiles"))
    assert fixed["finding"] == "fixed-cost" and "compiling" in fixed["detail"]
    assert (tmp_path / "log").read_text() == "ran"


def test_a_third_of_many_slow_cases_stands_for_all(tmp_path):
    source = f"""
        import time
        def work(name, steps=2000):
            print(name, file=open({str(tmp_path / "log")!r}, "a"))
            time.sleep(steps * 1.5e-4)
    """
    source = textwrap.dedent(source)
    source += "".join(f"def test_{name}(): work({name!r})\n" for name in "abcdefghi")
    times = {f"test_it.py::test_{name}": 0.3 for name in "abcdefghi"}
    project = InProcess.create(tmp_path / "project")
    project.commit({"test_it.py": source, ".test_durations": json.dumps(times)})
    found = project.json("survey", "--durations", ".test_durations")
    assert all(0.2 < test["expected_saving"] <= 0.3 for test in found["tests"])
    runs = Counter((tmp_path / "log").read_text().split())
    assert sum(count > 2 for count in runs.values()) == 3


def test_a_search_that_ran_out_after_a_rejection_says_so():
    knobs = [SurveyedKnob("test_it.py", 3, "steps", 100)]
    shown = views.text(Survey(tests=[SurveyedTest("t", 1, 1.0, knobs=knobs)]))
    assert "unknown: a deep cut was turned down" in shown


def test_a_test_that_hangs_does_not_keep_the_others_from_being_timed(tmp_path):
    source = "import time\ndef test_a(): time.sleep(600)\ndef test_b(): pass\n"
    project = InProcess.create(tmp_path).commit({"test_it.py": source})
    survey = project.json("survey", "--budget", "3s", "--jobs", "1")
    found = [(t["is_timed"], t["is_quick"]) for t in survey["tests"]]
    assert found == [(False, False), (True, True)]
    assert survey["unknown_seconds"] == 3 and survey["next_command"]


def test_a_name_stays_text():
    survey = Survey(tests=[SurveyedTest("<script>\x1b[2J", 1, 1.0)], seconds=1.0)
    assert "<script>" not in views.page(survey) and "\x1b" not in views.text(survey)


def junit(**results):
    cases = [
        f'<testcase classname="test_{name[0]}" name="test_it" time="{seconds}">'
        f"{child}</testcase>"
        for name, (seconds, child) in results.items()
    ]
    return f"<testsuites><testsuite>{''.join(cases)}</testsuite></testsuites>"


def test_flaky_tests_go_first_and_only_the_named_files_are_collected(tmp_path):
    source = "def test_it():\n    steps = 100\n    assert sum(range(steps))\n"
    files = {f"test_{name}.py": source for name in "abcd"}
    files["test_unnamed.py"] = f"open({str(tmp_path / 'collected')!r}, 'w')\n{source}"
    # `a` is slow, `b` fails in one run of two, `c` was rerun, and `d` always fails.
    failing = (1000, "<failure/>")
    files["1.xml"] = junit(
        a=(9000, ""), b=failing, c=(1000, ""), c2=(1000, ""), d=failing
    )
    files["2.xml"] = junit(a=(9000, ""), b=(1000, ""), c=(1000, ""), d=failing)
    project = InProcess.create(tmp_path / "project").commit(files)
    report = project.json("tune", "--goal", "stable", "--durations", "1.xml", "2.xml")
    assert [test["id"][:6] for test in report["tests"]][:2] == ["test_b", "test_c"]
    assert len(report["tests"]) == 4 and not (tmp_path / "collected").exists()
    report = project.json("tune", "--durations", "1.xml", "--durations", "2.xml")
    assert "2 flaky tests" in " ".join(report["notes"])


def test_a_function_that_is_called_from_several_lines_is_named_once():
    calls = [TimedCall("lib.solve", f"test_it.py:{line}", 0.3) for line in (4, 5, 6)]
    test = SurveyedTest("t", 1, 1.0, Prospect.FIXED_COST, 0, calls=calls)
    assert "time goes to lib.solve (90%)\n" in views.text(
        Survey(tests=[test], seconds=1)
    )


def test_a_number_that_may_not_be_tried_is_not_called_a_fixed_cost(tmp_path):
    source = """
        import library
        def test_it():
            count = round(1 / library.descend(steps=2000))
            assert count == 2000  # flakyfix: keep
    """
    project = InProcess.create(tmp_path)
    survey = project.commit({"library.py": LIBRARY, "test_it.py": source}).json(
        "survey", "--total-budget", "5m"
    )
    (test,) = survey["tests"]
    assert (test["finding"], test["reason"]) == ("not-probed", "repeated-number")
    assert "is repeated at test_it.py:" in test["detail"]
    assert "one name" in test["detail"]
    assert survey["next_command"].startswith("flakyfix tune test_it.py::test_it")
    shown = views.text(Survey(tests=[SurveyedTest("t", 1, 1.0, reason="skipped")]))
    assert "could not be tried (skipped)" in shown and "no time" not in shown
