"""The commit that `post --open-pr` pushes.

The patch is not trusted. It may change only numbers, and only in the files for which
the report has a confirmed change.
"""

from flakyfix.core.errors import UserError
from flakyfix.core.results import Report
from flakyfix.edits.numbers_only import differ_in_numbers_only
from flakyfix.git import publish
from flakyfix.git.checkout import Checkout, GitFailed
from flakyfix.report import bot
from flakyfix.scan import is_test_data

# Git's message may quote the patch.
_ERROR_CHARACTERS = 500


def commit(checkout: Checkout, tune: Report, patch: bytes, parent: str) -> str:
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

    reported = {change.path for test in tune.tests for change in test.changes}
    for path, is_plain in publish.changed_files(checkout.root, parent, made).items():
        before = checkout.content(parent, path) or b""
        after = checkout.content(made, path) or b""
        is_editable = path.endswith(".py") or is_test_data(path)
        is_expected = is_plain and is_editable and path in reported
        if not is_expected or not differ_in_numbers_only(before, after, path):
            raise UserError(
                "bad-artifact",
                f"The patch changes more than knobs in {path}, so it was not pushed.",
            )
    return made
