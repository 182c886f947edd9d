"""Sets up all that runs need, and takes it down again."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import psutil

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.errors import UserError
from flakyfix.git import worktrees
from flakyfix.git.checkout import Checkout
from flakyfix.run import layout as layouts
from flakyfix.run.dependencies import outside_key, without_flakyfix
from flakyfix.run.environment import relevant_variables
from flakyfix.run.interpreter import Interpreter
from flakyfix.run.jobs import Backend, Layout
from flakyfix.run.pool import Pool
from flakyfix.run.runner import Runner
from flakyfix.run.scratch import repository_lock, scratch_folder
from flakyfix.run.snapshot import Snapshot
from flakyfix.store.database import Store
from flakyfix.store.functions import Functions
from flakyfix.store.identity import Identity, digest
from flakyfix.store.ledger import Ledger

# Picks the test code from a list of files.
TestCode = Callable[[Sequence[str]], frozenset[str]]


@dataclass(frozen=True)
class Workspace:
    """One call's frozen copy of the project, and the means to run its tests."""

    checkout: Checkout
    snapshot: Snapshot
    interpreter: Interpreter
    runner: Runner
    ledger: Ledger
    settings: Settings


@contextmanager
def open_workspace(
    checkout: Checkout,
    settings: Settings,
    places: Sequence[str],
    test_code: TestCode,
    say: Callable[[str], None],
    overlay: Mapping[str, bytes | None],
    budget: Budget | None = None,
) -> Iterator[Workspace]:
    """`places` are the current folder and then the paths of the tests.

    In a repository with several projects, they tell which one is meant. If
    `budget` ends while the checkout is copied, this raises `BudgetSpent`.
    """
    interpreter = _find_interpreter(checkout, settings, places[0])
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder(checkout))
        snapshot = Snapshot.take(checkout, scratch / "snapshot", overlay, budget)
        if snapshot.left_out:
            say(
                f"{len(snapshot.left_out)} large ignored files are not copied, "
                f"such as {snapshot.left_out[0]}."
            )
        support = filter(layouts.is_test_support, snapshot.sources)
        layout = Layout(
            checkout=str(checkout.root),
            cwd=places[0],
            packages=layouts.packages(checkout.root, snapshot, places, interpreter),
            test_code=test_code(snapshot.sources).union(support),
            pytest_args=settings.pytest_args,
            hash_seed=os.environ.get("PYTHONHASHSEED"),
            max_memory=settings.max_memory,
        )
        context = _context(checkout, settings, snapshot, layout, interpreter)
        identity = Identity(context, snapshot.key, settings.fork)

        store = Store(checkout.state_folder(), say, settings.fork)
        stack.callback(store.close)
        functions = Functions(snapshot.read, layout.test_code)
        ledger = Ledger(store, identity, functions)

        backend = _backend(checkout, settings, scratch, snapshot, layout, interpreter)
        stack.callback(backend.close)
        runner = stack.enter_context(closing(Runner(backend, store, identity, say)))
        yield Workspace(checkout, snapshot, interpreter, runner, ledger, settings)


def _find_interpreter(checkout: Checkout, settings: Settings, cwd: str) -> Interpreter:
    start = checkout.root / cwd
    upwards = (start, *start.parents)
    folders = [folder for folder in upwards if folder.is_relative_to(checkout.root)]
    return Interpreter.find(settings.python, folders)


def _context(
    checkout: Checkout,
    settings: Settings,
    snapshot: Snapshot,
    layout: Layout,
    interpreter: Interpreter,
) -> str:
    """A digest of all that can change a run's result, but for the project's source.

    flakyfix is no part of it, so that failures outlast an upgrade.
    """
    return digest(
        interpreter.version,
        interpreter.platform,
        sorted(without_flakyfix(interpreter.packages).items()),
        (layout.cwd, layout.pytest_args, settings.test_paths, settings.max_memory),
        relevant_variables(snapshot.variables),
        outside_key(checkout, snapshot, interpreter),
    )


def _backend(
    checkout: Checkout,
    settings: Settings,
    scratch: Path,
    snapshot: Snapshot,
    layout: Layout,
    python: Interpreter,
) -> Backend:
    if settings.scheduler:
        if find_spec("distributed") is None:
            raise UserError(
                "no-cluster",
                "--scheduler needs dask.distributed.",
                "Install flakyfix's `dask` extra.",
            )
        # Imported late, as Dask is optional.
        from flakyfix.run.cluster import Cluster

        return Cluster(settings.scheduler, snapshot, layout, python, settings.jobs)

    def add_worktree(folder: Path) -> None:
        with repository_lock(checkout):
            worktrees.add(checkout, folder)

    width = settings.jobs or _usable_cores()
    return Pool(scratch, snapshot, layout, python.executable, width, add_worktree)


def _usable_cores() -> int:
    process = psutil.Process()
    if hasattr(process, "cpu_affinity"):  # macOS has none
        return len(process.cpu_affinity())
    return psutil.cpu_count() or 1
