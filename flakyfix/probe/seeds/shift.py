"""Moves all seeds of a run by one amount: equal ones stay equal, others stay apart."""

from __future__ import annotations

import hashlib
import operator
from contextlib import suppress
from typing import Any

# Every library takes seeds of 31 bits. Only those bits of a seed are changed, so a
# seed that is negative or too large is refused as it would have been.
_RANGE = 2**31
_MASK = _RANGE - 1
# A varied seed often comes back: from `initial_seed()`, as `seed + rank`, or in another
# process. A number this close to the shift is taken for one, and is not moved again.
# That covers the seeds that people write, and only one arbitrary number in 1,000.
_NEAR = 2**20
# A traced integer needs this many bytes to hold a shifted seed.
_MIN_TRACED_BYTES = 4


class UnshiftableError(Exception):
    """The seed is of a type that cannot be varied."""


def derive_seed(*parts: object) -> int:
    """A seed that depends on `parts` alone, and is the same in every process."""
    digest = hashlib.sha256(repr(parts).encode()).digest()
    return int.from_bytes(digest, "big") % _RANGE


class Shift:
    """The shift of one run."""

    def __init__(self, run_seed: int) -> None:
        self._run_seed = run_seed
        # Far from both ends of the range, so that no small seed looks varied already.
        self._amount = 2 * _NEAR + derive_seed(run_seed) % (_RANGE - 4 * _NEAR)
        # Varied seed -> the seed as written, for those too large to be near the shift.
        self.issued: dict[int, int] = {}

    def apply(self, seed: Any) -> Any:
        """The varied seed, in a form that is valid wherever `seed` is."""
        with suppress(TypeError):
            return self._integer(operator.index(seed))
        if isinstance(seed, (list, tuple, range)):
            return [self.apply(item) for item in seed]
        if isinstance(seed, float):
            return float(self._integer(hash(seed)))
        if isinstance(seed, str):
            return f"{seed} {self._run_seed}"
        if isinstance(seed, (bytes, bytearray)):
            return seed + f" {self._run_seed}".encode()
        if hasattr(seed, "tolist"):
            return self._array(seed)
        raise UnshiftableError

    def undo(self, seed: Any) -> Any:
        """The seed as it was written, if it has been varied on its way here."""
        if type(seed) is not int:
            return seed
        if 0 <= seed - self._amount < _NEAR:
            return seed - self._amount
        return self.issued.get(seed, seed)

    def has_varied(self, seed: object) -> bool:
        """Whether `seed` is one that `apply` returned."""
        return bool(self.undo(seed) != seed)

    def _integer(self, number: int) -> int:
        if number in self.issued:
            return number
        varied: int = self._move(number)
        if varied != number and not 0 <= number < _NEAR:
            self.issued[varied] = number
        return varied

    def _array(self, array: Any) -> Any:
        try:
            items = array.tolist()
        except TypeError:
            return self._traced(array)
        # Libraries take an array of one number for that number, but not so a list.
        if isinstance(items, list) and len(items) == 1:
            return self.apply(items[0])
        return self.apply(items)

    def _traced(self, tracer: Any) -> Any:
        """Under `jit` or `vmap` a seed has no value yet, so the shift is traced too."""
        is_integer = getattr(tracer.dtype, "kind", "") in ("i", "u")
        if not is_integer or tracer.dtype.itemsize < _MIN_TRACED_BYTES:
            raise UnshiftableError
        try:
            return self._move(tracer)
        except (TypeError, ValueError) as error:
            raise UnshiftableError from error

    def _move(self, number: Any) -> Any:
        # There is no branch on `number` here, because it may be traced.
        from_near_start = (number - (self._amount - _NEAR)) & _MASK
        is_as_written = from_near_start >= 2 * _NEAR
        step = ((number + self._amount) & _MASK) - (number & _MASK)
        return number + is_as_written * step
