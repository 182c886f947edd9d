"""Decides which tests a call of `tune` takes, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flakyfix.core.errors import UserError
from flakyfix.core.trials import Case
from flakyfix.pipeline import budget
from flakyfix.pipeline.catalogue import Catalogue, Target
from flakyfix.pipeline.lab import Lab
from flakyfix.run import durations
from flakyfix.run.collection import collect
from flakyfix.scan import Scan, test_code

DEFAULT_SLOWEST = 5


@dataclass(frozen=True)
class Wish:
    targets: Sequence[Target] = ()
    slowest: int | None = None
    durations: Path | None = None
    changed: str | None = None


@dataclass(frozen=True)
class Choice:
    cases: list[Case]
    scan: Scan
    notes: list[str]
    seconds: dict[str, float]  # by id, where the tests were ranked


def choose(lab: Lab, catalogue: Catalogue, wish: Wish) -> Choice:
    if wish.changed is not None:
        scan, cases = _changed(lab, catalogue, wish.changed)
        cases = [
            case
            for case in cases
            if any(target.holds(case) for target in wish.targets or [Target(".")])
        ]
    else:
        cases = catalogue.select(wish.targets)
        lab.progress.stage("finding knobs")
        scan = lab.scan(sorted({case.path for case in cases}))
    files = {case.path for case in cases}
    for error in scan.errors:
        text = f"{error.path}:{error.line or 1}: {error.message}"
        if (
            error.slug == "bad-directive" and error.path in files
        ):  # it may be a `keep` that we would override
            raise UserError(error.slug, text)
        lab.progress.say(f"{error.slug}: {text}")

    by_file = {
        path: [k for k in scan.knobs if any(t.startswith(f"{path}::") for t in k.tests)]
        for path in files
    }
    named = [
        case
        for case in cases
        if any(target.name and target.holds(case) for target in wish.targets)
    ]
    tunable = [
        c
        for c in cases
        if not c.dormant and any(catalogue.reaches(knob, c) for knob in by_file[c.path])
    ]
    taken = list(dict.fromkeys([*named, *tunable]))
    notes = (
        [f"No knob reaches {len(cases) - len(taken)} of the {len(cases)} tests."]
        if len(taken) < len(cases)
        else []
    )
    count = wish.slowest or (
        None if wish.targets or wish.changed is not None else DEFAULT_SLOWEST
    )
    if not taken or not (count or wish.durations):
        return Choice(taken, scan, notes, {})
    seconds = _seconds(lab, taken, wish.durations)
    return Choice(
        _slowest(lab, taken, count or len(taken), seconds), scan, notes, seconds
    )


def _changed(lab: Lab, catalogue: Catalogue, ref: str) -> tuple[Scan, list[Case]]:
    checkout = lab.workspace.checkout
    base = (
        None if ref == "HEAD" and not checkout.commit(ref) else checkout.fork_point(ref)
    )
    tests = test_code(lab.workspace.snapshot.sources, lab.settings)
    lines = checkout.lines_changed_since(
        base, [path for path in checkout.changed_since(base) if path in tests]
    )
    scan = lab.scan(
        sorted(lines) or [".flakyfix"]
    )  # no paths at all would mean every file
    touched = scan.tests_touching(lines)
    cases = catalogue.cases_of(touched)
    if problem := catalogue.problem(touched):
        lab.progress.say(problem)
    return lab.scan(sorted({case.path for case in cases})) if cases else scan, cases


def _seconds(lab: Lab, cases: list[Case], file: Path | None) -> dict[str, float]:
    ids = [case.id for case in cases]
    if file:
        seconds = durations.read(file, ids)
        if not seconds:
            raise UserError(
                "bad-durations",
                f"{file} names none of the tests that have knobs, such as {ids[0]}.",
            )
    else:
        lab.progress.stage("timing", f"{len(ids)} tests that have knobs")
        seconds = collect(
            lab.runner, sorted({case.path for case in cases}), timed=ids
        ).seconds
    if len(seconds) < len(ids):
        lab.progress.say(
            f"{len(ids) - len(seconds)} tests have no time, and are ranked last."
        )
    return seconds


def _slowest(
    lab: Lab, cases: list[Case], count: int, seconds: dict[str, float]
) -> list[Case]:
    """The greatest expected saving first. Those that the budget cannot pay for come last, the cheapest first."""
    left = lab.budget_left()
    slowest = sorted(cases, key=lambda case: -seconds.get(case.id, 0))[:count]

    def shortfall(case: Case) -> float:
        own, family = (
            seconds.get(case.id, 0),
            sum(other.function == case.function for other in cases),
        )
        return max(0, budget.evidence_seconds(lab, family, own, own / 4) - left)

    return sorted(slowest, key=shortfall)
