"""One worktree and one probe, which do one piece of work at a time."""

import math
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from flakyfix.core.edits import Edit
from flakyfix.core.errors import UserError
from flakyfix.core.trials import Outcome, Seeding, Trial
from flakyfix.probe.protocol import (
    CollectRequest,
    ImportedModule,
    Listing,
    PreloadRequest,
    RunReply,
    RunRequest,
    Seeds,
    Setup,
    TaskReply,
    TaskRequest,
    TimeRequest,
    Timing,
)
from flakyfix.run import hash_seeds, replies
from flakyfix.run.jobs import (
    Collection,
    Done,
    Job,
    Layout,
    ProbeTask,
    TimedRun,
    Warming,
    Warmth,
)
from flakyfix.run.process import CLEAN_UP_SECONDS, Cause, Ended, Limits, Probe
from flakyfix.run.replies import UNCOLLECTED
from flakyfix.run.stack import Machine, Stack, Step, TooWarm
from flakyfix.run.tree import Tree

# For imports and collection. Large packages take minutes on a cold network disk.
_START_SECONDS = 600.0
# Added to a trial's limit for collection in a warm process, where little is left to
# import. An edit can make a test module hang.
_WARM_COLLECT_SECONDS = 30.0
# More files may import heavy packages that most of their tests have no use for.
_MOST_FILES_TO_LEARN_FROM = 5
_OUR_ARGUMENTS = [
    "--capture=no",
    "--tb=native",
    "--color=no",
    "-qq",
    "--no-header",
    "--continue-on-collection-errors",
]


def is_uncollected(outcome: Outcome) -> bool:
    """Whether the run ended because pytest could not find or import the test."""
    return outcome.error.startswith(UNCOLLECTED)


class Worker:
    """The `Executor` that really runs things. It leaves its tree as it found it."""

    def __init__(self, machine: Machine, layout: Layout, tree: Tree) -> None:
        self._machine, self._layout, self._tree = machine, layout, tree
        limits = Limits(threading.Event(), CLEAN_UP_SECONDS)
        self._warm = Stack(machine, layout, tree, limits)
        fresh_machine = replace(machine, mark=f"{machine.mark}fresh")
        self._fresh = Stack(fresh_machine, layout, tree, limits)
        self._stack = self._warm  # the one in use; both have the same `limits`

    def stop_on(self, cancel: threading.Event) -> None:
        """From now on, work raises `Cancelled` when this event is set."""
        self._stack.limits.cancel = cancel

    def run(self, job: Job) -> Done:
        """Run a job as warm as it asks, or cooler if that turns out not to be safe."""
        cpu_before = self._prepare(job.trial.edits, job.alone)
        warmth, max_warmth = job.warming.warmth, Warmth.COLLECTED
        done = None
        while done is None:
            try:
                done = self._attempt(job, warmth)
            except TooWarm as too_warm:
                warmth = too_warm.usable
                if too_warm.always:
                    max_warmth = warmth
            except Ended as ended:
                done = self._unanswered(ended, job.trial)
            finally:
                self._stack.tidy()
        drawn = done.outcome.drawn or job.warming.draws_hash_seed
        return replace(
            done,
            outcome=replace(done.outcome, host=self._machine.host, drawn=drawn),
            warmth=warmth,
            max_warmth=max_warmth,
            hash_seed=self._stack.hash_seed,
            cpu_seconds=self._cpu_seconds - cpu_before,
        )

    def collect(
        self, targets: Sequence[str], timed: TimedRun | None
    ) -> tuple[Collection, float]:
        """List the cases under `targets`, and time those in `timed` in one go."""
        cpu_before = self._prepare((), alone=True)
        listing = Listing(cases=[], errors=[], skipped=[], state=None, modules=[])
        seconds, profiles = (timed.seconds, timed.profiles) if timed else ({}, {})
        request = self._collect_request(targets, Setup(instrument=False, seeds=None))
        request["describes"] = timed is None
        try:
            with suppress(Ended):  # the cases and times that came before still count
                probe = self._start_fresh(hash_seed=None)
                listing = probe.ask(request, Listing, _START_SECONDS)
                if timed:
                    _time_cases(probe, listing, timed)
            stop_output = self._output() if listing["state"] is None else None
        finally:
            self._stack.close()
        cases = list(map(replies.as_case, listing["cases"]))
        errors, skipped = listing["errors"], listing["skipped"]
        learnt = None
        if listing["modules"] and _are_few_files(targets):
            learnt = self._learn(listing["modules"])
        collection = Collection(
            cases, errors, skipped, seconds, stop_output, learnt, profiles
        )
        return collection, self._cpu_seconds - cpu_before

    def run_task(self, task: ProbeTask) -> tuple[dict[str, Any] | None, float]:
        """The result is None if the task's process timed out or died."""
        cpu_before = self._prepare(task.edits, alone=True)
        arguments = {**task.request, "pytest_args": list(self._layout.pytest_args)}
        request = TaskRequest(op="task", module=task.module, arguments=arguments)
        try:
            probe = self._start_fresh(hash_seed=None)
            result = probe.ask(request, TaskReply, task.limit)["result"]
        except Ended:
            result = None
        finally:
            self._stack.close()
        return result, self._cpu_seconds - cpu_before

    def close(self) -> None:
        self._fresh.close()
        self._warm.close()

    @property
    def _cpu_seconds(self) -> float:
        return self._warm.cpu_seconds + self._fresh.cpu_seconds

    def _start_fresh(self, hash_seed: int | None) -> Probe:
        self._fresh.foreign_files = self._warm.make_room()
        self._stack = self._fresh
        return self._fresh.start(hash_seed)

    def _prepare(self, edits: tuple[Edit, ...], alone: bool) -> float:
        """Make the edits and limit the memory. Returns the CPU time so far."""
        self._tree.hold(edits)
        limit = self._machine.memory
        if self._layout.max_memory:
            limit = self._layout.max_memory * 2**20
        elif not alone:
            limit /= self._machine.workers
        self._stack.limits.memory_bytes = limit
        return self._cpu_seconds

    def _attempt(self, job: Job, warmth: Warmth) -> Done:
        trials = [job.trial, *job.followers]
        probe, listing = self._collected_process(job, warmth)
        indices = []
        for trial in trials:
            index = replies.index_of(trial.case, listing)
            if index is None:
                break
            indices.append(index)
        if not indices:
            return Done(replies.uncollected(listing, self._output()))

        request = RunRequest(
            op="run",
            setup=_setup(job.trial),
            indices=indices,
            mode=job.trial.mode,
            faults=[
                (each.path, each.offset, len(each.old), each.new.decode("latin-1"))
                for each in job.trial.faults
            ],
            wraps=list(job.trial.wraps),
            cache_compilations=job.trial.uses_compilation_cache,
            learn=job.learn,
        )
        reply = probe.ask(request, RunReply, sum(trial.limit for trial in trials))
        self._check_code(reply, job.trial)
        first, *later = map(replies.answered, reply["results"])
        self._stack.count_run(first.seconds)
        later = [replace(outcome, host=self._machine.host) for outcome in later]
        done = Done(first, follower_outcomes=tuple(later))
        if job.learn:
            learnt = self._learn(reply["modules"])
            return replace(done, learnt=learnt, observation=replies.observation(reply))
        return done

    def _collected_process(self, job: Job, warmth: Warmth) -> tuple[Probe, Listing]:
        """A process for this job alone, in which pytest has collected its test."""
        trial = job.trial
        # With the whole file collected, one warm process serves all of its tests.
        target = trial.case.path
        if warmth < Warmth.COLLECTED and not job.followers:
            target = trial.case.function
        collect = self._collect_request([target], _setup(trial))
        if trial.mode != "committed":
            # Our loader has to compile the test modules, not pytest's.
            collect["args"].append("--assert=plain")

        collect["is_traced"] = trial.mode == "traced"
        if job.observe:
            collect["observe"] = trial.case.function.rpartition("::")[2]
        if warmth == Warmth.FRESH:
            probe = self._start_fresh(_fresh_hash_seed(job))
            return probe, probe.ask(collect, Listing, _START_SECONDS)
        limit = trial.limit + _WARM_COLLECT_SECONDS
        collecting = Step((target, trial.edits), collect, limit, _setup_key(trial))
        steps = [*_preload_steps(job), collecting]
        self._stack = self._warm
        probe, listing = self._stack.fork(steps[:warmth], trial.seed)
        return probe, listing or probe.ask(collect, Listing, limit)

    def _collect_request(self, targets: Sequence[str], setup: Setup) -> CollectRequest:
        paths = [os.path.join(self._tree.folder, target) for target in targets]
        args = [*self._layout.pytest_args, *_OUR_ARGUMENTS, *paths]
        return CollectRequest(
            op="collect",
            setup=setup,
            args=args,
            observe=None,
            describes=False,
            is_traced=False,
        )

    def _check_code(self, reply: RunReply, trial: Trial) -> None:
        """Make sure that the test ran the worktree's code, with the trial's edits."""
        wrong = list(reply["foreign"])
        for path in sorted({edit.path for edit in trial.edits}):
            if reply["loaded"].get(path) not in (None, self._tree.digest(path)):
                wrong.append(path)
        if wrong:
            raise UserError(
                "wrong-code",
                f"The test ran {wrong[0]} instead of the worktree's copy, "
                "so no result could be trusted.",
                "Look for an absolute path to the checkout in the tests "
                "or their configuration.",
            )

    def _learn(self, modules: list[ImportedModule]) -> Warming:
        paths = {each["name"]: each["path"] for each in modules if each["path"]}
        # An installed part of one of the project's packages would import the rest.
        not_installed = {"__main__", *map(_top_level, paths)}
        names = [module["name"] for module in modules]
        packages = [name for name in names if _top_level(name) not in not_installed]
        library = [name for name in paths if paths[name] not in self._layout.test_code]
        uses_hashes = False
        if hash_seeds.fixed_by_user(self._layout) is None:
            uses_hashes = any(map(self._uses_hashes, paths.values()))
        return Warming(Warmth.COLLECTED, tuple(packages), tuple(library), uses_hashes)

    def _uses_hashes(self, path: str) -> bool:
        if path.endswith(".py"):
            with suppress(OSError):  # the test may have removed it
                return hash_seeds.uses_hashes((self._tree.folder / path).read_bytes())
        return False

    def _unanswered(self, ended: Ended, trial: Trial) -> Done:
        output = self._output() if ended.cause is Cause.EXIT else ""
        return Done(replies.unanswered(ended, trial.limit, output), stuck=ended.stuck)

    def _output(self) -> str:
        return self._stack.output().replace(f"{self._tree.folder}{os.sep}", "")


def _are_few_files(targets: Sequence[str]) -> bool:
    are_files = all(target.endswith(".py") for target in targets)
    return are_files and 0 < len(targets) <= _MOST_FILES_TO_LEARN_FROM


def _top_level(module: str) -> str:
    return module.partition(".")[0]


def _setup(trial: Trial) -> Setup:
    if trial.mode == "committed":
        return Setup(instrument=False, seeds=None)
    seeding = trial.seeding
    held, literals = list(seeding.held), list(seeding.literals)
    return Setup(
        instrument=trial.mode != "timed" and seeding.instrumented,
        seeds=Seeds(seed=trial.seed, held=held, literals=literals),
    )


def _setup_key(trial: Trial) -> tuple[bool, Seeding]:
    return _setup(trial)["instrument"], trial.seeding


def _fresh_hash_seed(job: Job) -> int | None:
    if job.trial.mode == "committed":
        return None
    return job.hash_seed or hash_seeds.derive("fresh", job.trial.seed)


def _preload_steps(job: Job) -> list[Step]:
    """The steps up to `Warmth.LIBRARY`."""
    warming, setup = job.warming, _setup(job.trial)
    packages = PreloadRequest(
        op="preload",
        setup=Setup(instrument=False, seeds=setup["seeds"]),
        modules=list(warming.packages),
        installed=True,
    )
    library = PreloadRequest(
        op="preload", setup=setup, modules=list(warming.library), installed=False
    )
    return [
        Step(warming.packages, packages, _START_SECONDS),
        Step(warming.library, library, _START_SECONDS, _setup_key(job.trial)),
    ]


def _time_cases(probe: Probe, listing: Listing, timed: TimedRun) -> None:
    """Case by case, so that the times so far are kept if the probe dies."""
    ids = [case["id"] for case in listing["cases"]]
    indices = [index for index, case_id in enumerate(ids) if case_id in timed.ids]
    for index in indices:
        try:
            if index == indices[0]:
                request = TimeRequest(op="time", indices=indices)
                timing = probe.ask(request, Timing, timed.limit)
            else:
                timing = probe.answer(Timing, timed.limit)
        except Ended as ended:
            if ended.cause is Cause.TIME:
                timed.seconds[ids[index]] = math.inf
            raise
        timed.seconds[ids[index]] = timing["seconds"]
        if timing["profile"]:
            function = listing["cases"][index]["function"]
            timed.profiles[function] = replies.as_profile(timing["profile"])
