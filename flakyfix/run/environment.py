"""The variables that a run gets, and the errors that tell of the machine rather than of the test."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from flakyfix.run.jobs import Layout

_THREADS = (
    "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS BLIS_NUM_THREADS VECLIB_MAXIMUM_THREADS NUMEXPR_NUM_THREADS "
    "NUMBA_NUM_THREADS TF_NUM_INTRAOP_THREADS TF_NUM_INTEROP_THREADS PJRT_NPROC RAYON_NUM_THREADS"
).split()
_SHARED_DEVICE = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
}
_RESULT_CHANGING = (
    "PYTHON",
    "PYTEST_",
    "OPENBLAS_",
    "MKL_",
    "CUDA_",
    "XLA_",
    "JAX_",
    "TF_",
    "TORCH_",
    "NUMBA_",
    "NPY_",
)
_PER_SHELL = {
    "PWD",
    "OLDPWD",
    "SHLVL",
    "TERM",
    "COLUMNS",
    "LINES",
    "PATH",
    "TMPDIR",
    "PYTEST_CURRENT_TEST",
}

_MACHINE = re.compile(
    r"CUDA (error: )?out of memory|OutOfMemoryError|(HIP|MPS backend|XPU) out of memory|RESOURCE_EXHAUSTED"
    r"|ResourceExhaustedError|Blas \w+ launch failed|CU(BLAS|DNN|SOLVER)_STATUS_(ALLOC_FAILED|NOT_INITIALIZED"
    r"|INTERNAL_ERROR)|CUFFT_ALLOC_FAILED|CUDA_ERROR_OUT_OF_MEMORY|Failed to get convolution algorithm"
    r"|devices?(\(s\))? (is/)?are busy or unavailable|\b_?(Array)?MemoryError\b|(Cannot|can't) allocate memory"
    r"|bad_alloc|No space left on device|Disk quota exceeded|Too many open files|can't start new thread"
    r"|Address already in use|address already in use|WinError 10048"
)
_COLLISION = re.compile(
    r"^(FileExistsError|FileNotFoundError|BlockingIOError|PermissionError)\b|database is locked|unable to lock file",
    re.MULTILINE,
)


def is_machine_fault(error: str) -> bool:
    """The first line of an error is the test's source, which may well name these words."""
    return bool(_MACHINE.search(error.partition("\n")[2]))


def may_be_collision(error: str) -> bool:
    return bool(_COLLISION.search(error))


def relevant_variables(named_in_code: Iterable[str]) -> dict[str, str]:
    names = {
        *named_in_code,
        *(name for name in os.environ if name.startswith(_RESULT_CHANGING)),
    } - _PER_SHELL
    return {name: os.environ[name] for name in sorted(names) if name in os.environ}


def visible_gpus() -> list[str]:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is not None:
        return [device.strip() for device in listed.split(",") if device.strip()]
    if not shutil.which("nvidia-smi"):
        return []
    try:
        found = subprocess.run(
            ["nvidia-smi", "-L"], capture_output=True, text=True, timeout=20
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return re.findall(r"^GPU (\d+):", found, re.MULTILINE)


def for_run(
    layout: Layout, tree: Path, temporary: Path, probe: Path, gpu: str | None
) -> dict[str, str]:
    env = {**_SHARED_DEVICE, **os.environ, **dict.fromkeys(_THREADS, "1")}
    for name in (
        "PYTEST_CURRENT_TEST",
        "PYTEST_XDIST_WORKER",
        "PYTHONHASHSEED",
        "OLDPWD",
    ):
        env.pop(name, None)
    # The probe redirects its own imports. These entries do the same for processes that a test starts.
    roots = {
        (tree / file.removesuffix("/__init__.py")).parent
        for file in layout.packages.values()
    }
    inherited = [
        Path(entry).resolve()
        for entry in env.get("PYTHONPATH", "").split(os.pathsep)
        if entry
    ]
    for entry in inherited:
        twin = (
            tree / entry.relative_to(layout.checkout)
            if entry.is_relative_to(layout.checkout)
            else entry
        )
        inherited[inherited.index(entry)] = twin if twin.exists() else entry
    env["PYTHONPATH"] = os.pathsep.join(map(str, [*inherited, *sorted(roots), probe]))
    env["PWD"] = str(tree / layout.cwd)
    env.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary)))
    if gpu is not None:
        env["CUDA_VISIBLE_DEVICES"] = gpu
    return env
