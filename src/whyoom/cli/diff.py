"""`whyoom diff`."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from whyoom.base.errors import WhyoomError
from whyoom.base.units import format_size, parse_size
from whyoom.cli.output import Files, HtmlOption, JsonOption, MarkdownOption, publish, save_page
from whyoom.experiments.diff import compare
from whyoom.experiments.diff.gate import Allowance
from whyoom.experiments.diff.side import side_of
from whyoom.importers.source import STDIN
from whyoom.report.build.inputs import load
from whyoom.report.markdown.diff import to_markdown
from whyoom.report.model import to_json
from whyoom.report.terminal.diff import show

GATE_FAILED = 3
_POOL = re.compile(r"host|shm|[a-z]+:[0-9]+")
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)"


def diff(
    before: Annotated[
        Path, typer.Argument(metavar="BEFORE", readable=False, help="A recording, a snapshot or a profile.")
    ],
    after: Annotated[Path, typer.Argument(metavar="AFTER", readable=False, help="Another, of any of those kinds.")],
    fail_over: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[POOL=]RISE",
            help="Exit 3 if a peak rose by more than RISE, such as 10% or 500MiB, or if AFTER broke off. Repeatable.",
        ),
    ] = None,
    json: JsonOption = None,
    markdown: MarkdownOption = None,
    html: HtmlOption = None,
) -> int:
    """Say what changed between two runs, and why."""
    allowances = [_allowance(text) for text in fail_over or ()]
    if before == after == STDIN:
        raise WhyoomError("only one of BEFORE and AFTER can be stdin")
    Files(json, markdown, html).checked(before, after)
    old, new = side_of(before, *load(before)), side_of(after, *load(after))
    found = compare(old, new, allowances)
    publish(found, sys.stdout, show, (json, to_json), (markdown, to_markdown))

    def page() -> bytes:
        from whyoom.report.html.changes import diff_to_html

        return diff_to_html(found, old.run, new.run)

    save_page(html, page)
    return GATE_FAILED if found.gate and not found.gate.passed else 0


def _allowance(text: str) -> Allowance:
    pool, equals, rise = (part.strip() for part in text.rpartition("="))
    if equals and not _POOL.fullmatch(pool):
        raise WhyoomError(f"--fail-over knows no pool {pool!r}; the pools are host, shm, cuda:0, cuda:1 and so on")
    if percent := re.fullmatch(rf"({_NUMBER})\s*%", rise):
        return Allowance(pool or None, f"{percent[1]}%", share=float(percent[1]) / 100)
    try:
        size = None if re.fullmatch(_NUMBER, rise) else parse_size(rise)  # a bare 10 was hardly meant as bytes
    except WhyoomError:
        size = None
    if size is None:
        raise WhyoomError(f"--fail-over takes a percentage or a size with its unit, as in 10% or 500MiB, not {rise!r}")
    return Allowance(pool or None, format_size(size), size=size)
