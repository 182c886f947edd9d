"""Holds one candidate to the promise, for every test that it reaches.

The order gives a draft early. First come the runs of the tuned test that support one,
then the other guards, then the tests that only observation finds, the whole files,
and last the confirmation, which alone spends any of the 5%.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from flakyfix.config.settings import Settings
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.findings import GuardResult, fails, suite_saving
from flakyfix.core.knobs import Knob, Values, edits_for
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.stages import Assessment, Decision
from flakyfix.core.subject import Request
from flakyfix.core.trials import Case, failed
from flakyfix.lab.ports import Suite
from flakyfix.lab.subjects import Subjects
from flakyfix.proof import baseline as baselines
from flakyfix.proof.assessor import Assessor, starting_early
from flakyfix.proof.evidence import SAMPLE_SEEDS, Evidence, Pooling
from flakyfix.proof.guards import (
    FIRST_GUARDS,
    LATER_GUARDS,
    confirmation,
    draft_runs,
    files,
    reach,
    saving,
)
from flakyfix.report.progress import Progress
from flakyfix.tune.search.family import tightest as tightest_case

REQUIRED = (*FIRST_GUARDS, *LATER_GUARDS, reach.GUARD, files.GUARD, confirmation.GUARD)

SAMPLE_RUNS = 6  # show a candidate that fails often, and what it asserts
# A reached test that takes half as long again has got slower beyond timing noise.
_CLEARLY_SLOWER = 0.7
# With this share of their time in common fixtures, tests are confirmed in one process.
_WORTH_SHARING = 0.2


@dataclass(frozen=True)
class Change:
    """A candidate for one tuned test."""

    case: Case
    values: Values
    knobs: Sequence[Knob]  # all that reach the case
    accepted: Values  # for earlier tests of this call; they stay as they are
    curing: bool
    tightest: Case  # of the case's function
    wants_early_draft: bool
    seeks_cheaper_cure: bool = False  # if this one misses a fault


class Assessing:
    def __init__(
        self,
        change: Change,
        subjects: Subjects,
        suite: Suite,
        settings: Settings,
        progress: Progress,
    ) -> None:
        self._change = change
        self._subjects = subjects
        self._suite = suite
        self._settings = settings
        self._progress = progress
        self._assessor = Assessor(change.values, progress.guard)
        reached = suite.reached(list(change.values))
        self._problem = reached.problem
        self._cases = list(dict.fromkeys([change.case, *reached.cases]))
        # Each test is confirmed with all the changes that reach it.
        earlier = {
            knob: value
            for knob, value in change.accepted.items()
            if any(suite.reaches(knob, case) for case in self._cases)
        }
        self._values = {**earlier, **change.values}
        self._evidence: dict[Case, Evidence] = {}
        self._tightest = {change.case.function: change.tightest}  # by function

    def run(self) -> Assessment:
        """When the budget ends, it returns what is known by then."""
        with suppress(BudgetSpent):
            self._apply_guards()
        return self._assessor.assessment(REQUIRED)

    def _apply_guards(self) -> None:
        assessor, case = self._assessor, self._change.case
        if self._problem:
            self._block(case, self._problem)
            return
        tuned = self._add_tests([case])
        with starting_early((*FIRST_GUARDS, *LATER_GUARDS, confirmation.GUARD), tuned):
            assessor.apply(FIRST_GUARDS, tuned)
            if self._change.wants_early_draft:
                assessor.apply([draft_runs.GUARD], tuned)
            assessor.apply(FIRST_GUARDS, self._add_tests(self._cases[1:]))
            assessor.apply(LATER_GUARDS, assessor.tests)
            self._check_other_times()
            for step in (self._observe_reach, self._run_whole_files, self._confirm):
                if assessor.decision is Decision.CONFIRMED:
                    step()
        if assessor.decision is Decision.UNCONFIRMED:
            # It can only be a draft, which should still have a bound worth stating.
            assessor.apply([draft_runs.GUARD], tuned)

    def _observe_reach(self) -> None:
        assessor, case = self._assessor, self._change.case
        self._progress.guard(reach.GUARD.name, case.id)
        known = {each.id for each in self._cases}
        observed = self._suite.observe(list(self._change.values), known)
        assessor.apply_once(reach.GUARD, observed, case.id)
        missed = [c for c in observed.cases if c.id not in known and not c.dormant]
        assessor.apply((*FIRST_GUARDS, *LATER_GUARDS), self._add_tests(missed))

    def _run_whole_files(self) -> None:
        change = self._change
        edits = edits_for({**change.accepted, **change.values})
        whole = self._suite.whole_files(list(change.values), edits, self._evidence)
        self._assessor.apply_once(files.GUARD, whole, change.case.id)

    def _confirm(self) -> None:
        tests = self._assessor.tests
        with suppress(BudgetSpent):  # the confirmation still counts what was run
            self._run_sharing_set_up(tests)

        def failure_is_unlikely(test: Evidence) -> tuple[bool, bool]:
            return not test.attempts.failing_indices(), test.tightest is not None

        ordered = sorted(tests, key=failure_is_unlikely)
        self._assessor.apply([confirmation.GUARD], ordered)

    def _run_sharing_set_up(self, tests: Sequence[Evidence]) -> None:
        """Make the confirming runs of tests with a common fixture, once per seed."""
        groups = defaultdict(list)
        for test in tests:
            run = test.sample()[0]
            shared = sum(run.shared_seconds.values())
            if test.random and shared > _WORTH_SHARING * run.seconds:
                groups[test.case.path, test.baseline.seeding].append(test)
        for (_, seeding), group in groups.items():
            if len(group) == 1:
                continue
            subject = self._subjects.together([t.case for t in group], seeding)
            common = set.intersection(
                *(set(confirmation.seed_indices(t)) for t in group)
            )
            requests = ([confirmation.request(group[0], at)] for at in sorted(common))
            self._progress.guard(confirmation.GUARD.name, subject.id)
            with closing(subject.groups(requests)) as results:
                for done, outcomes in enumerate(results, 1):
                    self._progress.count(done, len(common))
                    if any(map(failed, outcomes)):
                        return

    def _check_other_times(self) -> None:
        """Less work can be slower, and another test may lose what this one gains."""
        timed = [r for r in self._assessor.results if r.finding.timing]
        timings = [(r.test.partition("::")[0], r.finding.timing) for r in timed]
        total = suite_saving((path, timing) for path, timing in timings if timing)
        if self._change.curing or total > 0:
            return
        for result in timed:
            if (
                result.finding.timing
                and result.finding.timing.speedup < _CLEARLY_SLOWER
            ):
                detail = remark("saving.slower", timing=result.finding.remark)
                finding = fails(Reason.NOT_WORTH_IT, detail)
                guard = saving.GUARD
                self._assessor.add(
                    GuardResult(guard.name, guard.part, result.test, finding)
                )
                return

    def _add_tests(self, cases: Sequence[Case]) -> list[Evidence]:
        added = []
        width = self._subjects.width
        for position, case in enumerate(cases):
            if self._assessor.decision is Decision.REJECTED:
                break
            if position % width == 0:  # no further ahead, as any case may end it all
                self._subjects.look_side_by_side(cases[position : position + width])
            evidence = self._evidence_for(case)
            if evidence:
                self._assessor.tests.append(evidence)
                added.append(evidence)
        return added

    def _block(self, case: Case, problem: Remark) -> None:
        finding = fails(Reason.SIBLING, problem)
        guard = reach.GUARD
        self._assessor.add(GuardResult(guard.name, guard.part, case.id, finding))

    def _evidence_for(self, case: Case) -> Evidence | None:
        """None, with the change rejected, for a test that cannot be run here."""
        if case in self._evidence:
            return self._evidence[case]
        subjects, change = self._subjects, self._change
        pool = self._pool_of(case)
        tightest = None
        if pool and case != pool[0]:
            tightest = self._evidence_for(pool[0])
            if tightest is None:
                return None
        if case != change.case:
            self._progress.stage("baseline", case.id.partition("::")[2])
        baseline = subjects.baseline(case, sparing=tightest is not None)
        subject = subjects.subject(case, baseline.seeding)
        refusal = baselines.why_it_cannot_pass(baseline, subject)
        may_be_cured = change.curing and baselines.misses_a_bound(baseline)
        if refusal and not may_be_cured:
            facts = {"reason": refusal.reason, "detail": refusal.detail}
            self._block(case, remark("reach.cannot-run", **facts))
            return None
        subjects.check_warm_start(case, self._values)
        self._evidence[case] = Evidence(
            case=case,
            subject=subject,
            baseline=baseline,
            values=self._values,
            knobs=self._knobs_reaching(case),
            settings=self._settings,
            attempts=subjects.attempts(case, self._values, pool),
            read=self._suite.read,
            named_bug=partial(self._suite.named_bug, case),
            sample_size=SAMPLE_RUNS if tightest is None else 1,
            pooling=Pooling(len(pool), tightest) if pool else None,
            must_save=case == change.case and not change.curing,
            is_sibling=case != change.case,
            seeks_cheaper_cure=change.seeks_cheaper_cure and case == change.case,
            on_run=self._progress.count,
        )
        return self._evidence[case]

    def _pool_of(self, case: Case) -> list[Case]:
        """The cases that share a bound with it, the tightest first. Or none."""
        family = [each for each in self._cases if each.function == case.function]
        if not self._settings.quick or case not in family or len(family) == 1:
            return []
        first = self._tightest_of(family)
        return sorted(family, key=lambda each: each != first)

    def _tightest_of(self, family: Sequence[Case]) -> Case:
        function = family[0].function
        if function not in self._tightest:
            seeding = self._subjects.baseline(family[0]).seeding
            subjects = {case: self._subjects.subject(case, seeding) for case in family}
            request = Request(self._values, "guard", SAMPLE_SEEDS)
            self._tightest[function] = tightest_case(subjects, request, family[0])
        return self._tightest[function]

    def _knobs_reaching(self, case: Case) -> list[Knob]:
        knobs = dict.fromkeys([*self._change.knobs, *self._values])
        reaching = [knob for knob in knobs if self._suite.reaches(knob, case)]
        if case not in self._cases:  # the source does not show which knobs it uses
            return list(dict.fromkeys([*reaching, *self._change.values]))
        return reaching
