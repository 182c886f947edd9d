"""The environment variables of a run, and the errors that tell of the machine."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from flakyfix.run.jobs import Layout
from flakyfix.run.layout import NOT_LIBRARY

# Each is set to 1: runs go side by side, and a thread pool does not survive a fork.
_THREAD_COUNTS = """
    OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS BLIS_NUM_THREADS
    VECLIB_MAXIMUM_THREADS NUMEXPR_NUM_THREADS NUMBA_NUM_THREADS TF_NUM_INTRAOP_THREADS
    TF_NUM_INTEROP_THREADS PJRT_NPROC RAYON_NUM_THREADS
""".split()
# A project may start threads all the same. Idle ones would spin on other runs' cores.
_NO_SPINNING = {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "PASSIVE"}
# Without these, the first run takes all of a GPU's memory.
_SHARED_DEVICE = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
}
_NOT_INHERITED = "PYTEST_CURRENT_TEST PYTEST_XDIST_WORKER PYTHONHASHSEED OLDPWD".split()
_RESULT_CHANGING_PREFIXES = tuple(
    "PYTHON PYTEST_ OPENBLAS_ MKL_ CUDA_ XLA_ JAX_ TF_ TORCH_ NUMBA_ NPY_".split()
)
# These differ from one shell to the next, and would make every stored run stale.
_PER_SHELL = frozenset(
    "PWD OLDPWD SHLVL TERM COLUMNS LINES PATH TMPDIR PYTEST_CURRENT_TEST".split()
)
_ISOLATION_PLUGIN = "_flakyfix_probe.isolation"
_NVIDIA_SMI_SECONDS = 20  # it takes several while the driver starts

_MACHINE_FAULTS = (
    # A device has run out of memory, or is taken.
    r"CUDA (error: )?out of memory|CUDA_ERROR_OUT_OF_MEMORY|OutOfMemoryError",
    r"(HIP|MPS backend|XPU) out of memory|RESOURCE_EXHAUSTED|ResourceExhaustedError",
    r"CU(BLAS|DNN|SOLVER)_STATUS_(ALLOC_FAILED|NOT_INITIALIZED|INTERNAL_ERROR)",
    r"CUFFT_ALLOC_FAILED|Blas \w+ launch failed|Failed to get convolution algorithm",
    r"devices?(\(s\))? (is/)?are busy or unavailable",
    # The host has run out of something.
    r"\b_?(Array)?MemoryError\b|(Cannot|can't) allocate memory|bad_alloc",
    r"No space left on device|Disk quota exceeded",
    r"Too many open files|can't start new thread",
    r"[Aa]ddress already in use|WinError 10048",
)
_MACHINE_FAULT = re.compile("|".join(_MACHINE_FAULTS))
_COLLISION = re.compile(
    r"^(FileExistsError|FileNotFoundError|BlockingIOError|PermissionError)\b"
    r"|database is locked|unable to lock file",
    re.MULTILINE,
)


def is_machine_fault(error: str) -> bool:
    """Whether an error tells of memory, a device, the disk or a port."""
    # The first line is the test's source, which may well name these words.
    _, _, exception = error.partition("\n")
    return bool(_MACHINE_FAULT.search(exception))


def may_be_collision(error: str) -> bool:
    """Whether an error could come from two runs that use one file."""
    return bool(_COLLISION.search(error))


def relevant_variables(named_in_code: Iterable[str]) -> dict[str, str]:
    """The variables that are set and can change a run's result."""
    named = set(named_in_code)
    relevant = {}
    for name in sorted(os.environ.keys() - _PER_SHELL):
        if name in named or name.startswith(_RESULT_CHANGING_PREFIXES):
            relevant[name] = os.environ[name]
    return relevant


def visible_gpus() -> list[str]:
    """The NVIDIA devices, as CUDA_VISIBLE_DEVICES names them."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is not None:
        return listed.replace(",", " ").split()
    if not shutil.which("nvidia-smi"):
        return []
    try:
        listing = subprocess.run(
            ["nvidia-smi", "-L"],
            capture_output=True,
            text=True,
            timeout=_NVIDIA_SMI_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return []
    return re.findall(r"^GPU (\d+):", listing.stdout, re.MULTILINE)


def for_run(
    layout: Layout, tree: Path, temporary: Path, probe: Path, gpu: str | None
) -> dict[str, str]:
    """The environment of a worker's processes. All workers share the `probe` folder."""
    env = {**_SHARED_DEVICE, **_NO_SPINNING, **os.environ}
    env.update(dict.fromkeys(_THREAD_COUNTS, "1"))
    for name in _NOT_INHERITED:
        env.pop(name, None)
    # The probe redirects its own imports. This does it for processes that tests start.
    search_path = [
        *_inherited_path(layout, tree),
        *_library_path(layout, tree, temporary),
        probe,
    ]
    env["PYTHONPATH"] = os.pathsep.join(map(str, search_path))
    env["PWD"] = str(tree / layout.cwd)
    env.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary)))
    env["FLAKYFIX_BASETEMP"] = str(temporary / "p")
    plugins = filter(None, [env.get("PYTEST_PLUGINS"), _ISOLATION_PLUGIN])
    env["PYTEST_PLUGINS"] = ",".join(plugins)
    if "JAX_COMPILATION_CACHE_DIR" not in env:
        # Only offered: probe/compilation.py turns it on, run by run.
        env["FLAKYFIX_JAX_CACHE"] = str(probe / "jax-cache")
    if gpu is not None:
        env["CUDA_VISIBLE_DEVICES"] = gpu
    return env


def _inherited_path(layout: Layout, tree: Path) -> list[Path]:
    """The user's PYTHONPATH, with the worktree in place of the checkout."""
    entries = []
    for text in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        entry = Path(text).resolve()
        if entry.is_relative_to(layout.checkout):
            counterpart = tree / entry.relative_to(layout.checkout)
            if counterpart.exists():
                entry = counterpart
        entries.append(entry)
    return entries


def _library_path(layout: Layout, tree: Path, temporary: Path) -> list[Path]:
    """Folders that offer the project's packages, and hide no other module."""
    roots = {
        (tree / file.removesuffix("/__init__.py")).parent
        for file in layout.packages.values()
    }
    entries = []
    for index, root in enumerate(sorted(roots)):
        members = list(root.iterdir())
        harmless = [each for each in members if not _hides_a_module(each, layout)]
        if harmless == members:
            entries.append(root)
        else:
            folder = temporary.with_name(f"{temporary.name}-path{index}")
            entries.append(_link_into(folder, harmless))
    return entries


def _hides_a_module(member: Path, layout: Layout) -> bool:
    """Whether this is a module whose name the layout leaves to somebody else."""
    if member.suffix in (".so", ".pyd"):  # The layout lists no compiled modules.
        return member.name.partition(".")[0] in sys.stdlib_module_names
    name = member.name.removesuffix(".py")
    if name in layout.packages or name in NOT_LIBRARY or not name.isidentifier():
        return False
    return member.suffix == ".py" or os.path.isfile(member / "__init__.py")


def _link_into(folder: Path, members: list[Path]) -> Path:
    folder.mkdir(exist_ok=True)
    for member in members:
        with suppress(OSError):  # the link is there from an earlier run
            (folder / member.name).symlink_to(member, member.is_dir())
    return folder
