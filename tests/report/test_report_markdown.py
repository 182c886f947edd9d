"""The Markdown for a pull request, read as GitHub's parser would."""

from dataclasses import replace

import pytest
import reports
from hypothesis import given, settings
from inertness import assert_inert_markdown
from markdown_it import MarkdownIt

from flakyfix.report import escaping, markdown


def fences(text: str) -> list[str]:
    return [
        block.content for block in MarkdownIt().parse(text) if block.type == "fence"
    ]


def test_the_description_holds_the_evidence_and_the_exact_diff() -> None:
    text = markdown.render(reports.tuned(reports.flaky(), reports.faster()))
    assert "`steps` 4000 → 1000" in text
    assert "0 of 321 runs; the rate is at most 0.94%" in text
    assert "or run `flakyfix measure`." in text
    assert text.index("test_fit`") < text.index("test_noisy`")
    assert reports.DIFF in fences(text)
    assert_inert_markdown(text)


@pytest.mark.parametrize("hostile", reports.HOSTILE)
def test_users_text_stays_text(hostile: str) -> None:
    assert_inert_markdown(markdown.render(reports.filled_with(hostile)))
    assert_inert_markdown(markdown.description(reports.filled_with(hostile)))


@settings(max_examples=40)
@given(reports.markup)
def test_any_text_stays_text(anything: str) -> None:
    assert_inert_markdown(markdown.render(reports.filled_with(anything)))


@pytest.mark.parametrize("name", ["a|b", "`a`", "t[``-`]", "<script>", "@name", "a\\"])
def test_an_id_reads_the_same_after_rendering(name: str) -> None:
    (span,) = MarkdownIt().parseInline(escaping.code(name))[0].children or []
    assert (span.type, span.content) == ("code_inline", name)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("It's 3.9x (12%) better, isn't it?", "It's 3.9x (12%) better, isn't it?"),
        ("Raise --max-flake.", "Raise `--max-flake`."),
        ("Run `flakyfix measure`, @you", "Run `flakyfix measure`, `@you`"),
        ("It fails:\nassert a < b\nError", "It fails: `assert a < b Error`"),
    ],
)
def test_prose_stays_readable(text: str, shown: str) -> None:
    assert escaping.prose(text) == shown


def test_a_diff_with_a_fence_in_it_stays_exact() -> None:
    diff = reports.DIFF + " ```\n"
    assert diff in fences(markdown.render(replace(reports.tuned(), diff=diff)))


@pytest.mark.parametrize(
    "diff", [reports.DIFF.replace("\n", "\r\n"), reports.DIFF + " # caf\ufffd\n"]
)
def test_a_diff_that_cannot_be_shown_exactly_says_so(diff: str) -> None:
    assert "Apply the patch file, not a copy" in markdown.render(
        replace(reports.tuned(), diff=diff)
    )


@pytest.mark.parametrize("render", [markdown.render, markdown.description])
def test_many_tests_fill_one_screen_before_the_fold(render) -> None:
    tests = [reports.faster(f"tests/test_漢字.py::test_{n}") for n in range(400)]
    text = render(reports.tuned(*tests))
    assert 60_000 < len(text.encode()) <= 65_536
    assert len(text.partition("<details>")[0].splitlines()) < 40
    assert "| 385 more tests |" in text
    assert f"{400 - text.count('3.9x faster')} more did not fit" in text
    assert reports.DIFF in fences(text)
    assert_inert_markdown(text)


def test_a_pull_request_has_the_confirmed_changes_and_their_bounds_only() -> None:
    report = reports.with_draft(reports.tuned(reports.flaky(), reports.faster()))
    text = markdown.description(replace(report, any_failure_bound=0.56))
    shown, _, folded = text.partition("<details>")
    assert "| 1.60 | 0.41 | 0 of 321 runs failed (rate at most 0.94%)" in shown
    assert "caught 11 of 12" in folded and "caught" not in shown
    for absent in ("test_noisy", "test_slow", "steps=400)", "56%"):
        assert absent not in text


def test_a_huge_diff_is_left_out_whole() -> None:
    text = markdown.render(replace(reports.tuned(), diff=reports.DIFF * 1000))
    assert "too large to show" in text
    assert "diff --git" not in text
    assert "3.9x faster" in text


@pytest.mark.parametrize(
    "huge",
    ["x" * 200_000, "@ " * 100_000, "\x00\n" * 50_000],
    ids=["word", "words", "controls"],
)
def test_huge_strings_stay_within_the_limit(huge: str) -> None:
    assert len(markdown.render(reports.filled_with(huge)).encode()) <= 65_536
