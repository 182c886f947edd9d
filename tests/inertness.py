"""Checks that users' text stayed text, made by reading our output as its consumer would."""

import re
import unicodedata

from markdown_it import MarkdownIt

_OUR_HTML = re.compile(
    r"<details><summary>[A-Za-z ]+</summary>|</details>|<!-- flakyfix( [0-9a-f]+)? -->"
)
# What GitHub turns into a mention, a reference, a link, an emoji or mathematics, outside code.
_LIVE = re.compile(r"[@#$<`|\\]|://|www\.|:\w+:")


def assert_inert_log(log):
    assert not [
        line
        for line in log.splitlines()
        if line.lstrip().startswith("::") or "##[" in line
    ]
    assert not [
        each
        for each in log
        if unicodedata.category(each) in ("Cc", "Cs") and each not in "\n\t"
    ]


def assert_inert_markdown(markdown, links=0):
    assert_inert_log(markdown)
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    html = [block.content.strip() for block in blocks if block.type == "html_block"]
    assert all(_OUR_HTML.fullmatch(each) for each in html), html
    assert markdown.count("\n<details><summary>") == html.count("</details>"), (
        "a fence swallowed our own markup"
    )
    assert {block.tag for block in blocks} <= {"", "h2", "h3", "p", "ul", "li", "code"}
    spans = [span for block in blocks for span in block.children or []]
    assert {span.tag for span in spans} <= {"", "code", "strong", "a"}
    assert not [span for span in spans if span.type == "html_inline"]
    assert sum(span.type == "link_open" for span in spans) == links
    assert not [
        span.content
        for span in spans
        if span.type == "text" and _LIVE.search(span.content)
    ]
