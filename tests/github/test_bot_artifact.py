"""`post` trusts nothing in the folder that it is given."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jobs
import pytest
import reports
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from inertness import assert_inert_log, assert_inert_markdown
from jobs import Job

from flakyfix.core.errors import UserError
from flakyfix.github import artifact
from flakyfix.report import bot, patch

job = jobs.job
GOOD = reports.tuned().to_json()


@pytest.fixture(autouse=True)
def finished_run(job: Job) -> None:
    job.on_workflow_run()
    job.results(reports.with_draft(reports.tuned()))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("run.json", ""),
        ("run.json", '{"head": "main", "pull": 7}'),
        ("run.json", '{"head": "%s", "pull": "7/../8"}' % ("a" * 40)),
        ("run.json", '{"head": "%s", "finished": ["../x"]}' % ("a" * 40)),
        ("tune.json", GOOD[:500]),
        ("tune.json", "[" * 100_000),
        ("tune.json", '{"environment": {"\\n::error::x": 1}}'),
        ("tune.json", GOOD.replace('"schema": 1', '"schema": 2')),
        ("tune.json", GOOD.replace('"command": "tune"', '"command": "verify"')),
        ("tune.json", GOOD.replace('"faster"', '"@everyone"')),
        ("tune.json", GOOD.replace("1.19", "NaN")),
        ("tune.json", GOOD.replace("1.19", '"inf"')),
        ("tune.json", GOOD.replace('"failures": 0', '"failures": 1' + "0" * 400)),
        ("tune.json", '{"environment": {"\\udce9": 1}}'),
        ("flakyfix.patch", "# only a header\n"),
        ("flakyfix.patch", patch.draft_header(reports.tuned()) + reports.DIFF),
        ("flakyfix.patch", reports.DIFF + " " * artifact.MAX_PATCH_BYTES),
    ],
    ids=lambda value: value[:14],
)
def test_a_bad_file_is_refused_before_any_request(
    job: Job, name: str, content: str
) -> None:
    (job.out / name).write_text(content)
    status, log = job.post()
    assert (status, job.github.requests) == (2, [])
    assert log.startswith(f"flakyfix: bad-artifact: Cannot use {job.out / name}")
    assert_inert_log(log)


@pytest.mark.parametrize("name", ["run.json", "tune.json", "flakyfix.patch"])
def test_links_and_missing_files_are_refused(job: Job, name: str) -> None:
    outside = (job.out / name).rename(job.folder / "outside")
    assert "bad-artifact" in job.post()[1]
    (job.out / name).symlink_to(outside)
    assert "bad-artifact" in job.post()[1]


@pytest.mark.parametrize(
    "payload",
    [[], {}, {"pull_request": None}, {"pull_request": {"head": {"sha": "--help"}}}],
)
def test_a_bad_event_is_refused(job: Job, payload: object) -> None:
    job.event("pull_request", payload)
    status, log = job.post()
    assert (status, log.split(": ")[1]) == (2, "bad-event")


def places(node: Any) -> Iterator[tuple[Any, Any]]:
    """Every (container, key) of a JSON document."""
    keys = list(range(len(node)))
    if isinstance(node, dict):
        keys = list(node)
    for key in keys:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


values = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | reports.markup
    | st.sampled_from([[], {}, 0, 1e308])
)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_a_mutated_report_is_refused_or_shown_as_text(
    job: Job, data: st.DataObject
) -> None:
    filled = reports.filled_with("x")
    tests = [replace(test, flake_interval=(0.1, 0.2)) for test in filled.tests[:2]]
    document = json.loads(replace(filled, tests=tests).to_json())
    for _ in range(data.draw(st.integers(1, 3))):
        found = list(places(document))
        node, key = found[data.draw(st.integers(0, len(found) - 1))]
        node[key] = data.draw(values)
    (job.out / "tune.json").write_text(json.dumps(document))
    try:
        results = artifact.read(job.out).results
    except UserError as error:
        assert error.slug == "bad-artifact"
    else:
        assert_inert_markdown(bot.comment(results, None))
