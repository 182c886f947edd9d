"""From all that reaches a test to the few knobs that are worth a search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from flakyfix.core.knobs import Knob, Values
from flakyfix.core.profiles import Profile
from flakyfix.core.ranges import is_free_count, least, scaled, with_count
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.sites import Site
from flakyfix.core.stages import Baseline, Effect
from flakyfix.core.subject import RunSeries
from flakyfix.core.trials import Case
from flakyfix.lab.ports import Suite
from flakyfix.lab.subjects import Subjects
from flakyfix.proof import baseline as baselines
from flakyfix.proof.starvation import starve
from flakyfix.tune.search import candidates, repeats, screen

_CHEAP_SHARE = 0.1  # of a count: what a maintainer would try first
_CALLS_SHOWN = 3


@dataclass(frozen=True)
class Screening:
    knobs: tuple[Knob, ...]  # to search
    notes: tuple[Remark, ...] = ()  # on the counts that were left alone
    refusal: Refusal | None = None  # if no knob is left
    saving: float = 0.0  # the largest share of the time that a count's cut saved


def cheap_setting(knobs: Sequence[Knob]) -> Values:
    """A tenth of the largest count."""
    counts = sorted(filter(is_free_count, knobs), key=lambda knob: -knob.value)
    for knob in counts[:1]:
        value = max(least(knob), scaled(knob, knob.value, _CHEAP_SHARE))
        return with_count({}, knob, type(knob.value)(value), knobs)
    return {}


def where_time_goes(profile: Profile) -> Remark | None:
    calls = [
        remark("tune.call", name=call.name, share=call.share, where=call.where)
        for call in profile.calls[:_CALLS_SHOWN]
    ]
    return remark("tune.time-goes", calls=calls) if calls else None


def nothing_moves(knobs: Sequence[Knob]) -> Refusal:
    tried = [remark("plain.knob", name=k.name, where=k.where) for k in knobs]
    return Refusal(Reason.NO_EFFECT, remark("tune.tried", knobs=tried))


class Screen:
    """For one test and one goal. `knobs` are all that reach it, candidates too."""

    def __init__(
        self,
        case: Case,
        baseline: Baseline,
        knobs: Sequence[Knob],
        curing: bool,
        subjects: Subjects,
        suite: Suite,
    ) -> None:
        self._case = case
        self._baseline = baseline
        self._curing = curing
        self._subjects = subjects
        self._subject = subjects.subject(case, baseline.seeding)
        self._suite = suite
        self._pinned = [k for k in knobs if k.echoes and not k.repeats]
        free = [knob for knob in knobs if knob not in self._pinned]
        free = repeats.with_all_repeats(sorted(free, key=lambda k: k.is_candidate))
        self.named = [knob for knob in free if not knob.is_candidate]
        self._candidates = [knob for knob in free if knob.is_candidate]

    @property
    def has_candidates(self) -> bool:
        return bool(self._candidates)

    def measured(self, profile: Profile) -> list[Knob]:
        """The candidates that runs show to be work."""
        ordered = candidates.in_order(self._candidates, profile)
        find = candidates.worth_raising if self._curing else candidates.worth_cutting
        return find(self._subject, ordered, self._baseline)

    def of(self, knobs: Sequence[Knob]) -> Screening:
        """Those of `knobs` that matter, without the counts that no check feels."""
        if cheap_setting(knobs):
            self._subjects.check_warm_start(self._case, cheap_setting(knobs), False)
        screened = screen.screen(self._subject, knobs, self._baseline, self._curing)
        refusals = {
            knob: Refusal(Reason.REPEATED_NUMBER, remark("tune.pinned", **_facts(knob)))
            for knob in self._pinned
            if not knob.is_candidate
        }
        effects = self._with_true_repeats(screened, refusals)
        if not self._curing:
            refusals = {**self._uncuttable(effects), **refusals}
        effects = [effect for effect in effects if effect.knob not in refusals]
        counts = [e for e in effects if screen.is_useful_count(e, self._curing)]
        has_margins = any(run.checks for run in self._baseline.runs)
        chosen = screen.choose(effects, self._curing, has_margins)
        if refusals and not counts and not (self._curing and chosen):
            return Screening((), refusal=next(iter(refusals.values())))
        notes = tuple(
            remark("note.left-alone", name=knob.name, where=knob.where, why=why.detail)
            for knob, why in refusals.items()
        )
        if chosen:
            saving = max((effect.saving for effect in counts), default=0.0)
            return Screening(tuple(chosen), notes, saving=saving)
        if not self.named:
            return Screening((), notes, Refusal(Reason.NO_KNOBS))
        return Screening((), notes, nothing_moves(knobs))

    def _with_true_repeats(
        self, effects: Sequence[Effect], refusals: dict[Knob, Refusal]
    ) -> list[Effect]:
        """Adds to `refusals` the knobs whose repeats stay in doubt."""
        resolved = []
        for effect in effects:
            knob = effect.knob
            if not knob.repeats:
                resolved.append(effect)
            elif screen.is_useful_count(effect, self._curing) or knob.below:
                sites = self._true_repeats(knob)
                if sites is None:
                    detail = remark("tune.unsure-repeat", **_facts(knob))
                    refusals[knob] = Refusal(Reason.REPEATED_NUMBER, detail)
                else:
                    whole = repeats.with_repeats(knob, sites)
                    resolved.append(replace(effect, knob=whole))
        return resolved

    def _true_repeats(self, knob: Knob) -> list[Site] | None:
        """A repeat that this test does not feel may belong to another one."""
        cases = self._suite.reached([knob]).cases
        needed: set[Site] = set()
        unseen = set(knob.repeats)
        for case in dict.fromkeys([self._case, *cases]):
            if not unseen:
                break
            baseline = self._subjects.baseline(case)
            subject = self._subjects.subject(case, baseline.seeding)
            resolution = repeats.resolve(subject, baseline, knob, self._curing)
            if resolution is None:
                return None
            needed.update(resolution.needed)
            unseen.intersection_update(resolution.unseen)
        return [site for site in knob.repeats if site in needed]

    def _uncuttable(self, effects: Sequence[Effect]) -> dict[Knob, Refusal]:
        """The guard would reject these after the search, so spare it the search."""
        subject, knobs = self._subject, [effect.knob for effect in effects]
        original = RunSeries(subject, baselines.original, self._baseline.runs)
        useful = [effect for effect in effects if screen.is_useful_count(effect, False)]
        refusals = {}
        cuttable = 0
        for effect in sorted(useful, key=lambda effect: -effect.saving):
            if cuttable == screen.MAX_COUNTS:
                break
            refusal = starve(subject, original, effect.knob, knobs).refusal
            if refusal:
                refusals[effect.knob] = refusal
            else:
                cuttable += 1
        return refusals


def _facts(knob: Knob) -> dict[str, str]:
    echo = knob.echoes[0]
    return {"name": knob.name, "text": knob.text, "where": knob.where, "echo": echo}
