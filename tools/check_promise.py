"""Tunes generated projects whose truth is known, and counts the broken promises.

Each result is appended to a file as it comes, so that a second call carries on.
The exit status is 1 if a patch broke the promise, or if flakyfix could not finish.
"""

import argparse
import contextlib
import io
import json
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import asdict, dataclass, field
from pathlib import Path
from unittest import mock

from grammar import oracle
from grammar.forms import SHARINGS
from grammar.generate import Recipe, draw, files_of
from projects import REPOSITORY, Project

from flakyfix import cli

# At this limit some tens of runs confirm a change, where the default takes hundreds.
MAX_FLAKE = 0.1
_DIMENSIONS = ("tolerance", "assertion", "seeding", "sharing")
_COLUMNS = ("projects", "patches", "broken", "safe cuts", "found")
_LABEL_WIDTH = 34
_COLUMN_WIDTH = 11
# Enough of flakyfix's last words to tell one error from another.
_ERROR_LENGTH = 500


@dataclass(frozen=True)
class Result:
    """What became of one project."""

    recipe: Recipe
    has_safe_cut: bool
    verdict: str = ""  # with its reason
    patch: str = ""
    breaches: list[str] = field(default_factory=list)
    error: str = ""  # if flakyfix did not end with status 0
    cpu_seconds: float = 0.0


def tune_and_judge(recipe: Recipe, max_flake: float = MAX_FLAKE) -> Result:
    started = _cpu_seconds()
    has_safe_cut = oracle.has_safe_cut(recipe, max_flake)
    files = files_of(recipe)
    with tempfile.TemporaryDirectory(prefix="promise-") as folder:
        project = Project.create(Path(folder))
        for path, text in files.items():
            (project.root / path).write_text(text)
        project.commit()
        status, output, messages = _tune(project, recipe, max_flake)
        if status != 0:
            error = f"status {status}: {messages[-_ERROR_LENGTH:]}"
            return Result(recipe, has_safe_cut, error=error)
        report = json.loads(output)
        patch, breaches = "", []
        if report["patch"] is not None:
            patch_file = project.root / report["patch"]
            patch = patch_file.read_text()
            project.git("apply", str(patch_file))
            patched = {path: (project.root / path).read_text() for path in files}
            breaches = sorted(map(str, oracle.breaches(recipe, patched, max_flake)))
    test = report["tests"][0]
    verdict = " ".join(filter(None, (test["verdict"], test["reason"])))
    cpu_seconds = _cpu_seconds() - started
    return Result(recipe, has_safe_cut, verdict, patch, breaches, "", cpu_seconds)


def _tune(project: Project, recipe: Recipe, max_flake: float) -> tuple[int, str, str]:
    """Calls the command line in this process, which spares its imports."""
    arguments = ["tune", SHARINGS[recipe.sharing].target, "--json"]
    arguments += ["--python", sys.executable, "--jobs", "1"]
    arguments += ["--max-flake", str(max_flake), "--min-saving", "0"]
    output, messages = io.StringIO(), io.StringIO()
    with (
        contextlib.chdir(project.root),
        mock.patch.dict(os.environ, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(messages),
    ):
        status = cli.main(arguments)
    return status, output.getvalue(), messages.getvalue()


def _cpu_seconds() -> float:
    """Of this process, and of the children that it has waited for."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def _stored(path: Path, max_flake: float) -> dict[int, Result]:
    """By seed, the results that need not be made again."""
    results: dict[int, Result] = {}
    if not path.exists():
        return results
    for line in path.read_text().splitlines():
        try:
            entry = json.loads(line)
        except ValueError:
            continue  # an interrupted call wrote only a part of it
        fields = entry["result"]
        result = Result(**{**fields, "recipe": Recipe(**fields["recipe"])})
        is_current = result.recipe == draw(entry["seed"])
        if is_current and entry["max_flake"] == max_flake and not result.error:
            results[entry["seed"]] = result
    return results


def _tune_all(
    seeds: Sequence[int], max_flake: float, workers: int
) -> Iterator[tuple[int, Result]]:
    executor = ProcessPoolExecutor(workers)
    try:
        futures = {
            executor.submit(tune_and_judge, draw(seed), max_flake): seed
            for seed in seeds
        }
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        executor.shutdown(cancel_futures=True)


def _row(label: str, cells: Sequence[object]) -> str:
    columns = [str(cell).rjust(_COLUMN_WIDTH) for cell in cells]
    return label.ljust(_LABEL_WIDTH) + "".join(columns)


def _counts(results: Sequence[Result]) -> list[int]:
    patched = [result for result in results if result.patch]
    kept = [result for result in patched if not result.breaches]
    return [
        len(results),
        len(patched),
        len(patched) - len(kept),
        sum(result.has_safe_cut for result in results),
        sum(result.has_safe_cut for result in kept),
    ]


def table(results: Sequence[Result]) -> str:
    """`found` counts the projects with a safe cut that got a sound patch."""
    lines = [_row("", _COLUMNS), _row("all", _counts(results))]
    for dimension in _DIMENSIONS:
        by_form = defaultdict(list)
        for result in results:
            by_form[getattr(result.recipe, dimension)].append(result)
        lines.append("")
        for form, group in sorted(by_form.items()):
            lines.append(_row(f"{dimension}: {form}", _counts(group)))
    return "\n".join(lines)


def _describe(seed: int, result: Result) -> str:
    forms = ", ".join(getattr(result.recipe, name) for name in _DIMENSIONS)
    ending = result.error or result.verdict
    if result.breaches:
        ending = f"BROKEN: {', '.join(result.breaches)}"
    elif result.has_safe_cut and not result.patch:
        ending += ", although a cut is safe"
    return f"{seed}: {forms}: {ending} ({result.cpu_seconds:.1f} CPU s)"


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="?", type=int, default=300)
    parser.add_argument("--first", type=int, default=0, help="the first project's seed")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--max-flake", type=float, default=MAX_FLAKE)
    parser.add_argument(
        "--results", type=Path, default=REPOSITORY / ".bench" / "promise.jsonl"
    )
    parser.add_argument(
        "--again", action="store_true", help="ignore these projects' earlier results"
    )
    return parser.parse_args()


def main() -> int:
    options = _parse_arguments()
    seeds = range(options.first, options.first + options.projects)
    results = {}
    if not options.again:
        results = _stored(options.results, options.max_flake)
    missing = [seed for seed in seeds if seed not in results]
    options.results.parent.mkdir(parents=True, exist_ok=True)
    for seed, result in _tune_all(missing, options.max_flake, options.workers):
        results[seed] = result
        entry = {"seed": seed, "max_flake": options.max_flake, "result": asdict(result)}
        with options.results.open("a") as file:
            print(json.dumps(entry), file=file)
        print(_describe(seed, result), file=sys.stderr, flush=True)
    print(table([results[seed] for seed in seeds]))
    wrong = [seed for seed in seeds if results[seed].breaches or results[seed].error]
    for seed in wrong:
        print(f"\n{_describe(seed, results[seed])}\n{results[seed].patch}")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
