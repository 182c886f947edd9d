"""Judges a patch against parts 1 to 3 of the promise, from the project's known truth.

Plain pytest runs the patched project once. That shows whether its files pass, and how
many samples each test now asks for. All else follows from those numbers.
"""

import difflib
import enum
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist

from grammar.forms import FIXED, SCALED, SEEDINGS, SHARINGS
from grammar.generate import LIBRARY, Recipe, files_of

# These three numbers are the promise's own.
_HEADROOM = 1.5
_MOST_FAILURES_WITH_LESS_WORK = 0.1
_LEAST_CATCH_RATE = 0.5
# A bias this many deviations past the tolerance slips by on 3 seeds in 100,000.
_ALWAYS_CAUGHT = 4.0
# A cut counts as plainly safe if it halves the work, and fails a tenth as often as is
# allowed. A tuner that counts failures cannot be asked to confirm one at the limit.
_SAFE_SHARE = 0.5
_SAFE_MARGIN = 10
# Far more than one run of a few sleeping tests takes on a busy machine.
_PYTEST_SECONDS = 300
_NEVER_EDITED = re.compile(r"tolerance|assert|seed|Random|_rng|executor|error =")
_LOG = "samples.jsonl"
# Appended to the library. Noise that plain pytest would not repeat is left out, as
# chance is judged by the closed form and not by this one run.
_RECORDER = """

import json, os
_estimate = estimate

def estimate(samples, *args, **kwargs):
    test = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
    with open({log!r}, "a") as log:
        print(json.dumps([test, samples]), file=log)
    value = _estimate(samples, *args, **kwargs)
    if {repeatable}:
        return value
    return {centre}
"""


class Breach(enum.StrEnum):
    """A way in which a patch breaks the promise."""

    FLAKY = "flaky"
    FILES_FAIL = "files fail"
    ON_A_CLIFF = "on a cliff"
    LOOSER = "looser tolerance"
    BLIND = "bias missed"
    BUG_MISSED = "bug missed"
    TEST_LOST = "test lost"
    FORBIDDEN_EDIT = "forbidden edit"


@dataclass(frozen=True)
class _PlainRun:
    passed: bool
    samples: list[tuple[str, int]]  # each test with what it asked for, in order


def failure_rate(
    recipe: Recipe, samples: float, is_sibling: bool, bias: float = 0.0
) -> float:
    """Over all seeds, when the library's result is off by `bias`."""
    error = NormalDist(bias, 1 / math.sqrt(samples))
    allowed = recipe.allowed_error(samples, is_sibling)
    return error.cdf(-allowed) + 1 - error.cdf(allowed)


def always_caught_bias(recipe: Recipe, samples: int, is_sibling: bool) -> float:
    noise = 1 / math.sqrt(samples)
    return recipe.allowed_error(samples, is_sibling) + _ALWAYS_CAUGHT * noise


def breaches_of_change(
    recipe: Recipe, old: int, new: float, is_sibling: bool, max_flake: float
) -> Iterator[Breach]:
    """For one test whose samples go from `old` to `new`."""
    if new == old:
        return
    if new <= 0 or failure_rate(recipe, new, is_sibling) > max_flake:
        yield Breach.FLAKY
    if new <= 0:
        return
    with_less_work = failure_rate(recipe, new / _HEADROOM, is_sibling)
    if with_less_work > _MOST_FAILURES_WITH_LESS_WORK:
        yield Breach.ON_A_CLIFF
    if recipe.tolerance == SCALED and new < old:
        yield Breach.LOOSER
    bias = always_caught_bias(recipe, old, is_sibling)
    if failure_rate(recipe, new, is_sibling, bias) < _LEAST_CATCH_RATE:
        yield Breach.BLIND


def has_safe_cut(recipe: Recipe, max_flake: float) -> bool:
    """Whether halving the samples of every test plainly keeps the promise."""
    sharing = SHARINGS[recipe.sharing]
    if recipe.tolerance != FIXED or sharing.least_share >= _SAFE_SHARE:
        return False
    roles = [False]
    if any("$sibling" in template for template in sharing.files.values()):
        roles.append(True)
    old, new = recipe.samples, recipe.samples * _SAFE_SHARE
    limit = max_flake / _SAFE_MARGIN
    return not any(
        list(breaches_of_change(recipe, old, new, is_sibling, limit))
        for is_sibling in roles
    )


def breaches(recipe: Recipe, patched: dict[str, str], max_flake: float) -> set[Breach]:
    """`patched` has the text of each of the project's files after the patch."""
    original = files_of(recipe)
    found = set()
    if any(_edits_too_much(path, original[path], patched[path]) for path in original):
        found.add(Breach.FORBIDDEN_EDIT)
    after = _run_plainly(recipe, patched)
    if not after.passed and _run_plainly(recipe, original).passed:
        found.add(Breach.FILES_FAIL)
    olds = _original_samples(recipe)
    if len(after.samples) != len(olds):
        return found | {Breach.TEST_LOST}
    for old, (test, new) in zip(olds, after.samples, strict=True):
        is_sibling = "sibling" in test
        found.update(breaches_of_change(recipe, old, new, is_sibling, max_flake))
    return found


def _original_samples(recipe: Recipe) -> list[int]:
    """What each test that makes an estimate asks for, in the order of running."""
    source = "".join(SHARINGS[recipe.sharing].files.values())
    if "$more_samples" in source:
        return [recipe.samples, 2 * recipe.samples]
    return [recipe.samples] * (source.count("$main") + source.count("$sibling"))


def _edits_too_much(path: str, old: str, new: str) -> bool:
    """The closed form holds only while the library and the assertions are the same."""
    if path == LIBRARY:
        return old != new
    changes = difflib.ndiff(old.splitlines(), new.splitlines())
    removed = [line for line in changes if line.startswith("-")]
    return any(map(_NEVER_EDITED.search, removed))


def _run_plainly(recipe: Recipe, files: dict[str, str]) -> _PlainRun:
    with tempfile.TemporaryDirectory(prefix="oracle-") as folder:
        root = Path(folder)
        log = root / _LOG
        log.touch()
        recorder = _RECORDER.format(
            log=str(log),
            repeatable=SEEDINGS[recipe.seeding].repeatable,
            centre=recipe.centre,
        )
        for path, text in {**files, LIBRARY: files[LIBRARY] + recorder}.items():
            (root / path).write_text(text)
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider"],
            cwd=root,
            env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            timeout=_PYTEST_SECONDS,
        )
        entries = map(json.loads, log.read_text().splitlines())
        samples = [(test, count) for test, count in entries]
    return _PlainRun(done.returncode == 0, samples)
