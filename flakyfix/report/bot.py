"""What the bot says in a comment, a step summary, a pull request and its commit."""

import hashlib
from dataclasses import dataclass, replace

from flakyfix.core.ids import function_of
from flakyfix.core.results import Report, TestResult
from flakyfix.report import markdown, totals, wording

MARKER = "<!-- flakyfix -->"
PATCH_FILE = "flakyfix.patch"
SUMMARY_BYTES = 1024 * 1024  # GitHub's limit for a step summary

# Kept free for the sentences that this module adds around the reports.
_OWN_BYTES = 2000
# The suggested change needs room for its diff, and the verdicts on edits do not.
_VERIFY_SHARE = 1 / 3
# Both are long enough never to collide within one repository.
_COMMIT_DIGITS = 12
_DIGEST_DIGITS = 16

_VERIFY_TITLE = "flakyfix: the knobs that this pull request edits"
_APPLY_HINT = (
    f"To take this change, run `git apply {PATCH_FILE}` from the repository root."
    " The run's artifact has the file."
)


@dataclass(frozen=True)
class Results:
    """What one run of the bot found."""

    commit: str
    merged: bool = False  # measured on the merge of `commit` into its base branch
    tune: Report | None = None
    verify: Report | None = None
    failed: tuple[str, ...] = ()  # the commands that came to no verdict


def has_news(results: Results) -> bool:
    """Whether there is anything to start a comment for."""
    if results.verify and results.verify.tests:
        return True
    return results.tune is not None and any(map(_is_news, results.tune.tests))


def comment(results: Results, run_url: str | None) -> str:
    """Leaves out the tests that are fine as they are.

    The marker comes first, where no quoted text can be.
    """
    closing = _source(results, run_url)
    if results.tune:
        news = [test for test in results.tune.tests if _is_news(test)]
        left_out = len(results.tune.tests) - len(news)
        results = replace(results, tune=replace(results.tune, tests=news))
        if left_out:
            closing = (
                f"No change is suggested for {wording.count(left_out, 'other test')};"
                f" the run's summary says why. {closing}"
            )
    return f"{MARKER}\n{_sections(results, markdown.COMMENT_BYTES)}\n{closing}\n"


def summary(results: Results) -> str:
    """The step summary, which has every result."""
    return f"{_sections(results, SUMMARY_BYTES)}\n{_source(results, None)}\n"


def title(tune: Report) -> str:
    """The title of the bot's own pull request."""
    changed = [test for test in tune.tests if test.changes]
    functions = {function_of(test.id) for test in changed}
    tests = wording.count(len(functions), "stochastic test")
    if all(test.verdict == "faster" for test in changed):
        return f"Speed up {tests}"
    return f"Tune {tests}"


def commit_message(tune: Report) -> str:
    """It has no users' text: GitHub acts on mentions and on "fixes" in a commit."""
    lines = [title(tune), "", "flakyfix confirmed the new values on fresh seeds."]
    return "\n".join(lines + totals.sentences(tune))


def description(results: Results, tune: Report, run_url: str | None) -> str:
    """The body of the bot's own pull request, which holds confirmed changes only.

    Its first line identifies the new values.
    """
    changed = [test for test in tune.tests if test.changes]
    body = markdown.description(tune, markdown.COMMENT_BYTES - _OWN_BYTES)
    marker = f"<!-- flakyfix {_digest(changed)} -->"
    return f"{marker}\n{body}\n{_source(results, run_url)}\n"


def _digest(tests: list[TestResult]) -> str:
    """Of the values and not their lines, so that it outlasts other edits."""
    values = {
        ascii((change.path, change.name, change.old, change.new))
        for test in tests
        for change in test.changes
    }
    digest = hashlib.sha256("".join(sorted(values)).encode())
    return digest.hexdigest()[:_DIGEST_DIGITS]


def _is_news(test: TestResult) -> bool:
    # A test that always fails is for the project's own CI to report.
    is_flaky = 0 < test.failures < test.runs
    return bool(test.changes or test.draft) or is_flaky or test.checks_little


def _sections(results: Results, limit: int) -> str:
    tune = results.tune or Report()
    verify = results.verify or Report()
    room = limit - _OWN_BYTES
    sections = []
    if verify.tests:
        share = int(room * _VERIFY_SHARE) if tune.tests else room
        # Its diff is the author's own, which the pull request already shows.
        shown = replace(verify, diff="", draft_diff="")
        sections.append(markdown.render(shown, title=_VERIFY_TITLE, limit=share))
        room -= len(sections[0].encode())
    if tune.tests:
        sections.append(_suggestion(tune, room))
    for command in sorted(set(results.failed)):
        sections.append(
            f"**`flakyfix {command}` could not finish.** The run's log says why.\n"
        )
    return "\n".join(sections) or "## flakyfix\n\nNothing to report.\n"


def _suggestion(tune: Report, limit: int) -> str:
    hint = ""
    if tune.diff:
        heading = "flakyfix: a suggested change"
        hint = _APPLY_HINT
    elif any(test.draft for test in tune.tests):
        heading = "flakyfix: a draft, not confirmed"
    else:
        heading = "flakyfix: no change to suggest"
    return markdown.render(tune, title=heading, limit=limit, apply_hint=hint)


def _source(results: Results, run_url: str | None) -> str:
    sentence = f"Measured at commit {results.commit[:_COMMIT_DIGITS]}"
    if results.merged:
        sentence += ", merged into its base branch"
    if run_url:
        return f"{sentence}. The plots are in the artifact of [this run]({run_url})."
    return f"{sentence}."
