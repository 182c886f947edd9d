"""The verdict, the sentence and the remedy of each reason, as in docs/results.md."""

from typing import NamedTuple

from flakyfix.core.reasons import Reason
from flakyfix.core.results import Verdict


class Explanation(NamedTuple):
    verdict: Verdict  # of `tune`
    sentence: str
    remedy: str


EXPLANATIONS = {
    Reason.NO_KNOBS: Explanation(
        "unchanged",
        "No number was found whose change would make this test faster.",
        "See `flakyfix scan --explain`, and add one with `# flakyfix: tune LOW..HIGH`.",
    ),
    Reason.REPEATED_NUMBER: Explanation(
        "refused",
        "The knob's number is repeated in an assertion or a shape that cannot safely "
        "change with it.",
        "Give the number one name and use that in both places.",
    ),
    Reason.NO_EFFECT: Explanation(
        "unchanged",
        "None of its knobs changes the test's time: they are overridden or unused, or "
        "fixed costs dominate.",
        "If the work has a number that was missed, mark it with `# "
        "flakyfix: tune LOW..HIGH`.",
    ),
    Reason.ALREADY_FAST: Explanation(
        "unchanged",
        "The test takes less than the smallest saving worth a patch.",
        "Lower --min-saving to try anyway.",
    ),
    Reason.ALREADY_RELIABLE: Explanation(
        "unchanged",
        "The test meets the failure bound as it is.",
        "Use --goal fast to look for a saving.",
    ),
    Reason.NO_SAFE_SAVING: Explanation(
        "unchanged",
        "Each setting that was tried and would save enough fails, or is on a cliff.",
        "Replay the failure, to see whether the test needs all of its work.",
    ),
    Reason.NOT_WORTH_IT: Explanation(
        "unchanged",
        "The saving is within the noise, under 15%, or under --min-saving.",
        "Lower --min-saving if so little is worth a patch.",
    ),
    Reason.SEED_DEPENDENT: Explanation(
        "unchanged",
        "The test passes on its own seed but fails on others, so any change to the "
        "random stream can break it.",
        "Run again with --goal stable to look for a cure.",
    ),
    Reason.FLAKY: Explanation(
        "unchanged",
        "The test is flaky already, so no cut can be safe.",
        "Run again with --goal stable to cure it.",
    ),
    Reason.NO_CURE: Explanation(
        "unchanged",
        "No setting that meets the promise was found within --max-added.",
        "Replay a failing seed. If the code is right, widen the limit or the bound.",
    ),
    Reason.ALWAYS_FAILS: Explanation(
        "refused",
        "The test fails on every run.",
        "Fix the test, or check --python and the pytest arguments. If it may only lack "
        "work, --goal stable looks for a cure.",
    ),
    Reason.SKIPPED: Explanation(
        "refused",
        "The test is skipped or expected to fail here.",
        "Install what it needs, or pass the pytest options that turn it on after `--`.",
    ),
    Reason.TIMED_OUT: Explanation(
        "refused",
        "One run takes over half of the budget, or hangs.",
        "If it is merely slow, raise --budget to at least 30 times its length.",
    ),
    Reason.EASIER_WITH_LESS: Explanation(
        "refused",
        "A check does not get harder with less work, so a cut would pass and yet "
        "catch less.",
        "Keep the number, or assert against a fixed tolerance that says what accuracy "
        "you need.",
    ),
    Reason.LOOSER_TOLERANCE: Explanation(
        "refused",
        "The change loosens a tolerance.",
        "Keep the number, or make the tolerance a constant.",
    ),
    Reason.ASSERTION_LOST: Explanation(
        "refused",
        "An assertion that used to run no longer does.",
        "Keep enough work to reach it, or move it.",
    ),
    Reason.BRANCH_LOST: Explanation(
        "refused",
        "The change leaves a branch of the project's code untested.",
        "Cover that branch in a test of its own, or lower the threshold that guards "
        "it in this test.",
    ),
    Reason.FAULT_MISSED: Explanation(
        "refused",
        "The changed test misses a fault that the original always catches.",
        "Keep the number, or add an assertion that checks that code directly.",
    ),
    Reason.NO_HEADROOM: Explanation(
        "refused",
        "The change is on a cliff: a little less work, or a slightly different rate, "
        "fails.",
        "Keep more work, or lower --headroom if you accept the risk.",
    ),
    Reason.NOT_RELIABLE: Explanation(
        "refused",
        "The changed test cannot be shown to fail less often than --max-flake.",
        "Keep more work, or raise --max-flake if you accept the risk.",
    ),
    Reason.OWN_SEED_FAILS: Explanation(
        "refused",
        "The changed test fails as committed, on its own seed.",
        "Try another --seed, or keep the number.",
    ),
    Reason.SIBLING: Explanation(
        "refused",
        "The knob also reaches another test, for which the promise does not hold.",
        "Give this test a number of its own, or fix the other test first.",
    ),
    Reason.SHARED_KNOB: Explanation(
        "unchanged",
        "The test has the same knobs as one that got no change.",
        "See that test's reason, or give this one a number of its own.",
    ),
    Reason.HARD_CASE: Explanation(
        "unchanged",
        "The case needs far more work than the others of its function, so it keeps "
        "its number.",
        "Tune the whole function, which gives the other cases a value of their own.",
    ),
    Reason.BUDGET: Explanation(
        "unconfirmed",
        "The budget cannot pay for the evidence.",
        "Repeat with a larger --budget or --total-budget, more --jobs, or --quick. "
        "Finished runs are kept.",
    ),
    Reason.BAD_EDIT: Explanation(
        "refused",
        "The edit would not do what was meant. That is a bug in flakyfix.",
        "Please report it, with the test's source.",
    ),
    Reason.CASE_LOST: Explanation(
        "refused",
        "A case of a test is gone, or no longer differs from another.",
        "Keep each parametrize case, and keep their sizes distinct.",
    ),
    Reason.FILE_BROKEN: Explanation(
        "refused",
        "A test fails when its file is run whole, as committed.",
        "Give each test a generator and numbers of its own, or keep the number.",
    ),
    Reason.RUNS_ALIKE: Explanation(
        "unconfirmed",
        "Its runs were not seen to differ, so they support no failure bound.",
        "Pass a seed from the test to the code that draws, or assert on a number that "
        "it computes.",
    ),
    Reason.UNREAD_ASSERTION: Explanation(
        "unconfirmed",
        "An assertion's bound cannot be read, so it may have got looser.",
        "Write the comparison in the test, as in `assert error < 0.1`.",
    ),
    Reason.BRANCHES_UNSEEN: Explanation(
        "unconfirmed",
        "The branches that the test takes could not be recorded.",
        "Check the draft's coverage yourself, or call the code in the test's own "
        "process.",
    ),
    Reason.BUG_UNSEEN: Explanation(
        "unconfirmed",
        "The test was written for a bug, and was not seen to catch it still.",
        "Bring the bug back by hand and try the draft. Then mark the number "
        "`# flakyfix: keep`, or `# flakyfix: tune LOW..HIGH` if it may change.",
    ),
    Reason.SIZE_UNCHECKED: Explanation(
        "unconfirmed",
        "A size can change what a test means, and no caught fault shows that it does "
        "not.",
        "Read the draft, and apply it if the size does not matter to the test.",
    ),
    Reason.NO_FAULT_CAUGHT: Explanation(
        "unconfirmed",
        "The test was not seen to catch any fault, so nothing shows that it is as "
        "strong as before.",
        "Read the draft, and apply it if the number does not matter to the test.",
    ),
    Reason.NEEDS_ANSWER: Explanation(
        "unconfirmed",
        "The old number may be the point of the test, which only you can tell.",
        "If it is, mark it `# flakyfix: keep`. If not, mark it `# flakyfix: tune "
        "LOW..HIGH` and repeat the command.",
    ),
    Reason.NEW_WARNING: Explanation(
        "refused",
        "The changed test raises a warning that the original does not.",
        "Keep the number, or have the test expect that warning.",
    ),
    Reason.TESTS_UNSEEN: Explanation(
        "unconfirmed",
        "Not every test that the change may affect could be observed.",
        "Check that pytest can run the affected files whole, within the budget.",
    ),
}
