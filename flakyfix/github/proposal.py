"""The commit that `post --open-pr` pushes. The untrusted patch may change only numbers in the reported files."""

import re

from flakyfix.core.errors import UserError
from flakyfix.core.results import Change, Report
from flakyfix.git import publish
from flakyfix.git.checkout import Checkout, GitFailed
from flakyfix.report import wording

# What the spellings of a knob are made of: 15_000, 1e-3, 5 * 10**4, 1 / 64.
_NUMBER = rb"(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?"
_NUMERIC = re.compile(
    rb"%s(?:[ \t]*(?:\*\*?|//?|<<|[-+])[ \t]*-?%s)*" % (_NUMBER, _NUMBER)
)


def title(tune: Report) -> str:
    return f"Tune {wording.count(sum(bool(test.changes) for test in tune.tests), 'stochastic test')}"


def commit(checkout: Checkout, parent: str, tune: Report, patch: bytes) -> str:
    if checkout.commit(parent) is None:
        raise UserError(
            "wrong-checkout",
            f"The checkout lacks {parent}, which was tuned.",
            "Check out that commit.",
        )
    # No users' text in the message: GitHub acts on mentions and on words such as "fixes" there.
    message = "\n".join(
        [
            title(tune),
            "",
            "flakyfix confirmed the new values on fresh seeds.",
            *wording.totals(tune),
        ]
    )
    try:
        made = publish.commit_patch(checkout.root, parent, patch, message)
    except GitFailed as error:
        raise UserError(
            "bad-artifact",
            f"The patch does not apply to {parent}: {error.stderr[:500]}",
        ) from None
    changes = [change for test in tune.tests for change in test.changes]
    for path, plain in publish.changed_files(checkout.root, parent, made).items():
        own = [change for change in changes if change.path == path]
        before, after = (
            checkout.content(version, path) or b"" for version in (parent, made)
        )
        if not (
            plain
            and own
            and path.endswith(".py")
            and _skeleton(before, own) == _skeleton(after, own)
        ):
            raise UserError(
                "bad-artifact",
                f"The patch changes more than knobs in {path}, so it was not pushed.",
            )
    return made


def _skeleton(source: bytes, changes: list[Change]) -> bytes:
    """The source with every number blanked, and without the keywords that a narrowed change may add to a call."""
    source = _NUMERIC.sub(b"0", source)
    for name in {
        change.name
        for change in changes
        if change.narrowed and change.name.isidentifier()
    }:
        keyword = re.escape(_NUMERIC.sub(b"0", name.encode()))
        source = re.sub(
            rb" ?%s=(?:0|int\(0\)|float\(0\))" % keyword, b"", source
        ).replace(b",", b"")
    return source
