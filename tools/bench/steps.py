"""Lets a benchmark go on where its last call ended, and prints its tables."""

import argparse
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from projects import REPOSITORY

BENCH = REPOSITORY / ".bench"


def parser_of(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"run.py {name}", description=description)
    parser.add_argument("--again", action="store_true", help="forget earlier results")
    return parser


def step(file: Path, work: Callable[[], Any], again: bool = False) -> Any:
    """The result that `file` holds. `work` is called only if there is none yet."""
    if again or not file.exists():
        text = json.dumps(work())
        file.parent.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(".part")
        unfinished.write_text(text)
        unfinished.replace(file)
    return json.loads(file.read_text())


def print_table(rows: Iterable[dict[str, object]]) -> None:
    """In Markdown, each row as soon as it is known. The keys are the headings."""
    for number, row in enumerate(rows):
        if number == 0:
            print(_line(row), "|---" * len(row) + "|", sep="\n")
        print(_line(row.values()), flush=True)
    print()


def _line(cells: Iterable[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"
