"""The pieces of which every report on a terminal is laid out."""

from collections.abc import Iterator
from textwrap import wrap

from rich.text import Text

from whyoom.base.units import format_ranks, format_size
from whyoom.report.model import Finding, Where
from whyoom.report.shown import harmless, short

BAR_WIDTH = 24


class Page:
    def __init__(self, width: int) -> None:
        self._width = width

    def wrapped(self, text: str, label: str = "", style: str = "", room: int = 0) -> Iterator[Text]:
        width = max(self._width - len(label) - room, BAR_WIDTH)
        for number, line in enumerate(wrap(harmless(text), width, break_on_hyphens=False)):
            yield Text.assemble((" " * len(label) if number else label, "cyan"), (line, style))

    def labelled(self, label: str, *texts: str | None) -> Iterator[Text]:
        for number, text in enumerate(filter(None, texts)):
            yield from self.wrapped(text, f"  {'' if number else label:<12}  ")

    def place(self, where: Where) -> Iterator[Text]:
        label = f"  {harmless(short(where)):<12}  "
        yield Text.assemble((label if where.source else label.rstrip(), "cyan"), harmless(where.source or ""))

    def row(self, name: str, size: int, rest: str, style: str = "") -> Text:
        return Text.assemble(
            (f"{harmless(name):<30}{format_size(size):>10}", style), (harmless(rest), "cyan" if "█" in rest else "")
        )

    def bars(self, rows: list[tuple[str, int]]) -> Iterator[Text]:
        largest = max((size for _, size in rows), default=0) or 1
        for name, size in rows:
            bar = "█" * round(BAR_WIDTH * size / largest)
            yield self.row(f"  {name}", size, f"  {bar}".rstrip())

    def finding(self, finding: Finding, fix: str) -> Iterator[Text]:
        size = format_size(finding.bytes) if finding.bytes else ""
        first, *rest = self.wrapped(finding.summary, style="bold", room=len(size) + 2)
        yield first + Text(size.rjust(self._width - len(first)), "bold yellow") if size else first
        yield from rest
        if finding.where:
            yield from self.place(finding.where)
        yield from self.labelled("on", format_ranks(finding.ranks) if finding.ranks else None)
        yield from self.labelled("held by", finding.held_by)
        yield from self.labelled("evidence", *finding.evidence)
        for number, text in enumerate([option.text for option in finding.options] or [fix]):
            yield from self.labelled("or" if number else "fix", text)
        yield from self.labelled("cause", f"{finding.cause} ({finding.certainty})")
