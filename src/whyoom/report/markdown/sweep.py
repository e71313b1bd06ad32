"""What `whyoom sweep` found, as Markdown."""

import shlex
from collections.abc import Iterator

from whyoom.report import markdown
from whyoom.report.model.sweep import Sweep
from whyoom.report.rows import sweep_remarks
from whyoom.report.rows.sweep import table


def to_markdown(sweep: Sweep) -> bytes:
    return markdown.document(_blocks(sweep))


def _blocks(sweep: Sweep) -> Iterator[str]:
    text = markdown.text
    yield f"### {text(sweep.summary)}"
    yield markdown.code(shlex.join(sweep.command))
    yield from (f"**{text(answer)}**" for answer in sweep_remarks.answers(sweep))
    header, rows = table(sweep)
    yield markdown.table([*map(text, header)], ([*map(text, row)] for row in rows), range(len(header) - 1))
    yield "\n".join(
        f"- {text(words)}"
        for words in (*sweep_remarks.reasons(sweep.curves), *(f"Cost: {fit}" for fit in sweep_remarks.fits(sweep)))
    )
    yield from map(markdown.finding, sweep.findings)
    if cell := sweep_remarks.first_crash(sweep):
        last = markdown.code(cell.last_output[-1]) if cell.last_output else ""
        yield f"{text(sweep_remarks.at(cell.values, cell.report.outcome.summary))} {last}".rstrip()
    yield from map(text, sweep.notes)
