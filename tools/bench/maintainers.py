"""Tunes released tests that their maintainers later sped up, and checks the patch.

maintainers.json names the releases. Each needs its version of Python on PATH, such as
`python3.9`.

Whole suites run only with --suites. Their `maintainers_saved` is that of trial edits,
which no maintainer made. Unopened cases run only with --unopened: nothing is tuned on
them, so read only their figures. Each of the three groups has its own mean.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import environments
import mutants
from projects import Project
from steps import BENCH, parser_of, step

from flakyfix.report import overview, stored

HERE = Path(__file__).resolve().parent
BUDGET_OVER_TESTS = 20  # in CPU time
LEAST_BUDGET = 300
JOBS = 2
LONG_SECONDS = 120
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Release:
    def __init__(self, facts: dict[str, Any]) -> None:
        self.facts = facts
        self.home = BENCH / "maintainers" / f"{facts['package']}-{facts['version']}"
        self.root = self.home / "checkout"
        self.python = self.home / "venv" / "bin" / "python"
        self.patch = self.home / "flakyfix.patch"

    @property
    def group(self) -> str:
        if self.facts.get("kind") == "suite":
            return "suites"
        return "unopened" if self.facts.get("unopened") else "tuning"

    def step(self, name: str, work: Callable[[], Any]) -> Any:
        def on_clean_checkout() -> Any:
            self.git("checkout", "--quiet", ".")
            return work()

        return step(self.home / "results" / f"{name}.json", on_clean_checkout)

    def install(self) -> None:
        """The checkout gets the compiled files of the installed release."""
        if self.root.exists():
            return
        facts, venv = self.facts, self.home / "venv"
        python = shutil.which(f"python{facts['python']}")
        if python is None:
            sys.exit(f"{facts['package']} needs python{facts['python']} on PATH.")
        environments.create(venv, *facts["install"], python=python)
        (self.home / "pytest.ini").touch()  # or pytest would find our own settings
        wanted = ["--no-build-isolation", f"{facts['package']}=={facts['version']}"]
        environments.create(venv, *wanted)
        kind = "--no-binary" if facts["source"] == "sdist" else "--only-binary"
        with tempfile.TemporaryDirectory(dir=self.home) as scratch:
            download = ["download", "--quiet", "--no-deps", kind, facts["package"]]
            pip = [self.python, "-m", "pip", *download, "--dest", scratch, *wanted]
            subprocess.run(pip, check=True)
            root = _unpack(next(Path(scratch).iterdir()), Path(scratch, "unpacked"))
            installed = next(venv.glob("lib/*/site-packages"))
            packages = root / facts.get("packages_in", ".")
            for pattern in facts.get("compiled", []):
                for file in installed.glob(pattern):
                    copy = packages / file.relative_to(installed)
                    copy.parent.mkdir(exist_ok=True)
                    shutil.copy(file, copy)
            for name, ours in facts.get("files", {}).items():
                shutil.copy(HERE / ours, root / name)
            Project.create(root).commit()
            root.rename(self.root)

    def git(self, *arguments: object) -> None:
        subprocess.run(["git", *map(str, arguments)], cwd=self.root, check=True)

    def pytest(self, *arguments: object) -> str:
        command = [self.python, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        return subprocess.run(
            [*command, "-o", "addopts=", *map(str, arguments)],
            cwd=self.root,
            env=ONE_THREAD | {"PYTHONPATH": str(HERE)},
            capture_output=True,
            text=True,
            check=False,
        ).stdout

    def seconds(self) -> float:
        """Of the tests under plain pytest, without its start."""
        durations = ["--durations=0", "--durations-min=0"]
        output = self.pytest(*durations, *self.facts["tests"])
        found = re.findall(r"^([\d.]+)s (?:setup|call|teardown) ", output, re.MULTILINE)
        return sum(map(float, found))

    def cpu_seconds(self) -> float:
        """Of the tests and their workers under plain pytest, without its start."""

        def spent(*options: str) -> float:
            before = os.times()
            self.pytest(*options, *self.facts["tests"])
            return sum(os.times()[2:4]) - sum(before[2:4])

        return spent() - spent("--collect-only")

    def flakyfix(self, command: str, *options: object) -> dict[str, Any]:
        """With an empty store, so that it pays for every run."""
        shutil.rmtree(self.root / ".flakyfix", ignore_errors=True)
        arguments = [*self.facts["tests"], "--json", "--python", self.python, *options]
        done = subprocess.run(
            [sys.executable, "-m", "flakyfix", command, *map(str, arguments)],
            cwd=self.root,
            env=ONE_THREAD,
            stdout=subprocess.PIPE,
            check=True,
        )
        return json.loads(done.stdout)

    def tune(self) -> dict[str, Any]:
        self.patch.unlink(missing_ok=True)
        own = self.seconds()
        budget = max(LEAST_BUDGET, BUDGET_OVER_TESTS * own) / JOBS
        options = ["--quick", "--jobs", JOBS, "--total-budget", f"{budget:.0f}s"]
        started = time.monotonic()
        report = self.flakyfix("tune", *options, "-o", self.patch)
        seconds = time.monotonic() - started
        times = {"own_seconds": own, "wall_seconds": seconds}
        return report | times | {"budget_seconds": round(budget)}

    def before_and_after(self, own: float) -> list[float]:
        """Short tests are timed twice each way, and the lesser time counts.

        The timings take turns, since a machine's speed drifts during a tuning.
        """
        if not self.patch.exists():
            return [own, own]
        rounds = range(1 if own > LONG_SECONDS else 2)
        pairs = [(self.seconds(), self.patched(self.seconds)) for _ in rounds]
        return [min(times) for times in zip(*pairs, strict=True)]

    def patched(self, measure: Callable[[], Any]) -> Any:
        with Project(self.root).patched(self.patch):
            return measure()

    def on_new_seeds(self, tests: list[str], seeds: int) -> list[int]:
        """The runs, and the failures among them."""
        output = self.pytest("-p", "reseed", "--reseed", seeds, "--color=no", *tests)
        counts = re.findall(r"(\d+) (passed|failed|error)", output.splitlines()[-1])
        if not counts:
            sys.exit(output)
        failures = sum(int(count) for count, word in counts if word != "passed")
        return [sum(int(count) for count, _ in counts), failures]


def _unpack(archive: Path, folder: Path) -> Path:
    """Unpacks a wheel or an sdist into `folder`, and returns the project's root."""
    if archive.suffix == ".whl":
        shutil.unpack_archive(archive, folder, "zip")
        return folder
    shutil.unpack_archive(archive, folder, filter="data")
    (top,) = folder.iterdir()
    return top


def _drafted_seconds(report: dict[str, Any]) -> float:
    """As the table of drafts gives them."""
    drafts = overview.of(stored.load(json.dumps(report).encode())).drafts
    return sum(row.before - row.after for row in drafts if row.before and row.after)


def measure(release: Release, seeds: int, mutant_count: int, survey: bool) -> float:
    """Prints what became of it, and returns the share of the time that was saved."""
    report = release.step("tune", release.tune)
    timing = partial(release.before_and_after, report["own_seconds"])
    before, after = release.step("times", timing)
    saved, by_hand = 1 - after / before, release.facts["maintainers_saved"]
    theirs = "not known" if by_hand is None else f"{by_hand:.0%}"
    print(f"{release.home.name}: {before:.1f} s to {after:.1f} s")
    print(f"  {saved:.0%} is saved; the saving by hand is {theirs}")
    print(
        f"  tune took {report['wall_seconds']:.0f} s of a budget of "
        f"{report['budget_seconds']} s, and in CPU time "
        f"{report['cost']['cpu_seconds'] / before:.0f} times the tests' time"
    )
    if survey:
        found = release.step(
            "survey", lambda: release.flakyfix("survey", "--jobs", JOBS)
        )
        ratio = found["cost"]["cpu_seconds"] / release.step("cpu", release.cpu_seconds)
        print(f"  survey took {ratio:.1f} times the tests' CPU time")
        print(
            f"  it expects {found['expected_saving']:.1f} s; by its own figures, tune "
            f"confirmed {report['seconds_saved'] or 0:.1f} s and drafted "
            f"{_drafted_seconds(report):.1f} s"
        )
    faster = [test["id"] for test in report["tests"] if test["verdict"] == "faster"]
    # These are functions, since an edit in `parametrize` changes the ids of its cases.
    changed = list(dict.fromkeys(test.partition("[")[0] for test in faster))
    if changed and seeds:
        count = partial(release.on_new_seeds, changed, seeds)
        runs, new = release.step(f"seeds-{seeds}", lambda: release.patched(count))
        print(f"  of {runs} runs on new seeds, {new} fail")
        if new:  # Otherwise the slow originals cannot do better.
            _, old = release.step(f"seeds-{seeds}-before", count)
            print(f"  without the patch, {old} fail")
    if changed and mutant_count:
        arguments = (release.root, release.python, release.patch, changed, mutant_count)
        killed, lost = release.step(
            f"mutants-{mutant_count}", lambda: mutants.compare(*arguments)
        )
        print(f"  {killed} mutants are killed, and {len(lost)} more only before")
        print(*(f"    {each}" for each in lost), sep="\n")
    return saved


def main(words: list[str]) -> int:
    parser = parser_of("maintainers", __doc__)
    parser.add_argument("packages", nargs="*", help="such as POT or POT-0.7.0")
    parser.add_argument("--seeds", type=int, default=30, help="for each changed test")
    parser.add_argument("--mutants", type=int, default=0, help="for each release")
    parser.add_argument("--survey", action="store_true", help="time `survey` too")
    parser.add_argument("--suites", action="store_true", help="whole suites too")
    parser.add_argument("--unopened", action="store_true", help="unopened cases too")
    options = parser.parse_args(words)
    wanted = {"tuning": True, "suites": options.suites, "unopened": options.unopened}
    savings = defaultdict(list)
    for facts in json.loads((HERE / "maintainers.json").read_text()):
        release = Release(facts)
        named = {facts["package"], release.home.name} & set(options.packages)
        if wanted[release.group] and (named or not options.packages):
            release.install()
            if options.again:
                shutil.rmtree(release.home / "results", ignore_errors=True)
            saved = measure(release, options.seeds, options.mutants, options.survey)
            savings[release.group].append(saved)
    if not savings:
        sys.exit("No case has that name. Some need --suites or --unopened.")
    for group, shares in savings.items():
        print(f"mean saving, {group} ({len(shares)}): {sum(shares) / len(shares):.0%}")
    return 0
