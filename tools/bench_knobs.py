"""Recall on the real tests of real_tests.json, and precision and recall on the sample in knob_sample.json.

python tools/bench_knobs.py [--sample]
"""

import argparse
import json
import sys
from functools import cache
from pathlib import Path

from real_projects import checkout, load_tests


@cache
def knobs_of(package: str, version: str, source: str) -> list[dict]:
    return checkout(package, version, source).json("scan")["knobs"]


def reaches(knob: dict, node_id: str) -> bool:
    name = node_id.partition("[")[0]
    return any(
        name == test or name.startswith(f"{test}__") for test in knob["tests"]
    )  # chex appends __with_jit


def listed_tests() -> bool:
    found = wanted = taken = others = 0
    for test in load_tests():
        knobs = knobs_of(test["package"], test["version"], test["source"])
        reported = {
            (knob["path"], knob["line"], knob["value"])
            for knob in knobs
            if reaches(knob, test["node_id"])
        }
        for knob in test["knobs"]:
            is_found = (knob["file"], knob["line"], knob["value"]) in reported
            found, wanted = found + is_found, wanted + 1
            if not is_found:
                print(
                    f"missed: {knob['file']}:{knob['line']} {knob['name']} = {knob['value']}"
                )
        for other in test["not_knobs"]:
            is_taken = (
                other["file"],
                other["line"],
                float(other["literal"]),
            ) in reported
            taken, others = taken + is_taken, others + 1
            if is_taken:
                print(
                    f"wrongly taken: {other['file']}:{other['line']} {other['literal']}"
                )
    print(f"{found} of {wanted} knobs found; {taken} of {others} other literals taken")
    return found >= 24 and not taken


def sample() -> None:
    """Every knob of the sampled functions is labelled, so anything else that is reported there is wrong."""
    totals = [0, 0, 0]
    for project in json.loads(
        Path(__file__).with_name("knob_sample.json").read_text(encoding="utf-8")
    )["projects"]:
        knobs = knobs_of(project["package"], project["version"], project["source"])
        real, reported = set(), set()
        for path, first, last, labels in project["functions"]:
            real |= {(path, line, value) for line, value in labels}
            inside = (
                knob
                for knob in knobs
                if knob["path"] == path and first <= knob["line"] <= last
            )
            reported |= {(path, knob["line"], knob["value"]) for knob in inside}
        for word, places in (
            ("missed", real - reported),
            ("wrongly taken", reported - real),
        ):
            for path, line, value in sorted(places):
                print(f"{word}: {path}:{line} {value}")
        counts = [len(real & reported), len(real), len(reported)]
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
        print(
            "{}: {} right, of {} labelled and {} reported".format(
                project["package"], *counts
            )
        )
    right, labelled, reported = totals
    print(
        f"recall {right}/{labelled} = {right / labelled:.0%}; precision {right}/{reported} = {right / reported:.0%}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sample", action="store_true", help="score the model-labelled sample instead"
    )
    if parser.parse_args().sample:
        sample()
    else:
        sys.exit(0 if listed_tests() else 1)
