"""Decides which seed a generator gets, and records whether it then draws."""

from __future__ import annotations

import itertools
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple, Optional

from ..imports import watch_import
from .callers import Caller, ProjectFiles, Source
from .findings import Findings
from .shift import Shift, UnshiftableError, derive_seed
from .watching import MAX_WATCHED, GeneratorKind, Watch, state_digest

ALL_SITES = "*"
TEST_PHASE = "run"
# The state of each global generator, and its watch if it holds the run's own numbers.
GlobalStates = dict[int, tuple[Any, Optional[Watch]]]
Apply = Callable[[Any], Any]  # makes the library's own call with a given seed


class Plan(NamedTuple):
    """What to vary in one phase of a run."""

    phase: str = ""
    seed: int = 0
    held: Sequence[str] = ()
    literals: Sequence[int] = ()
    # Empty in the test's own process. It gives each child numbers of its own.
    lineage: tuple[int, ...] = ()

    def holds(self, site: str) -> bool:
        return site in self.held or ALL_SITES in self.held

    def seed_for(self, name: object) -> int:
        return derive_seed(self.seed, self.phase, self.lineage, name)


@dataclass
class _Standing:
    """A generator that outlives forks: a global one, or an installed package's.

    Seeding it anew in each phase gives a forked run the numbers of a fresh one.
    """

    generator: Any
    kind: GeneratorKind
    name: object  # the same in every process
    # For one that its package seeded: the line, and the state that the import left.
    site: str | None = None
    imported_state: Any = None
    # The phase in which the project gave it a seed that is held, if it did.
    held_in: str | None = None


class _ThreadState(threading.local):
    inside_library = False


class Variation:
    """The seeds and generators of one process."""

    def __init__(self) -> None:
        self.files = ProjectFiles(lambda filename: None, ())
        self.plan = Plan()
        self.shift = Shift(self.plan.seed)
        self.findings = Findings()  # of the part of the run that is going on
        self.lasting = Findings()  # those that hold for every test in this process
        self.has_made_generator = False
        self.on_seed: Callable[[Any, Caller], None] = lambda seed, caller: None
        self._standing: dict[int, _Standing] = {}
        self._watched: dict[int, Watch] = {}
        self._varied_states: set[int] = set()
        self._made_by_module: Counter[str] = Counter()
        self._unseeded = itertools.count()
        self._thread = _ThreadState()

    @property
    def is_inside_library(self) -> bool:
        """Whether a library is at work on a seed that we have chosen already."""
        return self._thread.inside_library

    def begin(self, plan: Plan) -> None:
        """Start a phase. Draws up to now are forgotten, unless they were checked."""
        if plan.seed != self.plan.seed:
            self.shift = Shift(plan.seed)
        self.plan = plan
        self._unseeded = itertools.count()
        for standing in list(self._standing.values()):
            if standing.held_in in (None, TEST_PHASE):
                self._restart(standing)

    def forget(self) -> None:
        """Forget all generators but those that `begin` seeds anew."""
        self.findings = Findings()
        self.has_made_generator = False
        self._watched.clear()
        self.begin(self.plan)

    def enter_fork(self, number: int) -> None:
        """Carry on in a test's forked child, with the parent's generators."""
        self.plan = self.plan._replace(lineage=(*self.plan.lineage, number))
        self.findings = Findings()
        self.lasting = Findings()

    def check_draws(self) -> None:
        for watch in list(self._watched.values()):
            self._check(watch)

    def add_global(self, name: str, generator: Any, kind: GeneratorKind) -> None:
        self._standing[id(generator)] = _Standing(generator, kind, name)
        self.restart(generator)

    def restart(self, generator: Any) -> None:
        """Give a global generator the seed of this phase and process."""
        self._restart(self._standing[id(generator)])

    def global_states(self) -> GlobalStates:
        """Those of the global generators, and of the installed packages' own."""
        self.check_draws()
        return {
            key: (standing.kind.get_state(standing.generator), self._watched.get(key))
            for key, standing in self._standing.items()
        }

    def resume(self, states: GlobalStates) -> None:
        """Go on from `states`, and watch only those that were watched then."""
        for key, (state, watch) in states.items():
            standing = self._standing[key]
            with self.inside_library():
                standing.kind.set_state(standing.generator, state)
            self._watched.pop(key, None)
            if watch is not None:
                self._watch(watch)

    def undo_draws(self, saved: GlobalStates) -> None:
        """Take back what the global generators and the packages' have drawn since."""
        for key, standing in list(self._standing.items()):
            watch = self._watched.get(key)
            if watch is None or not watch.has_moved():
                continue
            if key in saved:
                self.resume({key: (saved[key][0], watch)})
            else:
                self._restart(standing)

    def seed_generator(
        self,
        seed: Any,
        apply: Apply,
        kind: GeneratorKind,
        generator: Any = None,
        generator_in: Callable[[Any], Any] = lambda result: result,
    ) -> Any:
        """Seed `generator`, or without one, the new one that `apply` returns."""
        if self.is_inside_library:
            return apply(seed)
        caller = self.files.caller()
        self._stop_watching(generator)
        is_installed = self.is_installed_code(caller)
        is_varied = False
        if not is_installed:
            seed, is_varied = self._choose(seed, caller)
        with self.inside_library():
            result = apply(seed)
        if generator is None:
            generator = generator_in(result)
        if is_installed:
            self._adopt(generator, kind, seed, caller)
        else:
            self._note_seeded(generator, kind, is_varied)
        return result

    def seed_unwatched(self, seed: Any, apply: Apply, is_draw: bool = True) -> Any:
        """Seed something whose state cannot be read or reset, such as a JAX key."""
        if self.is_inside_library:
            return apply(seed)
        caller = self.files.caller()
        if not self.is_installed_code(caller):
            seed, is_varied = self._choose(seed, caller)
            self.findings.drawn |= is_varied and is_draw
        elif is_draw and not self.plan.holds(caller.site):
            self.lasting.unvaried.add(f"a seed fixed on import at {caller.site}")
        with self.inside_library():
            return apply(seed)

    def set_state(
        self, generator: Any, kind: GeneratorKind, apply: Callable[[], Any]
    ) -> Any:
        """Restore a state. That is no draw, but the draws before it still count."""
        if self.is_inside_library or self.findings.drawn:
            return apply()
        caller = self.files.caller()
        self._stop_watching(generator)
        with self.inside_library():
            result = apply()
        if self._may_be_varied(state_digest(generator, kind)):
            self._watch(Watch(generator, kind))
        elif not (self.plan.held or self.is_installed_code(caller)):
            self.findings.unvaried.add(f"a stored generator state at {caller.site}")
        elif not self.plan.held and id(generator) in self._standing:
            self.restart(generator)
        return result

    def is_installed_code(self, caller: Caller | None = None) -> bool:
        """Whether the caller is a package or a plugin that is setting itself up."""
        caller = caller or self.files.caller()
        if caller.source is Source.OTHER:
            return self.plan.phase != TEST_PHASE
        return caller.source is Source.PACKAGE_IMPORT

    def _choose(self, seed: Any, caller: Caller) -> tuple[Any, bool]:
        """The seed to use, and whether it differs from run to run."""
        if seed is None:
            return self.plan.seed_for(next(self._unseeded)), True
        self.on_seed(seed, caller)
        if self.plan.holds(caller.site):
            self.findings.sites[caller.site] = None
            return self.shift.undo(seed), False
        try:
            varied = self.shift.apply(seed)
        except UnshiftableError:
            self.findings.unvaried.add(f"{_describe(seed)} at {caller.site}")
            return seed, False
        self.findings.sites[caller.site] = None
        return varied, True

    def _note_seeded(self, generator: Any, kind: GeneratorKind, varied: bool) -> None:
        standing = self._standing.get(id(generator))
        if not varied:
            if standing is not None:
                standing.held_in = self.plan.phase
        elif standing is not None:
            standing.held_in = None
            self._watch(Watch(generator, kind))
        else:
            self.has_made_generator = True
            if len(self._watched) < len(self._standing) + MAX_WATCHED:
                self._watch(Watch(generator, kind))
            else:
                self.findings.drawn = True

    def _adopt(
        self, generator: Any, kind: GeneratorKind, seed: Any, caller: Caller
    ) -> None:
        """Take over an installed package's generator, once the package is imported.

        Until then it keeps its seed: a table that is drawn on import is a constant.
        """
        imports = caller.unfinished_imports()
        standing = self._standing.get(id(generator))
        if standing is None:
            module = next((spec.name for spec in imports), caller.site)
            self._made_by_module[module] += 1
            standing = _Standing(
                generator, kind, (module, self._made_by_module[module])
            )
            self._standing[id(generator)] = standing

        def take_over() -> None:
            if caller.passes_through("pytest_randomly"):
                standing.site = None  # plain pytest gets a new seed from it every time
            elif seed is not None:
                standing.site = caller.site
                standing.imported_state = kind.get_state(generator)
            self._restart(standing)

        if imports:
            watch_import(imports[-1], on_end=take_over)
        else:
            take_over()

    def _restart(self, standing: _Standing) -> None:
        generator, kind = standing.generator, standing.kind
        standing.held_in = None
        self._watched.pop(id(generator), None)
        with self.inside_library():
            if standing.site is not None and self.plan.holds(standing.site):
                kind.set_state(generator, standing.imported_state)
                return
            kind.reseed(generator, self.plan.seed_for(standing.name))
        self._watch(Watch(generator, kind, standing.site))

    def _may_be_varied(self, digest: int) -> bool:
        """Whether a restored state may have been saved from one of our generators."""
        if digest in self._varied_states or self.plan.lineage:
            return True
        # A state that we have not seen is ours only if one of them has drawn.
        self.check_draws()
        return self.findings.drawn or self.lasting.drawn

    def _watch(self, watch: Watch) -> None:
        watch.mark = state_digest(watch.generator, watch.kind)
        self._watched[id(watch.generator)] = watch
        if not self.findings.drawn:
            self._varied_states.add(watch.mark)

    def _stop_watching(self, generator: Any) -> None:
        watch = self._watched.pop(id(generator), None)
        if watch is not None:
            self._check(watch)

    def _check(self, watch: Watch) -> None:
        if watch.has_moved():
            self.findings.drawn = True
            if watch.site is not None:
                self.findings.sites[watch.site] = None

    @contextmanager
    def inside_library(self) -> Iterator[None]:
        """Let seeds, states and entropy pass untouched and unrecorded."""
        previous = self._thread.inside_library
        self._thread.inside_library = True
        try:
            yield
        finally:
            self._thread.inside_library = previous


def _describe(seed: object) -> str:
    if hasattr(seed, "aval"):
        return "a traced JAX value"
    return f"a seed of type {type(seed).__name__}"
