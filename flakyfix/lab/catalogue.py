"""Matches what the scanner knows of tests with the cases that pytest collects."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from flakyfix.config.settings import suggestion
from flakyfix.core.errors import UserError
from flakyfix.core.knobs import Knob
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.sites import Site
from flakyfix.core.trials import Case, grouped
from flakyfix.git.checkout import Checkout
from flakyfix.run.jobs import Collection as Collected
from flakyfix.scan import Scan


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
            known = [file for file in checkout.files() if file.endswith(".py")]
            hint = suggestion(path, known)
            raise UserError("no-such-path", f"{given} does not exist.", hint)
        return cls(path, name)

    def holds(self, case: Case) -> bool:
        if self.name:
            wanted = f"{self.path}::{self.name}"
            return case.id == wanted or case.id.startswith(
                (f"{wanted}::", f"{wanted}[")
            )
        is_inside = self.path in (".", case.path) or case.path.startswith(
            f"{self.path}/"
        )
        return case.selected and is_inside


class Catalogue:
    """Files are collected when they are first asked for."""

    def __init__(
        self,
        collect: Callable[[Sequence[str]], Collected],
        read: Callable[[str], bytes],
        note: Callable[[Remark], None],
    ) -> None:
        self._collect = collect
        self._read = read
        self._note = note
        self._by_file: dict[str, list[Case]] = {}
        self._numbers: dict[str, set[float]] = defaultdict(set)  # by function
        self._problems: dict[str, str] = {}  # why a file has no cases
        self._defined: dict[str, set[str]] = {}  # the names of each file's functions
        self._kept: dict[Site, set[str]] = {}  # the cases that `per_case` left alone

    def select(self, targets: Sequence[Target]) -> list[Case]:
        """No targets means what a bare pytest would run."""
        found = self._collect(sorted({target.path for target in targets}))
        self._remember(found.cases)
        chosen = []
        for target in targets or [Target(".")]:
            held = [case for case in found.cases if target.holds(case)]
            if not held:
                raise _not_found(target, found)
            chosen += held
        if found.errors:
            error = found.errors[0].splitlines()[-1]
            self._note(remark("note.uncollected", files=len(found.errors), error=error))
        return list(dict.fromkeys(chosen))

    def cases_in(self, paths: Sequence[str]) -> list[Case]:
        unknown = [path for path in paths if path not in self._by_file]
        if unknown:
            found = self._collect(unknown)
            self._remember(found.cases)
            problems = [*found.errors, *found.skipped]
            for path in unknown:
                if problems and not self._by_file.get(path):
                    own = [problem for problem in problems if path in problem]
                    self._problems[path] = (own or problems)[0]
                # Last, since another thread takes an entry here for the whole answer.
                self._by_file.setdefault(path, [])
        return [case for path in paths for case in self._by_file[path]]

    def cases_of(self, tests: Collection[str]) -> list[Case]:
        """The cases of tests that the scanner names."""
        names = frozenset(tests)
        cases = self.cases_in(sorted({test.partition("::")[0] for test in names}))
        return [case for case in cases if self.static_id(case, names)]

    def problem(self, tests: Iterable[str]) -> Remark | None:
        """Why some of `tests`, once looked for, cannot run here."""
        for test in tests:
            problem = self._problems.get(test.partition("::")[0])
            if problem:
                error = problem.splitlines()[-1]
                return remark("reach.uncollected", test=test, error=error)
        return None

    def reaches(self, knob: Knob, case: Case) -> bool:
        return self.static_id(case, knob.tests) is not None and self._holds(knob, case)

    def knobs_by_case(
        self, knobs: Iterable[Knob], cases: Iterable[Case]
    ) -> dict[Case, list[Knob]]:
        """As `reaches` for every pair, in time that grows with the answer only."""
        by_test = defaultdict(list)
        for knob in knobs:
            for test in knob.tests:
                by_test[test].append(knob)
        found = {}
        for case in cases:
            own = by_test.get(self.static_id(case, by_test) or "", [])
            found[case] = [knob for knob in own if self._holds(knob, case)]
        return found

    def per_case(self, scan: Scan, knob: Knob, kept: Collection[Case]) -> Knob | None:
        """`knob` as a column of its test's cases, in which `kept` keep the old value.

        So does any case that shares a row with one of them. None where that cannot be
        done cleanly, or would leave no case to change.
        """
        from flakyfix.scan import case_values

        cases = sorted(self.cases_of(knob.tests), key=lambda case: case.position)
        ids = [case.id for case in cases]
        is_one_function = [case.position for case in cases] == list(range(len(ids)))
        if not kept or not is_one_function or any(c.id not in ids for c in kept):
            return None
        test = knob.tests[0]
        positions = [ids.index(case.id) for case in kept]
        for way in case_values.ways_to_keep(scan, knob, test, ids, positions):
            column = case_values.per_case(scan, knob, test, way.kept_rows)
            if column is not None:
                self._kept[column.sites[0]] = {ids[each] for each in way.positions}
                return column
        return None

    def is_kept(self, knob: Knob, case: Case) -> bool:
        """Whether a change of `knob` leaves the case alone, as its source shows.

        Either `per_case` kept its value, or its parameters rule out every site.
        """
        if case.id in self._kept.get(knob.sites[0], ()):
            return True
        return all(_is_unused(site, case) for site in knob.sites)

    def static_id(self, case: Case, tests: Collection[str]) -> str | None:
        """The one of `tests` that the case comes from.

        Libraries such as chex and absl make `test_nuts__with_jit` from `test_nuts`.
        The longest start of the name that the file defines is taken as its origin.
        """
        if case.function in tests:
            return case.function
        owner, _, name = case.function.rpartition("::")
        for length in range(len(name), 0, -1):
            if f"{owner}::{name[:length]}" in tests:
                return f"{owner}::{name[:length]}"
            if name[:length] in self._functions_in(case.path):
                return None
        return None

    def _holds(self, knob: Knob, case: Case) -> bool:
        if self.is_kept(knob, case):
            return False
        if knob.form == "file":
            # Where the ids name files, the other cases read other files.
            stem = PurePosixPath(knob.path).stem
            family = self._by_file.get(case.path, ())
            ids = [each.id for each in family if each.function == case.function]
            naming = [each for each in ids if stem in each.partition("[")[2]]
            return case.id in naming or not naming
        if knob.form != "parametrize" or knob.value in case.numbers:
            return True
        # If no case shows the value, it is hidden from us in all of them.
        return knob.value not in self._numbers[case.function]

    def _functions_in(self, path: str) -> set[str]:
        if path not in self._defined:
            source = self._read(path).decode(errors="replace")
            self._defined[path] = set(re.findall(r"def (\w+)", source))
        return self._defined[path]

    def _remember(self, cases: Sequence[Case]) -> None:
        for case in cases:
            self._numbers[case.function].update(case.numbers)
        self._by_file.update(grouped(cases, lambda case: case.path))


def _is_unused(site: Site, case: Case) -> bool:
    holding = (span.holds(site.line, site.column) for span in case.unused)
    return site.path == case.path and any(holding)


def _not_found(target: Target, found: Collected) -> UserError:
    if found.errors:
        return UserError(
            "pytest-failed",
            f"pytest cannot collect the tests:\n{found.errors[0]}",
            "Check that the tests run with the same interpreter (--python) "
            "and the same arguments.",
        )
    name = f"{target.path}::{target.name}".removesuffix("::")
    hint = ""
    if found.skipped:
        hint = found.skipped[0]
    elif target.name:
        known = {each for case in found.cases for each in (case.function, case.id)}
        hint = suggestion(name, sorted(known))
    return UserError("no-such-test", f"pytest finds no test for {name}.", hint)
