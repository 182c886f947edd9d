"""Shards in two clones, and `merge`. Two real exports are made once, then varied."""

import copy
import json
import re
import shlex
import signal
import subprocess
from dataclasses import dataclass

import pytest
from harness import BRIEF, NOISY, InProcess
from processes import eventually

from flakyfix.core.binomial import upper_bound
from flakyfix.core.edits import Edit
from flakyfix.store import export_files
from flakyfix.store.confirmed import confirmed_values
from flakyfix.store.exports import setting_name

# A confirmation takes 10 runs, or 15 as a second attempt.
OPTIONS = BRIEF
# With no library code and few values to try, a tuning takes few runs.
TEST = """\
import random, time

def test_mean():
    steps = 12_000  # flakyfix: tune 3000..12000
    time.sleep(steps * 1e-5)
    assert abs(random.gauss(0, 1)) / steps < 0.002
"""
A, B = "test_a.py::test_mean", "test_b.py::test_mean"


@dataclass
class Job:
    """What two shards left, with a fresh clone to merge in."""

    origin: InProcess
    reports: list
    exports: list


def clone(origin, folder):
    origin.git("clone", "-q", ".", str(folder))
    return InProcess(folder.resolve())


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    origin = InProcess.create(folder / "origin")
    origin.commit({"noisy.py": NOISY, "test_a.py": TEST, "test_b.py": TEST})
    reports, exports = [], []
    for index in (1, 2):
        project = clone(origin, folder / f"clone{index}")
        shard = ("--shard", f"{index}/2", "--export", "out")
        reports.append(project.json("tune", *OPTIONS, *shard))
        file = project.root / "out" / f"shard-{index}-of-2.json"
        exports.append(json.loads(file.read_text()))
    return Job(origin, reports, exports)


@pytest.fixture
def project(job, tmp_path):
    return clone(job.origin, tmp_path / "project")


@pytest.fixture
def first(job):
    return copy.deepcopy(job.exports[0])


@pytest.fixture
def second(job):
    return copy.deepcopy(job.exports[1])


def saved(project, *exports):
    folders = []
    for number, export in enumerate(exports):
        folder = project.root.parent / f"export{number}"
        folder.mkdir(exist_ok=True)
        text = export if isinstance(export, str) else json.dumps(export)
        (folder / "shard-1-of-2.json").write_text(text)
        folders.append(str(folder))
    return folders


def merged(project, *exports):
    report = project.json("merge", *saved(project, *exports))
    return report, {test["id"]: test for test in report["tests"]}


def refusal(project, *exports):
    done = project.flakyfix("merge", *saved(project, *exports))
    assert done.returncode == 2, done.stderr
    assert not (project.root / "flakyfix.patch").exists()
    return done.stderr


def tally_of(export):
    return export["proposals"][0]["tallies"][0]


def rerun(export):
    """As a later call in an independent store would give it."""
    later = copy.deepcopy(export)
    later.update(call="f" * 32, started=export["started"] + 100)
    for row in later["attempts"]:
        row[0] += 100
    return later


def with_value(export, new):
    proposal = export["proposals"][0]
    (edit,) = proposal["edits"]
    edit["new"], proposal["tested_edits"] = new, [edit]
    name = setting_name((Edit(edit["path"], edit["offset"], b"12_000", new.encode()),))
    tally_of(export)["attempt"]["setting"] = name
    export["attempts"] = [[export["started"], tally_of(export)["attempt"]]]
    return export


def failure_of(export):
    setting = tally_of(export)["attempt"]["setting"]
    return {"setting": setting, "test": A, "reason": "not-reliable", "detail": "1 of 9"}


def test_two_clones_cover_each_test_once_and_merge_into_one_patch(job, project):
    assert [[test["id"] for test in r["tests"]] for r in job.reports] == [[A], [B]]
    page = project.root.parent / "page.html"
    folders = saved(project, *job.exports)
    report = project.json("merge", *folders, "--html", str(page), "-o", "all.patch")
    assert (report["command"], report["patch"]) == ("tune", "all.patch")
    assert report["tests"] == [each["tests"][0] for each in job.reports]
    assert [test["verdict"] for test in report["tests"]] == ["faster"] * 2
    saving = sum(each["seconds_saved"] for each in job.reports)
    assert report["seconds_saved"] == pytest.approx(saving, abs=0.002)
    assert B in page.read_text()
    assert project.json("report") == report
    assert {each.test for each in confirmed_values(project.root)} == {A, B}
    project.git("apply", "all.patch")
    assert project.git("diff", "--name-only").split() == ["test_a.py", "test_b.py"]


def test_a_repeated_export_counts_once(project, first, second):
    assert merged(project, first, second, first) == merged(project, first, second)
    del tally_of(first)["runs"][8:]
    report, tests = merged(project, first, first, rerun(first))
    assert (report["patch"], tests[A]["draft"]["runs"]) == (None, 8)
    assert tests[A]["changes"] == []
    project.git("apply", "--check", report["draft_patch"])


def test_a_draft_that_lacks_a_guard_is_finished_by_tuning_again(project, first):
    proposal = first["proposals"][0]
    (result,) = proposal["results"]
    draft = dict(speedup=3.0, runs=6, flake_bound=0.001, missing=["faults"])
    draft.update(changes=result["changes"], needed_budget=600.0)
    result.update(verdict="unconfirmed", changes=[], confirmations=[], speedup=None)
    result["draft"], proposal["tallies"] = draft, []
    report, tests = merged(project, first)
    assert report["patch"] is None and report["draft_patch"]
    assert tests[A]["draft"]["flake_bound"] == pytest.approx(upper_bound(0, 6))
    assert tests[A]["draft"]["finish"].startswith(f"flakyfix tune {A} --max")


def test_a_missing_shard_is_named(project, first):
    report, tests = merged(project, first)
    assert list(tests) == [A] and report["patch"]
    assert "Shard 2/2 is missing" in report["notes"][0]


def test_a_killed_shard_names_what_it_left_undone(project, first, tmp_path):
    out = tmp_path / "killed"
    command = project.command("tune", *OPTIONS, "--shard", "2/2", "--export", str(out))
    with subprocess.Popen(command, cwd=project.root, stderr=subprocess.DEVNULL) as call:
        try:
            eventually(lambda: export_files.files_in(out))
        finally:
            call.send_signal(signal.SIGKILL)
    report = project.json("merge", *saved(project, first), str(out))
    verdicts = [(test["id"], test["verdict"]) for test in report["tests"]]
    assert verdicts == [(A, "faster"), (B, "unconfirmed")]
    assert "Shard 2/2 was stopped" in report["notes"][0] and B in report["notes"][0]


def test_a_patch_release_or_another_pip_makes_no_difference(project, first, second):
    environment = second["origin"]["environment"]
    environment.update(python=environment["python"] + "1", pip="1.0", uv="1.0")
    report, _ = merged(project, first, second)
    assert report["diff"].count("diff --git") == 2


@pytest.mark.parametrize("name", ["pytest", "python"])
def test_the_shards_that_agree_are_kept(project, first, second, name):
    first["origin"]["environment"][name] = "3.1"
    report, tests = merged(project, first, second, rerun(second))
    assert list(tests) == [B] and report["patch"]
    (note,) = (note for note in report["notes"] if "left out" in note)
    assert "shard 1/2" in note and f"{name} is 3.1" in note


def test_another_source_or_setting_is_refused(project, first, second):
    second["origin"]["terms"]["max_flake"] = 0.2
    assert "other settings: max-flake is 0.2" in refusal(project, first, second)
    project.write({"noisy.py": NOISY + "\n    # changed"})
    assert "uncommitted changes" in refusal(project, first)
    project.commit()
    assert "stale-export" in refusal(project, first)


def test_a_recorded_failure_rules_the_setting_out(project, first, second):
    failing = rerun(first)
    failing.update(proposals=[], failures=[failure_of(first)])
    for exports in ([first, failing, second], [failing, second, first]):
        report, tests = merged(project, *exports)
        assert (tests[A]["reason"], tests[A]["draft"]) == ("not-reliable", None)
        assert "test_a.py" not in report["diff"] and "test_b.py" in report["diff"]


def test_independent_attempts_do_not_both_take_the_first_share(project, first):
    later = with_value(rerun(first), "7_000")
    assert "7_000" in merged(project, later)[0]["diff"]
    first.update(proposals=[], failures=[failure_of(first)])
    report, tests = merged(project, later, first)
    assert report["patch"] is None and "10 of 15 runs" in tests[A]["message"]
    assert tests[A]["draft"]["flake_bound"] == pytest.approx(upper_bound(0, 10, 0.005))


def test_the_runs_of_different_candidates_do_not_add_up(project, first):
    later = with_value(rerun(first), "7_000")
    del tally_of(first)["runs"][8:], tally_of(later)["runs"][:8]
    report, tests = merged(project, first, later)
    assert (report["patch"], tests[A]["draft"]["runs"]) == (None, 8)
    assert "do not add up" in report["notes"][-1]


def test_changes_that_reach_one_test_are_not_both_kept(project, first, second):
    shared = copy.deepcopy(tally_of(first))
    shared.update(attempt=None, runs=[], timing=None)
    second["proposals"][0]["tallies"].append(shared)
    report, tests = merged(project, first, second)
    assert sorted(test["verdict"] for test in tests.values()) == ["faster", "unchanged"]
    assert report["diff"].count("diff --git") == 1
    assert "not confirmed together" in report["notes"][0]


def test_two_calls_changes_that_meet_in_a_file_are_not_merged(project, first, second):
    other = copy.deepcopy(tally_of(first))
    other.update(attempt=None, runs=[], timing=None)
    other["case"].update(id="test_a.py::test_other", function="test_a.py::test_other")
    second["proposals"][0]["tallies"].append(other)
    report, tests = merged(project, first, second)
    assert sorted(test["verdict"] for test in tests.values()) == ["faster", "unchanged"]
    assert report["diff"].count("diff --git") == 1
    assert "in test_a.py, and no call ran that file with both" in report["notes"][0]
    first["proposals"] += second["proposals"]  # as if one call had made both
    first["attempts"] += second["attempts"]
    assert merged(project, first)[0]["diff"].count("diff --git") == 2


def test_a_file_that_both_changes_only_affect_keeps_them_apart(project, first, second):
    assert first["proposals"][0]["files"] == ["test_a.py"]
    second["proposals"][0]["files"].append("test_a.py")
    assert merged(project, first, second)[0]["diff"].count("diff --git") == 1


@pytest.mark.parametrize("cause", ["ran_alone", "only_adds_runs"])
def test_one_export_does_not_show_that_drafts_ran_together(
    project, first, second, cause
):
    second["proposals"][0]["files"].append("test_a.py")
    first["proposals"] += second["proposals"]
    first["attempts"] += second["attempts"]
    (first["proposals"][0] if cause == "ran_alone" else first)[cause] = True
    assert merged(project, first)[0]["diff"].count("diff --git") == 1


def test_files_that_share_a_generator_go_to_one_shard(project):
    project.commit({"conftest.py": "import random\nrandom.seed(1)\n"})
    assert project.json("tune", *OPTIONS, "--shard", "2/2")["tests"] == []


HALVE = """
    import time

    def halve(start, n_steps=None):
        if n_steps is None:
            n_steps = 3000
        time.sleep(n_steps * 5e-5)
        return start * 0.5**n_steps
"""
HALVE_TEST = """
    from halving import halve

    def test_halve():
        assert abs(halve(1.0)) < 1e-12
"""


def test_two_shards_do_not_both_give_up_a_default(tmp_path):
    project = InProcess.create(tmp_path / "project")
    files = {"halving.py": HALVE, "test_a.py": HALVE_TEST, "test_b.py": HALVE_TEST}
    project.commit(files)
    project.json("tune", *OPTIONS, "--shard", "1/2", "--export", str(tmp_path))
    text = (tmp_path / "shard-1-of-2.json").read_text()
    # The files are alike, so the other shard's export has their names swapped.
    swapped = {"test_a.py": "test_b.py", "test_b.py": "test_a.py"}
    mirrored = re.sub(r"test_[ab]\.py", lambda name: swapped[name[0]], text)
    exports = [json.loads(text), rerun(json.loads(mirrored))]
    exports[1]["shard"]["index"] = 2
    report, _ = merged(project, *exports)
    assert report["diff"].count("n_steps=") == 1
    assert "that uses the default of n_steps" in report["notes"][0]

    first, second = (export["proposals"][0] for export in exports)
    # One as a user of the parameter, and one as a test that ran the filling line.
    relied_on = {"keyword": "n_steps", "tests": ["test_b.py::test_halve"]}
    assert first["reliances"] == [relied_on, relied_on]
    for proposal in (first, second):
        del proposal["reliances"][1:]
        proposal["reliances"][0]["tests"].append("test_c.py::test_left_alone")
    assert merged(project, *exports)[0]["diff"].count("n_steps=") == 2


def test_a_change_goes_with_the_one_that_it_was_tested_with(project, first, second):
    proposal = second["proposals"][0]
    proposal["tested_edits"] += first["proposals"][0]["edits"]
    tally_of(second).update(attempt=None, runs=[])
    proposal["step"] = 1
    assert merged(project, second, first)[0]["diff"].count("diff --git") == 2
    first["failures"] = [failure_of(first)]
    report, tests = merged(project, first, second)
    assert report["patch"] is None and "not in this patch" in tests[B]["message"]


def test_a_confirmation_is_split_by_seeds(job, project, first, tmp_path):
    del tally_of(first)["runs"][4:]
    (draft,) = saved(project, first)
    finish = project.json("merge", draft)["tests"][0]["draft"]["finish"]
    slices = []
    for index in (1, 2):
        slices.append(str(tmp_path / f"slice{index}"))
        shard = ("--shard", f"{index}/2", "--export", slices[-1])
        other = clone(job.origin, tmp_path / f"clone{index}")
        report = other.json(*shlex.split(finish)[1:], *shard)
        assert (report["patch"], report["cost"]["runs"]["confirm"]) == (None, 3)
    half = project.json("merge", draft, slices[0], slices[0])
    assert half["tests"][0]["draft"]["runs"] == 7
    (test,) = project.json("merge", draft, *slices)["tests"]
    assert (test["verdict"], test["runs"]) == ("faster", 10)
    assert test["flake_bound"] == job.reports[0]["tests"][0]["flake_bound"]


def test_a_failure_in_a_slice_ends_the_draft(project, first, tmp_path):
    del tally_of(with_value(first, "1"))["runs"][4:]
    (draft,) = saved(project, first)
    project.json("tune", *OPTIONS, "--import", draft, "--export", draft)
    report = project.json("merge", draft)
    assert report["tests"][0]["reason"] == "not-reliable"
    assert (report["patch"], report["draft_patch"]) == (None, None)


def test_bounds_are_recomputed_and_text_is_inert(job, project, first):
    result = first["proposals"][0]["results"][0]
    result.update(runs=10**6, flake_bound=1e-9, diff="+import os")
    first.update(notes=["::error::\x1b[2J"], repeat="flakyfix tune; echo $HOME")
    report, tests = merged(project, first)
    assert tests[A] == job.reports[0]["tests"][0]
    assert report["repeat"] == "flakyfix 'tune;' echo '$HOME'"
    text = project.flakyfix("report").stdout
    assert "\x1b" not in text and "\n::error" not in text


def test_runs_that_are_alike_or_of_other_seeds_do_not_count(project, first):
    runs = tally_of(first)["runs"]
    tally_of(first)["runs"] = [[run[0], 1, False, []] for run in runs]
    assert merged(project, first)[0]["patch"] is None
    tally_of(first)["runs"] = [[run[0] + 10**6, *run[1:]] for run in runs]
    assert merged(project, first)[0]["patch"] is None


def edited(**fields):
    def change(export):
        proposal = export["proposals"][0]
        proposal["edits"][0].update(fields)
        proposal["tested_edits"] = proposal["edits"]
        tally_of(export)["attempt"] = None

    return change


MALFORMED = [
    (lambda export: export.update(schema=2), "its format is 2"),
    (lambda export: export.update(more=1), "/more"),
    (lambda export: export.update(finished="yes"), "/finished"),
    (lambda export: export.update(shard={"index": 3, "count": 2}), "/shard"),
    (lambda export: export["cost"].update(cpu_seconds=float("nan")), "finite"),
    (lambda export: export["cost"].update(reused_runs=10**400), "out of range"),
    (lambda export: export.update(attempts=[]), "not in the ledger"),
    (lambda e: e.update(tests=e["proposals"][0]["results"]), "no evidence"),
    (lambda e: e["proposals"][0].update(tallies=[]), "not a draft"),
    (edited(path="../test_a.py"), "inside the repository"),
    (edited(path="/test_a.py"), "inside the repository"),
    (edited(offset=3), "no longer has"),
    (edited(new="print()"), "more than numbers"),
]


def test_malformed_exports_are_refused_with_the_cause(project, first, monkeypatch):
    for change, cause in MALFORMED:
        export = copy.deepcopy(first)
        change(export)
        message = refusal(project, export)
        assert "bad-export" in message and cause in message
    for text in ("", "[]", json.dumps(first)[:500], "[" * 100_000):
        assert "bad-export" in refusal(project, text)
    library = copy.deepcopy(first)
    edited(path="noisy.py")(library)
    library["proposals"][0]["results"][0]["changes"] = []
    assert "not test code" in refusal(project, library)
    monkeypatch.setattr(export_files, "MAX_EXPORT_BYTES", 100)
    assert "larger than 100 bytes" in refusal(project, first)


def test_bad_usage_is_refused_before_any_run(project):
    assert "no-exports" in project.flakyfix("merge", "nowhere").stderr
    for shard in ("0/2", "3/2", "1", "a/b"):
        assert "bad-setting" in project.flakyfix("tune", "--shard", shard).stderr
    assert "bad-output" in project.flakyfix("tune", "--export", "noisy.py").stderr
    project.write({"out/shard-1-of-1.json": "mine"})
    assert "bad-output" in project.flakyfix("tune", "--export", "out").stderr
