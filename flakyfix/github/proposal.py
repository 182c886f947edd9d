"""The commit that `post --open-pr` pushes.

The patch is not trusted. It may change only numbers, and only in the files for which
the report has a confirmed change.
"""

import re
from collections import defaultdict

from flakyfix.core.errors import UserError
from flakyfix.core.results import Change, Report
from flakyfix.git import publish
from flakyfix.git.checkout import Checkout, GitFailed
from flakyfix.report import bot

# What the spellings of a knob are made of: 15_000, 1e-3, 5 * 10**4, 1 / 64.
_NUMBER = rb"(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?"
_OPERATOR = rb"[ \t]*(?:\*\*?|//?|<<|[-+])[ \t]*-?"
_ARITHMETIC = re.compile(rb"%s(?:%s%s)*" % (_NUMBER, _OPERATOR, _NUMBER))
# Git's message may quote the patch.
_ERROR_CHARACTERS = 500


def commit(checkout: Checkout, parent: str, tune: Report, patch: bytes) -> str:
    """Commit `patch` on `parent`. Raises `bad-artifact` if it edits more than knobs."""
    if checkout.commit(parent) is None:
        raise UserError(
            "wrong-checkout",
            f"The checkout lacks {parent}, which was tuned.",
            "Check out that commit.",
        )
    message = bot.commit_message(tune)
    try:
        made = publish.commit_patch(checkout.root, parent, patch, message)
    except GitFailed as error:
        cause = error.stderr[:_ERROR_CHARACTERS]
        raise UserError(
            "bad-artifact", f"The patch does not apply to {parent}: {cause}"
        ) from None

    reported = _changes_by_path(tune)
    for path, is_plain in publish.changed_files(checkout.root, parent, made).items():
        before = checkout.content(parent, path) or b""
        after = checkout.content(made, path) or b""
        is_expected = is_plain and path.endswith(".py") and path in reported
        if not is_expected or not _differ_in_knobs_only(before, after, reported[path]):
            raise UserError(
                "bad-artifact",
                f"The patch changes more than knobs in {path}, so it was not pushed.",
            )
    return made


def _changes_by_path(tune: Report) -> dict[str, set[Change]]:
    by_path = defaultdict(set)
    for test in tune.tests:
        for change in test.changes:
            by_path[change.path].add(change)
    return by_path


def _differ_in_knobs_only(before: bytes, after: bytes, changes: set[Change]) -> bool:
    # A narrowed change may add its keyword to a call.
    names = {change.name for change in changes if change.narrowed}
    keywords = sorted(name for name in names if name.isidentifier())
    return _without_knobs(before, keywords) == _without_knobs(after, keywords)


def _without_knobs(source: bytes, keywords: list[str]) -> bytes:
    """The source with 0 for every number, and without the arguments `keywords`."""
    source = _ARITHMETIC.sub(b"0", source)
    for keyword in keywords:
        # The digits in its name have become 0 in the source too.
        name = re.escape(_ARITHMETIC.sub(b"0", keyword.encode()))
        source = re.sub(rb" ?%s=(?:0|int\(0\)|float\(0\))" % name, b"", source)
        # An added argument brings a comma, before it or after it.
        source = source.replace(b",", b"")
    return source
