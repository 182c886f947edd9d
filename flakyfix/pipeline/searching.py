"""From the knobs of a test to finalists: the screen, the tightest case, the search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.ranges import (
    headroom_settings,
    is_free_count,
    least,
    scaled,
    with_count,
)
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.stages import Baseline, Effect, Finalist, SearchResult, TriedSetting
from flakyfix.core.subject import RunSeries, Subject
from flakyfix.core.trials import Case
from flakyfix.evidence import baseline as baselines
from flakyfix.evidence.guards import headroom
from flakyfix.evidence.starvation import starve
from flakyfix.pipeline.ports import Runs, Suite
from flakyfix.pipeline.subjects import Subjects
from flakyfix.report.progress import Progress
from flakyfix.search import family, screen

_CHEAP_SHARE = 0.1  # of a count: what a maintainer would try first


@dataclass(frozen=True)
class Screening:
    knobs: tuple[Knob, ...]  # to search
    notes: tuple[Remark, ...] = ()  # on the counts that were left alone
    refusal: Refusal | None = None  # if no knob is left


def cheap_setting(knobs: Sequence[Knob]) -> Values:
    """A tenth of the largest count."""
    counts = sorted(filter(is_free_count, knobs), key=lambda knob: -knob.value)
    for knob in counts[:1]:
        value = max(least(knob), scaled(knob, knob.value, _CHEAP_SHARE))
        return with_count({}, knob, type(knob.value)(value), knobs)
    return {}


def screen_knobs(
    subject: Subject, baseline: Baseline, knobs: Sequence[Knob], curing: bool
) -> Screening:
    """The knobs that matter, without the counts that no check feels."""
    effects = screen.screen(subject, knobs, baseline, curing)
    refusals = {} if curing else _uncuttable(subject, baseline, effects, knobs)
    effects = tuple(effect for effect in effects if effect.knob not in refusals)
    has_count = any(screen.is_useful_count(effect, curing) for effect in effects)
    if refusals and not has_count:
        return Screening((), refusal=next(iter(refusals.values())))
    notes = tuple(
        remark("note.left-alone", name=knob.name, where=knob.where, why=refusal.detail)
        for knob, refusal in refusals.items()
    )
    has_margins = any(run.checks for run in baseline.runs)
    chosen = screen.choose(effects, curing, has_margins)
    if chosen:
        return Screening(tuple(chosen), notes)
    tried = [remark("plain.knob", name=knob.name, where=knob.where) for knob in knobs]
    return Screening(
        (), notes, Refusal(Reason.NO_EFFECT, remark("tune.tried", knobs=tried))
    )


def _uncuttable(
    subject: Subject,
    baseline: Baseline,
    effects: Sequence[Effect],
    knobs: Sequence[Knob],
) -> dict[Knob, Refusal]:
    """The guard would reject these after the search, so spare it the search."""
    original = RunSeries(subject, baselines.original, baseline.runs)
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


class Searching:
    """Searches on the tightest of the cases that share the knobs."""

    def __init__(
        self,
        subjects: Subjects,
        runs: Runs,
        suite: Suite,
        settings: Settings,
        progress: Progress,
    ) -> None:
        self._subjects = subjects
        self._runs = runs
        self._suite = suite
        self._settings = settings
        self._progress = progress

    def run(
        self,
        case: Case,
        baseline: Baseline,
        knobs: Sequence[Knob],
        curing: bool,
        budget: Budget,
        on_best: Callable[[Finalist], None],
    ) -> tuple[SearchResult, Case]:
        """The result, and the case that it was found on."""

        def search_on(each: Case) -> SearchResult:
            own = baseline if each == case else self._subjects.baseline(each)
            return self._search(each, own, knobs, curing, budget, on_best)

        cases = self._family(case, knobs)
        if len(cases) == 1:
            return search_on(case), case
        first = self._tightest(cases, case, {} if curing else cheap_setting(knobs))
        result = search_on(first)
        if not result.finalists:
            return result, first
        # Cases can change places as the work changes, so rank them again.
        best = result.finalists[0].values
        edges = headroom_settings(best, knobs, self._settings.headroom)
        second = self._tightest(cases, first, edges[0] if edges else best)
        if second == first:
            return result, first
        other = search_on(second)
        if other.finalists and _is_less_work(other.finalists[0].values, best):
            return result, first
        return other, second

    def _family(self, case: Case, knobs: Sequence[Knob]) -> list[Case]:
        return [
            each
            for each in dict.fromkeys([case, *self._suite.reached(knobs).cases])
            if each.function == case.function
            and all(self._suite.reaches(knob, each) for knob in knobs)
        ]

    def _tightest(self, cases: Sequence[Case], present: Case, values: Values) -> Case:
        self._progress.stage("ranking the cases")
        seeding = self._subjects.baseline(present).seeding
        subjects = {case: self._subjects.subject(case, seeding) for case in cases}
        # These are the runs that the guard on headroom starts with.
        found = family.tightest(subjects, headroom.request(values, 0), present)
        baseline = self._subjects.baseline(found)
        if baseline.failures == len(baseline.runs):
            return present  # the guards will report that it cannot be confirmed
        return found

    def _search(
        self,
        case: Case,
        baseline: Baseline,
        knobs: Sequence[Knob],
        curing: bool,
        budget: Budget,
        on_best: Callable[[Finalist], None],
    ) -> SearchResult:
        """A later call goes on with the same finalists, whatever its jobs or budget."""
        settings = self._settings
        aims = curing, settings.seed, settings.max_flake, settings.headroom
        key = "finalists", case.id, tuple(knobs), aims
        stored = self._runs.recall(*key)
        if stored is not None:
            return _from_json(stored, knobs)
        # Imported late, since scikit-optimize takes over a second.
        from threadpoolctl import threadpool_limits

        from flakyfix.search.search import Search

        self._progress.stage("search", ", ".join(knob.name for knob in knobs))
        subject = self._subjects.subject(case, baseline.seeding)
        search = Search(subject, knobs, baseline, curing, settings, budget, on_best)
        with threadpool_limits(1):  # the cores are the workers'
            result = search.run()
        self._runs.remember(_to_json(result, knobs), *key)
        return result


def _is_less_work(one: Values, other: Values) -> bool:
    counts = [knob for knob in {**one, **other} if is_free_count(knob)]
    return all(one.get(k, k.value) <= other.get(k, k.value) for k in counts)


def _to_json(result: SearchResult, knobs: Sequence[Knob]) -> dict[str, Any]:
    def row(record: Finalist | TriedSetting) -> dict[str, Any]:
        return {**vars(record), "values": [record.values.get(knob) for knob in knobs]}

    return {
        "finalists": [row(finalist) for finalist in result.finalists],
        "tried": [row(setting) for setting in result.tried],
    }


def _from_json(stored: dict[str, Any], knobs: Sequence[Knob]) -> SearchResult:
    def values(row: dict[str, Any]) -> Values:
        pairs = zip(knobs, row["values"], strict=True)
        return {knob: value for knob, value in pairs if value is not None}

    return SearchResult(
        tuple(Finalist(values(row), row["seconds"]) for row in stored["finalists"]),
        tuple(
            replace(TriedSetting(**row), values=values(row)) for row in stored["tried"]
        ),
    )
