"""Reports for the renderers and the bot to show."""

import random
from dataclasses import replace

from hypothesis import strategies as st

from flakyfix.core.results import (
    Assertion,
    Candidate,
    Change,
    Confirmation,
    Cost,
    Draft,
    Guard,
    Replay,
    Report,
    Spread,
    TestResult,
)

TEST = "tests/test_fit.py::test_fit"
SOURCE = "def test_fit():\n    loss = fit(steps=4000)\n    assert loss < 0.05\n"
DIFF = """\
diff --git a/tests/test_fit.py b/tests/test_fit.py
--- a/tests/test_fit.py
+++ b/tests/test_fit.py
@@ -1,3 +1,3 @@
 def test_fit():
-    loss = fit(steps=4000)
+    loss = fit(steps=1000)
     assert loss < 0.05
"""
DRAFT_DIFF = DIFF.replace("1000", "400")
HOSTILE = [
    "a`b``c```",
    "a | b \\| c",
    '"><script>alert(1)</script><img src=x>',
    "@octocat fixes #12 :tada: https://example.invalid www.example.invalid $x^2$",
    "::error::boom\n  ::set-output name=a::b\r::warning::c ##[group]d",
    "x\n```\n</details>\n# heading [link](x) *em* _em_ ~~s~~ <!-- hide",
    "`" * 300 + "\n<b>",
    "\x1b[2J\x00\u202e\x85::notice::x",
    "x\ndiff --git a/b b/b\n--- a/b\n+++ b/b\n@@ -1 +1 @@\n-a\n+b",
]


def spread(centre: float, runs: int, bound: float = 0.05) -> Spread:
    """Seeded values around `centre`."""
    generator = random.Random(runs)
    values = [centre * generator.lognormvariate(0, 0.25) for _ in range(runs)]
    return Spread(values, [bound] * runs, max(values) / bound)


def faster(test: str = TEST, siblings: int = 0) -> TestResult:
    """A confirmed cut, which also reaches `siblings` other tests."""
    reached = [test, *(f"tests/test_fit.py::test_sibling_{n}" for n in range(siblings))]
    details = [
        ("headroom", 2, "passed 30 of 30 seeds with steps=666"),
        ("branches", 3, "the same 41 branches ran"),
        ("faults", 3, "caught 11 of 12 before, 11 of 12 after"),
    ]
    return TestResult(
        test,
        "faster",
        speedup=3.9,
        flake_bound=0.00931,
        changes=[Change("tests/test_fit.py", 2, "steps", 4000, 1000)],
        runs=321,
        seconds=1.6,
        seconds_after=0.41,
        baseline_runs=20,
        assertions=[
            Assertion(
                "tests/test_fit.py:3",
                "loss < 0.05",
                "upper",
                spread(0.006, 20),
                spread(0.015, 321),
            )
        ],
        candidates=[
            Candidate(
                {"steps": steps},
                steps / 2500,
                25 / steps**0.6,
                3,
                int(steps < 250),
                steps == 1000,
            )
            for steps in (40, 100, 200, 300, 500, 700, 1000, 2000, 4000)
        ],
        guards=[
            Guard(name, part, each, True, detail)
            for each in reached
            for name, part, detail in details
        ],
        confirmations=[Confirmation(each, 321, 0, 0.00931) for each in reached],
        diff=DIFF,
    )


def flaky() -> TestResult:
    """A flaky test that got no change."""
    return TestResult(
        "tests/test_fit.py::test_noisy",
        "unchanged",
        "no-cure",
        "It still fails with 20 times the work.",
        "Look at the tolerance, or run `flakyfix measure`.",
        runs=100,
        failures=7,
        flake_bound=0.1275,
        flake_interval=(0.0286, 0.1389),
        seconds=0.25,
        assertions=[
            Assertion(
                "tests/test_fit.py:9", "error < 0.05", "upper", spread(0.035, 100)
            )
        ],
        replays=[
            Replay(
                seed,
                f"flakyfix measure test_noisy --replay {seed}",
                "assert 0.06 < 0.05",
            )
            for seed in range(7)
        ],
    )


def tuned(*tests: TestResult) -> Report:
    """A call that wrote a patch; by default for `faster()`."""
    return Report(
        patch="flakyfix.patch",
        tests=list(tests or [faster()]),
        cost=Cost(
            96.2,
            {"baseline": 20, "search": 88, "guard": 40, "confirm": 321},
            wall_seconds=51.0,
        ),
        diff=DIFF,
        any_failure_bound=0.00931,
        seconds_saved=1.19,
        payback_runs=81,
        environment={"python": "3.11.2", "pytest": "9.2.0"},
        repeat=f"flakyfix tune {TEST}",
    )


def rejected() -> Report:
    """A call of `verify` that found a weaker test."""
    guard = Guard("faults", 3, TEST, False, "caught 11 of 12 before, 4 of 12 after")
    test = replace(faster(), verdict="rejected", guards=[guard], candidates=[])
    return Report(command="verify", tests=[test], diff=DIFF)


def draft() -> TestResult:
    """A cut whose proof ran out of budget."""
    change = Change("tests/test_fit.py", 2, "steps", 4000, 400)
    finish = "flakyfix tune tests/test_fit.py::test_slow --budget 20m"
    return TestResult(
        "tests/test_fit.py::test_slow",
        "unconfirmed",
        "budget",
        seconds=12.0,
        draft=Draft(9.1, 41, 0.0705, [change], ["licence", "confirmation"], finish),
    )


def with_draft(report: Report) -> Report:
    """`report`, and `draft()` too."""
    return replace(
        report,
        tests=[draft(), *report.tests],
        draft_patch="flakyfix.draft.patch",
        draft_diff=DRAFT_DIFF,
    )


def filled_with(text: str) -> Report:
    """A report with `text` in every string that an author or a forger can choose."""
    test = replace(
        faster(text),
        verdict="rejected",
        reason=text,
        message=text,
        remedy=text,
        failures=1,
        changes=[Change(text, 1, text, 2, 1)],
        assertions=[Assertion(text, text, "upper", spread(0.01, 3))],
        candidates=[Candidate({text: 1}, 1.0, 0.5, 1, 0)],
        guards=[
            Guard(text, 3, text + "2", True, text),
            Guard(text + "2", 3, text + "2", False, text),
            Guard(text + "3", 3, text + "2", False, text, "no-evidence"),
        ],
        confirmations=[Confirmation(text + "2", 1, 0, None)],
        replays=[Replay(1, text, text + "2")],
        notes=[text],
        diff=text,
        unvaried=[text],
    )
    draft = Draft(2.0, 3, 0.5, test.changes, [text], text)
    unconfirmed = replace(test, verdict="unconfirmed", changes=[], draft=draft)
    confirmed = replace(test, id=text + "4", verdict="faster", cautions=[text])
    return Report(
        patch=text,
        tests=[test, *[replace(unconfirmed, id=text + "3")] * 4, confirmed],
        draft_patch=text,
        draft_diff=DIFF + text,
        diff=text,
        environment={text: text},
        repeat=text,
        notes=[text],
    )


_PIECES = [*"`|\\\n\r \t*_[a1.\udce9", "```", "<b>", "@a", "::", "##[", "](x)"]
# Short strings, rich in what Markdown and CI runners act on.
markup = st.lists(st.sampled_from(_PIECES) | st.characters(), max_size=12).map("".join)
