"""What the summary, the Markdown, the page and the patch's header must all say."""

import html as html_entities
import re
from collections.abc import Callable
from dataclasses import replace

import pytest
import reports

from flakyfix.core.results import (
    Assertion,
    Confirmation,
    Guard,
    Report,
    Spread,
    TestResult,
)
from flakyfix.report import bot, html, margins, markdown, patch, stored, text

Render = Callable[[Report], str]


def page_text(report: Report) -> str:
    body = html.render(report).partition("<main>")
    lead = body[0].partition("<body>")[2]
    return html_entities.unescape(re.sub(r"<[^>]*>", "", lead + body[2]))


def markdown_text(report: Report) -> str:
    return markdown.render(report).replace("`", "").replace("**", "")


def verbose_text(report: Report) -> str:
    return text.render(report, verbose=True)


WHOLE_REPORTS = [verbose_text, markdown_text, page_text]
every_format = pytest.mark.parametrize("render", [*WHOLE_REPORTS, patch.header])


def bare(test_id: str = reports.TEST) -> TestResult:
    """A confirmed cut with nothing to plot, since plots are slow."""
    return replace(reports.faster(test_id), assertions=[], candidates=[])


def flat(rendered: str) -> str:
    return " ".join(rendered.split())


@every_format
def test_no_evidence_is_neither_a_pass_nor_a_failure(render: Render) -> None:
    guards = [
        Guard("licence", 3, reports.TEST, True, "the error grows"),
        Guard("faults", 3, reports.TEST, False, "caught 0 of 4", "no-evidence"),
    ]
    shown = render(reports.tuned(replace(bare(), guards=guards, checks_little=True)))
    first_line = next(line for line in shown.split("\n") if "3.9x faster" in line)
    assert "checks little (it was not seen to catch any fault)" in first_line
    row = r"no evidence:? part 3 \(as strong as before\), faults: caught 0 of 4"
    assert re.search(row, flat(shown).lower())
    assert not re.search(r"(passed|✓|✗) faults|\bfails:? part", flat(shown).lower())
    assert ("sensitivity" in shown) == (render is not patch.header)
    assert "licence" not in shown


@every_format
def test_seeds_that_stayed_the_same_are_named(render: Render) -> None:
    test = replace(bare(), unvaried=["a key made under jit"], random=False)
    shown = render(reports.tuned(test))
    assert "could not be varied: a key made under jit" in shown
    assert "shows no randomness" not in shown


@pytest.mark.parametrize("render", [*WHOLE_REPORTS, patch.draft_header])
def test_a_draft_says_what_it_lacks(render: Render) -> None:
    shown = flat(render(reports.with_draft(Report())))
    for expected in (
        "draft, 9.1x faster, not confirmed",
        "0 of 41 runs on new seeds; the rate is at most 7.1%",
        "sensitivity, confirmation",
        "flakyfix tune tests/test_fit.py::test_slow --budget 20m",
    ):
        assert expected in shown
    assert "No patch was written" not in shown


@pytest.mark.parametrize("render", WHOLE_REPORTS)
def test_a_drafts_diff_is_shown_apart_from_the_confirmed_one(render: Render) -> None:
    shown = render(reports.with_draft(reports.tuned(bare())))
    between = shown[shown.index("fit(steps=1000)") : shown.index("fit(steps=400)")]
    assert "not confirmed" in between


def test_each_header_holds_only_its_own_changes() -> None:
    report = reports.with_draft(reports.tuned())
    assert "draft" not in patch.header(report).lower()
    first_line, _, rest = patch.draft_header(report).partition("\n")
    assert "NOT CONFIRMED" in first_line
    assert "3.9x" not in rest
    assert "Saves" not in rest


@every_format
def test_quick_says_what_was_and_was_not_shown(render: Render) -> None:
    ids = [f"{reports.TEST}[{number}]" for number in range(3)]
    pooled = [Confirmation(each, 60, 0, 0.095, 3, own_runs=20) for each in ids]
    test = replace(bare(ids[0]), confirmations=pooled)
    shown = flat(render(replace(reports.tuned(test), quick=True, max_flake=0.1)))
    for expected in (
        "0 of 60 runs of the function's 3 cases (20 of this one)",
        "their average rate is at most 9.5%",
        "2 other tests: 0 of 60 runs failed",
        "over the cases of a test function, and is no bound for each",
    ):
        assert expected in shown


def test_quick_speaks_of_averages_only_where_cases_share_a_bound() -> None:
    tests = [reports.flaky(), bare(reports.TEST)]
    report = Report(tests=tests, quick=True, max_flake=0.1)
    assert "averaged" not in text.render(report)


@pytest.mark.parametrize(
    ("spread", "sentence"),
    [
        (Spread([], [], 0.0, nans=3), "NaN in 3 runs"),
        (
            Spread([0.01], [0.1], 0.1, nans=2, infinities=1),
            "NaN in 2 runs, infinite in 1 run, otherwise 0.01, must stay under 0.1;"
            " the worst finite run used 10% of the allowance",
        ),
        (
            Spread([0.01, 1e30], [0.1, 0.1], 1e30),
            "NaN or infinite in 1 run, otherwise 0.01, must stay under 0.1",
        ),
    ],
    ids=["only-nan", "mixed", "first-release"],
)
def test_a_nan_is_shown_as_nan(spread: Spread, sentence: str) -> None:
    assertion = Assertion("t.py:1", "loss < 0.1", "upper", spread)
    assert margins.sentences(assertion) == [sentence]
    report = Report(tests=[TestResult("t", "measured", assertions=[assertion])])
    for render in WHOLE_REPORTS:
        assert sentence in render(report)


@every_format
def test_a_stored_lone_surrogate_is_shown_as_an_escape(render: Render) -> None:
    test = replace(bare(), message="cannot read caf\udce9.csv")
    report = replace(reports.tuned(test), environment={"\udce9": "\udce9"})
    assert stored.load(report.to_json()) == report
    assert b"caf\\udce9.csv" in render(report).encode()


def test_thousands_of_cases_make_a_short_summary_with_changes_first() -> None:
    def unchanged(test_id: str) -> TestResult:
        return TestResult(test_id, "unchanged", "no-knobs", "No number.", "Add one.")

    tests = [unchanged(f"t[1].py::test_table[{n}]") for n in range(2000)]
    tests += [unchanged(f"t[1].py::test_{n}") for n in range(500)]
    tests += [bare(f"t[1].py::test_cut[{n}]") for n in range(499)]
    tests.append(replace(reports.flaky(), id="t[1].py::test_table[odd]"))
    report = reports.tuned(*tests)
    summary = bot.summary(bot.Results("a" * 40, tune=report)).replace("`", "")
    for shown in (verbose_text(report), summary):
        assert len(shown.splitlines()) < 120
        titles = re.findall(r"^t\[1\]\.py::(.*)", shown, re.MULTILINE)
        assert titles[-3:] == [
            "test_cut (499 cases): 3.9x faster",
            "test_table[odd]: unchanged (no-cure)",
            "test_table and 500 other functions (2,500 cases): unchanged (no-knobs)",
        ]
    page = html.render(report)
    assert page.count('<section id="test-') == 3
    assert "test_table[1999]" in page


def test_the_worst_case_stands_for_its_group() -> None:
    flaky = reports.flaky()
    cases = [replace(flaky, id=f"t.py::test[{n}]", failures=n) for n in (1, 9, 3, 2)]
    shown = verbose_text(Report(tests=cases))
    assert "15 of 400 runs failed; the figures here are those of t.py::test[9]" in shown


def test_a_patch_has_one_entry_for_a_function_whose_cases_use_different_edits() -> None:
    first, second = (reports.faster(f"{reports.TEST}[{n}]") for n in range(2))
    second = replace(second, changes=[replace(second.changes[0], name="rows")])
    header = patch.header(Report(tests=[first, second]))
    assert header.count("x faster") == 1 and "steps " in header and "rows " in header
