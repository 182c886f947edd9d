"""Matches what the scanner knows of tests with the cases that pytest collects."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from flakyfix.config.settings import suggestion
from flakyfix.core.errors import Refusal, UserError
from flakyfix.core.knobs import Knob
from flakyfix.core.trials import Case
from flakyfix.git.checkout import Checkout
from flakyfix.pipeline.lab import Lab
from flakyfix.run.collection import collect


@dataclass(frozen=True)
class Target:
    """A TEST argument."""

    path: str
    name: str = ""  # what follows the first `::`

    @classmethod
    def parse(cls, checkout: Checkout, typed: str) -> "Target":
        given, _, name = typed.strip().partition("::")
        path = checkout.relative(given)
        if not (checkout.root / path).exists():
            hint = suggestion(
                path, [file for file in checkout.files() if file.endswith(".py")]
            )
            raise UserError("no-such-path", f"{given} does not exist.", hint)
        return cls(path, name)

    def holds(self, case: Case) -> bool:
        if self.name:
            wanted = f"{self.path}::{self.name}"
            return case.id == wanted or case.id.startswith(
                (f"{wanted}::", f"{wanted}[")
            )
        return case.selected and (
            self.path in (".", case.path) or case.path.startswith(f"{self.path}/")
        )


class Catalogue:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._by_file: dict[str, list[Case]] = {}
        self._problems: dict[str, str] = {}  # why a file has no cases

    def select(self, targets: Sequence[Target]) -> list[Case]:
        """No targets means what a bare pytest would run."""
        self._lab.progress.stage("collecting tests")
        found = collect(self._lab.runner, sorted({target.path for target in targets}))
        self._remember(found.cases)
        chosen = [] if targets else [case for case in found.cases if case.selected]
        for target in targets or [Target(".")]:
            held = [case for case in found.cases if target.holds(case)]
            if not held and found.errors:
                remedy = "Check that the tests run with the same interpreter (--python) and the same arguments."
                raise UserError(
                    "pytest-failed",
                    f"pytest cannot collect the tests:\n{found.errors[0]}",
                    remedy,
                )
            if not held:
                name = f"{target.path}::{target.name}".removesuffix("::")
                known = [
                    spelling
                    for case in found.cases
                    for spelling in (case.function, case.id)
                ]
                hint = next(iter(found.skipped), "") or (
                    suggestion(name, known) if target.name else ""
                )
                raise UserError(
                    "no-such-test", f"pytest finds no test for {name}.", hint
                )
            chosen += held
        if found.errors:
            first = found.errors[0].splitlines()[-1]
            self._lab.progress.say(
                f"{len(found.errors)} test files cannot be collected and are left out: {first}"
            )
        return list(dict.fromkeys(chosen))

    def cases_of(self, tests: Collection[str]) -> list[Case]:
        """The cases of tests that the scanner names."""
        paths = sorted({test.partition("::")[0] for test in tests})
        if unknown := [path for path in paths if path not in self._by_file]:
            found = collect(self._lab.runner, unknown)
            self._by_file.update({path: [] for path in unknown})
            self._remember(found.cases)
            problem = next(iter([*found.errors, *found.skipped]), "")
            self._problems.update(
                {
                    path: problem
                    for path in unknown
                    if problem and not self._by_file[path]
                }
            )
        return [
            case
            for path in paths
            for case in self._by_file[path]
            if self.static_id(case, tests)
        ]

    def problem(self, tests: Iterable[str]) -> str | None:
        """Why some of `tests`, once looked for, cannot run here."""
        for test in tests:
            if problem := self._problems.get(test.partition("::")[0]):
                return f"{test} cannot be run here: {problem.splitlines()[-1]}"
        return None

    def reached(self, knobs: Collection[Knob]) -> list[Case]:
        """Raises Refusal if a reached test cannot be collected."""
        tests = {test for knob in knobs for test in knob.tests}
        cases = self.cases_of(tests)
        if problem := self.problem(sorted(tests)):
            raise Refusal("sibling", problem)
        return [
            case
            for case in cases
            if not case.dormant and any(self.reaches(knob, case) for knob in knobs)
        ]

    def reaches(self, knob: Knob, case: Case) -> bool:
        if self.static_id(case, knob.tests) is None:
            return False
        if knob.form != "parametrize" or knob.value in case.numbers:
            return True
        # If no case shows the value, it is hidden from us in all of them.
        family = (
            other
            for other in self._by_file[case.path]
            if other.function == case.function
        )
        return not any(knob.value in other.numbers for other in family)

    def static_id(self, case: Case, tests: Collection[str]) -> str | None:
        """Libraries such as chex and absl generate `test_nuts__with_jit` from `test_nuts`."""
        if case.function in tests:
            return case.function
        stems = [
            test
            for test in tests
            if case.function.startswith(test) and "::" not in case.function[len(test) :]
        ]
        if not stems:
            return None
        stem, name = max(stems, key=len), case.function.rpartition("::")[2]
        defined = re.findall(
            r"def (\w+)",
            self._lab.workspace.snapshot.read(case.path).decode(errors="replace"),
        )
        nearer = (
            own
            for own in defined
            if name.startswith(own) and len(own) > len(stem.rpartition("::")[2])
        )
        return None if any(nearer) else stem

    def _remember(self, cases: Iterable[Case]) -> None:
        by_file: dict[str, list[Case]] = {}
        for case in cases:
            by_file.setdefault(case.path, []).append(case)
        self._by_file.update(by_file)
