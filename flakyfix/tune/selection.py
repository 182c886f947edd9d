"""Decides which tests a call of `tune` takes, in what order, and with which knobs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.errors import FileError, UserError
from flakyfix.core.knobs import Knob
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.trials import Case, grouped
from flakyfix.lab.catalogue import Catalogue, Target
from flakyfix.lab.lab import FIRST_RUN_SHARE_OF_BUDGET
from flakyfix.lab.project import Project, scan_for
from flakyfix.report.progress import Progress
from flakyfix.run.durations import Durations
from flakyfix.run.workspace import Workspace
from flakyfix.scan import Scan, test_code
from flakyfix.tune import ranking
from flakyfix.tune.units import KnobsByCase

DEFAULT_FUNCTIONS = 5  # at the default budget, about an hour at worst
# Without a knob in the source, a test under this time is not looked at. The first test
# of a process can take as long for its imports alone.
_LEAST_SECONDS_WITHOUT_KNOBS = 0.1


@dataclass(frozen=True)
class Selection:
    """The tests that the user asked for."""

    targets: Sequence[Target] = ()
    slowest: int | None = None
    durations: Durations | None = None
    changed: str | None = None
    # Picks a shard's tests from all that could be tuned, before any is timed.
    share: Callable[[KnobsByCase], list[Case]] = list

    @property
    def is_whole_suite(self) -> bool:
        return not self.targets and self.changed is None


@dataclass(frozen=True)
class Choice:
    knobs: dict[Case, list[Knob]]  # of each test to tune, in order
    scan: Scan
    notes: tuple[Remark, ...]
    seconds: Mapping[str, float]  # by id, where known
    stakes: Mapping[str, float]  # the seconds that each is expected to save


def choose(project: Project, selection: Selection, total: Budget) -> Choice:
    workspace, settings = project.workspace, project.settings
    catalogue, progress = project.catalogue, project.progress
    progress.stage("collecting tests")
    cases = _cases(workspace, settings, catalogue, selection, progress)
    progress.stage("finding knobs")
    scan = scan_for(workspace, {case.path for case in cases})
    _report_errors(scan.errors, {case.path for case in cases}, progress)

    knobs = catalogue.knobs_by_case([*scan.knobs, *scan.candidates], cases)
    names = [target for target in selection.targets if target.name]
    named = [case for case in cases if any(target.holds(case) for target in names)]
    active = [*named, *(case for case in cases if not case.dormant)]
    own = selection.share({case: knobs[case] for case in active})
    sure = {*named, *(case for case in own if _has_named_knob(knobs[case]))}

    by_saving = _goes_by_saving(selection, settings)
    is_ranked = selection.slowest or selection.durations or by_saving
    times = ranking.times_for_tuning(project, own, selection.durations, total)
    taken = _worth_a_look(own, sure, knobs, times, settings)
    notes = [
        remark("note.unread", path=e.path, line=e.line or 1, message=e.message)
        for e in scan.errors
        if any(case.path == e.path for case in own)
    ]
    if len(taken) < len(own):
        without = len(own) - len(taken)
        notes.append(remark("note.no-knobs", without=without, tests=len(own)))
    if is_ranked:
        ranked = _ranked(workspace, settings, selection, taken, knobs, times)
        rest = list(set(taken).difference(ranked))
        if seconds := ranking.total_seconds(rest, times):
            notes.append(remark("note.less-at-stake", tests=len(rest), seconds=seconds))
        taken = ranked
    flaky = [case for case in own if case.id in times.flaky]
    if flaky and settings.goal == "stable" and not named:
        flaky.sort(key=lambda case: -times.flaky[case.id].failing_share)
        taken = [*flaky, *(c for c in taken if c not in flaky)][: selection.slowest]
    elif flaky:
        notes.append(remark("note.flaky", tests=len(flaky), example=flaky[0].id))
    chosen = {case: knobs[case] for case in taken}
    share = cache(lambda function: ranking.expected_share(function, workspace))
    stakes = {c.id: times.seconds.get(c.id, 0) * share(c.function) for c in taken}
    if settings.goal == "stable":  # cures take their turns in the order chosen
        stakes = {}
    return Choice(chosen, scan, tuple(notes), times.seconds, stakes)


def _goes_by_saving(selection: Selection, settings: Settings) -> bool:
    """A total budget may not reach all the tests of a folder, so the best go first."""
    if selection.is_whole_suite:
        return True
    has_named_test = any(target.name for target in selection.targets)
    return bool(settings.total_budget) and not has_named_test and not selection.changed


def _cases(
    workspace: Workspace,
    settings: Settings,
    catalogue: Catalogue,
    selection: Selection,
    progress: Progress,
) -> list[Case]:
    targets, count = selection.targets, selection.slowest
    if selection.changed is not None:
        touched = _changed(workspace, settings, selection.changed)
        cases = catalogue.cases_of(touched)
        problem = catalogue.problem(touched)
        if problem:
            progress.note(problem)
        wanted = targets or [Target(".")]
        return [case for case in cases if any(each.holds(case) for each in wanted)]
    takes_only_slowest = count or selection.is_whole_suite
    if (
        not selection.durations
        or not takes_only_slowest
        or any(t.name for t in targets)
    ):
        return catalogue.select(targets)

    def is_enough(cases: Sequence[Case]) -> bool:
        if count is None:
            functions = {case.function for case in cases}
            return not settings.total_budget and len(functions) >= DEFAULT_FUNCTIONS
        scan = scan_for(workspace, {case.path for case in cases})
        knobs = catalogue.knobs_by_case([*scan.knobs, *scan.candidates], cases)
        return sum(map(bool, knobs.values())) >= count

    recorded = selection.durations
    cases = ranking.named_cases(workspace, catalogue, targets, recorded, is_enough)
    return cases or catalogue.select(targets)


def _has_named_knob(knobs: Sequence[Knob]) -> bool:
    return any(not knob.is_candidate for knob in knobs)


def _worth_a_look(
    cases: Sequence[Case],
    sure: set[Case],
    knobs: KnobsByCase,
    times: ranking.Times,
    settings: Settings,
) -> list[Case]:
    """Only runs can tell whether the others have a knob.

    A slow function is taken whole, since its turn goes by the time of all its cases.
    For a cure, one case tells for all.
    """
    least = max(settings.min_saving, _LEAST_SECONDS_WITHOUT_KNOBS)
    taken = [case for case in cases if case in sure]
    for family in ranking.by_function(cases, times).values():
        unsure = [case for case in family if case not in sure]
        is_slow = ranking.total_seconds(unsure, times) > least
        if is_slow and settings.goal != "stable":
            taken += unsure
        elif settings.goal != "fast":
            # The limit that a cure has to raise may be a library's default.
            curable = (c for c in unsure if knobs[c] or settings.goal == "stable")
            alike = grouped(curable, lambda case: frozenset(knobs[case]))
            taken += (first for first, *_ in alike.values())
    return taken


def _ranked(
    workspace: Workspace,
    settings: Settings,
    selection: Selection,
    cases: Sequence[Case],
    knobs: KnobsByCase,
    times: ranking.Times,
) -> list[Case]:
    """The best first. Those that the budget cannot even run come last."""

    def seconds(case: Case) -> float:
        return times.seconds.get(case.id, 0)

    ranked = sorted(cases, key=lambda case: -seconds(case))
    if selection.slowest:
        counted = [case for case in ranked if knobs[case]][: selection.slowest]
        last = seconds(counted[-1]) if len(counted) == selection.slowest else 0
        without = [case for case in ranked if not knobs[case] and seconds(case) > last]
        ranked = [*counted, *without[: selection.slowest]]
    elif _goes_by_saving(selection, settings):
        # Shards share --durations, and no store, so then the times alone decide.
        surveyed = None if selection.durations else workspace
        functions = ranking.best_functions(ranked, times, surveyed)
        ranked = [case for family in functions for case in family]
        if selection.is_whole_suite or settings.quick:
            ranked = _most_promising(functions, times, settings)
    budget = min(settings.budget, settings.total_budget or settings.budget)
    longest = FIRST_RUN_SHARE_OF_BUDGET * budget
    return sorted(ranked, key=lambda case: max(0, seconds(case) - longest))


def _most_promising(
    functions: Sequence[list[Case]], times: ranking.Times, settings: Settings
) -> list[Case]:
    if settings.total_budget:
        functions = ranking.without_slight(functions, times, DEFAULT_FUNCTIONS)
    else:
        functions = functions[:DEFAULT_FUNCTIONS]
    return [case for family in functions for case in family]


def _report_errors(
    errors: Sequence[FileError], files: set[str], progress: Progress
) -> None:
    for error in errors:
        text = f"{error.path}:{error.line or 1}: {error.message}"
        if error.slug == "bad-directive" and error.path in files:
            raise UserError(error.slug, text)  # it may be a `keep` that we would break
        progress.say(f"{error.slug}: {text}")


def _changed(workspace: Workspace, settings: Settings, ref: str) -> list[str]:
    """The tests that the changes since `ref` touch."""
    checkout = workspace.checkout
    base = None
    if ref != "HEAD" or checkout.commit(ref):  # there may be no commit yet
        base = checkout.fork_point(ref)
    tests = test_code(workspace.snapshot.sources, settings)
    paths = [path for path in checkout.changed_since(base) if path in tests]
    lines = checkout.lines_changed_since(base, paths)
    return scan_for(workspace, set(lines)).tests_touching(lines)
