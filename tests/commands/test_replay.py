"""The command that a refusal prints shows its witness again."""

import shlex

import pytest
from harness import DESCENT, DESCENT_TEST, LENIENT, InProcess

LATE_BRANCH = """
    import time

    def descend(steps):
        time.sleep(steps * 1e-4)
        if steps > 1400:
            return 0.5 / steps
        return 1 / steps
"""


@pytest.fixture
def project(tmp_path):
    return InProcess.create(tmp_path / "project")


def refused(project, library, source):
    """The test's result, and the arguments of the command that it prints."""
    project.commit({"descent.py": library, "test_it.py": source})
    (test,) = project.json("tune", "test_it.py", "--goal", "fast", *LENIENT)["tests"]
    command = test["replays"][0]["command"]
    assert command in project.flakyfix("report").stdout
    return test, shlex.split(command)[1:]


def test_a_setting_that_fails_is_seen_to_fail(project):
    test, command = refused(project, DESCENT, DESCENT_TEST.replace("0.02", "0.0007"))
    assert test["reason"] == "no-safe-saving"
    shown = project.json(*command)
    assert (shown["command"], shown["test"]) == ("replay", test["id"])
    assert shown["original"] == "passed" and shown["changed"].startswith("failed")
    assert "-    assert descend(steps=1500)" in shown["diff"]
    assert shown["claim"] in test["message"]

    done = project.write({"descent.py": DESCENT + "    # new\n"}).flakyfix(*command)
    assert (done.returncode, "source-changed" in done.stderr) == (2, True)


def test_a_lost_branch_is_named_again(project):
    test, command = refused(project, LATE_BRANCH, DESCENT_TEST)
    assert test["reason"] == "branch-lost"
    assert ", it would save about" in test["message"]
    done = project.flakyfix(*command)
    assert done.returncode == 0, done.stderr
    assert "differs      descent.py:6 no longer runs." in done.stdout


def test_a_rejection_by_verify_is_shown_again(project):
    project.commit({"descent.py": DESCENT, "test_it.py": DESCENT_TEST})
    project.write({"test_it.py": DESCENT_TEST.replace("1500", "10")})
    (test,) = project.json("verify", *LENIENT, status=1)["tests"]
    shown = project.json(*shlex.split(test["replays"][0]["command"])[1:])
    assert shown["original"] == "passed" and shown["changed"].startswith("failed")
    assert "+    assert descend(steps=10)" in shown["diff"]


def test_an_unknown_name_is_a_clear_error(project):
    project.commit({"descent.py": DESCENT, "test_it.py": DESCENT_TEST})
    done = project.flakyfix("replay", "0123abcd", "--python", project.python)
    assert (done.returncode, done.stdout) == (2, "")
    assert "no-such-witness: There is no witness named '0123abcd'" in done.stderr
