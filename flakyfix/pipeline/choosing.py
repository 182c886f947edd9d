"""Decides which tests a call of `tune` takes, in what order, and with which knobs."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from flakyfix.config.settings import Settings
from flakyfix.core.errors import FileError, UserError
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.trials import Case
from flakyfix.evidence.cost import Proof
from flakyfix.git.checkout import STATE_FOLDER
from flakyfix.pipeline.adapters import scan_of
from flakyfix.pipeline.catalogue import Catalogue, Target
from flakyfix.pipeline.screening import Screening
from flakyfix.report.progress import Progress
from flakyfix.run import durations
from flakyfix.run.collection import collect
from flakyfix.run.workspace import Workspace
from flakyfix.scan import Scan, test_code

DEFAULT_SLOWEST = 5  # at the default budget, about an hour at worst
_GUESSED_SPEEDUP = 4  # only to rank tests by what their proofs would cost


@dataclass(frozen=True)
class Selection:
    """The tests that the user asked for."""

    targets: Sequence[Target] = ()
    slowest: int | None = None
    durations: Path | None = None
    changed: str | None = None
    # Picks a shard's tests from all that could be tuned, before any is timed.
    share: Callable[[Mapping[Case, Sequence[Knob]]], list[Case]] = list


@dataclass(frozen=True)
class Choice:
    knobs: dict[Case, list[Knob]]  # of each test to tune, in order
    scan: Scan
    notes: tuple[Remark, ...]
    seconds: Mapping[str, float]  # by id, where the tests were ranked


def choose(
    workspace: Workspace,
    settings: Settings,
    catalogue: Catalogue,
    selection: Selection,
    progress: Progress,
) -> Choice:
    progress.stage("collecting tests")
    if selection.changed is None:
        cases = catalogue.select(selection.targets)
    else:
        touched = _changed(workspace, settings, selection.changed)
        targets = selection.targets or [Target(".")]
        cases = catalogue.cases_of(touched)
        cases = [case for case in cases if any(each.holds(case) for each in targets)]
        problem = catalogue.problem(touched)
        if problem:
            progress.note(problem)
    progress.stage("finding knobs")
    scan = _scan(workspace, settings, {case.path for case in cases})
    _report_errors(scan.errors, {case.path for case in cases}, progress)

    knobs = catalogue.knobs_by_case([*scan.knobs, *scan.candidates], cases)
    names = [target for target in selection.targets if target.name]
    named = [case for case in cases if any(target.holds(case) for target in names)]
    tunable = [case for case in cases if knobs[case] and not case.dormant]
    taken = list(dict.fromkeys([*named, *tunable]))
    notes = []
    if len(taken) < len(cases):
        without = len(cases) - len(taken)
        notes.append(remark("note.no-knobs", without=without, tests=len(cases)))

    taken = selection.share({case: knobs[case] for case in taken})
    count = selection.slowest
    if count is None and not selection.targets and selection.changed is None:
        count = DEFAULT_SLOWEST
    seconds: dict[str, float] = {}
    if taken and (count or selection.durations):
        seconds = _seconds(workspace, taken, selection.durations, progress)
        taken = _slowest(taken, count, seconds, settings, workspace.runner.width)
    return Choice({case: knobs[case] for case in taken}, scan, tuple(notes), seconds)


def usable_knobs(
    case: Case, knobs: Sequence[Knob], errors: Sequence[FileError], decided: Values
) -> Screening:
    """Those that may be edited. `decided` are the changes for earlier tests."""
    free = [knob for knob in knobs if knob.value > 0]
    notes: list[Remark] = []
    # A test file that cannot be read may use a helper's number without our knowing.
    unread = [error for error in errors if error.slug != "bad-directive"]
    shared = [knob for knob in free if knob.path != case.path]
    if unread and shared:
        doubt = remark(
            "tune.unread-file",
            path=unread[0].path,
            slug=unread[0].slug,
            name=shared[0].name,
            where=shared[0].where,
        )
        free = [knob for knob in free if knob.path == case.path]
        if not free:
            return Screening((), tuple(notes), Refusal(Reason.SIBLING, doubt))
        notes.append(remark("note.left", why=doubt))
    return Screening(tuple(_with_new_peers(k, decided) for k in free), tuple(notes))


def _with_new_peers(knob: Knob, decided: Values) -> Knob:
    new = {other.place: value for other, value in decided.items()}
    peers = tuple((place, new.get(place, value)) for place, value in knob.peers)
    return replace(knob, peers=peers)


def _scan(workspace: Workspace, settings: Settings, paths: set[str]) -> Scan:
    # No paths at all would mean every file, so name one that holds no code.
    return scan_of(workspace, settings, sorted(paths) or [STATE_FOLDER])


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
    return _scan(workspace, settings, set(lines)).tests_touching(lines)


def _seconds(
    workspace: Workspace, cases: Sequence[Case], file: Path | None, progress: Progress
) -> dict[str, float]:
    ids = [case.id for case in cases]
    if file is None:
        progress.stage("timing the tests that have knobs")
        paths = sorted({case.path for case in cases})
        seconds = collect(workspace.runner, paths, timed=ids).seconds
    else:
        seconds = durations.read(file, ids)
        if not seconds:
            raise UserError(
                "bad-durations",
                f"{file} names none of the tests that have knobs, such as {ids[0]}.",
            )
    if len(seconds) < len(ids):
        progress.note(remark("note.untimed", tests=len(ids) - len(seconds)))
    return seconds


def _slowest(
    cases: Sequence[Case],
    count: int | None,
    seconds: Mapping[str, float],
    settings: Settings,
    width: int,
) -> list[Case]:
    """The slowest first. Those that the budget cannot prove come last, by cost."""
    slowest = sorted(cases, key=lambda case: -seconds.get(case.id, 0))[:count]
    family_sizes = Counter(case.function for case in cases)
    budget = min(settings.budget, settings.total_budget or settings.budget)

    def shortfall(case: Case) -> float:
        before, tests = seconds.get(case.id, 0), family_sizes[case.function]
        proof = Proof(
            tests=tests,
            bounds=1 if settings.quick else tests,
            cases_in_files=tests,
            before=before,
            after=before / _GUESSED_SPEEDUP,
            max_flake=settings.max_flake,
            attempt=0,
            width=width,
        )
        return max(0, proof.seconds() - budget)

    return sorted(slowest, key=shortfall)
