"""Checks that users' text stayed text, made by reading our output as its consumer."""

import re
import unicodedata

from markdown_it import MarkdownIt

_OUR_HTML = re.compile(
    r"<details><summary>[A-Za-z ]+</summary>|</details>|<!-- flakyfix( [0-9a-f]+)? -->"
)
_OUR_BLOCKS = {"", "h2", "h3", "p", "ul", "li", "code"}
_OUR_BLOCKS |= {"table", "thead", "tbody", "tr", "th", "td"}
_OUR_SPANS = {"", "code", "strong", "a"}
# Outside code, GitHub makes a mention, reference, link, emoji or formula of these.
_LIVE = re.compile(r"[@#$<`|\\]|://|www\.|:\w+:")
_CONTROL_OR_SURROGATE = ("Cc", "Cs")


def assert_inert_log(log: str) -> None:
    """Neither a terminal nor a CI runner would obey any of `log`."""
    for line in log.splitlines():
        assert not line.lstrip().startswith("::"), line
        assert "##[" not in line, line
    for character in set(log) - {"\n", "\t"}:
        assert unicodedata.category(character) not in _CONTROL_OR_SURROGATE


def assert_inert_markdown(markdown: str, links: int = 0) -> None:
    """All the markup is our own, and it has exactly `links` links."""
    assert_inert_log(markdown)
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    blocks = parser.parse(markdown)
    assert {block.tag for block in blocks} <= _OUR_BLOCKS

    html = [block.content.strip() for block in blocks if block.type == "html_block"]
    assert all(_OUR_HTML.fullmatch(each) for each in html), html
    opened = markdown.count("\n<details><summary>")
    assert opened == html.count("</details>"), "a fence swallowed our own markup"

    spans = [span for block in blocks for span in block.children or []]
    assert {span.tag for span in spans} <= _OUR_SPANS
    assert sum(span.type == "link_open" for span in spans) == links
    for span in spans:
        assert span.type != "html_inline", span.content
        if span.type == "text":
            assert not _LIVE.search(span.content), span.content
