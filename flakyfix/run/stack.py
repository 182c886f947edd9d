"""A worker's probe, and the warm processes in it from which runs are forked."""

import json
import os
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from flakyfix.probe.protocol import (
    CollectRequest,
    Listing,
    Preloaded,
    PreloadRequest,
)
from flakyfix.run import environment, hash_seeds
from flakyfix.run.jobs import Cancelled, Layout, Warmth
from flakyfix.run.process import Limits, Probe
from flakyfix.run.tree import Tree
from flakyfix.run.watchdog import MARK


@dataclass(frozen=True)
class Machine:
    """What a worker needs to know of its machine."""

    python: str
    shared: Path  # holds the probe's package and the bytecode cache
    slot: int  # the worker's number on its machine
    mark: str
    gpu: str | None
    host: str
    memory: float  # bytes for all workers together
    workers: int


@dataclass(frozen=True)
class Step:
    """What makes one warm process out of the one before it."""

    key: Hashable  # a process that was made with an equal key can be used again
    request: PreloadRequest | CollectRequest
    limit: float  # seconds
    # How seeds and assertions are handled. It has to be equal too, unless the process
    # has imported nothing that this affects.
    setup: Hashable = None

    @property
    def imports(self) -> Hashable:
        """What it imports, and how, whatever the edits."""
        request = self.request
        names = request["args"] if request["op"] == "collect" else request["modules"]
        return tuple(names), self.setup


@dataclass(frozen=True)
class _Level:
    """A warm process."""

    key: Hashable
    setup: Hashable  # None if any will do
    loaded: dict[str, str]  # project file -> digest of the source that it compiled
    listing: Listing | None
    # What it and its parents have made and started. They may still need these.
    files: frozenset[str]
    pids: frozenset[int]


@dataclass
class TooWarm(Exception):
    """A fork of the last process would not behave as a fresh run does."""

    usable: Warmth
    always: bool  # False if the fault may lie with the job's edits or seeds


class Stack:
    """Keeps warm processes for as long as they are right for the jobs that come."""

    def __init__(
        self, machine: Machine, layout: Layout, tree: Tree, limits: Limits
    ) -> None:
        self.limits = limits
        # What the worker's other stack has made and still needs, so it is not undone.
        self.foreign_files: frozenset[str] = frozenset()
        self.hash_seed: int | None = None
        self._machine, self._layout, self._tree = machine, layout, tree
        self._fixed_hash_seed = hash_seeds.fixed_by_user(layout)
        self._probe: Probe | None = None
        self._levels: list[_Level] = []
        # Steps that draw numbers which have to vary. On a test's own seeds, none may.
        self._drawing: set[Hashable] = set()
        self._cpu_of_closed = 0.0
        # What the present probe cost to warm up, and what it has been used for.
        self._start_seconds = 0.0
        self._runs = 0
        self._test_seconds = 0.0

        for_loader = {"tree": str(tree.folder), **asdict(layout)}
        self._layout_file = tree.temporary.with_suffix(".json")
        self._layout_file.write_text(json.dumps(for_loader, default=sorted))

    @property
    def cpu_seconds(self) -> float:
        return self._cpu_of_closed + (self._probe.cpu_seconds if self._probe else 0)

    def output(self) -> str:
        return "" if self._probe is None else self._probe.output.text()

    def start(self, hash_seed: int | None) -> Probe:
        """A new probe. With no `hash_seed`, the interpreter picks one."""
        self.close()
        if self.limits.cancel.is_set():
            raise Cancelled
        machine, tree = self._machine, self._tree
        env = environment.for_run(
            self._layout, tree.folder, tree.temporary, machine.shared, machine.gpu
        )
        env[MARK] = machine.mark
        fixed = self._fixed_hash_seed
        self.hash_seed = hash_seed if fixed is None else fixed
        if self.hash_seed is not None:
            env["PYTHONHASHSEED"] = str(self.hash_seed)
        cwd = tree.folder / self._layout.cwd
        cwd.mkdir(parents=True, exist_ok=True)
        self._probe = Probe(machine.python, self._layout_file, cwd, env, self.limits)
        return self._probe

    def fork(self, steps: Sequence[Step], seed: int) -> tuple[Probe, Listing | None]:
        """Fork a process for one run, after `steps`. It may have collected already."""
        for below, step in enumerate(steps):
            if step.imports in self._drawing:
                raise TooWarm(Warmth(below), always=False)
        if self._wants_new_hash_seed():
            self.close()
        reusable = self._count_reusable(steps)
        if reusable < len(self._levels):
            self._drop_to(reusable)
        probe = self._probe
        if probe is None:
            probe = self.start(hash_seeds.derive("warm", self._machine.slot, seed))
        is_new = not self._levels
        try:
            for step in steps[len(self._levels) :]:
                self._add_level(probe, step)
        finally:  # the levels below one that is too warm stay in use
            if is_new:
                self._start_seconds = probe.cpu_seconds
        probe.fork()
        return probe, self._levels[-1].listing

    def count_run(self, test_seconds: float) -> None:
        self._runs += 1
        self._test_seconds += test_seconds

    def tidy(self) -> None:
        """End the run's process, and undo all that it left behind."""
        self._drop_to(len(self._levels))

    def make_room(self) -> frozenset[str]:
        """End all that a fresh process could notice. Returns the folders that stay.

        The installed packages are kept, if they have started and written nothing,
        since importing them again can take longer than the fresh run.
        """
        is_unnoticed = any(
            len(level.pids) == 1 and all(map(os.path.isdir, level.files))
            for level in self._levels[:1]
        )
        self._drop_to(int(is_unnoticed))
        return self._levels[0].files if self._levels else frozenset()

    def close(self) -> None:
        if self._probe is not None:
            self._probe.close()
            self._cpu_of_closed += self._probe.cpu_seconds
            self._tree.restore(self.foreign_files)
        self._probe, self._levels = None, []
        self._runs, self._test_seconds = 0, 0.0

    def _wants_new_hash_seed(self) -> bool:
        return self._fixed_hash_seed is None and hash_seeds.restart_is_cheap(
            self._runs, self._test_seconds, self._start_seconds
        )

    def _count_reusable(self, steps: Sequence[Step]) -> int:
        reusable = 0
        for level, step in zip(self._levels, steps, strict=False):
            fits = level.key == step.key and level.setup in (None, step.setup)
            if not fits or self._is_stale(level):
                break
            reusable += 1
        return reusable

    def _is_stale(self, level: _Level) -> bool:
        """Whether the process has imported a file that has been edited since."""
        return any(
            self._tree.digest(path) not in (digest, None)
            for path, digest in level.loaded.items()
        )

    def _add_level(self, probe: Probe, step: Step) -> None:
        below = Warmth(len(self._levels))
        if self._levels:
            probe.fork()
        listing, state = None, None
        if step.request["op"] == "collect":
            listing = probe.ask(step.request, Listing, step.limit)
            state = listing["state"]
        else:
            state = probe.ask(step.request, Preloaded, step.limit)
        if state is None:
            raise TooWarm(below, always=not self._tree.is_edited)
        if state["holds_randomness"]:
            self._drawing.add(step.imports)
            raise TooWarm(below, always=below == Warmth.FRESH)
        # Threads do not survive a fork. Those of installed packages are mostly
        # harmless, and the comparison with a fresh run shows if they are not.
        has_threads = below != Warmth.FRESH and _has_threads(probe, state)
        if has_threads or state["has_clean_up"]:
            raise TooWarm(below, always=True)
        files = self._tree.changes()
        setup = step.setup if state["follows_setup"] or listing else None
        level = _Level(step.key, setup, state["loaded"], listing, files, probe.pids())
        self._levels.append(level)

    def _drop_to(self, height: int) -> None:
        """End the processes above `height`, and undo what they did."""
        probe = self._probe
        if probe is None:
            return
        while probe.height > height:
            probe.end_newest()
        del self._levels[probe.height :]
        if self._levels:
            probe.kill_strays(sparing=self._levels[-1].pids)
            self._tree.restore(self._levels[-1].files)
        else:
            self.close()


def _has_threads(probe: Probe, state: Preloaded) -> bool:
    """A pool that is made for forking, as OpenBLAS's is, ends its threads at a fork."""
    usual = 1 + state["plugin_threads"]
    if probe.threads() > usual:
        probe.fork()
        probe.end_newest()
    return probe.threads() > usual
