"""A property that is computed once for each instance, and holds no lock meanwhile.

Before Python 3.12, `functools.cached_property` has one lock for all instances. Tests
that are tuned side by side would so wait for each other's runs.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class once(Generic[_Value]):
    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> _Value:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
