"""How many of the numbers that maintainers lowered in their tests `scan` offers.

python tools/bench_releases.py [--set tuning|held-out] [--show missed other wrong]

It compares the tests of successive releases, as they come in wheels. The rule for what
counts is written here on `ast`, and uses nothing of the scanner:

- A number is the same in both releases if it has the same place in the same keyword,
  call or assignment of the same function. It was lowered if it fell by a fifth or more.
- It is a seed or a tolerance if its keyword, variable or callee says so, whichever way
  it moved, or if it is an operand of an inequality in an assertion.
- It is work if it is any other whole number that fell from 5 or more to 1 or more,
  unless it is an operand of an assertion, an index, a timeout, under `raises`, or data:
  in a list of more than four items, or in a dict under a key that is no name.
"""

import argparse
import ast
import itertools
import re
import subprocess
import sys
import warnings
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from real_projects import BENCH

from flakyfix.config.settings import Settings
from flakyfix.scan import scan

RELEASES = {
    "tuning": {
        "scikit-learn": ["0.22.2.post1", "0.24.2", "1.0.2", "1.2.2"],
        "pymc3": ["3.8", "3.11.5"],
        "imbalanced-learn": ["0.6.2", "0.10.1"],
        "mne": ["0.20.8", "0.23.4", "1.3.1"],
        "nilearn": ["0.7.1", "0.9.2", "0.10.4"],
        "dipy": ["1.1.1", "1.7.0"],
        "networkx": ["2.5", "3.1"],
        "scipy": ["1.4.1", "1.7.3", "1.10.1"],
        "statsmodels": ["0.11.1", "0.13.5"],
        "gensim": ["3.8.3", "4.3.0"],
        "skorch": ["0.7.0", "0.13.0"],
        "sktime": ["0.5.3", "0.10.1", "0.17.2"],
    },
    "held-out": {
        "scikit-image": ["0.17.2", "0.19.3", "0.21.0"],
        "pymc": ["4.0.0", "5.0.2"],
        "pmdarima": ["1.7.1", "2.0.4"],
        "astropy": ["4.0.2", "5.2.2"],
        "pgmpy": ["0.1.12", "0.1.18", "0.1.24"],
        "dask": ["2.30.0", "2022.2.0", "2023.5.0"],
        "pyts": ["0.10.0", "0.13.0"],
    },
}
# All of these releases have a wheel for this Python and one of these platforms.
WHEEL_OPTIONS = [
    "--python-version=3.8",
    *(f"--platform=manylinux{year}_x86_64" for year in (1, 2010, 2014)),
]

TARGET = 0.85
# A smaller step corrects a number, and does not save time.
LOWERED_TO = 0.8
MIN_WORK = 5
MAX_SHAPE = 4  # a longer list of numbers is data

TEST_FILE = re.compile(r"(^|/)(test_\w+|\w+_test|conftest)\.py$")
SEED = re.compile(r"seed|random_?state|rng$|PRNGKey", re.IGNORECASE)
TOLERANCE = re.compile(r"tol|^eps|thresh|decimal|significant|places|precision", re.I)
ASSERTION = re.compile(r"assert|allclose|approx")


class Kind(StrEnum):
    WORK = "work"
    SEED_OR_TOLERANCE = "seed or tolerance"
    OTHER = "other"  # expected results, indices, data and small numbers


class Number(NamedTuple):
    line: int
    column: int  # from 1
    value: float
    ancestors: tuple[ast.AST, ...]  # the number itself is the last


class Change(NamedTuple):
    path: str
    old: Number
    new_value: float
    kind: Kind


def sources_of(package: str, version: str) -> dict[str, bytes]:
    """The Python files of a wheel. It is downloaded only once."""
    folder = BENCH / "releases" / f"{package}=={version}"
    if not any(folder.glob("*.whl")):
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        options = ["--only-binary=:all:", *WHEEL_OPTIONS, "--dest", str(folder)]
        subprocess.run([*pip, *options, folder.name], check=True)
    (file,) = folder.glob("*.whl")
    with zipfile.ZipFile(file) as wheel:
        names = [name for name in wheel.namelist() if name.endswith(".py")]
        return {name: wheel.read(name) for name in names}


def functions(source: bytes) -> dict[str, list[ast.stmt]]:
    """Each function by its dotted name, and a module's or class's other statements."""
    found = defaultdict(list)

    def visit(body: list[ast.stmt], prefix: str) -> None:
        for node in body:
            if isinstance(node, ast.ClassDef):
                visit(node.body, f"{prefix}{node.name}.")
            else:
                found[prefix + getattr(node, "name", "")].append(node)

    with warnings.catch_warnings(action="ignore"):
        visit(ast.parse(source).body, "")
    return found


def text_of(body: list[ast.stmt], lines: list[bytes]) -> list[list[bytes]]:
    texts = []
    for node in body:
        first = min(
            part.lineno for part in (node, *getattr(node, "decorator_list", ()))
        )
        texts.append(lines[first - 1 : node.end_lineno])
    return texts


def numbers_by_purpose(body: list[ast.stmt]) -> dict[str, list[Number]]:
    found = defaultdict(list)

    def visit(ancestors: tuple[ast.AST, ...], purpose: str) -> None:
        node = ancestors[-1]
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            if not isinstance(node.value, bool):
                number = Number(node.lineno, node.col_offset + 1, node.value, ancestors)
                found[purpose].append(number)
            return
        for index, child in enumerate(ast.iter_child_nodes(node)):
            visit((*ancestors, child), purpose_of_child(node, child, index, purpose))

    for statement in body:
        visit((statement,), "")
    return found


def purpose_of_child(node: ast.AST, child: ast.AST, index: int, purpose: str) -> str:
    """The nearest keyword, call or assignment, and the way from there to the child."""
    if isinstance(node, ast.keyword):
        return f"{purpose.partition('(')[0]}({node.arg}="
    if isinstance(node, ast.Call):
        return f"{name_of(node.func)}({index}"
    if isinstance(node, ast.Assign):
        return f"{name_of(node.targets[-1])}={index}"
    if isinstance(node, ast.arguments):
        return f"{parameter_of(node, child)}="
    if isinstance(node, ast.stmt):
        return type(node).__name__
    return f"{purpose} {type(node).__name__}{index}"


def parameter_of(header: ast.arguments, default: ast.AST) -> str:
    positional = reversed([*header.posonlyargs, *header.args])
    pairs = [
        *zip(positional, reversed(header.defaults), strict=False),
        *zip(header.kwonlyargs, header.kw_defaults, strict=True),
    ]
    return next((parameter.arg for parameter, each in pairs if each is default), "")


def name_of(node: ast.expr) -> str:
    if isinstance(node, ast.Tuple):
        return ",".join(map(name_of, node.elts))
    return getattr(node, "id", "") or getattr(node, "attr", "")


def changes(path: str, old: bytes, new: bytes) -> Iterator[Change]:
    old_lines, new_lines = old.splitlines(), new.splitlines()
    later = functions(new)
    for name, body in functions(old).items():
        if name in later and text_of(body, old_lines) != text_of(
            later[name], new_lines
        ):
            yield from changes_in(path, body, later[name])


def changes_in(path: str, old: list[ast.stmt], new: list[ast.stmt]) -> Iterator[Change]:
    later = numbers_by_purpose(new)
    for purpose, old_numbers in numbers_by_purpose(old).items():
        new_values = [number.value for number in later.get(purpose, [])]
        if len(old_numbers) != len(new_values):
            continue  # which of them is which cannot be told
        if sorted(number.value for number in old_numbers) == sorted(new_values):
            continue  # they were only put in another order
        for number, value in zip(old_numbers, new_values, strict=True):
            kind = kind_of(number, value)
            is_lowered = value <= LOWERED_TO * number.value
            if value != number.value and (is_lowered or kind is Kind.SEED_OR_TOLERANCE):
                yield Change(path, number, value, kind)


def kind_of(number: Number, new_value: float) -> Kind:
    label, user = label_and_user(number.ancestors)
    is_asserted = any(isinstance(node, ast.Assert) for node in number.ancestors)
    is_operand = is_asserted and isinstance(user, ast.Compare)
    if SEED.search(label) or TOLERANCE.search(label):
        return Kind.SEED_OR_TOLERANCE
    inequalities = ast.Lt | ast.LtE | ast.Gt | ast.GtE
    if is_operand and isinstance(getattr(user, "ops", [None])[0], inequalities):
        return Kind.SEED_OR_TOLERANCE
    if is_operand or ASSERTION.search(label) or isinstance(user, ast.Subscript):
        return Kind.OTHER
    parent = number.ancestors[-2]
    if label == "timeout" or is_data(parent) or any(map(raises, number.ancestors)):
        return Kind.OTHER
    is_whole = isinstance(number.value, int) and isinstance(new_value, int)
    is_negative = isinstance(parent, ast.UnaryOp)
    if not is_whole or is_negative or number.value < MIN_WORK or new_value < 1:
        return Kind.OTHER
    return Kind.WORK


def is_data(node: ast.AST) -> bool:
    if isinstance(node, ast.Dict):
        keys = [getattr(key, "value", "") for key in node.keys if key is not None]
        return not all(str(key).isidentifier() for key in keys)
    return isinstance(node, ast.List | ast.Tuple) and len(node.elts) > MAX_SHAPE


def raises(node: ast.AST) -> bool:
    if not isinstance(node, ast.With):
        return False
    return any("raises" in ast.unparse(item).lower() for item in node.items)


def label_and_user(ancestors: tuple[ast.AST, ...]) -> tuple[str, ast.AST]:
    """What takes the number, beyond any formula or list, and the name that it gives."""
    wrappers = ast.Constant | ast.BinOp | ast.UnaryOp | ast.List | ast.Tuple
    user = next(node for node in reversed(ancestors) if not isinstance(node, wrappers))
    if isinstance(user, ast.keyword):
        return user.arg or "", user
    if isinstance(user, ast.arguments):
        return parameter_of(user, ancestors[ancestors.index(user) + 1]), user
    if isinstance(user, ast.Assign):
        return name_of(user.targets[-1]), user
    if isinstance(user, ast.Call):
        return name_of(user.func), user
    return "", user


def offers(
    sources: dict[str, bytes], paths: list[str]
) -> dict[tuple[str, int, int], str]:
    """Whether each column of the source lies in a "knob" or in a "candidate"."""
    if not paths:
        return {}
    # Other test modules would only add to the tests that a number reaches.
    needed = {
        path: source
        for path, source in sources.items()
        if path in paths or not Path(path).name.startswith("test_")
    }
    result = scan(Path(), [], Settings(), paths=paths, replaced=needed)
    found = {}
    for name, knobs in (("knob", result.knobs), ("candidate", result.candidates)):
        for knob in knobs:
            for column in range(knob.column, knob.column + len(knob.text)):
                found[knob.path, knob.line, column] = name
    return found


def compare(package: str, old: str, new: str, shown: list[str]) -> Counter[str]:
    before, after = sources_of(package, old), sources_of(package, new)
    found: list[Change] = []
    for path in filter(TEST_FILE.search, sorted(before.keys() & after.keys())):
        if before[path] != after[path]:
            found += changes(path, before[path], after[path])
    judged = {change.path for change in found if change.kind is not Kind.OTHER}
    offered = offers(before, sorted(judged))

    counts: Counter[str] = Counter()
    for path, number, new_value, kind in found:
        offer = offered.get((path, number.line, number.column))
        if kind is Kind.WORK:
            outcome = offer or "missed"
        elif kind is Kind.OTHER:
            outcome = "other"
        else:
            outcome = "wrong" if offer else "left"
        counts[outcome] += 1
        if outcome in shown:
            line = before[path].splitlines()[number.line - 1].decode().strip()
            print(f"  {path}:{number.line} {number.value} -> {new_value}: {line}")
    return counts


def summary(counts: Counter[str]) -> str:
    held = counts["knob"] + counts["candidate"]
    return (
        f"{held} of {held + counts['missed']} lowered work numbers "
        f"({counts['knob']} as knobs); "
        f"{counts['wrong']} of {counts['wrong'] + counts['left']} seeds and tolerances"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=list(RELEASES), default="held-out")
    parser.add_argument(
        "--show", choices=["missed", "other", "wrong"], nargs="+", default=[]
    )
    options = parser.parse_args()
    total: Counter[str] = Counter()
    for package, versions in RELEASES[options.set].items():
        counts: Counter[str] = Counter()
        for old, new in itertools.pairwise(versions):
            counts += compare(package, old, new, options.show)
        print(f"{package}: {summary(counts)}", flush=True)
        total += counts
    print(f"all: {summary(total)}")
    held = total["knob"] + total["candidate"]
    is_met = held >= TARGET * (held + total["missed"]) and not total["wrong"]
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
