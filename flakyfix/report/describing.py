"""Turns the records of the stages into the result of one test."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from flakyfix.core.binomial import count_of
from flakyfix.core.findings import FailureCount, Finding, GuardResult, Support
from flakyfix.core.knobs import Number, Values
from flakyfix.core.margins import allowances, largest_share_used
from flakyfix.core.reasons import Reason
from flakyfix.core.records import (
    Baseline,
    Decision,
    Measurement,
    Proof,
    ReachedTest,
    Review,
    Tuning,
)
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
from flakyfix.core.trials import Case, Outcome, Stage, shows_randomness
from flakyfix.report.reasons import refused
from flakyfix.report.remarks import words
from flakyfix.report.spreads import assertions

_MOST_REPLAYS = 100  # as many as `measure` makes runs by default
_STEPS_BACK_SHOWN = 3
# These notes limit what a confirmed change promises, or leave something to edit.
_CAUTIONS = (
    "note.held-all",
    "note.held",
    "note.cure-misses",
    "note.failed-before",
    "note.comment",
)
_VERDICTS_OF_REVIEW: dict[Decision, Verdict] = {
    Decision.CONFIRMED: "accepted",
    Decision.REFUSED: "rejected",
    Decision.DRAFT: "unconfirmed",
}
# The budget that a draft asks for has slack, as times vary and a call has to start up.
_SLACK_IN_BUDGET = 2
_START_UP_SECONDS = 30


@dataclass(frozen=True)
class Describer:
    seed_of: Callable[[Stage, int], int]
    replay_command: Callable[[str, int], str]  # from a test's id and a seed
    witness_command: Callable[[Finding], str]
    baselines: Mapping[Case, Baseline]

    def measurement(self, found: Measurement) -> TestResult:
        result = TestResult(found.case.id, "measured")
        if found.baseline and found.count:
            result = self._of_baseline(found.case.id, found.baseline, found.count)
        if found.baseline and found.replayed_seed is not None:
            run = found.baseline.runs[0]
            facts = {"seed": found.replayed_seed, "status": run.status}
            message = words(remark("note.replayed", **facts, error=run.error))
            result = replace(result, message=message.strip())
        return refused(_noted(result, found.notes), found.refusal)

    def tuning(self, tuning: Tuning) -> TestResult:
        """The result of its first test, with all the evidence."""
        result = replace(
            _noted(self._original(tuning.case), tuning.notes),
            candidates=_candidates(tuning),
            tuning_seconds=round(tuning.spent_seconds, 1),
        )
        if tuning.proof is None:
            return self._with_witness(refused(result, tuning.refusal), tuning)
        result = _noted(result, list(self._steps_back(tuning, tuning.proof.values)))
        if tuning.confirmed:
            result = self._with_change(result, tuning.proof)
            return replace(result, verdict=_verdict_of_change(tuning))
        return refused(self._with_draft(result, tuning, tuning.proof), _lack(tuning))

    def beside(self, case: Case, tuning: Tuning) -> TestResult:
        """Another test of a tuning that has no confirmed change."""
        refusal = tuning.refusal or _lack(tuning)
        if tuning.draft or (tuning.rejections and refusal.reason is not Reason.BUDGET):
            reason = refusal.reason if tuning.draft else Reason.SHARED_KNOB
            refusal = Refusal(reason, remark("tune.see", test=tuning.case.id))
        return refused(self._original(case), refusal)

    def along_with(self, test: ReachedTest, source: Tuning) -> TestResult:
        """A test that a change reaches, with its own part of the evidence."""
        assert source.proof
        own = tuple(_results_by_test(source).get(test.case.id, ()))
        proof = replace(source.proof, tests=(test,), results=own)
        result = self._with_change(self._original(test.case), proof)
        if test.case.function != source.case.function:
            result = _noted(result, [remark("note.shares", test=source.case.id)])
        return replace(result, verdict=_verdict_of_change(source))

    def review(self, review: Review) -> TestResult:
        proof, cause = review.proof, review.proof.cause
        result = TestResult(review.test, "accepted", guards=_guards(proof.results))
        if proof.tests:
            result = self._of_baseline(review.test, proof.tests[0].baseline)
            result = self._with_change(result, proof)
            count = proof.count_of(review.test)
            if count:
                replays = self._replays(review.test, "confirm", count)
                result = replace(result, replays=replays)
        changes = [
            Change(knob.path, knob.line, knob.name, old, knob.value, knob.kind)
            for knob, old in review.edited
        ]
        refusal = review.obstacle
        if cause and cause.finding.reason:
            # A failed guard gives its detail itself.
            detail = (
                None if proof.decision is Decision.REFUSED else cause.finding.remark
            )
            refusal = Refusal(cause.finding.reason, detail)
            result = self._with_replay(result, cause.finding)
        elif proof.unfinished:
            refusal = refusal or Refusal(Reason.BUDGET)
        result = refused(_noted(result, review.notes), refusal)
        verdict = _VERDICTS_OF_REVIEW[review.decision]
        return replace(result, verdict=verdict, changes=changes)

    def _original(self, case: Case) -> TestResult:
        baseline = self.baselines.get(case)
        if baseline is None:
            return TestResult(case.id, "unchanged")
        return self._of_baseline(case.id, baseline)

    def _with_witness(self, result: TestResult, tuning: Tuning) -> TestResult:
        if not tuning.rejections:
            return result
        _, cause = tuning.rejections[-1]
        return self._with_replay(
            replace(result, guards=_guards([cause])), cause.finding
        )

    def _with_replay(self, result: TestResult, finding: Finding) -> TestResult:
        if finding.witness is None:
            return result
        replay = Replay(finding.witness.changed.seed, self.witness_command(finding), "")
        return replace(result, replays=[replay, *result.replays])

    def _steps_back(self, tuning: Tuning, chosen: Values) -> Iterator[Remark]:
        """Why the change goes no further: the last rejection of each set of knobs."""
        last = {frozenset(values): (values, r) for values, r in tuning.rejections}
        by_cause = {(r.test, words(r.finding.remark)): (v, r) for v, r in last.values()}
        for values, cause in list(by_cause.values())[-_STEPS_BACK_SHOWN:]:
            if cause.finding.witness and values != chosen:
                why = words(cause.finding.remark).partition("\n")[0].rstrip(":.")
                if cause.test != tuning.case.id:
                    why = f"{cause.test}: {why}"
                command = self.witness_command(cause.finding)
                setting: Values | Remark = values
                if values.items() < chosen.items():
                    setting = remark("note.alone", setting=values)
                yield remark("note.rejected", setting=setting, why=why, command=command)

    def _of_baseline(
        self, test: str, baseline: Baseline, count: FailureCount | None = None
    ) -> TestResult:
        runs = baseline.runs
        count = count or count_of(
            len(runs), baseline.failures, shows_randomness(runs), tuple(enumerate(runs))
        )
        result = TestResult(
            test,
            "measured",
            seconds=baseline.seconds,
            baseline_runs=count.runs,
            baseline_failures=count.failures,
            assertions=assertions(runs or [baseline.look]),
            replays=self._replays(test, "baseline", count),
            unvaried=_unvaried(runs),
        )
        is_random = baseline.random or not runs
        return _counted(_noted(result, list(_restraints(baseline))), count, is_random)

    def _with_change(self, result: TestResult, proof: Proof) -> TestResult:
        """The result, speaking of the changed test."""
        test = next(test for test in proof.tests if test.case.id == result.id)
        count = proof.count_of(result.id) or test.sample
        before = test.baseline.runs or (test.baseline.look,)
        after = [run for _, run in count.kept or test.sample.kept]
        notes = [each.finding.note for each in proof.results if each.finding.note]
        result = replace(
            _noted(_counted(result, count, test.is_random), notes),
            changes=changes_of(test.values),
            assertions=assertions(before, after),
            guards=_guards(proof.results),
            confirmations=_confirmations(proof, result.id),
            replays=[],
            unvaried=_unvaried([*before, *after]),
            checks_little=any(
                each.finding.reason is Reason.NO_FAULT_CAUGHT for each in proof.results
            ),
        )
        timing = proof.timing_of(result.id)
        if timing is None:
            return result
        return replace(
            result,
            seconds=timing.before,
            seconds_after=timing.after,
            speedup=round(timing.speedup, 3),
            shared_seconds=sum(timing.shared_before.values()),
            shared_seconds_after=sum(timing.shared_after.values()),
        )

    def _with_draft(
        self, result: TestResult, tuning: Tuning, draft: Proof
    ) -> TestResult:
        """The fields of a confirmed change stay empty, as programs rely on them."""
        test = next(test for test in draft.tests if test.case == tuning.case)
        counts = [test.sample, draft.count_of(result.id) or test.sample]
        count = max(counts, key=lambda each: each.runs)
        changed = self._with_change(result, draft)
        before, after = changed.seconds, changed.seconds_after
        if before is None or after is None:
            before = test.baseline.seconds
            after = before - tuning.savings.get(tuning.case, 0)
        described = Draft(
            speedup=round(before / after, 3) if after > 0 else None,
            runs=count.runs,
            flake_bound=count.bound,
            changes=changes_of(draft.values),
            missing=draft.missing,
            needed_budget=_needed_budget(tuning),
        )
        return replace(
            result,
            seconds=before,
            seconds_after=max(0.0, after),
            assertions=changed.assertions,
            guards=changed.guards,
            notes=changed.notes,
            checks_little=changed.checks_little,
            draft=described,
        )

    def _replays(self, test: str, stage: Stage, count: FailureCount) -> list[Replay]:
        failing = [(index, run) for index, run in count.kept if not run.passed]
        most = _MOST_REPLAYS if count.bound else 1  # equal runs need only one
        replays = []
        for index, run in failing[:most]:
            seed = self.seed_of(stage, index)
            replays.append(Replay(seed, self.replay_command(test, seed), run.error))
        return replays


@lru_cache(maxsize=16)  # each of a function's cases asks in turn
def _results_by_test(tuning: Tuning) -> dict[str, list[GuardResult]]:
    found = defaultdict(list)
    for result in tuning.proof.results if tuning.proof else ():
        found[result.test].append(result)
    return found


def changes_of(values: Values) -> list[Change]:
    return [
        Change(k.path, k.line, k.name, k.value, values[k], k.kind, k.is_added)
        for k in sorted(values, key=lambda knob: knob.place)
    ]


def _needed_budget(tuning: Tuning) -> float | None:
    if tuning.seconds_to_finish is None:
        return None
    return _SLACK_IN_BUDGET * tuning.seconds_to_finish + _START_UP_SECONDS


def _lack(tuning: Tuning) -> Refusal:
    """What keeps a draft from being confirmed."""
    assert tuning.proof
    cause = tuning.proof.cause
    if cause is None or cause.finding.reason in (None, Reason.BUDGET):
        facts = {
            "remaining": tuning.seconds_to_finish or 0,
            "tests": len(tuning.proof.tests),
        }
        advice = remark("budget.advice", **facts, budget=_needed_budget(tuning) or 0)
        return Refusal(Reason.BUDGET, advice)
    detail = cause.finding.remark
    if cause.test != tuning.case.id:
        detail = remark("tune.of-other", test=cause.test, detail=detail)
    return Refusal(cause.finding.reason or Reason.BUDGET, detail)


def _verdict_of_change(tuning: Tuning) -> Verdict:
    return "stabilised" if tuning.is_cure else "faster"


def _noted(result: TestResult, notes: Sequence[Remark]) -> TestResult:
    cautions = [words(note) for note in notes if note.key in _CAUTIONS]
    return replace(
        result,
        notes=list(dict.fromkeys([*result.notes, *map(words, notes)])),
        cautions=list(dict.fromkeys([*result.cautions, *cautions])),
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


def _confirmations(proof: Proof, first: str) -> list[Confirmation]:
    order = {test.case.id: at for at, test in enumerate(proof.tests)} | {first: -1}
    found = []
    for result in sorted(proof.results, key=lambda each: order.get(each.test, 0)):
        count = result.finding.count
        if count:
            counts = count.runs, count.failures, count.bound
            pooling = count.pooled_cases, count.own_runs
            found.append(Confirmation(result.test, *counts, *pooling))
    return found


def _candidates(tuning: Tuning) -> list[Candidate]:
    confirmed, found = tuning.confirmed, []
    for each in tuning.tried:
        shown = Candidate(
            _named(each.values), each.seconds, each.margin, each.runs, each.failures
        )
        if confirmed and each.values == confirmed.values:
            test = confirmed.tests[0]
            runs = [
                run for _, run in (confirmed.count_of(test.case.id) or test.sample).kept
            ]
            margin = largest_share_used(runs, allowances([test.baseline.look, *runs]))
            shown = replace(shown, margin=margin, runs=len(runs), chosen=True)
        found.append(shown)
    return found


def _named(values: Values) -> dict[str, Number]:
    names = [knob.name for knob in values]
    named = {}
    for knob, value in values.items():
        is_unique = names.count(knob.name) == 1
        named[knob.name if is_unique else f"{knob.name} (line {knob.line})"] = value
    return named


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
