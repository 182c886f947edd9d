"""`flakyfix survey`: where the suite's time goes, and what could be saved."""

import argparse
import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from flakyfix.commands import common, outputs
from flakyfix.core.errors import UserError
from flakyfix.core.surveys import Survey, SurveyedTest
from flakyfix.lab.catalogue import Target
from flakyfix.lab.project import opened
from flakyfix.lab.reporter import cost_of
from flakyfix.report import marks
from flakyfix.report import survey as views
from flakyfix.report.progress import on_stderr
from flakyfix.report.remarks import clock
from flakyfix.tune.survey import survey

# The estimates are rough, and a total that is too large costs nothing.
_ROOM_IN_BUDGET = 1.5
_LEAST_BUDGET = 300  # seconds
_RUNS_OF_UNKNOWN = 8  # about what a search and a quick proof take
_OWN_OPTIONS = ("--html", "--write-durations", "--total-budget", "--max-flake")


def run(options: argparse.Namespace) -> int:
    checkout, settings = common.prepare(options)
    if options.write_durations:
        outputs.require_writable(checkout, Path(options.write_durations))
    typed_tests, recorded = common.tests_and_durations(options)
    targets = [Target.parse(checkout, typed) for typed in typed_tests]
    paths = [target.path for target in targets]
    total = common.total_budget(settings)
    with (
        on_stderr() as progress,
        opened(checkout, settings, progress, paths, total) as project,
    ):
        found = survey(project, targets, recorded, total)
        cost = cost_of(project.workspace.runner, total)
    if not found.tests:
        raise UserError("no-such-test", "pytest finds no test that runs here.")
    result = Survey(
        tests=found.tests,
        flaky=found.flaky,
        seconds=round(sum(test.seconds for test in found.tests), 3),
        expected_saving=round(sum(t.expected_saving or 0 for t in found.tests), 3),
        next_command=_next_command(found.tests, options, checkout.root),
        cost=cost,
        unknown_seconds=round(sum(t.seconds for t in found.tests if t.is_unknown), 3),
    )
    print(result.to_json() if options.json else views.text(result, options.verbose))
    if options.html:
        page = views.page(result).encode(errors="replace")
        outputs.write_output(checkout, Path(options.html), page)
    if options.write_durations:
        content = _durations(found.times.seconds)
        outputs.write_output(checkout, Path(options.write_durations), content)
    if total.was_interrupted:
        raise KeyboardInterrupt
    return 0


def _next_command(
    tests: Sequence[SurveyedTest], options: argparse.Namespace, root: Path
) -> str:
    _, *rest = common.without_options(options.typed, _OWN_OPTIONS, ["--json"])
    # More time does not help a test that has a reason.
    unknown = [test for test in tests if test.is_unknown and not test.reason]
    has_saving = any(test.expected_saving for test in tests)
    has_total = options.total_budget or common.configured(root).total_budget
    if unknown and not has_saving and has_total and options.total_budget != "none":
        return shlex.join(["flakyfix", "survey", "--total-budget", "none", *rest])
    if not unknown and not has_saving:
        # Its result says why no number helps, and what else could.
        slowest = max(tests, key=lambda test: test.seconds)
        test = common.as_typed(root, slowest.id)
        return shlex.join(["flakyfix", "tune", test, *common.without_tests(rest)])
    seconds = sum(test.quick_seconds or 0 for test in tests)
    seconds += _RUNS_OF_UNKNOWN * sum(test.seconds for test in unknown)
    budget = clock(max(_LEAST_BUDGET, _ROOM_IN_BUDGET * seconds))
    return shlex.join(["flakyfix", "tune", "--quick", "--total-budget", budget, *rest])


def _durations(seconds: Mapping[str, float]) -> bytes:
    """As pytest-split writes them, after an entry that marks the file as ours."""
    entries = {marks.DURATIONS_KEY: 0, **{k: round(v, 4) for k, v in seconds.items()}}
    return json.dumps(entries, indent=1).encode()
