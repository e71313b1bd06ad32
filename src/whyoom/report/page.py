"""The pieces of which every report on a terminal is laid out."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Iterator
from textwrap import wrap

from rich.text import Text

from whyoom.record.terms import at_line
from whyoom.report.model import Finding, Pool, Ranks, Report, Where
from whyoom.units import format_ranks, format_size

BAR_WIDTH = 24
_ENDS = {
    "finished": "finished",
    "stopped": "stopped",
    "out_of_memory": "ran out of memory",
    "failed": "failed",
    "echo": "lost the others",
    "killed": "ended by a signal",
    "unknown": "no end recorded",
}


def harmless(text: str) -> str:
    """Names come from the job, and must not reach the terminal as control codes."""
    return "".join("?" if unicodedata.category(letter) in ("Cc", "Cf", "Cs", "Zl", "Zp") else letter for letter in text)


def short(where: Where) -> str:
    name = re.split(r"[/\\]", where.file)[-1]  # it may be another system's
    with contextlib.suppress(FileNotFoundError):  # the working folder has gone
        if where.file.startswith(os.getcwd() + os.sep):
            name = os.path.relpath(where.file)
    return at_line(name, where.line)


def shown_pools(report: Report) -> list[Pool]:
    """Of a job of many nodes, those of the run that tells most. They come first, and each run's begin with its host."""
    hosts = [number for number, pool in enumerate(report.pools) if pool.name == "host"]
    return report.pools[: hosts[1]] if len(hosts) > 1 else report.pools


def describe_ranks(group: Ranks) -> str:
    peaks = {"GPU": group.gpu_peak_bytes, "host": group.host_peak_bytes}
    end = f"failed with {group.error}" if group.status == "failed" and group.error else _ENDS[group.status]
    return ", ".join([*(f"{name} {format_size(size)}" for name, size in peaks.items() if size), end, *group.causes])


class Page:
    def __init__(self, width: int) -> None:
        self._width = width

    def wrapped(self, text: str, label: str = "", style: str = "", room: int = 0) -> Iterator[Text]:
        width = max(self._width - len(label) - room, BAR_WIDTH)
        for number, line in enumerate(wrap(harmless(text), width, break_on_hyphens=False)):
            yield Text.assemble((" " * len(label) if number else label, "cyan"), (line, style))

    def labelled(self, label: str, *texts: str | None) -> Iterator[Text]:
        for number, text in enumerate(filter(None, texts)):
            yield from self.wrapped(text, f"  {label * (not number):<12}  ")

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
            yield self.row(f"  {name}", size, f"  {bar}" * bool(bar))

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
