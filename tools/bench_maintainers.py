"""Tunes released tests that their maintainers later sped up, and checks the patch.

    python tools/bench_maintainers.py [PACKAGE...] [--mutants N] [--again]
                                      [--suites] [--unopened]

maintainers.json names the releases. Each needs its version of Python on PATH, such as
`python3.9`. Finished steps are kept in .bench/, so a call goes on where the last ended.

Whole suites run only with --suites. Their `maintainers_saved` is that of trial edits,
which no maintainer made. Unopened cases run only with --unopened: nothing is tuned on
them, so read only their figures. Each of the three groups has its own mean.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import environments
import mutants
from projects import Project
from real_projects import BENCH, unpack

TOOLS = Path(__file__).resolve().parent
BUDGET_OVER_TESTS = 20  # in CPU time
LEAST_BUDGET = 300
JOBS = 2
NEW_SEEDS = 30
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
        path = self.home / "results" / f"{name}.json"
        if not path.exists():
            self.git("checkout", "--quiet", ".")
            result = work()
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(result))
        return json.loads(path.read_text())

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
            root = unpack(next(Path(scratch).iterdir()), Path(scratch, "unpacked"))
            installed = next(venv.glob("lib/*/site-packages"))
            packages = root / facts.get("packages_in", ".")
            for pattern in facts.get("compiled", []):
                for file in installed.glob(pattern):
                    copy = packages / file.relative_to(installed)
                    copy.parent.mkdir(exist_ok=True)
                    shutil.copy(file, copy)
            for name, ours in facts.get("files", {}).items():
                shutil.copy(TOOLS / ours, root / name)
            Project.create(root).commit()
            root.rename(self.root)

    def git(self, *arguments: object) -> None:
        subprocess.run(["git", *map(str, arguments)], cwd=self.root, check=True)

    def pytest(self, *arguments: object) -> str:
        command = [self.python, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        return subprocess.run(
            [*command, "-o", "addopts=", *map(str, arguments)],
            cwd=self.root,
            env=ONE_THREAD | {"PYTHONPATH": str(TOOLS)},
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
        budget = max(LEAST_BUDGET, BUDGET_OVER_TESTS * self.seconds()) / JOBS
        options = ["--quick", "--jobs", JOBS, "--total-budget", f"{budget:.0f}s"]
        return self.flakyfix("tune", *options, "-o", self.patch)

    def before_and_after(self, measure: Callable[[], float]) -> list[float]:
        before = measure()
        if not self.patch.exists():
            return [before, before]
        self.git("apply", self.patch)
        after = measure()
        self.git("apply", "--reverse", self.patch)
        return [before, after]

    def failures_on_new_seeds(self, tests: list[str]) -> int:
        self.git("apply", self.patch)
        output = self.pytest("-p", "reseed", "--reseed", NEW_SEEDS, "-rfE", *tests)
        if not re.search(r"\d+ (passed|failed)", output):
            sys.exit(output)
        return len(re.findall(r"^(?:FAILED|ERROR) ", output, re.MULTILINE))


def measure(release: Release, mutant_count: int) -> float:
    """Prints what became of it, and returns the share of the time that was saved."""
    report = release.step("tune", release.tune)
    pairs = release.step(
        "times", lambda: [release.before_and_after(release.seconds) for _ in range(2)]
    )
    before, after = map(min, zip(*pairs, strict=True))
    survey = release.step("survey", lambda: release.flakyfix("survey", "--jobs", JOBS))
    saved, by_hand = 1 - after / before, release.facts["maintainers_saved"]
    theirs = "not known" if by_hand is None else f"{by_hand:.0%}"
    costs = [each["cost"]["cpu_seconds"] / before for each in (report, survey)]
    print(f"{release.home.name}: {before:.1f} s to {after:.1f} s")
    print(f"  {saved:.0%} is saved; the saving by hand is {theirs}")
    print("  tune took {:.0f} times the tests' time, and survey {:.1f}".format(*costs))
    changed = [test["id"] for test in report["tests"] if test["verdict"] == "faster"]
    if changed:
        failures = release.step("seeds", lambda: release.failures_on_new_seeds(changed))
        print(f"  {failures} of {NEW_SEEDS * len(changed)} runs fail on new seeds")
    if changed and mutant_count:
        arguments = (release.root, release.python, release.patch, changed, mutant_count)
        killed, lost = release.step("mutants", lambda: mutants.compare(*arguments))
        print(f"  {killed} mutants are killed, and {len(lost)} more only before")
        print(*(f"    {each}" for each in lost), sep="\n")
    return saved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*")
    parser.add_argument("--mutants", type=int, default=0)
    parser.add_argument("--again", action="store_true", help="forget earlier results")
    parser.add_argument("--suites", action="store_true", help="whole suites too")
    parser.add_argument("--unopened", action="store_true", help="unopened cases too")
    options = parser.parse_args()
    wanted = {"tuning": True, "suites": options.suites, "unopened": options.unopened}
    savings = defaultdict(list)
    for facts in json.loads((TOOLS / "maintainers.json").read_text()):
        release = Release(facts)
        named = {facts["package"], release.home.name} & set(options.packages)
        if wanted[release.group] and (named or not options.packages):
            release.install()
            if options.again:
                shutil.rmtree(release.home / "results", ignore_errors=True)
            savings[release.group].append(measure(release, options.mutants))
    if not savings:
        sys.exit("No case has that name. Some need --suites or --unopened.")
    for group, shares in savings.items():
        print(f"mean saving, {group} ({len(shares)}): {sum(shares) / len(shares):.0%}")


if __name__ == "__main__":
    main()
