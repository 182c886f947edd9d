"""`tune` and `measure`, end to end."""

import codecs
import json
import textwrap

import pytest
from harness import (
    BRIEF,
    DESCENT,
    DESCENT_TEST,
    LENIENT,
    NOISY,
    NOISY_TEST,
    InProcess,
    state_of,
)


@pytest.fixture
def project(tmp_path):
    return InProcess.create(tmp_path / "project")


def test_a_slow_test_gets_a_patch_that_verify_accepts(project):
    project.commit(
        {"noisy.py": NOISY, "test_mean.py": NOISY_TEST, "notes.txt": "a"}
    ).write({"notes.txt": "staged"})
    project.git("add", "notes.txt")
    before = state_of(project.write({"notes.txt": "unstaged"}))
    arguments = ["test_mean.py", "--max-flake", "0.1", "--min-saving", "0.01"]
    arguments += ["--jobs", "8"]
    report = project.json("tune", *arguments)
    # Runs that start early on the many jobs serve the later stages.
    assert report["cost"]["runs"]["baseline"] < 2 * 8
    (test,) = report["tests"]
    (change,) = test["changes"]
    assert (report["schema"], report["patch"], test["verdict"], test["reason"]) == (
        1,
        "flakyfix.patch",
        "faster",
        None,
    )
    assert (change["path"], change["line"], change["name"], change["old"]) == (
        "test_mean.py",
        4,
        "samples",
        12000,
    )
    assert (
        200 <= change["new"] <= 4000
        and test["flake_bound"] <= 0.1
        and test["runs"] >= 31
    )
    assert state_of(project) == before

    again = project.json("tune", *arguments)
    assert again["tests"][0]["changes"] == test["changes"]
    assert (
        sum(again["cost"]["runs"].values())
        == report["cost"]["reused_runs"]
        == 0
        < again["cost"]["reused_runs"]
    )
    assert project.json("report")["tests"] == again["tests"]
    assert (
        project.json("verify", "flakyfix.patch", "--max-flake", "0.1")["tests"][0][
            "verdict"
        ]
        == "accepted"
    )
    project.git("apply", "flakyfix.patch")
    assert f"samples={change['new']:_}" in (project.root / "test_mean.py").read_text()
    assert (
        project.flakyfix("clean").returncode == 0
        and not (project.root / ".flakyfix").exists()
    )


def test_the_patch_changes_only_the_literals(project):
    body = "from descent import descend\n# café\n\ndef test_descent():\n"
    body += "\tassert 'é' and descend(steps=1_500) < 0.02"
    files = {
        "mes tests/test_crlf é.py": codecs.BOM_UTF8
        + body.replace("\n", "\r\n").encode(),
        "mes tests/test_latin.py": f"# coding: latin-1\n{body}\n".encode("latin-1"),
    }
    project.commit({**files, "descent.py": DESCENT, ".gitattributes": "*.py -diff"})
    for key, value in {
        "diff.noprefix": "true",
        "diff.external": "false",
        "color.ui": "always",
        "diff.context": "0",
        "core.autocrlf": "input",
    }.items():
        project.git("config", key, value)
    report = project.json("tune", "mes tests", *BRIEF, env={"GIT_DIFF_OPTS": "-u0"})
    project.git("apply", "flakyfix.patch")
    for test, (path, old) in zip(report["tests"], files.items(), strict=True):
        assert (test["verdict"], test["random"], test["flake_bound"]) == (
            "faster",
            False,
            None,
        )
        assert (project.root / path).read_bytes() == old.replace(
            b"1_500", f"{test['changes'][0]['new']:_}".encode()
        )


# With no library code and few values to try, a tuning takes few runs.
FEW_RUNS = """
    import math, time

    def test_descent():
        steps = 1500  # flakyfix: tune 400..1500
        time.sleep(steps * 1e-4)
        assert abs(math.exp(1 / steps) - 1) < 0.02
"""


def test_without_forking_from_a_windows_path_and_applied(project):
    project.commit({"tests/test_it.py": FEW_RUNS})
    done = project.flakyfix(
        "tune", "tests\\test_it.py::test_descent", "--no-fork", "--apply", *BRIEF
    )
    assert (done.returncode, "applied to your checkout" in done.stdout) == (0, True), (
        done.stderr
    )
    assert "steps = 1500" not in (project.root / "tests/test_it.py").read_text()


def test_apply_refuses_if_the_lines_changed_meanwhile(project):
    file = project.root / "test_it.py"
    meddling = f"import pathlib\nfile = pathlib.Path({str(file)!r})\n"
    meddling += "file.write_text('# edited meanwhile')\n"
    project.commit({"test_it.py": FEW_RUNS, "conftest.py": meddling})
    done = project.flakyfix("tune", "test_it.py", "--apply", *BRIEF)
    assert (done.returncode, "source-changed" in done.stderr) == (2, True)
    assert (
        file.read_text() == "# edited meanwhile"
        and (project.root / "flakyfix.patch").exists()
    )


def test_a_shorter_loop_around_an_assertion_is_left_to_the_user(project):
    source = """
        import random, time

        def test_it():
            for _ in range(1000):
                time.sleep(1e-4)
                assert random.random() != 2
    """
    (test,) = project.commit({"test_it.py": source}).json(
        "tune", "test_it.py", *LENIENT
    )["tests"]
    assert (test["reason"], test["changes"]) == ("needs-answer", [])
    assert "The loop at test_it.py:4 checks a fresh input" in test["message"]
    assert test["draft"]["changes"][0]["new"] < 1000 and not test["draft"]["finish"]
    summary = project.flakyfix("report").stdout
    assert (
        summary.count("The loop at") == 1 and "next: To keep the old number" in summary
    )


def test_a_sibling_in_the_way_narrows_the_edit(project):
    source = """
        from descent import descend

        def check(tolerance, steps=1500):
            assert descend(steps) < tolerance

        def test_rough():
            check(0.02)

        def test_precise():
            check(0.0009)
    """
    project.commit({"descent.py": DESCENT, "test_it.py": source})
    (test,) = project.json("tune", "test_it.py::test_rough", *BRIEF)["tests"]
    project.git("apply", "flakyfix.patch")
    expected = (
        textwrap.dedent(source)
        .lstrip()
        .replace("check(0.02)", f"check(0.02, steps={test['changes'][0]['new']})")
    )
    assert (project.root / "test_it.py").read_text() == expected
    assert test["changes"][0]["narrowed"]


def test_a_shared_number_is_tuned_once_for_all_its_tests(project):
    source = """
        from descent import descend

        STEPS = 1500

        def test_rough():
            assert descend(STEPS) < 0.02

        def test_precise():
            assert descend(STEPS) < 0.008
    """
    project.commit({"descent.py": DESCENT, "test_it.py": source})
    report = project.json("tune", "test_it.py", *LENIENT)
    first, other = sorted(report["tests"], key=lambda test: not test["candidates"])
    assert first["changes"] == other["changes"] and not other["candidates"]
    assert (first["verdict"], other["verdict"]) == ("faster", "faster")
    assert f"It shares a knob with {first['id']}" in " ".join(other["notes"])
    (change,) = first["changes"]
    assert 1.5 / 0.008 <= change["new"] <= 500
    project.git("apply", "flakyfix.patch")
    assert project.git("diff", "--numstat").split() == ["1", "1", "test_it.py"]


def test_a_sibling_that_needs_the_lesser_count_leaves_the_main_saving(project):
    library = """
        import time

        def swarm(steps, particles):
            time.sleep(steps * (10 + particles) * 5e-6)
            return [1 / steps] * particles
    """
    source = """
        from swarm import swarm

        STEPS = 1000
        PARTICLES = 20

        def errors():
            return swarm(STEPS, PARTICLES)

        def test_runs():
            assert errors()[0] < 0.01

        def test_has_neighbours():
            assert errors()[17] > 0
    """
    project.commit({"swarm.py": library, "test_it.py": source})
    (test,) = project.json("tune", "test_it.py::test_runs", *BRIEF)["tests"]
    assert any("Turned down" in n and "PARTICLES" in n for n in test["notes"])
    assert [(change["name"], change["new"] <= 400) for change in test["changes"]] == [
        ("STEPS", True)
    ]


def test_a_sibling_that_was_flaky_already_is_named_as_such(project):
    source = """
        import random
        from descent import descend

        STEPS = 1500

        def error():
            return descend(STEPS)

        def test_sound():
            assert error() < 0.02

        def test_shaky():
            assert error() < 0.02 and random.random() < 0.5
    """
    project.commit({"descent.py": DESCENT, "test_it.py": source})
    (test,) = project.json("tune", "test_it.py::test_sound", *LENIENT)["tests"]
    assert test["reason"] == "sibling" and "test_it.py::test_shaky: " in test["message"]
    assert "and so does the original" in test["message"]


def test_a_parametrize_value_and_the_cases_that_share_it(project):
    source = """
        import pytest
        from descent import descend

        @pytest.mark.parametrize("tolerance", [0.02, 0.005])
        @pytest.mark.parametrize("steps", [1500, 900])
        def test_it(steps, tolerance):
            assert descend(steps) < tolerance
    """
    project.commit({"descent.py": DESCENT, "test_it.py": source})
    (test,) = project.json("tune", "test_it.py::test_it[1500-0.02]", *LENIENT)["tests"]
    assert {count["test"] for count in test["confirmations"]} == {
        f"test_it.py::test_it[1500-{t}]" for t in (0.02, 0.005)
    }
    assert 300 <= test["changes"][0]["new"] < 1500


@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ('"name, samples", [("a", 9000), ("b", 9000)]', "samples"),
        ('"name, samples", [("a", None), ("b", None)]', '{"a": 9000, "b": 9000}[name]'),
    ],
)
def test_each_case_of_a_table_gets_faster(project, rows, count):
    source = f"""
        import pytest
        from noisy import mean

        @pytest.mark.parametrize({rows})
        def test_it(name, samples):
            assert abs(mean(samples={count}) - 1) < 0.3
    """
    project.commit({"noisy.py": NOISY, "test_it.py": source})
    report = project.json("tune", "test_it.py", *BRIEF)
    assert [test["speedup"] > 3 for test in report["tests"]] == [True, True]
    project.git("apply", "flakyfix.patch")
    assert "9000" not in (project.root / "test_it.py").read_text()


def test_rate_and_steps_move_together(project):
    library = """
        import random, time

        def fit(learning_rate, steps):
            time.sleep(steps * 1e-5)
            return (1 - learning_rate) ** steps * random.uniform(0.9, 1)
    """
    test = "from fit import fit\ndef test_it():\n"
    test += "    assert abs(fit(learning_rate=2e-4, steps=20_000)) < 0.03\n"
    (result,) = project.commit({"fit.py": library, "test_it.py": test}).json(
        "tune", *BRIEF
    )["tests"]
    new = {change["name"]: change["new"] for change in result["changes"]}
    assert new["steps"] <= 4000 and new["learning_rate"] >= 1e-3


def test_cures(project):
    hopeless = (
        "\n    def test_hopeless():\n        assert abs(mean(samples=50) - 1) < 0.005\n"
    )
    project.commit(
        {"noisy.py": NOISY, "test_it.py": NOISY_TEST.replace("12_000", "30") + hopeless}
    )
    cured, uncured = project.json("tune", "test_it.py", "--max-flake", "0.1")["tests"]
    assert (cured["verdict"], 60 <= cured["changes"][0]["new"] <= 600) == (
        "stabilised",
        True,
    )
    assert (uncured["reason"], uncured["changes"]) == ("always-fails", [])
    assert uncured["assertions"][0]["before"]["used"] > 1
    assert "--goal stable" in uncured["remedy"]


def test_no_change_and_why(project):
    source = """
        import time, pytest
        def test_broken():
            n_steps = 100
            [0] * (n_steps / 3)
        def test_no_knobs(): pass
        def test_skipped():
            n_steps = 100
            pytest.skip(f"no GPU for {n_steps}")
        def test_fixed_cost():
            n_steps = 100
            time.sleep(0.15)
            assert sum(range(n_steps))
    """
    stale = "# flakyfix wrote this patch. Apply it from the repository root with "
    project.commit({"test_it.py": source})
    project.write({"flakyfix.patch": stale + "`git apply`.\n"})
    names = ["test_broken", "test_no_knobs", "test_skipped", "test_fixed_cost"]
    done = project.flakyfix(
        "tune", *(f"test_it.py::{name}" for name in names), "--json"
    )
    tests = json.loads(done.stdout)["tests"]
    assert [test["reason"] for test in tests[:3]] == [
        "always-fails",
        "no-knobs",
        "skipped",
    ]
    assert tests[3]["reason"] in ("no-effect", "no-safe-saving", "not-worth-it")
    assert "TypeError: can't multiply sequence" in tests[0]["message"] and all(
        test["remedy"] for test in tests
    )
    assert (
        "Traceback" not in done.stderr
        and not (project.root / "flakyfix.patch").exists()
    )


def test_a_large_family_without_numbers_is_only_sampled(project, tmp_path):
    source = f"""
        import random, time, pytest
        @pytest.mark.parametrize("name", "abcdefghij")
        @pytest.mark.parametrize("other", "abcdefghij")
        def test_it(name, other):
            print(random.random(), file=open({str(tmp_path / "log")!r}, "a"))
            time.sleep(0.01)
        def test_another(): pass
    """
    names = ["test_it.py::test_it", "--durations", ".test_durations"]
    ids = [f"test_it.py::test_it[{a}-{b}]" for a in "abcdefghij" for b in "abcdefghij"]
    times = json.dumps(dict.fromkeys(ids, 0.01))
    project.commit({"test_it.py": source, ".test_durations": times})
    tests = project.json("tune", *names)["tests"]
    assert [test["reason"] for test in tests] == ["no-knobs"] * 100
    assert len((tmp_path / "log").read_text().split()) < 30


def test_tests_that_are_known_to_be_far_too_slow_are_not_run(project):
    source = "def test_long():\n    steps = 1000\n    raise SystemExit(steps)\n"
    seconds = {"test_it.py::test_long": 3000, "test_it.py::test_longer": 9000}
    project.commit(
        {
            "test_it.py": source + source.replace("long", "longer"),
            "times.json": json.dumps(seconds),
        }
    )
    report = project.json("tune", "--durations", "times.json", "--total-budget", "10m")
    assert [(test["id"], test["seconds"]) for test in report["tests"]] == list(
        seconds.items()
    )
    assert all(
        test["reason"] == "budget" and "--total-budget" in test["message"]
        for test in report["tests"]
    )
    assert sum(report["cost"]["runs"].values()) == 0


def test_seeds_behind_hard_coded_values_are_held(project):
    source = """
        import random

        def test_it():
            stored = random.Random(1).random()
            noise = random.Random(2).random()
            assert abs(stored - 0.13436424411240122) < 1e-9 and noise < 2
    """
    project.commit({"test_it.py": source})
    (test,) = project.json("measure", "test_it.py", "--runs", "8")["tests"]
    assert (test["failures"], test["random"]) == (0, True)
    assert test["notes"][0].startswith("The seeds set at test_it.py:4 are held")


def test_a_nan_is_counted_apart(project):
    source = """
        import random

        def test_it():
            assert random.choice([0.01, float("nan")]) < 0.1
    """
    project.commit({"test_it.py": source})
    (test,) = project.json("measure", "test_it.py", "--runs", "12")["tests"]
    spread = test["assertions"][0]["before"]
    assert spread["nans"] == test["failures"] > 0 and set(spread["values"]) == {0.01}


def test_changed_and_durations_choose_the_tests(project):
    source = "def test_it():\n    n_steps = 100\n    assert sum(range(n_steps))\n"
    tests = {f"test_{name}.py": source for name in "abc"}
    project.commit(tests).write(
        {"test_b.py": tests["test_b.py"].replace("assert", "assert 1 and")}
    )
    assert [t["id"] for t in project.json("tune", "--changed", "HEAD")["tests"]] == [
        "test_b.py::test_it"
    ]
    project.write(
        {
            ".test_durations": json.dumps(
                {"test_a.py::test_it": 0.1, "test_c.py::test_it": 0.3}
            )
        }
    )
    report = project.json("tune", "--slowest", "1", "--durations", ".test_durations")
    assert [test["id"] for test in report["tests"]] == ["test_c.py::test_it"]


def test_measure(tmp_path):
    project = InProcess.create(tmp_path, "monte_carlo")
    report = project.json(
        "measure",
        "tests/test_integrate.py::test_flaky",
        "--runs",
        "40",
        "--html",
        "page.html",
    )
    (test,) = report["tests"]
    assert (test["runs"], len(test["replays"])) == (40, test["failures"])
    assert (
        0
        < test["flake_interval"][0]
        < test["failures"] / 40
        < test["flake_bound"]
        < 0.5
    )
    assert (
        len(test["assertions"][0]["before"]["values"]) == 40
        and "<img" in (tmp_path / "page.html").read_text()
    )


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["test_it.py::test_decent"], "Did you mean test_it.py::test_descent?"),
        (["tset_it.py"], "Did you mean test_it.py?"),
        (["test_it.py", "-o", "descent.py"], "git tracks it"),
        (["test_it.py", "--budget", "soon"], "such as 90s"),
        (["test_it.py", "--", "--no-such-flag"], "unrecognized arguments"),
        (["test_bad.py"], "No module named 'missing'"),
    ],
)
def test_bad_usage(project, arguments, said):
    before = state_of(
        project.commit(
            {
                "descent.py": DESCENT,
                "test_it.py": DESCENT_TEST,
                "test_bad.py": "import missing",
            }
        )
    )
    done = project.flakyfix("tune", *arguments)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert state_of(project) == before


def test_the_budget_also_ends_a_stream_of_quick_runs(project):
    project.commit(
        {"test_it.py": "import random\ndef test_it(): assert random.random() < 2"}
    )
    (test,) = project.json(
        "measure", "test_it.py", "--runs", "1000000", "--budget", "2s"
    )["tests"]
    assert test["runs"] < 1_000_000 and "budget" in str(test["notes"]) + str(
        test["reason"]
    )
