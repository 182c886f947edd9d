"""Judges a patch by mutants that flakyfix's own guards never make.

They swap an operator, negate a comparison or turn a truth value round, on lines that
the original tests run. It shares no code with flakyfix. As a pytest plugin, this
module writes those lines to the file that $COVERED_LINES names.
"""

import ast
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

_PAIRS = [
    (ast.Add, ast.Sub),
    (ast.Mult, ast.Div),
    (ast.Lt, ast.GtE),
    (ast.Gt, ast.LtE),
    (ast.Eq, ast.NotEq),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
    (ast.And, ast.Or),
]
OPPOSITES = dict(_PAIRS) | {second: first for first, second in _PAIRS}
WORKERS = 2
PATIENCE = 3  # a mutant that takes this many times as long counts as killed

_covered: set[tuple[str, int]] = set()


class Mutant(NamedTuple):
    path: str
    position: int  # among the nodes of `ast.walk`


def pytest_runtest_setup() -> None:
    root = os.getcwd() + os.sep

    def trace(frame: Any, event: str, argument: object) -> Any:
        path = frame.f_code.co_filename
        if not path.startswith(root):
            return None
        _covered.add((path[len(root) :], frame.f_lineno))
        return trace

    sys.settrace(trace)


def pytest_sessionfinish() -> None:
    sys.settrace(None)
    Path(os.environ["COVERED_LINES"]).write_text(json.dumps(list(_covered)))


def mutate(node: ast.AST) -> bool:
    """Changes it in place, if it has an opposite."""
    if isinstance(node, ast.Compare):
        node.ops[0] = OPPOSITES[type(node.ops[0])]()
    elif type(getattr(node, "op", None)) in OPPOSITES:
        node.op = OPPOSITES[type(node.op)]()
    elif isinstance(node, ast.Constant) and isinstance(node.value, bool):
        node.value = not node.value
    else:
        return False
    return True


def possible(root: Path, covered: set[tuple[str, int]]) -> Iterator[Mutant]:
    for path in sorted({path for path, _ in covered}):
        if path.endswith(".py") and "test" not in path:
            for position, node in enumerate(ast.walk(_tree(root / path))):
                if (path, getattr(node, "lineno", 0)) in covered and mutate(node):
                    yield Mutant(path, position)


def compare(
    root: Path, python: Path, patch: Path, tests: list[str], count: int
) -> tuple[int, list[str]]:
    """How many mutants the patched tests kill, and those that only the originals do."""

    def passes(copy: Path, limit: float | None = None, *options: str) -> bool:
        command = [python, "-B", "-m", "pytest", "-xq", "-o", "addopts=", *options]
        try:
            done = subprocess.run(
                [*command, *tests],
                cwd=copy,
                env=env,
                capture_output=True,
                timeout=limit,
            )
        except subprocess.TimeoutExpired:
            return False
        return done.returncode == 0

    def survivors(mutants: list[Mutant], is_patched: bool) -> list[Mutant]:
        copy = Path(tempfile.mkdtemp(dir=scratch), "copy")
        shutil.copytree(root, copy, ignore=shutil.ignore_patterns(".flakyfix"))
        if is_patched:
            subprocess.run(["git", "apply", patch], cwd=copy, check=True)
        start = time.monotonic()
        if not passes(copy):
            sys.exit("The tests fail without any mutant.")
        limit, alive = PATIENCE * (time.monotonic() - start), []
        for mutant in mutants:
            (copy / mutant.path).write_text(_mutated(root, mutant)[0])
            alive += [mutant] if passes(copy, limit) else []
            shutil.copy(root / mutant.path, copy / mutant.path)
        return alive

    def on_all_workers(mutants: list[Mutant], is_patched: bool) -> list[Mutant]:
        shares = [mutants[worker::WORKERS] for worker in range(WORKERS)]
        with ThreadPoolExecutor(WORKERS) as pool:
            found = pool.map(survivors, shares, [is_patched] * WORKERS)
        return sorted(mutant for share in found for mutant in share)

    with tempfile.TemporaryDirectory() as scratch:
        lines = Path(scratch, "lines.json")
        env = os.environ | {
            "COVERED_LINES": str(lines),
            "PYTHONPATH": str(Path(__file__).resolve().parent),
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        passes(root, None, "-p", "mutants", "-p", "no:cacheprovider")
        covered = {(path, line) for path, line in json.loads(lines.read_text())}
        chosen = list(possible(root, covered))
        random.Random(0).shuffle(chosen)
        del chosen[count:]
        missed = on_all_workers(chosen, is_patched=True)
        always_missed = on_all_workers(missed, is_patched=False)
    lost = [_mutated(root, each)[1] for each in missed if each not in always_missed]
    return len(chosen) - len(missed), lost


def _tree(path: Path) -> ast.Module:
    return ast.parse(path.read_bytes())


def _mutated(root: Path, mutant: Mutant) -> tuple[str, str]:
    """The file's new source, and a description."""
    tree = _tree(root / mutant.path)
    node = list(ast.walk(tree))[mutant.position]
    mutate(node)
    return ast.unparse(tree), f"{mutant.path}:{node.lineno}: {ast.unparse(node)}"
