"""One worktree and one probe. Runs a job from the warmest forked process that is still right for it."""

import json
import os
import signal
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from flakyfix.core.edits import Edit
from flakyfix.core.errors import UserError
from flakyfix.core.trials import Case, Check, Outcome, Status, Trial
from flakyfix.run import environment
from flakyfix.run.jobs import Done, Job, Layout, Warming, Warmth
from flakyfix.run.process import Cancelled, Ended, Probe
from flakyfix.run.tree import Tree
from flakyfix.run.watchdog import MARK

START_LIMIT = 600.0  # seconds for imports and collection
UNCOLLECTED = "The test could not be collected."
_WARM_HASH_SEED = "1"
_OUR_ARGUMENTS = [
    "--capture=no",
    "--tb=native",
    "--color=no",
    "-qq",
    "--no-header",
    "--continue-on-collection-errors",
]


@dataclass(frozen=True)
class Place:
    """What a worker needs to know of its machine."""

    python: str
    shared: Path  # holds the probe's package and the bytecode cache
    mark: str
    gpu: str | None
    host: str
    memory: float  # bytes for all workers together
    workers: int


@dataclass(frozen=True)
class _Tier:
    key: object
    reply: dict[str, Any]
    made: frozenset[str]


class _TooWarm(Exception):
    """Importing drew random numbers, which every fork would repeat, or started threads, which a fork would lack."""


def is_uncollected(outcome: Outcome) -> bool:
    """Whether the run ended because pytest could not find or import the test."""
    return outcome.error.startswith(UNCOLLECTED)


class Worker:
    def __init__(self, place: Place, layout: Layout, tree: Tree) -> None:
        self.cancel = threading.Event()
        self._place, self._layout, self._tree = place, layout, tree
        self._probe: Probe | None = None
        self._tiers: list[_Tier] = []
        self._cpu_of_closed = 0.0
        self._layout_file = tree.temporary.with_suffix(".json")
        shown = {
            "tree": str(tree.folder),
            "cache": str(place.shared / "bytecode"),
            **asdict(layout),
        }
        self._layout_file.write_text(
            json.dumps(shown, default=sorted), encoding="utf-8"
        )

    def run(self, job: Job) -> Done:
        cpu, stuck, warming = self._cpu_seconds(), False, job.warming
        self._tree.hold(job.trial.edits)
        try:
            try:
                outcome, warming = self._attempt(job)
            except _TooWarm:
                self._drop_to(len(self._tiers) - 1)
                cooler = replace(job.warming, warmth=Warmth(job.warming.warmth - 1))
                return replace(
                    self.run(replace(job, warming=cooler)),
                    cpu_seconds=self._cpu_seconds() - cpu,
                )
            except Ended as ended:
                outcome, stuck = self._unanswered(ended, job.trial), ended.idle
        finally:
            self._tidy()
        return Done(
            replace(outcome, host=self._place.host),
            self._cpu_seconds() - cpu,
            warming,
            stuck,
        )

    def collect(
        self, targets: Sequence[str], timed: Collection[str] = ()
    ) -> tuple[dict[str, Any], float]:
        """List the cases under `targets`, and time those in `timed` in one go. Also returns the CPU time spent."""
        cpu, seconds = self._cpu_seconds(), dict[str, float]()
        self._tree.hold(())
        probe = self._start(self._layout.hash_seed)
        reply: dict[str, Any] = {"cases": [], "errors": []}
        try:
            reply = probe.ask(
                "collect",
                START_LIMIT,
                args=self._arguments(targets),
                instrument=False,
                seeds=None,
            )
            wanted = {
                index: case["id"]
                for index, case in enumerate(reply["cases"])
                if case["id"] in timed
            }
            for count, name in enumerate(wanted.values()):
                answer = (
                    probe.answer(START_LIMIT)
                    if count
                    else probe.ask("time", START_LIMIT, indices=list(wanted))
                )
                seconds[name] = answer["seconds"]
        except Ended:
            reply["stopped"] = True
        finally:
            reply["output"] = self._local(probe.output()) if "stopped" in reply else ""
            self.close()
        return {**reply, "seconds": seconds}, self._cpu_seconds() - cpu

    def run_task(
        self,
        module: str,
        request: dict[str, Any],
        edits: tuple[Edit, ...],
        limit: float,
    ) -> tuple[dict[str, Any] | None, float]:
        cpu, result = self._cpu_seconds(), None
        self.close()
        self._tree.hold(edits)
        probe = self._start(self._layout.hash_seed)
        request = {**request, "pytest_args": list(self._layout.pytest_args)}
        try:
            with suppress(Ended):
                reply = probe.ask("task", limit, module=module, request=request)
                result = reply["result"]
                probe.answer(10)
        finally:
            self.close()
        return result, self._cpu_seconds() - cpu

    def close(self) -> None:
        if self._probe:
            self._probe.close()
            self._cpu_of_closed += self._probe.cpu_seconds
        self._probe, self._tiers = None, []
        self._tree.restore(frozenset())

    def _attempt(self, job: Job) -> tuple[Outcome, Warming]:
        trial, warmth = job.trial, job.warming.warmth
        seeds = (
            None
            if trial.mode == "committed"
            else [trial.seed, trial.seeding.held, trial.seeding.literals]
        )
        common = {
            "instrument": trial.mode in ("probed", "traced")
            and trial.seeding.instrumented,
            "seeds": seeds,
        }
        plain = [] if trial.mode == "committed" else ["--assert=plain"]
        collect = {"args": self._arguments([trial.case.function, *plain]), **common}
        if warmth == Warmth.FRESH:
            probe = self._start(
                self._layout.hash_seed or (seeds and str(trial.seed % 2**31 + 2))
            )
        else:
            probe = self._warm(job, common, collect)
            probe.push()
        share = self._place.memory / (1 if job.alone else self._place.workers)
        probe.memory_limit = (
            self._layout.max_memory * 2**20 if self._layout.max_memory else share
        )
        start_limit = START_LIMIT if warmth == Warmth.FRESH else trial.limit + 30
        listing = (
            self._tiers[-1].reply
            if warmth == Warmth.COLLECTED
            else probe.ask("collect", start_limit, **collect)
        )
        index = _find(trial.case, listing["cases"])
        if index is None:
            return self._uncollected(listing, probe), job.warming
        edited = sorted({edit.path for edit in trial.edits})
        reply = probe.ask(
            "run",
            trial.limit,
            index=index,
            trace=trial.mode == "traced",
            learn=job.learn,
            edited=edited,
            **common,
        )
        if warmth != Warmth.FRESH:
            probe.pop(leaving=True)
        self._prove(reply)
        return _outcome(reply), self._learn(
            reply["modules"]
        ) if job.learn else job.warming

    def _warm(self, job: Job, common: dict[str, Any], collect: dict[str, Any]) -> Probe:
        trial, warming = job.trial, job.warming
        variant = common["instrument"], trial.seeding
        steps: list[tuple[object, str, dict[str, Any]]] = [
            (
                warming.packages,
                "import",
                {
                    **common,
                    "instrument": False,
                    "installed": True,
                    "modules": warming.packages,
                },
            ),
            (
                (warming.library, variant),
                "import",
                {**common, "modules": warming.library},
            ),
            ((trial.case.function, trial.edits), "collect", collect),
        ]
        del steps[warming.warmth :]
        usable = 0
        for tier, (key, _, _) in zip(self._tiers, steps, strict=False):
            loaded = tier.reply.get("loaded", {})
            if tier.key != key or any(
                self._tree.digest(path) not in (loaded[path], None) for path in loaded
            ):
                break
            usable += 1
        self._drop_to(usable)
        probe = self._probe or self._start(self._layout.hash_seed or _WARM_HASH_SEED)
        probe.cancel = self.cancel
        for key, op, fields in steps[usable:]:
            if self._tiers:
                probe.push()
            reply = probe.ask(
                op, trial.limit + 30 if op == "collect" else START_LIMIT, **fields
            )
            self._tiers.append(_Tier(key, reply, self._tree.changes()))
            # Threads do not survive a fork. Those of installed packages are mostly harmless, and get a trial.
            threaded = len(self._tiers) > 1 and probe.threads() > 1 + reply.get(
                "plugin_threads", 0
            )
            if reply.get("frozen") or "stopped" in reply or threaded:
                raise _TooWarm
        return probe

    def _drop_to(self, tiers: int) -> None:
        if tiers == 0 or self._probe is None:
            return self.close()
        while self._probe.depth >= tiers:
            self._probe.pop()
        if self._probe.depth < 0:
            return self.close()
        dropped, self._tiers = (
            len(self._tiers) > self._probe.depth + 1,
            self._tiers[: self._probe.depth + 1],
        )
        return self._tree.restore(self._tiers[-1].made) if dropped else None

    def _tidy(self) -> None:
        self._drop_to(len(self._tiers))
        if self._probe:
            self._probe.end_strays()
            self._tree.restore(self._tiers[-1].made)

    def _start(self, hash_seed: object) -> Probe:
        self.close()
        place, tree = self._place, self._tree
        env = environment.for_run(
            self._layout, tree.folder, tree.temporary, place.shared, place.gpu
        )
        env[MARK] = place.mark
        if hash_seed:
            env["PYTHONHASHSEED"] = str(hash_seed)
        (tree.folder / self._layout.cwd).mkdir(parents=True, exist_ok=True)
        if self.cancel.is_set():
            raise Cancelled
        self._probe = Probe(
            place.python,
            self._layout_file,
            tree.folder / self._layout.cwd,
            env,
            self.cancel,
        )
        return self._probe

    def _arguments(self, targets: Sequence[str]) -> list[str]:
        located = [
            target if target[0] == "-" else os.path.join(self._tree.folder, target)
            for target in targets
        ]
        return [*self._layout.pytest_args, *_OUR_ARGUMENTS, *located]

    def _prove(self, reply: dict[str, Any]) -> None:
        wrong = [
            *reply["foreign"],
            *(
                path
                for path, got in reply["loaded"].items()
                if got != self._tree.digest(path)
            ),
        ]
        if wrong:
            raise UserError(
                "wrong-code",
                f"The test ran {wrong[0]} instead of the worktree's copy, so no result could be trusted.",
                "Look for an absolute path to the checkout in the tests or their configuration.",
            )

    def _learn(self, modules: list[tuple[str, str | None]]) -> Warming:
        ours = {name.partition(".")[0] for name, path in modules if path}
        packages = [
            name
            for name, _ in modules
            if name.partition(".")[0] not in ours and name != "__main__"
        ]
        library = [
            name
            for name, path in modules
            if path and path not in self._layout.test_code
        ]
        return Warming(Warmth.COLLECTED, tuple(packages), tuple(library))

    def _uncollected(self, listing: dict[str, Any], probe: Probe) -> Outcome:
        if listing["skipped"] and not listing["errors"]:
            return Outcome("skipped", 0.0, listing["skipped"][0])
        error = next(iter(listing["errors"]), None) or self._local(probe.output())
        return _judged("errored", 0.0, f"{UNCOLLECTED}\n{error}")

    def _unanswered(self, ended: Ended, trial: Trial) -> Outcome:
        if ended.cause == "time":
            return Outcome(
                "timed out",
                trial.limit,
                f"The test did not finish in {trial.limit:.3g} s.",
            )
        if ended.cause == "memory":
            return Outcome(
                "faulted",
                0.0,
                "The test took more memory than one run is allowed (see --max-memory).",
            )
        code = ended.code or 0
        if code == -9:
            return Outcome(
                "faulted",
                0.0,
                "The test's process was killed, as happens when memory runs out.",
            )
        how = (
            f"signal {-code} ({signal.strsignal(-code)})"
            if code < 0
            else f"exit status {code}"
        )
        tail = self._local(self._probe.output())[-1500:] if self._probe else ""
        return _judged(
            "errored", 0.0, f"The test's process ended with {how}.\n{tail}".strip()
        )

    def _local(self, text: str) -> str:
        return text.replace(f"{self._tree.folder}{os.sep}", "")

    def _cpu_seconds(self) -> float:
        return self._cpu_of_closed + (self._probe.cpu_seconds if self._probe else 0.0)


def _find(case: Case, listed: list[dict[str, Any]]) -> int | None:
    for index, other in enumerate(listed):
        same = (
            other["id"] == case.id
            if other["family"] == case.family
            else other["position"] == case.position
        )
        if same and other["function"] == case.function:
            return index
    return None


def _judged(status: Status, seconds: float, error: str) -> Outcome:
    return Outcome(
        "faulted"
        if status == "errored" and environment.is_machine_fault(error)
        else status,
        seconds,
        error,
    )


def _outcome(reply: dict[str, Any]) -> Outcome:
    return replace(
        _judged(reply["status"], reply["seconds"], reply["error"]),
        checks=tuple(Check(**check) for check in reply["checks"]),
        reached=reply["reached"],
        repeats=reply["repeats"],
        fingerprint=reply["fingerprint"],
        drawn=reply["drawn"],
        unread=tuple(reply["unread"]),
        failed_at=reply["failed_at"],
        hidden=tuple(reply["hidden"]),
        unvaried=tuple(reply["unvaried"]),
        seed_sites=tuple(reply["seed_sites"]),
        unused_seeds=tuple(reply["unused_seeds"]),
        arcs=tuple(map(tuple, reply["arcs"])),
    )
