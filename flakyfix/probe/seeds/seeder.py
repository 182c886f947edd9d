"""Gives each run random numbers of its own, and tells what it saw of their use."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, TypedDict

from ..imports import ImportWatcher
from . import entropy
from .callers import ProjectFiles, path_in_child
from .children import Children
from .compiled import CompiledGenerators
from .findings import Findings
from .launches import Launches
from .libraries import (
    jax_random,
    keras_random,
    numpy_random,
    python_random,
    tensorflow_random,
    torch_random,
)
from .package_imports import undo_draws_of_imports
from .reports import own_id
from .shared_draws import SharedDraws
from .variation import TEST_PHASE, Plan, Variation
from .written import WrittenSeeds

_LIBRARIES = {
    "random": python_random.patch,
    "numpy.random": numpy_random.patch,
    "torch": torch_random.patch,
    "jax.random": jax_random.patch,
    "jax.experimental.random": jax_random.patch,
    "keras.src.random.seed_generator": keras_random.patch,
    "tensorflow": tensorflow_random.patch,
}
_HYPOTHESIS_RUNNER = "hypothesis.internal.conjecture.engine:ConjectureRunner.__init__"
# Every run's summary is stored, and only the first few places are ever used or shown.
_MAX_LISTED = 50


class RandomnessSummary(TypedDict):
    """The fields of an `Outcome` that tell of a run's randomness."""

    drawn: bool
    seed_sites: list[str]
    unused_seeds: list[int]
    hidden: list[str]
    unvaried: list[str]


class Seeder:
    """Leads a process through the phases of a run: imports, collection and tests."""

    def __init__(self) -> None:
        self._variation = Variation()
        self._children = Children(self._variation)
        self._compiled = CompiledGenerators(self._variation)
        self._launches = Launches(
            self._variation, self._children, self._compiled, self._report
        )
        self._imports = ImportWatcher()
        self._is_installed = False
        # By fixture, what its set-up found. That holds for each test that shares it.
        self._fixtures: dict[object, Findings] = {}
        self.shared_draws = SharedDraws(self._variation)
        self.literal = WrittenSeeds(self._variation)
        self.literal.on_varied = self._children.publish

    def install(self, tree: str, files: ProjectFiles) -> None:
        """Patch the libraries, before any code takes a reference to their functions."""
        self._children.install(tree)
        self._patch(files)
        self._imports.intercept("_pytest.fixtures:FixtureDef.execute", self._execute)

    def install_in_child(self) -> None:
        """Follow the plan of the test that started this process or interpreter."""
        if self._is_installed:
            return
        command = " ".join(getattr(sys, "orig_argv", ()))
        if "resource_tracker import main" in command:
            return  # it draws nothing, and would race the workers for their numbers
        self._children.install_in_child()
        relative = cache(partial(path_in_child, self._children.tree))
        self._patch(ProjectFiles(relative, test_code=()))
        if own_id() == os.getpid():  # A process has only one C library.
            self._compiled.watch_c_library()

    def begin(
        self, phase: str, seed: int, held: Sequence[str], literals: Sequence[int]
    ) -> None:
        """Start a phase. The findings of earlier ones remain, but for a test's."""
        variation = self._variation
        self._check()
        if variation.plan.phase != TEST_PHASE:
            variation.lasting.add(self._children.resolve(variation.findings))
        variation.findings = Findings()
        variation.begin(Plan(phase, seed, held, literals))
        self.shared_draws.may_repeat = False
        self._children.begin()
        self._launches.begin()
        if phase == TEST_PHASE:
            self._compiled.watch_c_library()

    def forget_draws(self) -> None:
        """What installed packages drew on import is not the test's randomness."""
        self._variation.forget()
        self._compiled.mark()
        self._children.begin()

    def holds_randomness(self) -> bool:
        """Whether forks of this process would repeat numbers that should vary."""
        if not self._is_installed:
            return False
        found = self._children.resolve(self._own_findings())
        return found.drawn or bool(found.hidden) or self._variation.has_made_generator

    def summary(self) -> RandomnessSummary:
        """What was seen of the latest test, and of the imports before it."""
        found = Findings()
        if self._is_installed:
            found = self._children.resolve(self._own_findings())
            found.hidden |= self._compiled.in_use()
        return {
            "drawn": found.drawn,
            "seed_sites": list(found.sites)[:_MAX_LISTED],
            "unused_seeds": found.unused_seeds(),
            "hidden": sorted(found.hidden),
            "unvaried": sorted(found.unvaried)[:_MAX_LISTED],
        }

    def _patch(self, files: ProjectFiles) -> None:
        self._is_installed = True
        self._variation.files = files
        sys.meta_path.insert(0, self._imports)
        for name, patch in _LIBRARIES.items():
            self._imports.when_imported(name, partial(patch, self._variation))
        self._imports.intercept(_HYPOTHESIS_RUNNER, _without_database)
        undo_draws_of_imports(self._variation, self._imports)
        entropy.patch(self._variation)
        self._compiled.install(self._imports)
        self._launches.install(self._imports)

    def _check(self) -> None:
        self._variation.check_draws()
        self._compiled.check()

    def _own_findings(self) -> Findings:
        """All that holds in this process now, without what its children report."""
        self._check()
        found = Findings()
        found.add(self._variation.lasting)
        found.add(self._variation.findings)
        return found

    def _report(self, is_final: bool) -> None:
        if not self._children.is_child:
            return
        # Reading every state before each message would slow a busy worker down.
        if self._children.has_reported_draw and not is_final:
            return
        found = self._own_findings()
        found.hidden |= self._compiled.in_use()
        self._children.report(found, is_final)

    def _execute(self, original: Any, fixture: Any, request: Any) -> Any:
        """pytest calls this for each test that uses a fixture, even a cached one."""
        if fixture.scope == "function":
            return original(fixture, request)
        variation = self._variation
        self._check()
        of_test = variation.findings
        variation.findings = self._fixtures.setdefault(fixture, Findings())
        before = variation.global_states()
        try:
            return original(fixture, request)
        finally:
            self._check()
            self.shared_draws.follow(fixture, before)
            of_test.add(variation.findings)
            variation.findings = of_test


def _without_database(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Hypothesis would otherwise replay one run's failure in the next."""
    return original(*args, **{**kwargs, "database_key": None})


SEEDER = Seeder()
