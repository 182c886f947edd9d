"""From the screened knobs of a test to finalists: the tightest case, the search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.ranges import headroom_settings, is_free_count
from flakyfix.core.stages import Baseline, Finalist, SearchResult, TriedSetting
from flakyfix.core.subject import Subject
from flakyfix.core.trials import Case
from flakyfix.lab.ports import Runs, Suite
from flakyfix.lab.subjects import Subjects
from flakyfix.proof.guards import headroom
from flakyfix.report.progress import Progress
from flakyfix.tune import hard_cases
from flakyfix.tune.screening import cheap_setting
from flakyfix.tune.search import family
from flakyfix.tune.search.best import BestSoFar
from flakyfix.tune.search.screen import is_faster


@dataclass(frozen=True)
class Searched:
    result: SearchResult
    tightest: Case  # that it was found on
    knobs: Sequence[Knob]  # that the finalists speak of
    hard: frozenset[Case] = frozenset()  # they keep the old value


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
        best: BestSoFar,
    ) -> Searched:
        def search_on(each: Case, knobs: Sequence[Knob] = knobs) -> SearchResult:
            own = baseline if each == case else self._subjects.baseline(each)
            return self._search(each, own, knobs, curing, budget, best)

        cases = self._family(case, knobs)
        if len(cases) == 1:
            return Searched(search_on(case), case, knobs)
        result, tightest = self._for_all(cases, knobs, curing, search_on)
        count = knobs[0]
        if curing or not is_free_count(count):
            return Searched(result, tightest, knobs)
        sharing = hard_cases.Family(
            self._subjects_of(cases, case),
            count,
            tightest,
            self._subjects.baseline(tightest).seconds,
            next(iter(result.finalists), None),
        )
        own = hard_cases.own_values(
            sharing, self._suite, lambda each: search_on(each, [count])
        )
        if own is None:
            return Searched(result, tightest, knobs)
        return Searched(own.result, own.tightest, [own.knob], own.hard)

    def _for_all(
        self,
        cases: Sequence[Case],
        knobs: Sequence[Knob],
        curing: bool,
        search_on: Callable[[Case], SearchResult],
    ) -> tuple[SearchResult, Case]:
        """One setting for all cases, and the case that it was found on."""
        case = cases[0]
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

    def _subjects_of(self, cases: Sequence[Case], like: Case) -> dict[Case, Subject]:
        seeding = self._subjects.baseline(like).seeding
        return {case: self._subjects.subject(case, seeding) for case in cases}

    def _tightest(self, cases: Sequence[Case], present: Case, values: Values) -> Case:
        self._progress.stage("ranking the cases")
        subjects = self._subjects_of(cases, present)
        # These are the runs that the guard on headroom starts with.
        request = headroom.request(values, 0)
        found = family.tightest(subjects, request, present)
        baseline = self._subjects.baseline(found)
        if baseline.failures == len(baseline.runs) and values:
            return present  # the guards will report that it cannot be confirmed
        run = subjects[found].run_one(request)
        if values and run.passed and not is_faster(run.total_seconds, baseline.seconds):
            return present  # it takes its count from another entry of a table
        return found

    def _search(
        self,
        case: Case,
        baseline: Baseline,
        knobs: Sequence[Knob],
        curing: bool,
        budget: Budget,
        best: BestSoFar,
    ) -> SearchResult:
        """A later call goes on with the same finalists, whatever its jobs or budget."""
        settings = self._settings
        aims = curing and settings.max_added, settings.max_flake, settings.headroom
        named = tuple((k.place, k.name, k.low, k.high, len(k.sites)) for k in knobs)
        key = "finalists", case.id, named, settings.seed, aims
        stored = self._runs.recall(*key)
        if stored is not None:
            return _from_json(stored, knobs)
        # Imported late, since scikit-optimize takes over a second.
        from threadpoolctl import threadpool_limits

        from flakyfix.tune.search.search import Search

        self._progress.stage("search", ", ".join(knob.name for knob in knobs))
        subject = self._subjects.subject(case, baseline.seeding)
        search = Search(subject, knobs, baseline, curing, settings, budget, best)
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
