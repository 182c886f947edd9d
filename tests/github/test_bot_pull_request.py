"""The pull request that the bot opens for a scheduled run."""

import base64
from dataclasses import replace

import jobs
import pytest
import reports
from fake_github import REPOSITORY, TOKEN, Fault
from inertness import assert_inert_markdown
from jobs import Job
from projects import Project

from flakyfix.core.results import Change, Report
from flakyfix.git.checkout import Checkout

job = jobs.job
BRANCH = "flakyfix/tune"


@pytest.fixture
def head(job: Job, project: Project, monkeypatch: pytest.MonkeyPatch) -> str:
    """The commit of a scheduled run that has just finished with a patch."""
    project.commit({"tests/test_fit.py": reports.SOURCE, "setup.py": "VERSION = 1\n"})
    job.add_remote(project)
    monkeypatch.chdir(project.root)
    commit = project.git("rev-parse", "HEAD").strip()
    job.on_schedule(commit)
    job.results(reports.tuned(), head=commit, pull=None)
    return commit


def remote(job: Job, *arguments: str) -> str:
    return Project(job.github.remote).git(*arguments)


def with_steps(steps: int) -> Report:
    test = replace(
        reports.faster(), changes=[Change("tests/test_fit.py", 2, "steps", 4000, steps)]
    )
    return replace(reports.tuned(test), diff=reports.DIFF.replace("1000", str(steps)))


def test_one_pull_request_follows_the_results(
    job: Job, project: Project, head: str
) -> None:
    project.write({"staged.txt": "work"}).git("add", "staged.txt")
    job.github.faults = [Fault("POST", 502, lands=True)]
    assert job.post("--open-pr")[0] == 0
    (pull,) = job.github.pulls.values()
    assert (pull["title"], pull["base"]["ref"]) == (
        "Speed up 1 stochastic test",
        "main",
    )
    assert reports.DIFF in pull["body"]
    assert remote(job, "diff", "--name-only", "main", BRANCH) == "tests/test_fit.py\n"

    job.monkeypatch.setenv("GIT_COMMITTER_DATE", "2001-01-01T00:00:00Z")
    assert job.post("--open-pr")[0] == 0
    assert remote(job, "rev-parse", BRANCH).strip() == pull["head"]["sha"]

    job.results(with_steps(1500), head=head, pull=None)
    assert job.post("--open-pr")[0] == 0
    assert "steps=1500" in pull["body"]
    assert "steps=1500" in remote(job, "show", f"{BRANCH}:tests/test_fit.py")
    assert remote(job, "rev-parse", f"{BRANCH}^").strip() == head
    assert job.github.writes().count("POST") == 1
    assert project.git("status", "--porcelain") == "A  staged.txt\n"
    assert project.git("branch") == "* main\n"


def test_the_text_starts_with_a_table_of_seconds(job: Job, head: str) -> None:
    cases = [reports.faster(f"{reports.TEST}_cases[{case}]") for case in "ab"]
    tests = [reports.faster(f"{reports.TEST}[a|b]"), *cases]
    job.results(reports.tuned(*tests), head=head, pull=None)
    assert job.post("--open-pr")[0] == 0
    (pull,) = job.github.pulls.values()
    assert_inert_markdown(pull["body"], links=1)
    shown, _, folded = pull["body"].partition("<details>")
    assert [line for line in shown.splitlines() if line.startswith("| ")] == [
        "| Test | Change | Before (s) | After (s) | Evidence |",
        f"| `{reports.TEST}_cases` (2 cases) | `steps` 4000 → 1000 | 3.20 | 0.82 | "
        "0 of 642 runs failed (rate at most 0.94%); "
        "no injected fault is newly missed |",
        f"| `{reports.TEST}[a\\|b]` | `steps` 4000 → 1000 | 1.60 | 0.41 | "
        "0 of 321 runs failed (rate at most 0.94%); "
        "no injected fault is newly missed |",
    ]
    assert "caught 11 of 12" in folded


def test_the_text_fits_however_many_tests_changed(job: Job, head: str) -> None:
    ids = [f"{name}{number}" for name in reports.HOSTILE for number in range(40)]
    test = reports.faster()
    tests = [replace(test, id=each, assertions=[], candidates=[]) for each in ids]
    job.results(reports.tuned(*tests), head=head, pull=None)
    assert job.post("--open-pr")[0] == 0  # the fake holds it to GitHub's limit
    (pull,) = job.github.pulls.values()
    assert_inert_markdown(pull["body"], links=1)
    assert "more tests | | | |" in pull["body"]


def test_values_that_were_turned_down_are_not_proposed_again(
    job: Job, head: str
) -> None:
    job.post("--open-pr")
    (pull,) = job.github.pulls.values()
    pull["state"] = "closed"
    assert "turned down" in job.post("--open-pr")[1]
    job.results(with_steps(1500), head=head, pull=None)
    assert "Opened" in job.post("--open-pr")[1]


@pytest.mark.parametrize("branch", [BRANCH, "main"])
def test_other_peoples_commits_are_never_overwritten(
    job: Job, project: Project, head: str, branch: str
) -> None:
    project.git("push", "-q", "origin", f"main:refs/heads/{BRANCH}")
    status, log = job.post("--open-pr", "--branch", branch)
    assert (status, job.github.writes()) == (2, [])
    assert "branch-in-use" in log
    assert remote(job, "rev-parse", branch).strip() == head


@pytest.mark.parametrize(
    "diff",
    [
        reports.DIFF.replace("steps=1000", "steps=__import__('os').getpid()"),
        reports.DIFF
        + "--- a/setup.py\n+++ b/setup.py\n@@ -1 +1 @@\n-VERSION = 1\n+VERSION = 2\n",
        reports.DIFF
        + "--- /dev/null\n+++ b/.github/workflows/x.yml\n@@ -0,0 +1 @@\n+1\n",
        reports.DIFF.replace("--- a", "old mode 100644\nnew mode 100755\n--- a"),
        reports.DIFF.replace("4000", "4001"),
    ],
    ids=["code", "other-file", "new-file", "mode", "does-not-apply"],
)
def test_a_patch_that_changes_more_than_knobs_is_not_pushed(
    job: Job, head: str, diff: str
) -> None:
    (job.out / "flakyfix.patch").write_text(diff)
    status, log = job.post("--open-pr")
    assert (status, job.github.requests) == (2, [])
    assert "bad-artifact" in log
    assert remote(job, "branch") == "  main\n"


@pytest.mark.parametrize(
    "call",
    [
        "fit(steps=2 * 10**3)",
        "fit(steps=4000, n2=int(1e3))",
        "fit(steps=4000, n2=1_000)",
    ],
)
def test_other_spellings_and_narrowed_changes_are_accepted(
    job: Job, head: str, call: str
) -> None:
    test = replace(
        reports.faster(),
        changes=[Change("tests/test_fit.py", 2, "n2", 4000, 1000, narrowed=True)],
    )
    job.results(
        replace(
            reports.tuned(test), diff=reports.DIFF.replace("fit(steps=1000)", call)
        ),
        head=head,
        pull=None,
    )
    status, log = job.post("--open-pr", "--dry-run")
    assert (status, job.github.requests) == (0, [])
    assert call in log
    assert remote(job, "branch") == "  main\n"


@pytest.mark.parametrize(
    ("event", "source"), [("pull_request", REPOSITORY), ("push", "visitor/project")]
)
def test_results_of_other_peoples_code_are_not_pushed(
    job: Job, head: str, event: str, source: str
) -> None:
    job.on_workflow_run(head, event, source)
    assert "unsafe-event" in job.post("--open-pr")[1]


def test_without_a_patch_nothing_is_opened(job: Job, head: str) -> None:
    job.results(Report(tests=[reports.flaky()]), head=head, pull=None)
    assert job.post("--open-pr") == (0, "No change to propose.\n")


def test_a_token_that_may_not_open_pull_requests_is_an_error(
    job: Job, head: str
) -> None:
    job.github.read_only = True
    status, log = job.post("--open-pr")
    assert status == 2
    assert "let Actions create pull requests" in log


def test_git_sends_the_token_once_and_only_to_the_server(
    job: Job, project: Project, head: str
) -> None:
    def sent() -> str:
        job.github.requests.clear()
        status, log = job.post("--open-pr")
        assert status == 2  # the fake is no git server
        assert TOKEN not in log
        return next(
            request.authorization
            for request in job.github.requests
            if "info/refs" in request.path
        )

    project.git(
        "remote", "set-url", "origin", f"{job.github.server_url}/{REPOSITORY}.git"
    )
    project.git(
        "config",
        f"http.{job.github.server_url}/.extraheader",
        "Authorization: Basic kept",
    )
    assert (
        sent()
        == "Basic " + base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    )
    job.monkeypatch.setenv("GITHUB_SERVER_URL", f"{job.github.server_url}/elsewhere")
    assert sent() == "Basic kept"


def test_a_draft_is_never_proposed(job: Job, head: str) -> None:
    job.results(reports.with_draft(Report()), head=head, pull=None)
    assert job.post("--open-pr") == (0, "No change to propose.\n")

    job.results(reports.with_draft(reports.tuned()), head=head, pull=None)
    assert job.post("--open-pr")[0] == 0
    (pull,) = job.github.pulls.values()
    assert "steps=400)" not in pull["body"]
    assert "draft" not in pull["body"].lower()
    assert "steps=1000" in remote(job, "show", f"{BRANCH}:tests/test_fit.py")


def test_a_patch_from_a_crlf_checkout_keeps_the_stored_endings(
    job: Job, head: str
) -> None:
    header, hunk, lines = reports.DIFF.partition("@@\n")
    diff = header + hunk + lines.replace("\n", "\r\n")
    job.results(replace(reports.tuned(), diff=diff), head=head, pull=None)
    assert job.post("--open-pr")[0] == 0
    pushed = Checkout(job.github.remote).content(BRANCH, "tests/test_fit.py")
    assert pushed == reports.SOURCE.replace("4000", "1000").encode()


def run_by_hand(job: Job, project: Project, ref: str) -> str:
    """Post the results for a new commit that only `ref` has."""
    project.git("checkout", "-q", "--detach", "main")
    commit = project.commit({"side.py": ref}).git("rev-parse", "HEAD").strip()
    project.git("push", "-q", "-f", "origin", f"HEAD:{ref}")
    job.event("workflow_dispatch", {}, GITHUB_SHA=commit, GITHUB_REF=ref)
    job.results(reports.tuned(), head=commit, pull=None)
    status, log = job.post("--open-pr")
    assert status == 0, log
    return log


def test_each_base_keeps_its_own_pull_request(
    job: Job, project: Project, head: str
) -> None:
    job.post("--open-pr")
    proposed = remote(job, "rev-parse", BRANCH)
    assert "Opened" in run_by_hand(job, project, "refs/heads/side")
    assert "Nothing was pushed" in run_by_hand(job, project, "refs/tags/v1")
    for_main, for_side = job.github.pulls.values()
    for_main["state"] = "closed"
    assert "Updated" in run_by_hand(job, project, "refs/heads/side")
    assert remote(job, "rev-parse", BRANCH) == proposed
    assert for_side["base"]["ref"] == "side"
    changed = remote(job, "diff", "--name-only", "side", for_side["head"]["ref"])
    assert changed == "tests/test_fit.py\n"


def test_the_branch_has_the_workflows_that_main_has_by_now(
    job: Job, project: Project, head: str
) -> None:
    other = Project(job.folder / "other")
    project.git("clone", "-q", "-b", "main", str(job.github.remote), str(other.root))
    other.commit({".github/workflows/ci.yml": "on: push\n"}).git("push", "-q")
    assert job.post("--open-pr")[0] == 0
    assert remote(job, "diff", "--name-only", "main", BRANCH) == "tests/test_fit.py\n"

    other.commit({"tests/test_fit.py": "rewritten = True\n"}).git("push", "-q")
    status, log = job.post("--open-pr")
    assert status == 0 and "no longer fits" in log
