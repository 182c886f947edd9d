"""Tunes projects whose tests are large on purpose, and then puts a bug into each.

The exit status is 1 if a confirmed patch lets its project's bug through.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from check_promise import MAX_FLAKE
from grammar.generate import LIBRARY
from grammar.sizes import SIZED, TEST, SizedProject
from projects import Project


def catches_its_bug(project: Project, sized: SizedProject) -> bool:
    project.write({LIBRARY: sized.broken_library()})
    try:
        return project.pytest().returncode == 1
    finally:
        project.write({LIBRARY: sized.files()[LIBRARY]})


def tune_and_judge(sized: SizedProject, folder: Path) -> tuple[dict, bool]:
    """The test's result, and whether it catches the bug with any confirmed patch."""
    project = Project.create(folder).commit(sized.files())
    limits = ["--max-flake", str(MAX_FLAKE), "--min-saving", "0", "--jobs", "1"]
    report = project.json("tune", TEST, *limits)
    if report["patch"]:
        project.git("apply", report["patch"])
    return report["tests"][0], catches_its_bug(project, sized)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of the projects' names")
    options = parser.parse_args()
    print("| Project | Verdict | Change | Its bug |\n" + "|---" * 4 + "|")
    missed = 0
    for name, sized in SIZED.items():
        if not any(part in name for part in options.only or [""]):
            continue
        with tempfile.TemporaryDirectory(prefix="sizes-") as folder:
            result, is_caught = tune_and_judge(sized, Path(folder))
        missed += not is_caught
        changes = (result["draft"] or result)["changes"]
        cells = [
            name,
            " ".join(filter(None, (result["verdict"], result["reason"]))),
            ", ".join("{name} {old} to {new}".format(**each) for each in changes),
            "caught" if is_caught else "MISSED",
        ]
        print("| " + " | ".join(cells) + " |", flush=True)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
