"""Tunes generated projects whose truth is known, and counts the broken promises.

Every fifth project is a trap, in which a plain cut blinds or breaks a test. The exit
status is 1 if a patch broke the promise, or if flakyfix could not finish.
"""

import contextlib
import io
import json
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from unittest import mock

from grammar import oracle, traps
from grammar.forms import SHARINGS
from grammar.generate import Recipe, draw, files_of
from projects import Project
from steps import BENCH, parser_of, print_table, step

from flakyfix import cli

# At this limit some tens of runs confirm a change, where the default takes hundreds.
MAX_FLAKE = 0.1
_TRAP_EVERY = 5
_DIMENSIONS = ("tolerance", "assertion", "seeding", "sharing")
# Enough of flakyfix's last words to tell one error from another.
_ERROR_LENGTH = 500


@dataclass(frozen=True)
class Result:
    """What became of one project."""

    forms: list[str]  # the rows of the table that it counts in
    has_safe_cut: bool
    verdict: str = ""  # with its reason
    patch: str = ""
    breaches: list[str] = field(default_factory=list)
    error: str = ""  # if flakyfix did not end with status 0


def tune_and_judge(recipe: Recipe, max_flake: float = MAX_FLAKE) -> Result:
    forms = [f"{name}: {getattr(recipe, name)}" for name in _DIMENSIONS]
    blank = Result(forms, oracle.has_safe_cut(recipe, max_flake))
    files, target = files_of(recipe), SHARINGS[recipe.sharing].target
    with tempfile.TemporaryDirectory(prefix="generated-") as folder:
        project = Project.create(Path(folder, "project"))
        project.commit({path: text.encode() for path, text in files.items()})
        result = _tune_and_apply(blank, project, target, max_flake)
        if not result.patch:
            return result
        patched = {path: (project.root / path).read_text() for path in files}
    breaches = oracle.breaches(recipe, patched, max_flake)
    return replace(result, breaches=sorted(map(str, breaches)))


def tune_and_break(trap: traps.Trap, max_flake: float = MAX_FLAKE) -> Result:
    blank = Result([f"trap: {trap.kind}"], trap.has_safe_cut)
    with tempfile.TemporaryDirectory(prefix="generated-") as folder:
        project = trap.create(Path(folder))
        result = _tune_and_apply(blank, project, traps.TEST, max_flake)
        if not result.patch:
            return result
        return replace(result, breaches=list(map(str, trap.breaches(project))))


def _tune_and_apply(
    blank: Result, project: Project, target: str, max_flake: float
) -> Result:
    status, output, messages = _tune(project, target, max_flake)
    if status != 0:
        return replace(blank, error=f"status {status}: {messages[-_ERROR_LENGTH:]}")
    report, patch = json.loads(output), ""
    if report["patch"] is not None:
        patch = (project.root / report["patch"]).read_text()
        project.git("apply", report["patch"])
    test = report["tests"][0]
    verdict = " ".join(filter(None, (test["verdict"], test["reason"])))
    return replace(blank, verdict=verdict, patch=patch)


def _tune(project: Project, target: str, max_flake: float) -> tuple[int, str, str]:
    """Calls the command line in this process, which spares its imports."""
    arguments = ["tune", target, "--json", "--python", sys.executable, "--jobs", "1"]
    arguments += ["--max-flake", str(max_flake), "--min-saving", "0"]
    output, messages = io.StringIO(), io.StringIO()
    with (
        contextlib.chdir(project.root),
        mock.patch.dict(
            os.environ,
            PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
            PYTHONPATH=str(traps.site(project)),
        ),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(messages),
    ):
        status = cli.main(arguments)
    return status, output.getvalue(), messages.getvalue()


def _result_of(seed: int, max_flake: float, again: bool) -> Result:
    def work() -> dict:
        if seed % _TRAP_EVERY == _TRAP_EVERY - 1:
            result = tune_and_break(traps.draw(seed // _TRAP_EVERY), max_flake)
        else:
            result = tune_and_judge(draw(seed), max_flake)
        print(_describe(seed, result), file=sys.stderr, flush=True)
        return asdict(result)

    file = BENCH / "generated" / str(max_flake) / f"{seed}.json"
    result = Result(**step(file, work, again))
    if result.error:
        file.unlink()  # The next call tries it again.
    return result


def _describe(seed: int, result: Result) -> str:
    ending = result.error or result.verdict
    if result.breaches:
        ending = f"BROKEN: {', '.join(result.breaches)}"
    elif result.has_safe_cut and not result.patch:
        ending += ", although a cut is safe"
    return f"{seed} ({', '.join(result.forms)}): {ending}"


def _row(form: str, results: Sequence[Result]) -> dict:
    patched = [result for result in results if result.patch]
    sound = [result for result in patched if not result.breaches]
    found, safe = (sum(r.has_safe_cut for r in group) for group in (sound, results))
    return {
        "Form": form,
        "Projects": len(results),
        "Patches": len(patched),
        "Broken promises": len(patched) - len(sound),
        "Safe cuts found": f"{found} of {safe}",
    }


def main(words: list[str]) -> int:
    parser = parser_of("generated", __doc__)
    parser.add_argument("--count", type=int, default=300, help="of projects")
    parser.add_argument("--first", type=int, default=0, help="the first project's seed")
    parser.add_argument(
        "--workers",
        type=int,
        default=2 * (os.cpu_count() or 1),
        help="they mostly sleep",
    )
    parser.add_argument("--max-flake", type=float, default=MAX_FLAKE)
    options = parser.parse_args(words)
    seeds = range(options.first, options.first + options.count)
    work = partial(_result_of, max_flake=options.max_flake, again=options.again)
    with ProcessPoolExecutor(options.workers) as executor:
        results = list(executor.map(work, seeds))
    by_form = defaultdict(list)
    for result in results:
        for form in ("all", *result.forms):
            by_form[form].append(result)
    print_table(_row(form, group) for form, group in sorted(by_form.items()))
    status = 0
    for seed, result in zip(seeds, results, strict=True):
        if result.breaches or result.error:
            print(f"{_describe(seed, result)}\n{result.patch}")
            status = 1
    return status
