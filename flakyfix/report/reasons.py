"""Why a test gets no change: a slug, a verdict, a sentence and a remedy. docs/messages.md lists them."""

from typing import NamedTuple

from flakyfix.core.results import Verdict


class Reason(NamedTuple):
    verdict: Verdict
    sentence: str
    remedy: str


REASONS = {
    "no-knobs": Reason(
        "unchanged",
        "No number that can be tuned reaches this test.",
        "See `flakyfix scan --explain`, and add one with `# flakyfix: tune LOW..HIGH`.",
    ),
    "repeated-number": Reason(
        "refused",
        "The knob's number is repeated in an assertion or a shape, and those are never edited.",
        "Give the number one name and use that in both places.",
    ),
    "no-effect": Reason(
        "unchanged",
        "None of its knobs changes the test's time: they are overridden or unused, or fixed costs dominate.",
        "Profile the test. If the work has a number that was missed, mark it with `# flakyfix: tune LOW..HIGH`.",
    ),
    "already-fast": Reason(
        "unchanged",
        "The test takes less than the smallest saving worth a patch.",
        "Lower --min-saving to try anyway.",
    ),
    "already-reliable": Reason(
        "unchanged",
        "The test meets the failure bound as it is.",
        "Use --goal fast to look for a saving.",
    ),
    "no-safe-saving": Reason(
        "unchanged",
        "Every faster setting comes too near to failing.",
        "Nothing to do: the test needs the work that it does.",
    ),
    "not-worth-it": Reason(
        "unchanged",
        "The saving is within the noise, under 15%, or under --min-saving.",
        "Lower --min-saving if so little is worth a patch.",
    ),
    "seed-dependent": Reason(
        "unchanged",
        "The test passes on its own seed but fails on others, so any change to the random stream can break it.",
        "Run again with --goal stable to look for a cure.",
    ),
    "flaky": Reason(
        "unchanged",
        "The test is flaky already, so no cut can be safe.",
        "Run again with --goal stable to cure it.",
    ),
    "no-cure": Reason(
        "unchanged",
        "Numbers are not the cure: no setting with up to 20 times the work meets the promise.",
        "Replay a failing seed. Either the code has a rare fault, or the bound is too tight for the spread.",
    ),
    "always-fails": Reason(
        "refused",
        "The test fails on every run.",
        "Fix the test, or check --python and the pytest arguments.",
    ),
    "skipped": Reason(
        "refused",
        "The test is skipped or expected to fail here.",
        "Install what it needs, or pass the pytest options that turn it on after `--`.",
    ),
    "timed-out": Reason(
        "refused",
        "One run takes too large a share of the budget, or hangs.",
        "If it is merely slow, raise --budget to at least 100 times its length.",
    ),
    "easier-with-less": Reason(
        "refused",
        "A check does not get harder with less work, so a cut would pass and yet catch less.",
        "Keep the number, or assert against a fixed tolerance that says what accuracy you need.",
    ),
    "looser-tolerance": Reason(
        "refused",
        "The change loosens a tolerance.",
        "Keep the number, or make the tolerance a constant.",
    ),
    "assertion-lost": Reason(
        "refused",
        "An assertion that used to run no longer does.",
        "Keep enough work to reach it, or move it.",
    ),
    "branch-lost": Reason(
        "refused",
        "The change leaves a branch of the project's code untested.",
        "Cover that branch in a test of its own, or lower the threshold that guards it in this test.",
    ),
    "fault-missed": Reason(
        "refused",
        "The changed test misses a fault that the original always catches.",
        "Keep the number, or add an assertion that checks that code directly.",
    ),
    "no-headroom": Reason(
        "refused",
        "The change is on a cliff: a little less work, or a slightly different rate, fails.",
        "Keep more work, or lower --headroom if you accept the risk.",
    ),
    "not-reliable": Reason(
        "refused",
        "The changed test cannot be shown to fail less often than --max-flake.",
        "Keep more work, or raise --max-flake if you accept the risk.",
    ),
    "own-seed-fails": Reason(
        "refused",
        "The changed test fails as committed, on its own seed.",
        "Try another --seed, or keep the number.",
    ),
    "sibling": Reason(
        "refused",
        "The knob also reaches another test, for which the promise does not hold.",
        "Give this test a number of its own, or fix the other test first.",
    ),
    "shared-knob": Reason(
        "unchanged",
        "The test has the same knobs as one that got no change.",
        "See that test's reason, or give this one a number of its own.",
    ),
    "budget": Reason(
        "unconfirmed",
        "The budget cannot pay for the evidence.",
        "Repeat with a larger --budget, more --jobs or a higher --max-flake. Finished runs are kept.",
    ),
}
