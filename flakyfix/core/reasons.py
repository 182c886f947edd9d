"""Why a test gets no confirmed change. report/reasons.toml has their words."""

from enum import StrEnum


class Reason(StrEnum):
    """The values are released slugs, and keep their spelling."""

    # There is nothing to change.
    NO_KNOBS = "no-knobs"
    NO_EFFECT = "no-effect"
    FIXED_COST = "fixed-cost"
    ALREADY_FAST = "already-fast"
    ALREADY_RELIABLE = "already-reliable"
    NO_SAFE_SAVING = "no-safe-saving"
    NOT_WORTH_IT = "not-worth-it"
    SEED_DEPENDENT = "seed-dependent"
    FLAKY = "flaky"
    NO_CURE = "no-cure"
    SHARED_KNOB = "shared-knob"
    HARD_CASE = "hard-case"

    # The test cannot be tuned as it is.
    REPEATED_NUMBER = "repeated-number"
    ALWAYS_FAILS = "always-fails"
    SKIPPED = "skipped"
    TIMED_OUT = "timed-out"
    BAD_EDIT = "bad-edit"

    # A guard failed.
    EASIER_WITH_LESS = "easier-with-less"
    LOOSER_TOLERANCE = "looser-tolerance"
    ASSERTION_LOST = "assertion-lost"
    BRANCH_LOST = "branch-lost"
    NEW_WARNING = "new-warning"
    CASE_LOST = "case-lost"
    FAULT_MISSED = "fault-missed"
    NO_HEADROOM = "no-headroom"
    NOT_RELIABLE = "not-reliable"
    OWN_SEED_FAILS = "own-seed-fails"
    FILE_BROKEN = "file-broken"
    SIBLING = "sibling"

    # A guard has no evidence.
    BUDGET = "budget"
    RUNS_ALIKE = "runs-alike"
    UNREAD_ASSERTION = "unread-assertion"
    BRANCHES_UNSEEN = "branches-unseen"
    BUG_UNSEEN = "bug-unseen"
    TESTS_UNSEEN = "tests-unseen"
    NEEDS_ANSWER = "needs-answer"
    SIZE_UNCHECKED = "size-unchecked"
    NO_FAULT_CAUGHT = "no-fault-caught"
