"""Varies the seed of Python's string hashes, which decides the order of sets.

It is fixed when an interpreter starts, so all forks of a warm process share it.
"""

import ast
import zlib

from flakyfix.core.parsing import parse
from flakyfix.run.jobs import Layout

_SEED_RANGE = 2**31  # PYTHONHASHSEED takes 32 bits, and 0 switches randomization off
# A warm process is restarted with a new hash seed after this many runs. That adds about
# a tenth to what a warm run costs.
_RUNS_PER_SEED = 250
# It is also restarted once its tests have taken this many times as long as its start,
# which adds at most 5%. So a slow test gets a new hash seed for each run.
_WORK_PER_START = 20

_HASHING_NAMES = {"set", "frozenset", "hash", "__hash__"}
_SET_OPERATORS = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.Sub)


def fixed_by_user(layout: Layout) -> int | None:
    if layout.hash_seed and layout.hash_seed.isdecimal():
        return int(layout.hash_seed)
    return None  # unset, or "random"


def derive(*parts: object) -> int:
    """A hash seed that depends on `parts` only, so that a run can be repeated."""
    return zlib.crc32(ascii(parts).encode()) % _SEED_RANGE + 1


def restart_is_cheap(runs: int, test_seconds: float, start_seconds: float) -> bool:
    """Whether a warm process has done enough work to pay for a new one."""
    return runs >= _RUNS_PER_SEED or test_seconds >= _WORK_PER_START * start_seconds


def uses_hashes(source: bytes) -> bool:
    """Whether the code makes a set or takes a hash, and so deserves a closer look."""
    try:
        tree = parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return True  # the project's Python may still be able to run it
    return any(map(_is_hash_use, ast.walk(tree)))


def _is_hash_use(node: ast.AST) -> bool:
    match node:
        case ast.Set() | ast.SetComp():
            return True
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name in _HASHING_NAMES
        case ast.BinOp(left, operator, right) if isinstance(operator, _SET_OPERATORS):
            return _is_dict_view(left) or _is_dict_view(right)
    return False


def _is_dict_view(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(attr="keys" | "items")):
            return True
    return False
