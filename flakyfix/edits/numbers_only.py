"""The one check of an edit, whether it is our own or comes from another machine.

Each module of this package may define `undo(old, new)`. It gets two nodes that stand in
the same place, and returns `new` with its own kind of edit taken back. An edit is
allowed if nothing else differs, so no edit brings in code.
"""

import ast
import importlib
import io
import pkgutil
import tokenize
from collections.abc import Callable, Iterable, Sequence

from flakyfix import edits
from flakyfix.core.edits import Edit, apply
from flakyfix.core.errors import UnintendedEdit
from flakyfix.core.parsing import parse
from flakyfix.core.source import collector_paused
from flakyfix.edits import data_file

_Undo = Callable[[ast.AST, ast.AST], ast.AST]


def verify_edits(source: bytes, changes: Sequence[Edit]) -> None:
    """Raise if the edits of one file would change more than its numbers."""
    for path in {edit.path for edit in changes}:
        if not differ_in_numbers_only(source, apply(source, changes), path):
            raise UnintendedEdit(f"More than numbers would change in {path}.")


def differ_in_numbers_only(before: bytes, after: bytes, path: str = "") -> bool:
    """For two versions of a file. In Python, the layout may differ too."""
    if path.endswith(data_file.SUFFIXES):
        return data_file.without_numbers(before) == data_file.without_numbers(after)
    try:
        with collector_paused():
            old, new = parse(before), parse(after)
        return _comments(before) == _comments(after) and _matches(old, new, _undos())
    except (SyntaxError, ValueError, RecursionError, MemoryError, tokenize.TokenError):
        return False


def _undos() -> list[_Undo]:
    names = (module.name for module in pkgutil.iter_modules(edits.__path__))
    kinds = (importlib.import_module(f"{edits.__name__}.{name}") for name in names)
    return [kind.undo for kind in kinds if hasattr(kind, "undo")]


def _comments(source: bytes) -> list[str]:
    tokens = tokenize.tokenize(io.BytesIO(b"\n".join(source.splitlines())).readline)
    return [token.string for token in tokens if token.type == tokenize.COMMENT]


def _matches(old: object, new: object, undos: Iterable[_Undo]) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        pairs = zip(old, new, strict=False)
        return len(old) == len(new) and all(_matches(a, b, undos) for a, b in pairs)
    if not (isinstance(old, ast.AST) and isinstance(new, ast.AST)):
        return type(old) is type(new) and old == new
    node = new
    for undo in undos:
        if (undone := undo(old, node)) is not node:
            # What is left may hold an edit of another kind, as `f(n=5)[:9]` does.
            return undone is old or _matches(old, undone, undos)
    return type(old) is type(node) and all(
        _matches(getattr(old, field, None), getattr(node, field, None), undos)
        for field in old._fields
    )
