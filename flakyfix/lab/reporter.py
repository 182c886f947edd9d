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
from flakyfix.core.budget import Budget
from flakyfix.core.findings import Finding, Timing, suite_saving
from flakyfix.core.knobs import Values
from flakyfix.core.reasons import Reason
from flakyfix.core.records import (
    Measurement,
    ReachedTest,
    SuiteTuning,
    Tuning,
    Verification,
)
from flakyfix.core.remarks import Refusal, remark
from flakyfix.core.results import Cost, Report, TestResult
from flakyfix.core.trials import STAGES, Case, seed_of
from flakyfix.lab.project import Project, diff_of
from flakyfix.report.describing import Describer
from flakyfix.report.remarks import words
from flakyfix.run.runner import Runner
from flakyfix.store import witnesses

# Their versions can change what a stochastic test computes.
_NOTABLE_PACKAGES = "pytest numpy scipy torch jax tensorflow scikit-learn".split()
# A test can be in several units. These reasons say ever more of why it has no change,
# and any other says more still.
_WEAK_REASONS = (
    Reason.NO_KNOBS,
    Reason.ALREADY_FAST,
    Reason.NO_EFFECT,
    Reason.FIXED_COST,
    Reason.NOT_WORTH_IT,
)
_COMMIT_DIGITS = 12  # unique in the largest repositories


@dataclass(frozen=True)
class Patches:
    """A report, with the exact bytes of its two diffs."""

    report: Report
    diff: bytes
    draft_diff: bytes


class Reporter:
    def __init__(self, project: Project, total: Budget) -> None:
        self._workspace = project.workspace
        self._settings = project.settings
        self._total = total
        self._diffs: dict[object, str] = {}  # an export asks again after every turn
        seeds, baselines = (
            partial(seed_of, project.settings.seed),
            project.lab.baselines,
        )
        self.describe = Describer(
            seeds, self._replay_command, self._witness_command, baselines
        )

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
            test.case: (test, tuning)
            for tuning in tuned.changes
            if tuning.confirmed
            for test in tuning.confirmed.tests
        }
        refused = [tuning for tuning in tuned.tunings if tuning.refusal]
        unconfirmed = {c: t for t in sorted(refused, key=_how_telling) for c in t.cases}
        unconfirmed |= {c: t for t in tuned.changes if t.draft for c in t.cases}
        tests = []
        for case in tuned.cases:
            if case in latest:
                result = self._confirmed(*latest[case])
            else:
                result = self._unconfirmed(case, unconfirmed.get(case))
                seconds = result.seconds if result.draft else tuned.seconds.get(case.id)
                result = replace(result, seconds=seconds or result.seconds)
            tests.append(result)
        report = replace(
            self.of_results(tests),
            notes=[words(note) for note in tuned.notes],
            diff=self._diff(tuned.accepted),
            draft_diff=self._diff(tuned.drafted),
            quick=self._settings.quick,
        )
        return with_totals(report, *_timings_and_bounds(latest.values()))

    def _confirmed(self, test: ReachedTest, tuning: Tuning) -> TestResult:
        if test.case == tuning.case:
            result = self.describe.tuning(tuning)
        else:
            result = self.describe.along_with(test, tuning)
        return replace(result, diff=self._diff(test.values))

    def _unconfirmed(self, case: Case, tuning: Tuning | None) -> TestResult:
        if tuning is None:
            tuning = Tuning(
                (case,), Refusal(Reason.BUDGET, remark("budget.not-started"))
            )
        if tuning.case != case:
            return self.describe.beside(case, tuning)
        diff = self._diff(tuning.proof.values) if tuning.proof else ""
        return replace(self.describe.tuning(tuning), diff=diff)

    def _diff(self, values: Values) -> str:
        key = frozenset(values.items())
        if key not in self._diffs:
            python = self._workspace.interpreter.executable
            patch = diff_of(self._workspace.snapshot, values, python)
            self._diffs[key] = patch.decode(errors="replace")
        return self._diffs[key]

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
        path, _, name = test.partition("::")
        typed = Path(os.path.relpath(self._workspace.checkout.root / path)).as_posix()
        return self._command("measure", f"{typed}::{name}", "--replay", str(seed))

    def _witness_command(self, finding: Finding) -> str:
        assert finding.witness
        claim = words(finding.remark).encode(errors="replace").decode()
        kept = witnesses.Kept(finding.witness, self._workspace.snapshot.key(()), claim)
        return self._command(
            "replay", witnesses.keep(self._workspace.runner.store, kept)
        )

    def _command(self, *arguments: str) -> str:
        settings, command = self._settings, ["flakyfix", *arguments]
        if settings.python:
            command += ["--python", settings.python]
        if settings.pytest_args:
            command += ["--", *settings.pytest_args]
        return shlex.join(command)


def _how_telling(tuning: Tuning) -> int:
    assert tuning.refusal
    reason = tuning.refusal.reason
    if reason in _WEAK_REASONS:
        return _WEAK_REASONS.index(reason)
    return len(_WEAK_REASONS) + (reason is not Reason.BUDGET) + tuning.is_cure


def _timings_and_bounds(
    confirmed: Iterable[tuple[ReachedTest, Tuning]],
) -> tuple[list[tuple[str, Timing]], list[float]]:
    timings, bounds = [], []
    for test, source in confirmed:
        assert source.proof
        timing = source.proof.timing_of(test.case.id)
        count = source.proof.count_of(test.case.id)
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
