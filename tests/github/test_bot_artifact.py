import json
from dataclasses import replace

import jobs
import pytest
import reports
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from inertness import assert_inert_log, assert_inert_markdown

from flakyfix.core.errors import UserError
from flakyfix.github import artifact, body

job = jobs.job
GOOD = reports.tuned().to_json()


@pytest.fixture(autouse=True)
def finished_run(job):
    job.on_workflow_run()
    job.results(reports.tuned())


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
        ("flakyfix.patch", "# only a header\n"),
        ("flakyfix.patch", reports.DIFF + " " * artifact.MAX_PATCH_BYTES),
    ],
    ids=lambda value: value[:14],
)
def test_a_bad_file_is_refused_before_any_request(job, name, content):
    (job.out / name).write_text(content)
    status, log = job.post()
    assert (status, job.github.requests) == (2, [])
    assert log.startswith(f"flakyfix: bad-artifact: Cannot use {job.out / name}")
    assert_inert_log(log)


@pytest.mark.parametrize("name", ["run.json", "tune.json", "flakyfix.patch"])
def test_links_and_missing_files_are_refused(job, name):
    outside = (job.out / name).rename(job.folder / "outside")
    assert "bad-artifact" in job.post()[1]
    (job.out / name).symlink_to(outside)
    assert "bad-artifact" in job.post()[1]


@pytest.mark.parametrize(
    "payload",
    [[], {}, {"pull_request": None}, {"pull_request": {"head": {"sha": "--help"}}}],
)
def test_a_bad_event_is_refused(job, payload):
    job.event("pull_request", payload)
    status, log = job.post()
    assert (status, log.split(": ")[1]) == (2, "bad-event")


def places(node):
    """Every (container, key) of a JSON document."""
    for key in node if isinstance(node, dict) else range(len(node)):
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
def test_a_mutated_report_is_refused_or_shown_as_text(job, data):
    filled = reports.filled_with("x")
    document = json.loads(
        replace(
            filled, tests=[replace(filled.tests[0], flake_interval=(0.1, 0.2))]
        ).to_json()
    )
    for _ in range(data.draw(st.integers(1, 3))):
        found = list(places(document))
        node, key = found[data.draw(st.integers(0, len(found) - 1))]
        node[key] = data.draw(values)
    (job.out / "tune.json").write_text(json.dumps(document))
    try:
        results = artifact.read(job.out)
    except UserError as error:
        assert error.slug == "bad-artifact"
    else:
        assert_inert_markdown(body.comment(results, None))
