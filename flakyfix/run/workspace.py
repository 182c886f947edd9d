"""Sets up all that runs need, and takes it down again."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import psutil

from flakyfix.config.settings import Settings
from flakyfix.core.errors import UserError
from flakyfix.git import worktrees
from flakyfix.git.checkout import Checkout
from flakyfix.run import layout as layouts
from flakyfix.run.environment import relevant_variables
from flakyfix.run.interpreter import Interpreter
from flakyfix.run.jobs import Backend, Layout
from flakyfix.run.pool import PROBE_SOURCE, Pool
from flakyfix.run.runner import Runner
from flakyfix.run.scratch import repository_lock, scratch_folder
from flakyfix.run.snapshot import Snapshot
from flakyfix.store.database import Store
from flakyfix.store.identity import Identity, digest


@dataclass(frozen=True)
class Workspace:
    checkout: Checkout
    snapshot: Snapshot
    interpreter: Interpreter
    runner: Runner


@contextmanager
def open_workspace(
    checkout: Checkout,
    settings: Settings,
    places: Sequence[str],
    test_code: Callable[[Sequence[str]], frozenset[str]],
    say: Callable[[str], None],
    overlay: Mapping[str, bytes | None],
) -> Iterator[Workspace]:
    """`places` are the current folder and then the paths of the tests; they tell which project is meant."""
    cwd = checkout.root / places[0]
    folders = [
        folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(checkout.root)
    ]
    interpreter = Interpreter.find(settings.python, folders)
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder(checkout))
        snapshot = Snapshot.take(checkout, scratch / "snapshot", overlay)
        if snapshot.left_out:
            say(
                f"{len(snapshot.left_out)} large ignored files are not copied, such as {snapshot.left_out[0]}."
            )
        layout = Layout(
            checkout=str(checkout.root),
            cwd=places[0],
            packages=layouts.packages(snapshot.digests, places),
            test_code=test_code(snapshot.sources)
            | set(filter(layouts.is_test_support, snapshot.sources)),
            pytest_args=settings.pytest_args,
            hash_seed=os.environ.get("PYTHONHASHSEED"),
            max_memory=settings.max_memory,
        )
        store = stack.enter_context(closing(Store(checkout.state_folder(), say)))
        backend = _backend(checkout, settings, scratch, snapshot, layout, interpreter)
        stack.callback(backend.close)
        context = digest(
            (
                interpreter.version,
                interpreter.platform,
                sorted(interpreter.packages.items()),
            ),
            (layout.cwd, layout.pytest_args, settings.test_paths, settings.max_memory),
            relevant_variables(snapshot.variables),
            [file.read_bytes() for file in sorted(PROBE_SOURCE.glob("*.py"))],
        )
        runner = stack.enter_context(
            closing(Runner(backend, store, Identity(context, snapshot.key), say))
        )
        yield Workspace(checkout, snapshot, interpreter, runner)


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
        from flakyfix.run.cluster import Cluster

        return Cluster(settings.scheduler, snapshot, layout, python, settings.jobs)

    def add_worktree(folder: Path) -> None:
        with repository_lock(checkout):
            worktrees.add(checkout, folder)

    process = psutil.Process()
    cores = (
        len(process.cpu_affinity())
        if hasattr(process, "cpu_affinity")
        else psutil.cpu_count()
    )
    return Pool(
        scratch,
        snapshot,
        layout,
        python.executable,
        settings.jobs or cores or 1,
        add_worktree,
    )
