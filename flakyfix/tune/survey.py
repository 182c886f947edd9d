"""`survey`: times a suite once, and runs the loop's search on what takes its time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from flakyfix.config.settings import QUICK_MAX_FLAKE
from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.knobs import Knob
from flakyfix.core.margins import asks_for_misfit
from flakyfix.core.ranges import cut_counts
from flakyfix.core.reasons import Reason
from flakyfix.core.records import Tuning, joined
from flakyfix.core.remarks import Refusal, remark
from flakyfix.core.surveys import FlakyTest, Prospect, SurveyedKnob, SurveyedTest
from flakyfix.core.trials import Case
from flakyfix.lab import originals
from flakyfix.lab.catalogue import Target
from flakyfix.lab.lab import Lab
from flakyfix.lab.project import Project, ProjectSuite, scan_for
from flakyfix.proof.cost import ProofCost
from flakyfix.report.escaping import gist
from flakyfix.report.reasons import explanation
from flakyfix.report.remarks import words
from flakyfix.run.durations import Durations
from flakyfix.tune import outcomes, ranking
from flakyfix.tune.schedule import Schedule
from flakyfix.tune.units import units_of

# With the start and the timed run, a survey then takes at most four times the suite's
# CPU time.
_SEARCH_OVER_SUITE = 2.3
_LEAST_SECONDS = 30  # of the search, as starting pytest takes most of a small suite's
_SHARE_FOR_TIMING = 0.75  # of --total-budget, since the times are half of the answer
_ALWAYS_PROBED = 10  # the slowest functions, however small their share
_CALLS_KEPT = 3
_RUNS_TO_A_DRAFT = 3  # in times of the original
_FIXED_COST = (
    Reason.NO_KNOBS,
    Reason.NO_EFFECT,
    Reason.FIXED_COST,
    Reason.NOT_WORTH_IT,
)


@dataclass(frozen=True)
class Surveyed:
    tests: list[SurveyedTest]
    flaky: list[FlakyTest]
    times: ranking.Times


def survey(
    project: Project,
    targets: Sequence[Target],
    recorded: Durations | None,
    total: Budget,
) -> Surveyed:
    """Its runs are those with which `tune` starts, so `tune` finds them stored."""
    lab, progress = project.lab, project.progress
    progress.stage("collecting tests")
    cases = [case for case in project.catalogue.select(targets) if not case.dormant]
    if total.seconds < math.inf:  # one slow test's look could take all of it
        times = ranking.times_of(project, cases, recorded, total, _SHARE_FOR_TIMING)
    else:
        times = ranking.times_for_tuning(project, cases, recorded, total)
    functions = list(ranking.by_function(cases, times).values())
    slow = [
        case
        for family in ranking.without_slight(functions, times, _ALWAYS_PROBED)
        if ranking.total_seconds(family, times) > lab.settings.min_saving
        for case in family
        if case.id in times.seconds and case.id not in times.stopped
    ]
    progress.stage("finding knobs")
    scan = scan_for(project.workspace, {case.path for case in slow})
    suite = ProjectSuite(project, scan)
    knobs = project.catalogue.knobs_by_case([*scan.knobs, *scan.candidates], slow)
    cpu_seconds = ranking.total_seconds(cases, times) + times.parallel_seconds
    allowed = _SEARCH_OVER_SUITE * cpu_seconds / lab.runs.width
    budget = total.part(max(_LEAST_SECONDS, allowed))
    units, seconds = units_of(knobs, times.seconds), dict(times.seconds)
    schedule = Schedule(units, seconds, lab, suite, budget, progress, scan.errors, True)
    with project.interruptible(total):
        schedule.run()
    tunings = defaultdict(list)
    for tuning in schedule.tunings:
        for function in {case.function for case in tuning.cases}:
            tunings[function].append(tuning)
    with project.spending(total), lab.runs.within(budget, progress):
        tests = [
            _described(project, suite, family, times, tunings[family[0].function])
            for family in functions
        ]
    tests.sort(key=lambda test: -(test.expected_saving or 0))
    flaky = [FlakyTest(id, a.passes, a.failures) for id, a in times.flaky.items()]
    return Surveyed(tests, flaky, times)


def _described(
    project: Project,
    suite: ProjectSuite,
    family: Sequence[Case],
    times: ranking.Times,
    own: Sequence[Tuning],
) -> SurveyedTest:
    lab, first = project.lab, family[0]
    seconds = ranking.total_seconds(family, times)
    is_timed = all(c.id in times.seconds and c.id not in times.stopped for c in family)
    test = SurveyedTest(
        first.function, len(family), round(seconds, 3), is_timed=is_timed
    )
    if own and not any(tuning.proof for tuning in own):
        test = replace(test, detail=_why_not(suite, first, own))
    rejected = [k for t in own for values, _ in t.rejections for k in values][:1]
    calls = list(suite.discover(first).profile.calls[:_CALLS_KEPT]) if own else []
    test = replace(test, calls=calls, knobs=_listed(rejected))
    finding = _finding(project, first, own)
    if finding is Prospect.NOT_PROBED:
        reasons = {tuning.refusal.reason for tuning in own if tuning.refusal}
        is_fast = reasons == {Reason.ALREADY_FAST}
        if is_timed and (is_fast or seconds <= lab.settings.min_saving):
            return replace(test, is_quick=True)
        if obstacle := _obstacle(own):
            _, sentence, remedy = explanation(obstacle.reason)
            detail = f"{gist(words(obstacle.detail)) or sentence}\n{remedy}"
            return replace(test, reason=obstacle.reason.value, detail=detail)
        return test
    share = 0.0
    if finding in (Prospect.ROOMY, Prospect.CHECKS_LITTLE):
        changes = [tuning for tuning in own if tuning.proof]
        share = min(1.0, sum(_share_saved(lab, tuning, family) for tuning in changes))
        test = replace(test, knobs=_listed(joined(each.proof for each in changes)))
    ranking.remember_saving(project.workspace, first.function, share)
    test = replace(test, finding=finding, expected_saving=round(share * seconds, 3))
    if not share:
        return test
    cost = ProofCost(seconds, seconds * (1 - share), len(family), 1, lab.runs.width)
    to_draft = _RUNS_TO_A_DRAFT * seconds
    quick = cost.of_guards(True) + cost.of_confirmation(QUICK_MAX_FLAKE, True)
    full = cost.of_guards(False) + cost.of_confirmation(lab.settings.max_flake, False)
    return replace(
        test,
        draft_seconds=round(to_draft, 1),
        quick_seconds=round(to_draft + quick, 1),
        cost_seconds=round(to_draft + full, 1),
    )


def _share_saved(lab: Lab, tuning: Tuning, family: Sequence[Case]) -> float:
    """A function that was not sampled is taken to gain as its unit's others do."""
    looked_at = [case for case in tuning.savings if case in lab.baselines]
    looked_at = [case for case in looked_at if case in family] or looked_at
    before = sum(lab.baselines[case].seconds for case in looked_at)
    saved = sum(tuning.savings[case] for case in looked_at)
    return max(0.0, saved / before) if before else 0.0


def _listed(knobs: Iterable[Knob]) -> list[SurveyedKnob]:
    return [SurveyedKnob(k.path, k.line, k.name, k.value) for k in knobs]


def _why_not(suite: ProjectSuite, case: Case, tunings: Sequence[Tuning]) -> str:
    said = [
        remark("tune.with", setting=values, detail=result.finding.remark)
        for tuning in tunings
        for values, result in tuning.rejections[-1:]
    ]
    said = [*said[:1], *outcomes.advice_on_costs(suite.discover(case).profile)]
    return "\n".join(gist(words(each)) for each in said)


def _finding(project: Project, case: Case, tunings: Sequence[Tuning]) -> Prospect:
    reasons = {tuning.refusal.reason for tuning in tunings if tuning.refusal}
    for tuning in tunings:
        if tuning.proof:
            is_sampled = case in tuning.cases and case in tuning.savings
            case = case if is_sampled else tuning.case
            look = project.lab.baselines[case].look
            if any(asks_for_misfit([check]) for check in look.checks):
                return Prospect.EASIER_WITH_LESS
            is_idle = _passes_with_one_step(project, case, tuning)
            return Prospect.CHECKS_LITTLE if is_idle else Prospect.ROOMY
    if Reason.ALWAYS_FAILS in reasons:
        return Prospect.FAILS
    if Reason.BUDGET in reasons:
        return Prospect.NOT_PROBED
    if any(tuning.rejections for tuning in tunings):
        return Prospect.AT_LIMIT
    if reasons.intersection(_FIXED_COST) and not _obstacle(tunings):
        return Prospect.FIXED_COST
    return Prospect.NOT_PROBED


def _obstacle(tunings: Sequence[Tuning]) -> Refusal | None:
    """What kept a number from being tried, where more time would not help."""
    refusals = [tuning.refusal for tuning in tunings if tuning.refusal]
    if any(refusal.reason is Reason.BUDGET for refusal in refusals):
        return None
    idle = (*_FIXED_COST, Reason.ALREADY_FAST)
    return next((each for each in refusals if each.reason not in idle), None)


def _passes_with_one_step(project: Project, case: Case, tuning: Tuning) -> bool:
    assert tuning.proof
    values = tuning.proof.values
    one = {knob: type(knob.value)(1) for knob in cut_counts(values)}
    request = replace(
        originals.LOOK, values={**values, **one}, mode="probed", stage="search"
    )
    with suppress(BudgetSpent):
        return project.lab.run_one(case, request).passed
    return False
