"""The page and its plots."""

import base64
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import pytest
import reports

from flakyfix.core.results import Assertion, Candidate, Report, Spread, TestResult
from flakyfix.report import charts, html

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


class Page(HTMLParser):
    """The tags, addresses and text of a report's page."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self.tags: list[str] = []
        self.addresses: list[str] = []
        self.text = ""
        self.feed(html.render(report))

    def handle_starttag(
        self, tag: str, attributes: list[tuple[str, str | None]]
    ) -> None:
        self.tags.append(tag)
        for name, value in attributes:
            if name in ("src", "href"):
                self.addresses.append(value or "")

    def handle_data(self, data: str) -> None:
        self.text += data


def labels(svg: bytes) -> list[str]:
    return [
        "".join(node.itertext())
        for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    ]


def test_the_page_holds_all_the_evidence_and_loads_nothing() -> None:
    page = Page(reports.tuned(reports.faster(siblings=2), reports.flaky()))
    for expected in (
        "3.9x faster",
        "+    loss = fit(steps=1000)",
        "caught 11 of 12 before",
        "test_sibling_1",
        "steps=1000 (chosen)",
        "--replay 6",
        "3.11.2",
        "flakyfix tune tests/test_fit.py::test_fit",
    ):
        assert expected in page.text
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    spread, tried, _ = (
        labels(base64.b64decode(each.split(",")[1]))
        for each in page.addresses
        if each[0] != "#"
    )
    assert {"before", "after"} <= set(spread)
    assert {"chosen", "failed", "bound"} <= set(tried)


def test_users_text_stays_text() -> None:
    hostile = " ".join(reports.HOSTILE) + r" $\broken{$ {{ 7 * 7 }}" + "\udcff"
    page = Page(reports.filled_with(hostile))
    assert "script" not in page.tags
    assert all(
        address.startswith(("#test-", "data:image/svg+xml"))
        for address in page.addresses
    )
    assert "<script>alert(1)</script>" in page.text
    assert "{{ 7 * 7 }}" in page.text
    assert "\\udcff" in page.text


def test_results_with_nothing_to_plot() -> None:
    empty = Assertion("t.py:1", "x", "upper", Spread([], [], 0.0))
    assert "No test to tune" in Page(Report()).text
    assert (
        "img"
        not in Page(Report(tests=[TestResult("t", "refused", assertions=[empty])])).tags
    )


def test_only_the_closest_assertions_are_plotted(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    monkeypatch.setattr(html, "ASSERTIONS_PLOTTED", 1)
    assertions = [
        Assertion("t.py:1", f"check{n}", "upper", Spread([n], [9], n / 9))
        for n in (1, 8, 2)
    ]
    page = Page(Report(tests=[TestResult("t", "measured", assertions=assertions)]))
    assert page.tags.count("img") == 1
    assert (
        page.text.index("check8")
        < page.text.index("2 assertions with more room")
        < page.text.index("check2")
    )


def test_a_removed_line_is_not_taken_for_a_file_header() -> None:
    diff = reports.DIFF.replace("-    loss = fit(steps=4000)", "--- steps=4000")
    page = html.render(Report(diff=diff * 2))
    assert page.count('<span class="file">tests/test_fit.py</span>') == 2
    assert page.count('<span class="removed">--- steps=4000</span>') == 2
    assert "diff --git" not in page


@pytest.mark.parametrize(
    ("values", "bounds", "label"),
    [
        ([0, 0], [0, 0], "value in each run"),
        ([1e-14, 1e-9, 1e-3], [0.1] * 3, "1e-14"),
        ([0, 1e-16, 3e-16], [1e-7] * 3, "0"),
        ([-1e308, 5e-324, 1e308], [1] * 3, "value in each run"),
        ([1, 2], [3, 1e-300], "value minus its bound"),
        ([1, 2], [3, 4], "value ÷ its bound"),
        ([-5, 2], [-3, 4], "value minus its bound"),
        (list(range(30_000)), [5] * 30_000, "value in each run"),
    ],
    ids=[
        "constant",
        "decades",
        "zeros",
        "extremes",
        "tiny-bound",
        "ratio",
        "difference",
        "many",
    ],
)
def test_awkward_spreads_are_drawn(
    values: list[float], bounds: list[float], label: str
) -> None:
    svg = charts.spread(Assertion("t.py:1", "x", "upper", Spread(values, bounds, 0.5)))
    assert any(each.startswith(label) for each in labels(svg)), labels(svg)
    assert len(svg) < 100_000


def test_candidates_without_margins_are_plotted_by_failures() -> None:
    tried = [Candidate({"n": 1}, 0.0, None, 0, 0), Candidate({"n": 2}, 0.0, None, 4, 1)]
    assert "runs failed, %" in labels(charts.candidates(tried))


def test_the_page_depends_on_the_report_alone() -> None:
    report = reports.tuned(replace(reports.faster(), candidates=[]))
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        styled = html.render(report)
    assert styled == html.render(report)


def test_a_function_is_listed_once_with_the_gain_of_all_its_cases() -> None:
    def case(name: str, seconds: float, after: float) -> TestResult:
        times = {"seconds": seconds, "seconds_after": after, "speedup": seconds / after}
        return replace(reports.faster(), id=f"test_it.py::test_a[{name}]", **times)

    held = TestResult("test_it.py::test_b[0]", "unchanged", "shared-knob", seconds=1)
    refused = replace(held, id="test_it.py::test_b[1]", verdict="refused", seconds=2)
    report = reports.tuned(case("idle", 1, 1), case("slow", 9, 1), held, refused)
    page = Page(report)
    assert page.text.count("5.0x faster") == 2 and "10 s -> 2 s" in page.text
    assert [each for each in page.addresses if "#" in each] == ["#test-1", "#test-3"]
