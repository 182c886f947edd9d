"""The scanner's recall on real_tests.json, or its precision too on knob_sample.json.

python tools/bench_knobs.py [--sample]
"""

import argparse
import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

from real_projects import checkout, load_tests

Json = dict[str, Any]
Place = tuple[str, int, float]  # path, line and value

# Of the 26 labelled knobs, one is a stopping tolerance that the rules leave out on
# purpose. One more miss is allowed.
MIN_FOUND = 24


@cache
def scanned(package: str, version: str, source: str) -> list[Json]:
    knobs: list[Json] = checkout(package, version, source).json("scan")["knobs"]
    return knobs


def knobs_of(project: Json) -> list[Json]:
    return scanned(project["package"], project["version"], project["source"])


def place_of(knob: Json) -> Place:
    return knob["path"], knob["line"], knob["value"]


def reaches(knob: Json, node_id: str) -> bool:
    name, _, _ = node_id.partition("[")
    # chex appends a variant to the name, such as `__with_jit`.
    return any(name == test or name.startswith(f"{test}__") for test in knob["tests"])


def show(title: str, places: list[Place]) -> None:
    for path, line, value in places:
        print(f"{title}: {path}:{line} {value}")


def score_listed_tests() -> bool:
    """Whether the scanner finds enough of their knobs, and no other number."""
    wanted: list[Place] = []
    unwanted: list[Place] = []
    missed: list[Place] = []
    taken: list[Place] = []
    for test in load_tests():
        reaching = [knob for knob in knobs_of(test) if reaches(knob, test["node_id"])]
        reported = set(map(place_of, reaching))
        knobs = [(each["file"], each["line"], each["value"]) for each in test["knobs"]]
        others = [
            (each["file"], each["line"], float(each["literal"]))
            for each in test["not_knobs"]
        ]
        wanted += knobs
        unwanted += others
        missed += [place for place in knobs if place not in reported]
        taken += [place for place in others if place in reported]
    show("missed", missed)
    show("wrongly taken", taken)
    found = len(wanted) - len(missed)
    print(
        f"{found} of {len(wanted)} knobs found; "
        f"{len(taken)} of {len(unwanted)} other literals taken"
    )
    return found >= MIN_FOUND and not taken


def labelled_and_reported(project: Json) -> tuple[set[Place], set[Place]]:
    """The knobs in a project's sampled functions, by the labels and by the scanner."""
    labelled: set[Place] = set()
    reported: set[Place] = set()
    for path, first, last, labels in project["functions"]:
        labelled.update((path, line, value) for line, value in labels)
        for knob in knobs_of(project):
            if knob["path"] == path and first <= knob["line"] <= last:
                reported.add(place_of(knob))
    return labelled, reported


def score_sample() -> None:
    """Every knob of the sampled functions is labelled, so any other one is wrong."""
    text = Path(__file__).with_name("knob_sample.json").read_text(encoding="utf-8")
    all_right = all_labelled = all_reported = 0
    for project in json.loads(text)["projects"]:
        labelled, reported = labelled_and_reported(project)
        show("missed", sorted(labelled - reported))
        show("wrongly taken", sorted(reported - labelled))
        right = len(labelled & reported)
        print(
            f"{project['package']}: {right} right, "
            f"of {len(labelled)} labelled and {len(reported)} reported"
        )
        all_right += right
        all_labelled += len(labelled)
        all_reported += len(reported)
    print(
        f"recall {all_right}/{all_labelled} = {all_right / all_labelled:.0%}; "
        f"precision {all_right}/{all_reported} = {all_right / all_reported:.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sample", action="store_true", help="score the model-labelled sample instead"
    )
    if parser.parse_args().sample:
        score_sample()
    elif not score_listed_tests():
        sys.exit(1)


if __name__ == "__main__":
    main()
