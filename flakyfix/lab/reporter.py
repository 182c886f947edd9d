"""The last stage of every command: from the records of its tests to one `Report`."""

import math
import os
import shlex
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from flakyfix import __version__
from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.findings import FailureCount, Timing, suite_saving
from flakyfix.core.knobs import Values
from flakyfix.core.results import Cost, Report, TestResult
from flakyfix.core.stages import Baseline, Measurement, ReachedTest, Tuning
from flakyfix.core.trials import STAGES, seed_of, shows_randomness
from flakyfix.proof.binomial import count_of
from flakyfix.proof.verify import Verification
from flakyfix.report.describing import Describer
from flakyfix.report.remarks import words
from flakyfix.run.runner import Runner
from flakyfix.run.workspace import Workspace
from flakyfix.tune.suite import SuiteTuning, diff_of

# Their versions can change what a stochastic test computes.
_NOTABLE_PACKAGES = "pytest numpy scipy torch jax tensorflow scikit-learn".split()
_COMMIT_DIGITS = 12  # unique in the largest repositories


@dataclass(frozen=True)
class Patches:
    """A report, with the exact bytes of its two diffs."""

    report: Report
    diff: bytes
    draft_diff: bytes


class Reporter:
    def __init__(self, workspace: Workspace, settings: Settings, total: Budget) -> None:
        self._workspace = workspace
        self._settings = settings
        self._total = total
        self._diffs: dict[object, str] = {}  # an export asks again after every test
        seeds = partial(seed_of, settings.seed)
        self.describe = Describer(seeds, self._replay_command, _count)

    def of_measurements(self, measurements: Sequence[Measurement]) -> Report:
        tests = [self.describe.measurement(each) for each in measurements]
        return replace(self.of_results(tests), command="measure")

    def of_verification(self, verification: Verification) -> Report:
        tests = [self.describe.review(review) for review in verification.reviews]
        return replace(
            self.of_results(tests),
            command="verify",
            diff=verification.diff.decode(errors="replace"),
            notes=[words(note) for note in verification.notes],
        )

    def of_tuning(self, tuned: SuiteTuning) -> Report:
        # A test that several changes reach was last confirmed with all of them.
        latest = {
            test.case.id: (test, tuning)
            for tuning in tuned.changed
            if tuning.confirmed
            for test in tuning.confirmed.tests
        }
        with_draft = {tuning.case for tuning in tuned.changed if tuning.draft}
        diffs = self._diffs

        def diff(values: Values) -> str:
            key = frozenset(values.items())
            if key not in diffs:
                patch = diff_of(self._workspace.snapshot, values)
                diffs[key] = patch.decode(errors="replace")
            return diffs[key]

        tests = []
        for tuning in tuned.tunings:
            result = self.describe.tuning(tuning)
            if tuning.case.id in latest and tuning.case not in with_draft:
                test, source = latest[tuning.case.id]
                if source is not tuning:
                    result = self.describe.along_with(test, source)
                result = replace(result, diff=diff(test.values))
            elif tuning.draft:
                result = replace(result, diff=diff(tuning.draft.values))
            tests.append(result)
        report = replace(
            self.of_results(tests),
            notes=[words(note) for note in tuned.notes],
            diff=diff(tuned.accepted),
            draft_diff=diff(tuned.drafted),
            quick=self._settings.quick,
        )
        return with_totals(report, *_timings_and_bounds(latest.values()))

    def of_results(self, tests: list[TestResult]) -> Report:
        settings = self._settings
        return Report(
            tests=tests,
            cost=cost_of(self._workspace.runner, self._total),
            environment=self._environment(),
            max_flake=settings.max_flake,
            headroom=settings.headroom,
        )

    def _environment(self) -> dict[str, str]:
        workspace = self._workspace
        packages = workspace.interpreter.packages
        return {
            "flakyfix": __version__,
            "python": workspace.interpreter.version,
            "platform": workspace.interpreter.platform,
            **{name: packages[name] for name in _NOTABLE_PACKAGES if name in packages},
            "commit": (workspace.checkout.commit("HEAD") or "none")[:_COMMIT_DIGITS],
            "jobs": str(workspace.runner.width),
            "seed": str(self._settings.seed),
        }

    def _replay_command(self, test: str, seed: int) -> str:
        settings = self._settings
        path, _, name = test.partition("::")
        typed = Path(os.path.relpath(self._workspace.checkout.root / path)).as_posix()
        command = ["flakyfix", "measure", f"{typed}::{name}", "--replay", str(seed)]
        if settings.python:
            command += ["--python", settings.python]
        if settings.pytest_args:
            command += ["--", *settings.pytest_args]
        return shlex.join(command)


def _count(baseline: Baseline) -> FailureCount:
    runs = baseline.runs
    kept = tuple(enumerate(runs))
    return count_of(len(runs), baseline.failures, shows_randomness(runs), kept)


def _timings_and_bounds(
    confirmed: Iterable[tuple[ReachedTest, Tuning]],
) -> tuple[list[tuple[str, Timing]], list[float]]:
    timings, bounds = [], []
    for test, source in confirmed:
        assert source.confirmed
        timing = source.confirmed.timing_of(test.case.id)
        count = source.confirmed.count_of(test.case.id)
        if timing:
            timings.append((test.case.path, timing))
        if count and count.bound:
            bounds.append(count.bound)
    return timings, bounds


def cost_of(runner: Runner, total: Budget) -> Cost:
    by_stage: dict[str, float] = {
        stage: round(runner.cpu_seconds[stage], 2) for stage in STAGES
    }
    by_stage["coordinator"] = round(time.process_time(), 2)
    return Cost(
        cpu_seconds=round(sum(by_stage.values()), 2),
        runs={stage: runner.runs[stage] for stage in STAGES},
        stage_cpu_seconds=by_stage,
        reused_runs=runner.reused,
        wall_seconds=round(total.spent, 1),
    )


def with_totals(
    report: Report, timings: Sequence[tuple[str, Timing]], bounds: Sequence[float]
) -> Report:
    """From the confirmed tests' timings, each with its path, and failure bounds."""
    if not report.diff:
        return report
    saved = suite_saving(timings)
    if not any(test.verdict == "faster" for test in report.tests):
        saved = min(
            saved, 0.0
        )  # a cure is not for speed; what it seems to save is noise
    report = replace(report, seconds_saved=round(saved, 3))
    if bounds:
        all_pass = math.prod(1 - bound for bound in bounds)
        report = replace(report, any_failure_bound=1 - all_pass)
    if saved > 0:
        payback = math.ceil(report.cost.cpu_seconds / saved)
        report = replace(report, payback_runs=payback)
    return report
