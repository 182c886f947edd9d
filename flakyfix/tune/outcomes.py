"""Says what a loop has come to, and why, if it has no change."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from flakyfix.core.findings import GuardResult
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.margins import relative_miss
from flakyfix.core.profiles import Profile
from flakyfix.core.ranges import cut_counts, is_free_count
from flakyfix.core.reasons import Reason
from flakyfix.core.records import Baseline, Proof, TriedSetting, Tuning
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.trials import Case
from flakyfix.proof.guards.saving import LEAST_SHARE
from flakyfix.tune.loop import Loop

_CALLS_SHOWN = 3
_SHARE_WORTH_ADVICE = 0.3
# These only show that the test fails with less work.
_PLAIN_FAILURES = (Reason.OWN_SEED_FAILS, Reason.NOT_RELIABLE, Reason.NO_HEADROOM)
# A maintainer may accept these losses, and needs to know what that would save.
_FOR_THE_MAINTAINER = (Reason.BRANCH_LOST, Reason.NEW_WARNING)

_Rejection = tuple[Values, GuardResult]


def of(
    loop: Loop, proof: Proof | None, left_alone: Mapping[Knob, Refusal]
) -> list[Tuning]:
    """The unit's result, and then those of the cases that its change does not reach."""
    bench = loop.bench
    named = {knob: why for knob, why in left_alone.items() if not knob.is_candidate}
    whys = {knob: why.detail for knob, why in named.items()} | loop.unanswered
    notes = [
        remark("note.left-alone", name=knob.name, where=knob.where, why=why)
        for knob, why in whys.items()
    ]
    tuning = _so_far(loop)
    if proof is None:
        if not tuning.rejections and named and not loop.best.values:
            tuning = replace(tuning, refusal=next(iter(named.values())))
        else:
            tuning = replace(_without_change(loop, tuning), notes=tuple(notes))
        return [_with_next_steps(loop, tuning)]
    reached = {test.case for test in proof.tests}
    is_unfinished = proof.cause is None or proof.cause.finding.reason is Reason.BUDGET
    tuning = replace(
        tuning,
        cases=tuple(case for case in bench.asked if case in reached) or tuning.cases,
        proof=proof,
        savings=loop.best.savings,
        notes=(*notes, *_for_the_reader(loop, proof.values)),
        seconds_to_finish=bench.seconds_of_proof(loop.best, proof)
        if is_unfinished
        else None,
    )
    hard = {result.test for _, result in tuning.rejections}
    others = [case for case in bench.asked if case not in tuning.cases]
    reasons = {
        c: Reason.HARD_CASE if c.id in hard else Reason.NOT_WORTH_IT for c in others
    }
    if loop.is_cure:
        return [tuning]
    return [tuning, *(Tuning((case,), Refusal(why)) for case, why in reasons.items())]


def unfinished(loop: Loop, why: Remark) -> Tuning:
    """With the most telling witness that it has met."""
    tuning = _so_far(loop)
    if tuning.rejections:
        seen = _without_change(loop, tuning)
        assert seen.refusal
        settings = len({frozenset(values.items()) for values, _ in seen.rejections})
        met = remark("tune.turned-down", settings=settings, detail=seen.refusal.detail)
        tuning, why = seen, remark("plain.lines", items=[why, met])
    return _with_next_steps(loop, replace(tuning, refusal=Refusal(Reason.BUDGET, why)))


def if_cost_is_fixed(cases: Sequence[Case], profile: Profile) -> Tuning | None:
    """For one function, of whose time too little is left for any cut to matter."""
    is_one_function = len({case.function for case in cases}) == 1
    if not is_one_function or profile.fixed_share <= 1 - LEAST_SHARE:
        return None
    detail = remark("plain.lines", items=advice_on_costs(profile))
    return Tuning(tuple(cases), Refusal(Reason.FIXED_COST, detail))


def advice_on_costs(profile: Profile) -> list[Remark]:
    """What a maintainer does about the costs that flakyfix has no edit for."""
    return [
        remark(f"cost.{cost.kind}", share=cost.share, where=cost.where)
        for cost in profile.costs
        if cost.share >= _SHARE_WORTH_ADVICE
    ]


def _with_next_steps(loop: Loop, tuning: Tuning) -> Tuning:
    assert tuning.refusal
    steps = advice_on_costs(loop.bench.profile)
    if loop.is_cure or not steps:
        return tuning
    said = list(filter(None, [tuning.refusal.detail, *steps]))
    detail = remark("plain.lines", items=said)
    return replace(tuning, refusal=replace(tuning.refusal, detail=detail))


def _so_far(loop: Loop) -> Tuning:
    tried = [
        TriedSetting(
            each.values,
            loop.bench.seconds_with(each),
            each.margin,
            each.runs,
            each.failures,
        )
        for each in loop.tried
        if each.runs
    ]
    witnessed = [
        (values, result)
        for values, result in loop.rejections
        if result.finding.witness or result.finding.reason is Reason.NOT_WORTH_IT
    ]
    return Tuning(
        tuple(loop.bench.asked),
        is_cure=loop.is_cure,
        tried=tuple(tried),
        rejections=tuple(witnessed),
        attempts=tuple(loop.attempts),
    )


def _without_change(loop: Loop, tuning: Tuning) -> Tuning:
    if not tuning.rejections:
        return replace(tuning, refusal=_nothing_pays(loop))
    values, result = last = max(tuning.rejections, key=_how_telling)
    reason, case = result.finding.reason, loop.bench.case_of(result)
    assert reason
    detail = remark("tune.with", setting=values, detail=result.finding.remark)
    if reason in _FOR_THE_MAINTAINER and not loop.is_cure:
        detail = remark("plain.lines", items=[detail, *_forgone(loop)])
    if case in tuning.cases:
        tuning = replace(tuning, cases=tuple(dict.fromkeys([case, *tuning.cases])))
        if reason in _PLAIN_FAILURES and (loop.is_cure or cut_counts(values)):
            reason = Reason.NO_SAFE_SAVING
    else:
        detail = remark("tune.of-other", test=case.id, detail=detail)
        reason = reason if reason is Reason.NOT_WORTH_IT else Reason.SIBLING
    others = [each for each in tuning.rejections if each is not last]
    return replace(tuning, refusal=Refusal(reason, detail), rejections=(*others, last))


def _forgone(loop: Loop) -> Iterator[Remark]:
    """One case of a family is too few to tell what a setting would save."""
    settings = [
        loop.tried[values]
        for values, result in loop.rejections
        if result.finding.reason in _FOR_THE_MAINTAINER
    ]
    passing = [tried for tried in settings if not tried.failures]
    tried = max(passing, key=lambda each: (each.runs, each.cost), default=None)
    if tried and tried.runs >= min(2, len(loop.bench.looks)):
        share = 1 - tried.cost / loop.bench.seconds
        yield remark("tune.forgone", setting=tried.values, share=share)


def _how_telling(rejection: _Rejection) -> tuple[bool, bool, bool, float]:
    """The mildest setting of a count shows best why nothing is left."""
    values, result = rejection
    reason = result.finding.reason
    fails_anyway = reason in (Reason.FLAKY, Reason.SEED_DEPENDENT)
    move = sum(abs(math.log(value / knob.value)) for knob, value in values.items())
    has_count = any(not (knob.is_candidate and knob.is_size) for knob in values)
    return fails_anyway, reason is not Reason.NOT_WORTH_IT, has_count, -move


def _nothing_pays(loop: Loop) -> Refusal:
    bench = loop.bench
    if loop.best.values:
        facts = {"setting": loop.best.values, "before": bench.seconds}
        return Refusal(
            Reason.NOT_WORTH_IT, remark("tune.saves", **facts, after=loop.best.cost)
        )
    tried = [knob for each in loop.tried for knob in each.values]
    counts = list(filter(is_free_count, bench.knobs))
    said = [_where_time_goes(bench.profile)]
    is_named = any(not knob.is_candidate for knob in bench.knobs)
    if tried:
        said.insert(0, remark("tune.tried", knobs=by_line(tried)))
    elif counts:  # without a run, nothing shows that they have no effect
        said.insert(0, remark("tune.no-lower-value", knobs=by_line(counts)))
        is_named = False
    detail = remark("plain.lines", items=list(filter(None, said)))
    return Refusal(Reason.NO_EFFECT if is_named else Reason.NO_KNOBS, detail)


def by_line(knobs: Iterable[Knob]) -> list[Remark]:
    """Each line once, with the names of its numbers."""
    lines: dict[str, dict[str, None]] = defaultdict(dict)
    for knob in knobs:
        lines[knob.where][knob.name] = None
    return [
        remark("plain.knob", name=", ".join(names), where=where)
        for where, names in lines.items()
    ]


def _where_time_goes(profile: Profile) -> Remark | None:
    calls = [
        remark("tune.call", name=call.name, share=call.share, where=call.where)
        for call in profile.calls[:_CALLS_SHOWN]
    ]
    return remark("tune.time-goes", calls=calls) if calls else None


def _for_the_reader(loop: Loop, values: Values) -> Iterator[Remark]:
    """What a reviewer of the patch should know."""
    bench = loop.bench
    baseline = bench.baseline(bench.asked[0])
    if loop.is_cure and 2 * baseline.failures > len(baseline.runs):
        yield _how_it_failed(baseline)
    for knob in values:
        others = dict.fromkeys(f"{site.path}:{site.line}" for site in knob.sites)
        del others[knob.where]
        if others and not knob.is_added:
            yield remark("note.repeats", name=knob.name, places=", ".join(others))
        for where in bench.suite.comments_quoting(knob):
            yield remark("note.comment", where=where, name=knob.name)


def _how_it_failed(baseline: Baseline) -> Remark:
    """With the usual miss, where a bound was read."""
    missed = [check for run in baseline.runs for check in run.checks if check.slack < 0]
    miss = None
    if missed:
        usual = sorted(missed, key=relative_miss)[len(missed) // 2]
        facts = {"value": usual.value, "bound": usual.bound}
        miss = remark("note.miss", **facts, text=usual.text, where=usual.where)
    counts = {"failures": baseline.failures, "runs": len(baseline.runs)}
    return remark("note.failed-before", **counts, miss=miss)
