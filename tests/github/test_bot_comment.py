"""The one comment that the bot keeps on a pull request."""

import time
from dataclasses import replace
from typing import Any

import jobs
import pytest
import reports
from fake_github import ACTIONS_BOT, HANG_UP, FakeGitHub, Fault
from inertness import assert_inert_log, assert_inert_markdown
from jobs import HEAD, Job

from flakyfix.core.results import Report, TestResult
from flakyfix.report.bot import MARKER

job = jobs.job
VISITOR = {"login": "visitor", "type": "User"}


@pytest.fixture
def github(job: Job) -> FakeGitHub:
    """A fork's pull request whose run has just finished with a patch."""
    job.on_workflow_run()
    job.results(reports.tuned())
    job.github.add_pull(7, HEAD)
    return job.github


def test_one_comment_follows_the_results(job: Job, github: FakeGitHub) -> None:
    assert job.post()[0] == 0
    (comment,) = github.comments
    assert reports.DIFF in comment["body"]
    assert f"{github.server_url}/example/project/actions/runs/41" in comment["body"]

    job.post()
    assert github.writes() == ["POST"]

    job.results(reports.rejected(), Report())
    job.post()
    assert github.comments == [comment]
    assert "part 3 (as strong as before)" in comment["body"]

    job.results(Report())
    job.post()
    assert "Nothing to report" in comment["body"]
    assert github.writes() == ["POST", "PATCH", "PATCH"]


@pytest.mark.parametrize(
    ("tests", "comments"),
    [
        ([], 0),
        ([TestResult("t", "unchanged", "no-saving", runs=20)], 0),
        ([TestResult("t", "refused", "always-fails", runs=20, failures=20)], 0),
        ([reports.flaky()], 1),
    ],
)
def test_a_comment_is_started_only_for_news(
    job: Job, github: FakeGitHub, tests: list[TestResult], comments: int
) -> None:
    job.results(Report(tests=tests))
    assert job.post()[0] == 0
    assert len(github.comments) == comments


def test_a_failed_command_is_not_reported_as_all_clear(
    job: Job, github: FakeGitHub
) -> None:
    job.post()
    job.results(failed=["tune"])
    job.post()
    assert "could not finish" in github.comments[0]["body"]
    assert "Nothing to report" not in github.comments[0]["body"]


@pytest.mark.parametrize(
    "user", [ACTIONS_BOT, {"login": "machine-account", "type": "User"}]
)
def test_our_comment_is_found_on_a_later_page_among_imitations(
    job: Job, github: FakeGitHub, user: dict[str, str]
) -> None:
    github.user = user
    others = [f"{MARKER} mine", *["thanks"] * 230]
    for body in others:
        github.add_comment(7, body, VISITOR)
    quoting = github.add_comment(7, f"Another bot quotes {MARKER}", ACTIONS_BOT)
    ours = github.add_comment(7, f"{MARKER} old", user)
    job.post()
    assert "3.9x faster" in ours["body"]
    assert [comment["body"] for comment in github.comments[:-2]] == others
    assert quoting["body"].startswith("Another")
    assert github.writes() == ["PATCH"]


@pytest.mark.parametrize("status", [502, HANG_UP], ids=["502", "hang-up"])
@pytest.mark.parametrize("lands", [True, False])
def test_a_failed_post_never_doubles_the_comment(
    job: Job, github: FakeGitHub, status: int, lands: bool
) -> None:
    github.faults = [Fault("POST", status, lands=lands)]
    assert job.post()[0] == 0
    assert len(github.comments) == 1
    assert github.writes() == ["POST"] * (1 if lands else 2)


def test_a_post_that_lands_late_is_cleared_up(
    job: Job, github: FakeGitHub, monkeypatch: pytest.MonkeyPatch
) -> None:
    add = github.add_comment
    monkeypatch.setattr(
        github, "add_comment", lambda *comment: add(*comment) and add(*comment)
    )
    github.faults = [Fault("POST", 502)]
    assert job.post()[0] == 0
    assert len(github.comments) == 1


@pytest.mark.parametrize(
    ("fault", "wait"),
    [
        (
            Fault(
                "POST",
                403,
                "You have exceeded a secondary rate limit",
                {"Retry-After": 17},
            ),
            17,
        ),
        (Fault("POST", 403, "You have exceeded a secondary rate limit"), 60),
        (Fault("GET", 429, "Too Many Requests"), 60),
        (
            Fault(
                "GET",
                403,
                "API rate limit exceeded",
                {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1120},
            ),
            121,
        ),
        (Fault("GET", 503), 5),
    ],
)
def test_limits_are_waited_out(
    job: Job,
    github: FakeGitHub,
    monkeypatch: pytest.MonkeyPatch,
    fault: Fault,
    wait: int,
) -> None:
    monkeypatch.setattr(time, "time", lambda: 1000.0)
    github.faults = [fault]
    assert job.post()[0] == 0
    assert (job.waits, len(github.comments)) == ([wait], 1)


@pytest.mark.parametrize(
    ("faults", "slug"),
    [
        ([Fault("GET", 429, headers={"Retry-After": 3600})], "rate-limited"),
        ([Fault("POST", 502)] * 4, "github-failed"),
        ([Fault("GET", 401, "Bad credentials")], "github-failed"),
        ([Fault("GET", 404, "Not Found")], "github-failed"),
    ],
)
def test_lasting_trouble_ends_in_a_clear_error(
    job: Job, github: FakeGitHub, faults: list[Fault], slug: str
) -> None:
    github.faults = list(faults)
    status, log = job.post()
    assert (status, github.comments) == (2, [])
    assert f"flakyfix: {slug}: GitHub answered" in log


def test_a_read_only_token_leaves_the_comment_in_the_step_summary(
    job: Job, github: FakeGitHub
) -> None:
    job.on_pull_request()
    github.read_only = True
    status, log = job.post()
    assert (status, github.writes()) == (0, ["POST"])
    assert "read-only-token" in log
    assert reports.DIFF in job.summary()


@pytest.mark.parametrize("pull", [{"sha": "c" * 40}, {"sha": HEAD, "state": "closed"}])
def test_a_pull_request_that_has_moved_on_gets_nothing(
    job: Job, github: FakeGitHub, pull: dict[str, Any]
) -> None:
    github.add_pull(7, **pull)
    status, log = job.post()
    assert (status, github.writes()) == (0, [])
    assert "Nothing was posted" in log


def test_results_cannot_choose_another_commit_or_pull_request(
    job: Job, github: FakeGitHub
) -> None:
    github.add_pull(8, HEAD, source="other/project")
    job.results(reports.tuned(), pull=8)
    assert "wrong-pull-request" in job.post()[1]
    job.on_pull_request()
    assert "wrong-pull-request" in job.post()[1]
    job.results(reports.tuned(), head="c" * 40)
    assert "wrong-commit" in job.post()[1]
    assert github.writes() == []


def test_a_dry_run_prints_the_comment_without_a_token_or_a_request(
    job: Job, github: FakeGitHub, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.delenv("GITHUB_TOKEN")
    status, log = job.post("--dry-run")
    assert (status, github.requests) == (0, [])
    assert reports.DIFF in log
    assert "no-token" in job.post()[1]


def test_the_comment_shows_the_patch_file_and_not_what_the_json_claims(
    job: Job, github: FakeGitHub
) -> None:
    (job.out / "flakyfix.patch").write_text(reports.DIFF.replace("1000", "7"))
    job.post()
    assert "steps=7" in github.comments[0]["body"]


def test_huge_results_fit_in_a_comment(job: Job, github: FakeGitHub) -> None:
    tests = [reports.faster(f"test_fit.py::test_{n}") for n in range(100)]
    verified = replace(reports.rejected(), tests=tests)
    job.results(verified, reports.tuned(*tests))
    assert job.post()[0] == 0
    assert github.comments[0]["body"].count("did not fit") == 2
    assert reports.DIFF in github.comments[0]["body"]


def test_users_text_stays_text_in_the_comment_and_the_log(
    job: Job, github: FakeGitHub
) -> None:
    for hostile in reports.HOSTILE:
        filled = reports.filled_with(hostile)
        job.results(
            replace(filled, diff=reports.DIFF + hostile),
            replace(filled, command="verify", patch=None, draft_patch=None),
        )
        assert_inert_log(job.post("--dry-run")[1])
        assert job.post()[0] == 0
        assert_inert_markdown(github.comments[0]["body"], links=1)


def test_a_draft_is_posted_as_a_draft(job: Job, github: FakeGitHub) -> None:
    job.results(reports.with_draft(Report()))
    assert job.post()[0] == 0
    body = github.comments[0]["body"]
    assert "## flakyfix: a draft, not confirmed" in body
    assert body.index("**Draft, not confirmed.**") < body.index(reports.DRAFT_DIFF)
    assert "git apply" not in body
    assert_inert_markdown(body, links=1)


def test_a_lone_surrogate_is_posted_as_an_escape(job: Job, github: FakeGitHub) -> None:
    job.results(Report(tests=[replace(reports.flaky(), message="no caf\udce9.csv")]))
    assert job.post()[0] == 0
    assert "caf\\udce9.csv" in github.comments[0]["body"]
