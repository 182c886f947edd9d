"""Tunes the slow corpus, beside a scripted maintainer.

slow_corpus.json lists the tests that choose_corpus.py gave. Their knobs, which only the
rival is told, are model-labelled. Each step's result is saved as it comes, and a later
call goes on from there.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
from collections.abc import Callable
from pathlib import Path

import bench_real
import psutil
import real_projects
import rival
from projects import Project

RESULTS = real_projects.BENCH / "slow"
CORPUS = Path(__file__).with_name("slow_corpus.json")
STEPS = ("survey", "tune", "rival", "rechecks")


def cpu_seconds_so_far(process: psutil.Process) -> float:
    total = 0.0
    for each in (process, *process.children(recursive=True)):
        try:
            total += sum(each.cpu_times()[:4])
        except psutil.NoSuchProcess:
            continue  # its time has gone to its parent
    return total


def tune(project: Project, test: str, patch: Path, budget: str) -> dict:
    """The report, with the CPU time after which Ctrl-C would have left a draft."""
    shutil.rmtree(project.root / ".flakyfix", ignore_errors=True)
    limits = ["--quick", "--budget", budget, "--total-budget", budget]
    command = project.command("tune", test, *limits, "--json", "-o", str(patch))
    first_draft = None
    log = patch.with_suffix(".log")
    with patch.with_suffix(".out").open("w+") as output, log.open("w") as progress:
        call = subprocess.Popen(
            command, cwd=project.root, stdout=output, stderr=subprocess.PIPE, text=True
        )
        for line in call.stderr:
            print(line, end="", file=progress, flush=True)
            if first_draft is None and "best so far" in line:
                first_draft = cpu_seconds_so_far(psutil.Process(call.pid))
        if call.wait():
            raise RuntimeError(log.read_text())
        output.seek(0)
        return {**json.load(output), "first_draft": first_draft}


def recheck(project: Project, test: str, report: dict, patch: Path) -> dict:
    if not report["patch"]:
        patch = patch.with_name("flakyfix.draft.patch")
    with project.patched(patch):
        failures, runs = bench_real.plain_pytest(project, [test], rival.NEW_SEEDS)
    return {"failures": failures, "runs": runs}


def run_steps(entry: dict, project: Project, options: argparse.Namespace) -> dict:
    test, knob = entry["id"], entry["knob"]
    folder = RESULTS / re.sub(r"\W+", "-", test)
    folder.mkdir(parents=True, exist_ok=True)
    patch, results = folder / "flakyfix.patch", {}

    def step(group: str, name: str, work: Callable[[], object]) -> None:
        saved = folder / f"{name}.json"
        if not saved.exists() and group in options.steps:
            saved.write_text(json.dumps(work(), indent=1))
        if saved.exists():
            results[name] = json.loads(saved.read_text())

    step("survey", "survey", lambda: project.json("survey", test))
    step("tune", "ours", lambda: tune(project, test, patch, options.budget))
    step("rival", "rival", lambda: rival.cut(project, test, knob, entry["seconds"]))
    ours, by = results.get("ours"), results.get("rival", {}).get("divisor")
    if ours and proposal(ours):
        step("rechecks", "recheck", lambda: recheck(project, test, ours, patch))
    if by:
        step("rechecks", "weakenings", lambda: rival.weakenings(project, knob, by))
    if results.get("weakenings") == []:  # else it is out, and its runs may take long
        step("rechecks", "new", lambda: rival.on_new_seeds(project, test, knob, by))
    return results


def proposal(report: dict) -> dict | None:
    """The confirmed change, or else the draft."""
    confirmed = [test for test in report["tests"] if test["changes"]]
    drafts = [test["draft"] for test in report["tests"] if test["draft"]]
    return next(iter(confirmed + drafts), None)


def row(entry: dict, results: dict) -> str:
    ours, theirs = results["ours"], results.get("rival")
    first = next(test for test in ours["tests"] if test["reason"] != "skipped")
    found = proposal(ours)
    verdict = f"{first['verdict']} (`{first['reason']}`)"
    change = ""
    if found:
        verdict = "patch" if ours["patch"] else f"draft on {found['runs']} runs"
        parts = ["{name} {old} to {new}".format(**each) for each in found["changes"]]
        change = ", ".join(parts)
    if found and found["speedup"]:
        change += f": {found['speedup']:.1f}x"
    cells = [
        f"{entry['package']} `{entry['id'].rpartition('::')[2]}`",
        f"{entry['seconds']:.0f} s",
        verdict,
        change,
        f"{ours['first_draft']:.0f} s" if found and ours["first_draft"] else "",
        f"{ours['cost']['cpu_seconds']:.0f} s",
        "{failures} of {runs}".format(**results["recheck"])
        if "recheck" in results
        else "",
        f"{theirs['divisor'] or 'none'}, in {theirs['cpu_seconds']:.0f} s"
        if theirs
        else "",
        "{failures} of {runs}".format(**results["new"]) if "new" in results else "",
        ", ".join(results.get("weakenings", [])),
    ]
    return "| " + " | ".join(cells) + " |"


def summary(everything: list[dict]) -> None:
    holding = [
        results
        for results in everything
        if results.get("new", {}).get("failures") == 0
        and results.get("weakenings") == []
    ]
    matched = sum(proposal(results["ours"]) is not None for results in holding)
    print(f"\nA patch or a draft for {matched} of the {len(holding)} cuts that hold.")
    proposed = [results for results in everything if proposal(results["ours"])]
    ratios = [
        results["ours"]["first_draft"] / results["rival"]["cpu_seconds"]
        for results in proposed
        if "rival" in results and results["ours"]["first_draft"]
    ]
    if ratios:
        print(f"The first draft takes {statistics.median(ratios):.1f} times the rival.")
    for results in proposed:
        speedup = proposal(results["ours"])["speedup"]
        for test in results.get("survey", {}).get("tests", []) if speedup else []:
            found = test["seconds"] * (1 - 1 / speedup)
            print(
                f"{test['id']}: {test['expected_saving']} s expected, {found:.1f} found"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of node ids")
    parser.add_argument("--python", help="an interpreter that has all the packages")
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--steps", nargs="*", choices=STEPS, default=STEPS)
    options = parser.parse_args()
    corpus = json.loads(CORPUS.read_text(encoding="utf-8"))["tests"]
    packages = real_projects.packages()
    python = options.python or bench_real.interpreter(packages.values())
    print(
        "| Test | Time | Result | Change | First draft | CPU | Failures "
        "| Rival's divisor | Its failures | Its weakenings |\n" + "|---" * 10 + "|"
    )
    everything = []
    for entry in corpus:
        if any(part in entry["id"] for part in options.only or [""]):
            project = bench_real.project_of(packages[entry["package"]], python)
            results = run_steps(entry, project, options)
            if "ours" in results:
                everything.append(results)
                print(row(entry, results), flush=True)
    summary(everything)


if __name__ == "__main__":
    main()
