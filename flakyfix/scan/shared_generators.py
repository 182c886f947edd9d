"""Finds the tests that draw from one stream of random numbers.

If a conftest.py seeds once for the whole session, a cut changes what every later test
under it draws.
"""

import ast
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import PurePosixPath

from flakyfix.config.pytest_names import PytestNames
from flakyfix.core.syntax import Function, tree_of
from flakyfix.scan.layout import is_collected

_SETS_SEED = re.compile(r"\b(?<!def )\w*seed\w*\(")
_SEEDS = re.compile(
    r"\w*seed\w*\(|\b(default_rng|RandomState|Random|Generator|check_random_state)\(\w"
)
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


def may_share_draws(
    paths: Sequence[str],
    executed: Collection[tuple[str, int]],
    test_code: Collection[str],
    read: Callable[[str], bytes],
    names: PytestNames,
) -> bool:
    """Whether what one test of these files draws may decide what another gets.

    That takes a global generator that something seeds, or one made on import.
    `executed` holds the library's lines that the changed tests run.
    """
    folders = {folder for path in paths for folder in PurePosixPath(path).parents}
    helpers = (
        path
        for path in test_code
        if PurePosixPath(path).parent in folders and not is_collected(path, names)
    )
    if any(_keeps_a_generator(read(path)) for path in (*paths, *helpers)):
        return True
    return any(
        (path, number) in executed
        for path in {path for path, _ in executed}
        for number, line in enumerate(read(path).splitlines(), 1)
        if _SETS_SEED.search(line.decode(errors="replace"))
    )


def _keeps_a_generator(source: bytes) -> bool:
    tree = tree_of(source)
    if tree is None or _SETS_SEED.search(source.decode(errors="replace")):
        return True
    classes = (each for each in ast.walk(tree) if isinstance(each, ast.ClassDef))
    return any(
        _SEEDS.search(ast.unparse(statement))
        for body in (tree.body, *(each.body for each in classes))
        for statement in body
        if not isinstance(statement, Function | ast.ClassDef)
    )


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
