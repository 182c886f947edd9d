"""Lets the project's own formatter lay out the statements that a patch changes."""

import ast
import re
import subprocess
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path

from flakyfix.core.parsing import parse
from flakyfix.edits.numbers_only import differ_in_numbers_only
from flakyfix.scan.layout import folders_above

_Lines = tuple[int, int]  # the first and the last, from 1

_SECONDS = 60
# For each formatter, the files that show its use, and what they then hold.
_SIGNS = {
    "black": {
        "pyproject.toml": r"^\[tool\.black\b",
        ".pre-commit-config.yaml": r"\bid: *black\b",
    },
    "ruff": {
        "pyproject.toml": r"^\[tool\.ruff\b",
        "ruff.toml": "",
        ".ruff.toml": "",
        ".pre-commit-config.yaml": r"\bid: *ruff-format\b",
    },
}


def laid_out(python: str, root: Path, path: str, before: bytes, after: bytes) -> bytes:
    """`after` with its changed lines formatted, or as it is if that cannot be done.

    A formatter that would also change those lines in `before` is not the one that the
    project keeps them in order with. Many projects set ruff up only as a linter.
    """
    old, new = _changed_lines(before, after)
    for name in _formatters(root, path) if path.endswith(".py") else ():
        try:
            if _format(python, name, root, path, before, old) != before:
                continue
            result = _format(python, name, root, path, after, new)
            if _is_same_code(after, result):
                return result
        except (subprocess.SubprocessError, OSError):
            continue  # the interpreter lacks it, or has one that formats no ranges
    return after


def _formatters(root: Path, path: str) -> Iterator[str]:
    for name, signs in _SIGNS.items():
        files = (
            (root / folder / file, sign)
            for folder in folders_above(path)
            for file, sign in signs.items()
        )
        if any(_holds(file, sign) for file, sign in files):
            yield name


def _holds(file: Path, sign: str) -> bool:
    pattern = re.compile(sign.encode(), re.MULTILINE)
    return file.is_file() and bool(pattern.search(file.read_bytes()))


def _changed_lines(before: bytes, after: bytes) -> tuple[list[_Lines], list[_Lines]]:
    """In both versions. Where one has no lines, the line above stands for them."""
    matcher = SequenceMatcher(None, before.splitlines(), after.splitlines(), False)
    changes = [spans for tag, *spans in matcher.get_opcodes() if tag != "equal"]
    old = [(min(start + 1, end), end) for start, end, _, _ in changes]
    new = [(min(start + 1, end), end) for _, _, start, end in changes]
    return old, new


def _format(
    python: str,
    name: str,
    root: Path,
    path: str,
    source: bytes,
    lines: Sequence[_Lines],
) -> bytes:
    if name == "black":
        runs = [["--quiet", *(f"--line-ranges={a}-{b}" for a, b in lines)]]
    else:
        # ruff takes one range at a time. From the end, the others keep their numbers.
        options = ["format", "--no-cache", "--force-exclude"]
        runs = [[*options, f"--range={a}-{b + 1}"] for a, b in reversed(lines)]
    for arguments in runs:
        source = subprocess.run(
            [python, "-B", "-m", name, *arguments, f"--stdin-filename={path}", "-"],
            input=source,
            cwd=root,
            capture_output=True,
            check=True,
            timeout=_SECONDS,
        ).stdout
    return source


def _is_same_code(one: bytes, other: bytes) -> bool:
    """The first check also compares the comments, and finds a syntax error."""
    if not differ_in_numbers_only(one, other):
        return False
    return ast.dump(parse(one)) == ast.dump(parse(other))
