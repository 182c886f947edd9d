"""Turns the records of the stages into the result of one test."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from flakyfix.core.findings import FailureCount, GuardResult, Support
from flakyfix.core.knobs import Number, Values
from flakyfix.core.margins import allowances, largest_share_used
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.results import (
    Candidate,
    Change,
    Confirmation,
    Draft,
    Guard,
    Replay,
    TestResult,
    Verdict,
)
from flakyfix.core.stages import (
    Assessment,
    Baseline,
    Decision,
    Measurement,
    ReachedTest,
    Review,
    Tuning,
)
from flakyfix.core.trials import Outcome, Stage
from flakyfix.report.reasons import EXPLANATIONS
from flakyfix.report.remarks import words
from flakyfix.report.spreads import assertions

_MOST_REPLAYS = 100  # as many as `measure` makes runs by default
_VERDICTS_OF_REVIEW: dict[Decision, Verdict] = {
    Decision.CONFIRMED: "accepted",
    Decision.REJECTED: "rejected",
    Decision.UNCONFIRMED: "unconfirmed",
}


@dataclass(frozen=True)
class Describer:
    seed_of: Callable[[Stage, int], int]
    replay_command: Callable[[str, int], str]  # from a test's id and a seed
    count_of: Callable[[Baseline], FailureCount]

    def measurement(self, found: Measurement) -> TestResult:
        result = TestResult(found.case.id, "measured")
        if found.baseline and found.count:
            result = self._of_baseline(found.case.id, found.baseline, found.count)
        if found.baseline and found.replayed_seed is not None:
            run = found.baseline.runs[0]
            facts = {"seed": found.replayed_seed, "status": run.status}
            message = words(remark("note.replayed", **facts, error=run.error))
            result = replace(result, message=message.strip())
        return _refused(_noted(result, found.notes), found.refusal)

    def tuning(self, tuning: Tuning) -> TestResult:
        test = tuning.case.id
        result = TestResult(test, "unchanged", seconds=tuning.known_seconds)
        if tuning.baseline:
            count = self.count_of(tuning.baseline)
            result = self._of_baseline(test, tuning.baseline, count)
        result = replace(
            _noted(result, [*tuning.notes, *_steps_back(tuning)]),
            candidates=_candidates(tuning),
            tuning_seconds=round(tuning.spent_seconds, 1),
        )
        if tuning.confirmed:
            result = self._with_change(result, tuning.confirmed)
            return replace(result, verdict=_verdict_of_change(tuning))
        if tuning.draft:
            result = self._with_draft(result, tuning.draft, tuning.needed_budget)
        elif tuning.assessments:
            result = replace(result, guards=_guards(tuning.assessments[-1].results))
        return _refused(result, tuning.refusal)

    def along_with(self, test: ReachedTest, source: Tuning) -> TestResult:
        """A test that another's change reaches, with its own part of the evidence."""
        assert source.confirmed
        own = tuple(r for r in source.confirmed.results if r.test == test.case.id)
        assessment = replace(source.confirmed, tests=(test,), results=own)
        count = self.count_of(test.baseline)
        result = self._of_baseline(test.case.id, test.baseline, count)
        result = self._with_change(result, assessment)
        result = _noted(result, [remark("note.shares", test=source.case.id)])
        return replace(result, verdict=_verdict_of_change(source))

    def review(self, review: Review) -> TestResult:
        result = TestResult(review.test, "accepted")
        assessment = review.assessment
        if assessment and assessment.tests:
            baseline = assessment.tests[0].baseline
            result = self._of_baseline(review.test, baseline, self.count_of(baseline))
            result = self._with_change(result, assessment)
            count = assessment.count_of(review.test)
            if count:
                replays = self._replays(review.test, "confirm", count)
                result = replace(result, replays=replays)
        elif assessment:
            result = replace(result, guards=_guards(assessment.results))
        changes = [
            Change(knob.path, knob.line, knob.name, old, knob.value, knob.kind)
            for knob, old in review.edited
        ]
        refusal = review.refusal
        if refusal and review.decision is Decision.REJECTED:
            refusal = Refusal(refusal.reason)  # the failed guard gives the detail
        result = _refused(_noted(result, review.notes), refusal)
        return replace(
            result, verdict=_VERDICTS_OF_REVIEW[review.decision], changes=changes
        )

    def _of_baseline(
        self, test: str, baseline: Baseline, count: FailureCount
    ) -> TestResult:
        result = TestResult(
            test,
            "measured",
            seconds=baseline.seconds,
            baseline_runs=count.runs,
            baseline_failures=count.failures,
            assertions=assertions(baseline.runs),
            replays=self._replays(test, "baseline", count),
            unvaried=_unvaried(baseline.runs),
        )
        return _counted(
            _noted(result, list(_restraints(baseline))), count, baseline.random
        )

    def _with_change(self, result: TestResult, assessment: Assessment) -> TestResult:
        """The result, speaking of the changed test."""
        test = assessment.tests[0]
        count = assessment.count_of(result.id) or test.sample
        before = test.baseline.runs
        after = [run for _, run in count.kept or test.sample.kept]
        costs = [each.finding.cost for each in assessment.results if each.finding.cost]
        notes = [*costs, *_fewer_repeats(before, after)]
        result = replace(
            _noted(_counted(result, count, test.random), notes),
            changes=changes_of(test.values),
            assertions=assertions(before, after),
            guards=_guards(assessment.results),
            confirmations=_confirmations(assessment),
            replays=[],
            unvaried=_unvaried([*before, *after]),
            checks_little=_checks_little(assessment, result.id),
        )
        timing = assessment.timing_of(result.id)
        if timing is None:
            return result
        speedup = round(timing.speedup, 3)
        return replace(
            result, seconds=timing.before, seconds_after=timing.after, speedup=speedup
        )

    def _with_draft(
        self, result: TestResult, draft: Assessment, needed_budget: float | None
    ) -> TestResult:
        """The fields of a confirmed change stay empty, as programs rely on them."""
        count, speedup = FailureCount(0, 0), None
        if draft.tests and draft.tests[0].sample.kept:
            test = draft.tests[0]
            counts = [test.sample, draft.count_of(result.id) or test.sample]
            count = max(counts, key=lambda each: each.runs)
            changed = self._with_change(result, draft)
            before = changed.seconds or test.baseline.seconds
            after = changed.seconds_after or test.seconds_after
            speedup = round(before / after, 3)
            result = replace(
                result,
                seconds=before,
                seconds_after=after,
                assertions=changed.assertions,
                guards=changed.guards,
                notes=changed.notes,
                checks_little=changed.checks_little,
            )
        described = Draft(
            speedup=speedup,
            runs=count.runs,
            flake_bound=count.bound,
            changes=changes_of(draft.values),
            missing=draft.missing,
            needed_budget=needed_budget,
        )
        return replace(result, draft=described)

    def _replays(self, test: str, stage: Stage, count: FailureCount) -> list[Replay]:
        failing = [(index, run) for index, run in count.kept if not run.passed]
        most = _MOST_REPLAYS if count.bound else 1  # equal runs need only one
        replays = []
        for index, run in failing[:most]:
            seed = self.seed_of(stage, index)
            replays.append(Replay(seed, self.replay_command(test, seed), run.error))
        return replays


def changes_of(values: Values) -> list[Change]:
    return [
        Change(k.path, k.line, k.name, k.value, values[k], k.kind, k.is_added)
        for k in sorted(values, key=lambda knob: knob.place)
    ]


def _verdict_of_change(tuning: Tuning) -> Verdict:
    return "stabilised" if tuning.curing else "faster"


def _refused(result: TestResult, refusal: Refusal | None) -> TestResult:
    if refusal is None:
        return result
    verdict, sentence, remedy = EXPLANATIONS[refusal.reason]
    message = f"{sentence}\n{words(refusal.detail)}".strip()
    reason = refusal.reason.value
    return replace(
        result, verdict=verdict, reason=reason, message=message, remedy=remedy
    )


def _noted(result: TestResult, notes: Sequence[Remark]) -> TestResult:
    return replace(
        result, notes=list(dict.fromkeys([*result.notes, *map(words, notes)]))
    )


def _counted(result: TestResult, count: FailureCount, random: bool) -> TestResult:
    return replace(
        result,
        runs=count.runs,
        failures=count.failures,
        random=random,
        flake_bound=count.bound,
        flake_interval=count.interval,
    )


def _guards(results: Sequence[GuardResult]) -> list[Guard]:
    return [
        Guard(
            name=result.name,
            part=result.part,
            test=result.test,
            passed=result.finding.support is Support.PASSED,
            detail=words(result.finding.remark).strip(),
            outcome=result.finding.support.value,
        )
        for result in results
    ]


def _confirmations(assessment: Assessment) -> list[Confirmation]:
    order = {test.case.id: at for at, test in enumerate(assessment.tests)}
    found = []
    for result in sorted(assessment.results, key=lambda each: order.get(each.test, 0)):
        count = result.finding.count
        if count:
            counts = count.runs, count.failures, count.bound
            pooling = count.pooled_cases, count.own_runs
            found.append(Confirmation(result.test, *counts, *pooling))
    return found


def _checks_little(assessment: Assessment, test: str) -> bool:
    """Under --quick, the tightest case speaks for the others of its function."""
    function = test.partition("[")[0]
    results = [
        result
        for result in assessment.results
        if result.name == "faults" and result.test.partition("[")[0] == function
    ]
    own = [result for result in results if result.test == test]
    supports = {result.finding.support for result in own or results}
    return supports == {Support.NO_EVIDENCE}


def _candidates(tuning: Tuning) -> list[Candidate]:
    confirmed = tuning.confirmed
    found = [
        Candidate(
            _named(each.values), each.seconds, each.margin, each.runs, each.failures
        )
        for each in tuning.search.tried
        if not confirmed or each.values != confirmed.values
    ]
    if confirmed:
        test = confirmed.tests[0]
        count = confirmed.count_of(test.case.id) or test.sample
        runs = [run for _, run in count.kept]
        margin = largest_share_used(runs, allowances([*test.baseline.runs, *runs]))
        values = _named(confirmed.values)
        found.append(Candidate(values, test.seconds_after, margin, len(runs), 0, True))
    return found


def _named(values: Values) -> dict[str, Number]:
    names = [knob.name for knob in values]
    named = {}
    for knob, value in values.items():
        is_unique = names.count(knob.name) == 1
        named[knob.name if is_unique else f"{knob.name} (line {knob.line})"] = value
    return named


def _steps_back(tuning: Tuning) -> Iterator[Remark]:
    for assessment in tuning.assessments:
        cause = assessment.cause
        if cause and assessment.decision is Decision.REJECTED:
            why = words(cause.finding.remark).partition("\n")[0].rstrip(":.")
            if cause.test != tuning.case.id:
                why = f"{cause.test}: {why}"
            if _was_narrowed(assessment.values, tuning.assessments[-1].values):
                yield remark("note.rejected-shared", setting=assessment.values, why=why)
            else:
                yield remark("note.rejected", setting=assessment.values, why=why)


def _was_narrowed(earlier: Values, last: Values) -> bool:
    """Whether `last` has the same numbers in other places."""
    return earlier != last and list(earlier.values()) == list(last.values())


def _restraints(baseline: Baseline) -> Iterator[Remark]:
    held = baseline.seeding.held
    if "*" in held:
        yield remark("note.held-all")
    elif held:
        yield remark("note.held", sites=", ".join(held))
    if not baseline.seeding.instrumented:
        yield remark("note.uninstrumented")


def _unvaried(runs: Sequence[Outcome]) -> list[str]:
    return sorted({seed for run in runs for seed in run.unvaried})


def _fewer_repeats(before: Sequence[Outcome], after: Sequence[Outcome]) -> list[Remark]:
    """Injected faults show on most inputs, so no guard sees what a shorter loop over
    random inputs stops finding.
    """
    old = [run for run in before if run.passed]
    new = [run for run in after if run.passed]
    if not old or not new:
        return []
    for name, count in old[0].repeats.items():
        now = new[0].repeats.get(name, 1)
        if count >= 2 * now:
            where = old[0].reached[name].partition(": ")[0]
            return [remark("note.fewer-repeats", where=where, before=count, after=now)]
    return []
