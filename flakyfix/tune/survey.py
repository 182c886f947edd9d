"""`survey`: times a suite once, and probes the test functions that take its time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace

from flakyfix.config.settings import QUICK_MAX_FLAKE, Settings
from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.knobs import Knob
from flakyfix.core.margins import by_check
from flakyfix.core.profiles import Profile
from flakyfix.core.ranges import is_free_count
from flakyfix.core.stages import Baseline
from flakyfix.core.surveys import FlakyTest, Prospect, SurveyedKnob, SurveyedTest
from flakyfix.core.trials import Case, Seeding
from flakyfix.lab import project as adapters
from flakyfix.lab.catalogue import Target
from flakyfix.lab.subjects import Subjects
from flakyfix.proof import baseline as baselines
from flakyfix.proof.cost import Proof
from flakyfix.proof.starvation import asks_for_misfit
from flakyfix.report.progress import Progress
from flakyfix.run.durations import Durations
from flakyfix.run.workspace import Workspace
from flakyfix.tune import ranking
from flakyfix.tune.search import candidates, repeats
from flakyfix.tune.search.estimate import Estimate, estimate

# With the timed run, a survey then takes at most about four times the suite's time.
_PROBING_OVER_SUITE = 3
_LEAST_PROBING_SECONDS = 60  # starting pytest takes most of a small suite's time
_CALLS_KEPT = 3


@dataclass(frozen=True)
class Surveyed:
    tests: list[SurveyedTest]
    flaky: list[FlakyTest]
    times: ranking.Times


@dataclass(frozen=True)
class _Probed:
    estimate: Estimate
    count: Knob | None = None
    profile: Profile | None = None


def survey(
    workspace: Workspace,
    settings: Settings,
    targets: Sequence[Target],
    recorded: Durations | None,
    total: Budget,
    progress: Progress,
) -> Surveyed:
    catalogue = adapters.catalogue_of(workspace, progress)
    progress.stage("collecting tests")
    cases = [case for case in catalogue.select(targets) if not case.dormant]
    times = ranking.times_of(workspace, cases, recorded, progress)
    functions = ranking.by_function(cases, times)
    suite_seconds = ranking.total_seconds(cases, times)
    slow = [
        family
        for family in ranking.without_slight(list(functions.values()), times)
        if times.seconds.get(family[0].id, 0) > settings.min_saving
    ]
    progress.stage("finding knobs")
    scan = adapters.scan_for(workspace, settings, {family[0].path for family in slow})
    suite = adapters.ProjectSuite(workspace, settings, catalogue, scan)
    knobs = catalogue.knobs_by_case(
        [*scan.knobs, *scan.candidates], [f[0] for f in slow]
    )
    prober = _Prober(workspace, settings, suite, times)

    seconds = max(_LEAST_PROBING_SECONDS, _PROBING_OVER_SUITE * suite_seconds)
    budget = Budget(min(seconds, total.left))
    probed: dict[str, _Probed] = {}
    progress.stage("probing the slow tests")
    workspace.runner.on_wait = lambda: None  # it would be called from many threads
    pool = ThreadPoolExecutor(workspace.runner.width)
    with pool, adapters.spending(workspace.runner, budget):
        started = {pool.submit(prober.probe, case, knobs[case]): case for case in knobs}
        for future in as_completed(started):
            probed[started[future].function] = future.result()
            progress.count(len(probed), len(started))
    if budget.was_interrupted:
        total.interrupt()

    tests = [prober.described(family, probed) for family in functions.values()]
    tests.sort(key=lambda test: -(test.expected_saving or 0))
    flaky = [FlakyTest(id, a.passes, a.failures) for id, a in times.flaky.items()]
    return Surveyed(tests, flaky, times)


class _Prober:
    """Its runs are those with which `tune` starts, so `tune` finds them stored."""

    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        suite: adapters.ProjectSuite,
        times: ranking.Times,
    ) -> None:
        self._workspace = workspace
        self._settings = settings
        self._suite = suite
        self._times = times
        self._runs = adapters.WorkerRuns(workspace.runner, settings.fork)
        self._subjects = Subjects(self._runs, workspace.ledger, settings)

    def probe(self, case: Case, knobs: Sequence[Knob]) -> _Probed:
        try:
            return self._probe(case, knobs)
        except BudgetSpent:
            return _Probed(Estimate(Prospect.NOT_PROBED))

    def _probe(self, case: Case, knobs: Sequence[Knob]) -> _Probed:
        trial = self._subjects.trial(case, Seeding(), baselines.original(0))
        first = self._runs.first_run(trial)
        if first.status in ("timed out", "skipped"):
            return _Probed(Estimate(Prospect.NOT_PROBED))
        discovery = self._suite.discover(case)
        profile = discovery.profile
        if not first.passed:
            return _Probed(Estimate(Prospect.FAILS), None, profile)
        # A fresh run also pays for what is set up on first use.
        seconds = min(first.seconds, self._times.seconds[case.id])
        baseline = Baseline(Seeding(), (replace(first, seconds=seconds),))
        subject = self._subjects.subject(case, baseline.seeding)
        free = [k for k in (*knobs, *discovery.knobs) if k.repeats or not k.echoes]
        free = repeats.with_all_repeats(sorted(free, key=lambda k: k.is_candidate))
        counts = candidates.in_order(list(filter(is_free_count, free)), profile)
        counts.sort(key=lambda knob: knob.is_candidate)
        found = candidates.worth_cutting(subject, counts, baseline, most=1)
        if not found:
            return _Probed(Estimate(Prospect.FIXED_COST), None, profile)
        if any(map(asks_for_misfit, by_check([first]).values())):
            return _Probed(Estimate(Prospect.EASIER_WITH_LESS), found[0], profile)
        result = estimate(subject, baseline, found[0], free, self._settings)
        return _Probed(result, found[0], profile)

    def described(
        self, family: Sequence[Case], probed: dict[str, _Probed]
    ) -> SurveyedTest:
        """Every case is taken to save the same share as the slowest one."""
        function = family[0].function
        seconds = ranking.total_seconds(family, self._times)
        test = SurveyedTest(function, len(family), round(seconds, 3))
        found = probed.get(function)
        if found is None or found.estimate.prospect is Prospect.NOT_PROBED:
            return test
        share = found.estimate.share
        ranking.remember_saving(self._workspace, function, share)
        test = replace(
            test,
            finding=found.estimate.prospect,
            expected_saving=round(share * seconds, 3),
            calls=list(found.profile.calls[:_CALLS_KEPT] if found.profile else ()),
        )
        knob = found.count
        if knob:
            shown = SurveyedKnob(knob.path, knob.line, knob.name, knob.value)
            test = replace(test, knobs=[shown])
        if knob is None or not share:
            return test
        proof = self._proof(family, knob, seconds / len(family), share)
        functions = len({*knob.tests, function})
        quick = replace(proof, bounds=functions, max_flake=QUICK_MAX_FLAKE)
        return replace(
            test,
            draft_seconds=round(proof.seconds_to_draft()),
            quick_seconds=round(proof.seconds_of_search() + quick.seconds()),
            cost_seconds=round(proof.seconds_of_search() + proof.seconds()),
        )

    def _proof(
        self, family: Sequence[Case], knob: Knob, before: float, share: float
    ) -> Proof:
        tests = len({*family, *self._suite.reached([knob]).cases})
        return Proof(
            tests=tests,
            bounds=tests,
            cases_in_files=tests,
            before=before,
            after=before * (1 - share),
            max_flake=self._settings.max_flake,
            attempt=0,
            width=self._workspace.runner.width,
        )
