"""Finds the test files that draw from one stream of random numbers.

If a conftest.py seeds once for the whole session, a cut changes what every later test
under it draws.
"""

import ast
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import PurePosixPath

from flakyfix.config.pytest_names import PytestNames
from flakyfix.core.syntax import tree_of
from flakyfix.scan.layout import is_collected

_SEEDS = re.compile(r"\w*seed\w*\(|\b(default_rng|RandomState|Random|Generator)\(\w")
_RUNS_ONCE = re.compile(
    r"""scope=['"](session|package)|^def pytest_(configure|sessionstart)\b""",
    re.MULTILINE,
)


def files_sharing_a_generator(
    paths: Iterable[str],
    test_code: Collection[str],
    read: Callable[[str], bytes],
    names: PytestNames,
) -> set[str]:
    folders = {folder for path in paths for folder in PurePosixPath(path).parents}
    conftests = {folder: str(folder / "conftest.py") for folder in folders}
    seeded = [
        folder
        for folder, conftest in conftests.items()
        if conftest in test_code and _seeds_once(read(conftest))
    ]
    return {
        path
        for path in test_code
        if is_collected(path, names)
        and any(map(PurePosixPath(path).is_relative_to, seeded))
    }


def _seeds_once(source: bytes) -> bool:
    tree = tree_of(source)
    if tree is None:
        return bool(_SEEDS.search(source.decode(errors="replace")))
    for statement in tree.body:
        text = ast.unparse(statement)
        is_deferred = isinstance(statement, ast.FunctionDef | ast.ClassDef)
        if _SEEDS.search(text) and (not is_deferred or _RUNS_ONCE.search(text)):
            return True
    return False
