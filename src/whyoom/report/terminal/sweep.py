"""What `whyoom sweep` found, on a terminal: the shape, the table, and then the reasons."""

import shlex
from collections.abc import Iterator
from typing import TextIO

from rich.text import Text

from whyoom.report.model.sweep import Sweep, label, ran
from whyoom.report.rows import sweep_remarks
from whyoom.report.rows.sweep import table
from whyoom.report.shown import harmless
from whyoom.report.terminal import display, parted
from whyoom.report.terminal.page import Page

# For one screen. Markdown and JSON have them all.
MOST_REASONS, MOST_FITS, MOST_FINDINGS, LAST_LINES = 4, 4, 3, 3


def show(sweep: Sweep, stream: TextIO) -> None:
    display(lambda width: _SweepPage(sweep, width).lines(), stream)


class _SweepPage(Page):
    def __init__(self, sweep: Sweep, width: int) -> None:
        super().__init__(width)
        self._sweep = sweep

    def lines(self) -> Iterator[Text]:
        return parted(self._verdict(), self._table(), self._reasons(), self._findings(), self._crash(), self._notes())

    def _verdict(self) -> Iterator[Text]:
        for answer in sweep_remarks.answers(self._sweep):
            yield from self.wrapped(answer, style="bold")
        yield from self.wrapped(self._sweep.summary, style="" if self._sweep.largest else "bold")

    def _table(self) -> Iterator[Text]:
        header, rows = table(self._sweep)
        lines = [[harmless(entry) for entry in row] for row in (header, *rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        answers = {each.cell for each in self._sweep.largest}
        styles = [
            "green" if (index in answers if answers else cell.lowest) else "" if ran(cell) else "red"
            for index, cell in enumerate(self._sweep.cells)
        ]
        for (*figures, remark), style in zip(lines, ["bold", *styles], strict=True):
            aligned = (figure.rjust(width) for figure, width in zip(figures, widths, strict=False))
            yield Text(f"  {'   '.join([*aligned, remark])}".rstrip(), style)

    def _reasons(self) -> Iterator[Text]:
        """The rows along one name mostly tell the same story, so one of each shape stands for all."""
        told = {(curve.name, curve.shape): curve for curve in reversed(self._sweep.curves) if curve.explanation}
        reasons, fits = sweep_remarks.reasons([*told.values()][::-1])[:MOST_REASONS], sweep_remarks.fits(self._sweep)
        yield from self.labelled("why", *reasons, _more(len(sweep_remarks.reasons(self._sweep.curves)) - len(reasons)))
        yield from self.labelled("cost", *fits[:MOST_FITS], _more(len(fits) - MOST_FITS))

    def _findings(self) -> Iterator[Text]:
        """The first waste is told in full. That a cell met the host's limit is in the table already."""
        findings = [finding for finding in self._sweep.findings if finding.cause != "host-limit"][:MOST_FINDINGS]
        if findings and findings[0].kind == "waste":
            first = findings.pop(0)
            yield from self.finding(first, first.fix)
            if findings:
                yield Text()
        for finding in findings:
            yield from self.labelled(finding.kind, f"{finding.summary} ({finding.cause}, {finding.evidence[0]})")

    def _crash(self) -> Iterator[Text]:
        if cell := sweep_remarks.first_crash(self._sweep):
            yield from self.wrapped(f"{label(cell.values)}: {cell.report.outcome.summary}")
            yield from (Text(f"  | {harmless(line)}", "dim") for line in cell.last_output[-LAST_LINES:])

    def _notes(self) -> Iterator[Text]:
        for note in self._sweep.notes:
            yield from self.wrapped(note, style="dim")
        cell = max(self._sweep.cells, key=lambda cell: (not ran(cell), cell.peak_bytes or 0))
        explain = f"whyoom explain {shlex.quote(cell.report.recording or '')}"
        yield Text(harmless(f"More on {label(cell.values)}: {explain}"), "dim")


def _more(count: int) -> str:
    return f"and {count:,} more, in --markdown and --json" if count > 0 else ""
