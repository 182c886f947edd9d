"""Stands in for the conftest.py that POT's sdist lacks, with numpy as the backend."""

from typing import Any

import pytest


@pytest.fixture(params=["numpy"])
def nx() -> Any:
    return pytest.importorskip("ot.backend").NumpyBackend()


def skip_arg(names: Any, values: Any, reason: str = "", **_: Any) -> Any:
    """POT's tests name the backend first."""
    backend = values if isinstance(values, str) else values[0]
    return pytest.mark.skipif(backend == "numpy", reason=reason or "not for numpy")


def skip_backend(backend: str, reason: str = "") -> Any:
    return skip_arg("nx", backend, reason)


vars(pytest).update(skip_arg=skip_arg, skip_backend=skip_backend)
