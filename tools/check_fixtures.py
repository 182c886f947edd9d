"""Tunes every fixture, and compares its verdicts and patch with the right ones.

With --busy, other processes compete for the cores. The verdicts have to be the same.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from projects import Project

OPTIONS = ("--quick", "--min-saving", "0.01")
LEAST_SPEEDUP = 3


@dataclass(frozen=True)
class Expectation:
    fixture: str
    target: str
    # By test, its verdict, or its reason if it has one.
    verdicts: dict[str, str]
    # Patterns for the lines that the patch adds, in order. None takes any lines.
    added: tuple[str, ...] | None = None
    said: dict[str, str] = field(default_factory=dict)  # by test, a part of its text
    goal: str = "auto"


EDITS = [
    Expectation(
        "edits",
        "tests/test_candidate.py",
        {
            "test_area": "faster",
            "test_twin_whose_size_no_check_feels": "no-fault-caught",
        },
        (r"area_of_circle\(2, [\d_]+\) - 12.56",),
    ),
    Expectation(
        "edits",
        "tests/test_keyword.py",
        {"test_posterior": "faster", "test_twin_that_checks_the_number": "no-knobs"},
        (r"posterior_mean\(2, 6, draws=[\d_]+\)",),
        {"test_twin_that_checks_the_number": "Its time goes to estimators."},
    ),
    Expectation(
        "edits",
        "tests/test_repeats.py",
        {
            "test_history": "faster",
            "test_twin_with_a_number_that_is_equal_by_chance": "faster",
        },
        (r"losses\(steps=", r"len\(history\) ==", r"sum\(history\) /", "size_of_model"),
        {"test_history": "test_repeats.py:5 quotes the old value"},
    ),
    Expectation(
        "edits",
        "tests/test_table.py",
        {"test_reward[a2c]": "faster", "test_twin_that_is_kept[a2c]": "no-knobs"},
        (r'"a2c": [\d_]+, "ppo": 9000}\[algorithm\]$',),
    ),
    Expectation(
        "edits",
        "tests/test_hard_case.py",
        {
            "test_learns[a2c]": "faster",
            "test_learns[ppo]": "faster",
            "test_learns[sac]": "faster",
            "test_learns[hard]": "hard-case",
            "test_twin_whose_cases_are_alike[a2c]": "faster",
            "test_twin_whose_cases_are_alike[ppo]": "faster",
        },
        (
            "parametrize",
            "steps",
            r'\("hard", 12_000\)',
            r"test_learns\(algorithm, steps\)",
            r"steps = \d+$",
        ),
    ),
    Expectation(
        "edits",
        "tests/test_slice.py",
        {"test_slope": "faster", "test_twin_that_needs_every_row": "no-knobs"},
        (r"xs, ys = xs\[:(\d+)\], ys\[:\1\]",),
    ),
]
CURES = [
    Expectation(
        "cures", f"tests/test_flaky.py::{test}", {test: verdict}, added, said, "stable"
    )
    for test, verdict, added, said in [
        ("test_needs_far_more_shots", "stabilised", (r"shots=\d{5,6}\)",), {}),
        ("test_needs_more_data", "stabilised", (r"make_points\(\d{4}\)",), {}),
        (
            "test_always_fails_for_lack_of_work",
            "stabilised",
            (r"max_iter=\d\d\)",),
            {"test_always_fails_for_lack_of_work": "It failed before the change"},
        ),
        ("test_noise_floor", "no-cure", (), {"test_noise_floor": "a noise floor"}),
        ("test_rare_collapse", "no-cure", (), {"test_rare_collapse": "rare collapse"}),
    ]
]


def mistakes(project: Project, expected: Expectation, *options: str) -> list[str]:
    try:
        report = project.json(
            "tune", expected.target, "--goal", expected.goal, *options
        )
    except RuntimeError as error:
        return [str(error)]
    tests = {test["id"].partition("::")[2]: test for test in report["tests"]}
    verdicts = {name: test["reason"] or test["verdict"] for name, test in tests.items()}
    found = []
    if verdicts != expected.verdicts:
        messages = [test["message"] for test in tests.values()]
        return [f"the verdicts are {verdicts}: {messages}"]
    for name, test in tests.items():
        if test["verdict"] == "faster" and test["speedup"] < LEAST_SPEEDUP:
            found.append(f"{name} is only {test['speedup']} times as fast")
    for name, part in expected.said.items():
        text = "\n".join([tests[name]["message"], *tests[name]["notes"]])
        if part not in text:
            found.append(f"{name} does not say {part!r}: {text}")
    added = re.findall(r"^\+(?!\+\+)(.*\w.*)", report["diff"], re.MULTILINE)
    if expected.added is not None:
        pairs = zip(expected.added, added, strict=False)
        is_right = all(re.search(pattern, line) for pattern, line in pairs)
        if not is_right or len(added) != len(expected.added):
            found.append(f"the patch is\n{report['diff']}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of targets")
    parser.add_argument("--busy", type=int, default=0, help="processes to run beside")
    options = parser.parse_args()
    is_right = True
    with ExitStack() as stack:
        for _ in range(options.busy):
            busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            stack.callback(busy.wait)
            stack.callback(busy.kill)
        for expected in (*EDITS, *CURES):
            if not any(part in expected.target for part in options.only or [""]):
                continue
            with tempfile.TemporaryDirectory() as folder:
                project = Project.create(Path(folder), expected.fixture)
                wrong = mistakes(project, expected, *OPTIONS)
            print(f"{expected.target}: {'; '.join(wrong) or 'right'}", flush=True)
            is_right &= not wrong
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
