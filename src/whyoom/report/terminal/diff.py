"""What `whyoom diff` found, on a terminal: the verdict, findings, each pool's change, and what differed."""

from collections.abc import Iterator
from typing import TextIO

from rich.text import Text

from whyoom.report.model.diff import Diff, FindingChange, SiteChange
from whyoom.report.rows import diff as rows
from whyoom.report.shown import harmless, short
from whyoom.report.terminal import display, parted
from whyoom.report.terminal.page import Page

_NAME_WIDTH, _SIZE_WIDTH = 20, 11
_STYLES = {"gone": "green", "appeared": "red", "stayed": "yellow"}


def show(diff: Diff, stream: TextIO) -> None:
    display(lambda width: _DiffPage(diff, width).lines(), stream)


class _DiffPage(Page):
    def __init__(self, diff: Diff, width: int) -> None:
        super().__init__(width)
        self._diff = diff

    def lines(self) -> Iterator[Text]:
        diff = self._diff
        caveats = (line for caveat in diff.caveats for line in self.wrapped(caveat, style="yellow"))
        gate = self.wrapped(diff.gate.summary, style="green" if diff.gate.passed else "bold red") if diff.gate else ()
        head = [*self.wrapped(diff.summary, style="bold"), *caveats]
        return parted(head, self._findings(), self._pools(), self._differences(), gate)

    def _findings(self) -> Iterator[Text]:
        findings = self._diff.findings
        for finding in findings[: rows.MOST_FINDINGS]:
            yield from self._finding(finding)
        if (hidden := len(findings) - rows.MOST_FINDINGS) > 0:
            yield Text(f"and {hidden} more, which --json lists", "dim")

    def _finding(self, finding: FindingChange) -> Iterator[Text]:
        yield Text.assemble(
            (f"{rows.fate(self._diff, finding):<16}", f"bold {_STYLES[finding.change]}"),
            (harmless(f"{finding.cause} on {finding.pool}"), "bold"),
            f", {rows.amount(finding)}" if rows.amount(finding) else "",
        )
        yield from self.labelled("", finding.summary)
        if finding.where and finding.change != "stayed":
            yield from self.place(finding.where)
        if finding.change == "appeared":
            yield from self.labelled("fix", finding.fix)

    def _pools(self) -> Iterator[Text]:
        tables = list(rows.tables(self._diff))
        width = max([_NAME_WIDTH, *(len(table.peak.name) for table in tables)])

        def line(row: rows.Row, indent: str = "", style: str = "") -> Text:
            sizes = "".join(size.rjust(_SIZE_WIDTH) for size in (row.before, row.after, row.change))
            return Text(harmless(f"{indent + row.name:<{width}}{sizes}  {row.remark}".rstrip()), style)

        if tables:
            yield line(rows.Row("", "before", "after", "change"), style="dim")
        for table in tables:
            yield line(table.peak, style="bold")
            yield from (line(row, "  ") for row in table.owners)
        for table in tables:
            if table.sites:
                yield from (Text(), Text(harmless(f"{table.peak.name}, by the line that allocated"), "bold"))
            yield from map(self._site, table.sites)

    def _site(self, site: SiteChange) -> Text:
        line = Text.assemble(
            f"  {rows.signed(site.after_bytes - site.before_bytes):>10}    ",
            (harmless(short(site.where)), "cyan"),
            harmless(f"  {rows.about(site)}"),
            (harmless(f": {site.where.source}") if site.where.source else "", "dim"),
        )
        line.truncate(self._width, overflow="ellipsis")
        return line

    def _differences(self) -> Iterator[Text]:
        differed = rows.differed(self._diff)
        if differed:
            yield Text("what differed", "bold")
        elif self._diff.before.command and self._diff.after.command:
            yield Text("No recorded package version, argument or memory setting differed.", "dim")
        for label, words in differed:
            yield from self.labelled(label, words)
