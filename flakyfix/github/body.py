"""What the bot says, in a comment, a step summary or a pull request."""

import hashlib
from dataclasses import replace

from flakyfix.core.results import Report, TestResult
from flakyfix.github.artifact import PATCH, Artifact
from flakyfix.report import markdown, wording

MARKER = "<!-- flakyfix -->"
SUMMARY_BYTES = 1024 * 1024
_OWN_BYTES = 2000  # for the sentences that this module adds
_VERIFY_TITLE = "flakyfix: the knobs that this pull request edits"


def has_news(artifact: Artifact) -> bool:
    verified = artifact.verify and artifact.verify.tests
    return bool(verified or (artifact.tune and any(map(_is_news, artifact.tune.tests))))


def comment(artifact: Artifact, run_url: str | None) -> str:
    """Leaves out tests that are fine as they are. The marker comes first, where no quoted text can be."""
    tune, others = artifact.tune, ""
    if tune:
        news = list(filter(_is_news, tune.tests))
        if rest := len(tune.tests) - len(news):
            others = f"No change is suggested for {wording.count(rest, 'other test')}; the run's summary says why. "
        tune = replace(tune, tests=news)
    sections = _sections(replace(artifact, tune=tune), markdown.COMMENT_BYTES)
    return f"{MARKER}\n{sections}\n{others}{_source(artifact, run_url)}\n"


def summary(artifact: Artifact) -> str:
    return f"{_sections(artifact, SUMMARY_BYTES)}\n{_source(artifact, None)}\n"


def description(artifact: Artifact, tune: Report, run_url: str | None) -> str:
    """Its first line names the values, and not their lines, so that it outlasts other edits to the files."""
    changed = replace(tune, tests=[test for test in tune.tests if test.changes])
    evidence = markdown.render(changed, limit=markdown.COMMENT_BYTES - _OWN_BYTES)
    values = sorted(
        {
            ascii((c.path, c.name, c.old, c.new))
            for test in tune.tests
            for c in test.changes
        }
    )
    digest = hashlib.sha256("".join(values).encode()).hexdigest()[:16]
    return f"<!-- flakyfix {digest} -->\n{evidence}\n{_source(artifact, run_url)}\n"


def _is_news(test: TestResult) -> bool:
    """A change or flakiness. A test that always fails is for the project's own CI to report."""
    return bool(test.changes) or 0 < test.failures < test.runs


def _sections(artifact: Artifact, limit: int) -> str:
    verify, tune = (
        report if report and report.tests else None
        for report in (artifact.verify, artifact.tune)
    )
    room = limit - _OWN_BYTES
    sections = []
    if verify:
        # Its diff is the author's own, which the pull request already shows.
        shown = replace(verify, diff="")
        sections.append(
            markdown.render(
                shown, title=_VERIFY_TITLE, limit=room // 3 if tune else room
            )
        )
        room -= len(sections[0].encode())
    if tune:
        hint = f"To take this change, run `git apply {PATCH}` from the repository root. The run's artifact has the file."
        title = (
            "flakyfix: a suggested change"
            if tune.diff
            else "flakyfix: no change to suggest"
        )
        sections.append(
            markdown.render(
                tune, title=title, limit=room, apply_hint=hint if tune.diff else ""
            )
        )
    if not sections and not artifact.manifest.failed:
        sections.append("## flakyfix\n\nNothing to report.\n")
    for command in sorted(set(artifact.manifest.failed)):
        sections.append(
            f"**`flakyfix {command}` could not finish.** The run's log says why.\n"
        )
    return "\n".join(sections)


def _source(artifact: Artifact, run_url: str | None) -> str:
    merged = ", merged into its base branch" if artifact.manifest.merged else ""
    link = (
        f" The plots are in the artifact of [this run]({run_url})." if run_url else ""
    )
    return f"Measured at commit {artifact.manifest.head[:12]}{merged}.{link}"
