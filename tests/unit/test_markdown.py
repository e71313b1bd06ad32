"""Markdown, as a real parser reads it."""

import html
import re

import pytest
from markdown_it import MarkdownIt
from messages import torch

from whyoom.report import markdown

render = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render
HOSTILE = [
    "<img src=x>",
    "[a](b) ![c](d)",
    "*a* _b_ ~~c~~",
    "a|b \\| c\\",
    "# a",
    "1. a",
    "- a",
    "`a",
    "&amp; @all #12",
]


@pytest.mark.parametrize("words", HOSTILE)
def test_text_stays_text_in_a_paragraph_and_a_cell(words):
    for source in (markdown.text(words), markdown.table(["x"], [[markdown.text(words)]])):
        (inner,) = re.findall(r"<(?:p|td)>(.*)</(?:p|td)>", render(source))

        assert "<" not in inner
        assert html.unescape(inner).replace("\u2060", "") == words
        assert not re.search(r"@\w|#\d", html.unescape(inner))


@pytest.mark.parametrize("words", ["a|b", "`a` `` b", "<b>"])
def test_code_stays_whole_in_a_cell(words):
    page = render(markdown.table(["x", "y"], [[markdown.code(words), "z"]]))

    assert f"<td><code>{html.escape(words)}</code></td>\n<td>z</td>" in page


def test_a_report_has_its_verdict_findings_and_ledger(bench):
    result = bench.explain("--markdown", "report.md", "-", stdin=torch(request="40.00 GiB"))
    page = render((bench.folder / "report.md").read_text())

    assert f"<h3>{result.outcome['summary']}</h3>" in page
    assert f"<strong>{result.finding['summary']}</strong>" in page
    assert '<td style="text-align:right">15.0 GiB</td>' in page
