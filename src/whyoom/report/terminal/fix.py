"""What `whyoom fix` found, on a terminal: the verdict, the cures, before and after, and what to do."""

import json
import os
from collections.abc import Iterator
from textwrap import wrap
from typing import TextIO

from rich.console import Console

from whyoom.base.units import format_size
from whyoom.observe.remedies import spelled
from whyoom.report.model import Finding, Pool, Report
from whyoom.report.model.fix import Fix
from whyoom.report.shown import harmless
from whyoom.report.terminal import MOST_WIDTH, takes_colour, write

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_ENDINGS = {"finished": "finished", "stopped": "stopped", "out_of_memory": "ran out"}

Row = tuple[str, str]  # a line, and its style


def show(fix: Fix, patch: str, stream: TextIO) -> None:
    fancy = takes_colour(stream)
    styles = Console(force_terminal=True, color_system="standard")
    sections = (_verdict(fix), _attempts(fix), _table(fix), _patch(fix, patch), _remedies(fix), _left(fix), _notes(fix))
    # Styled line by line, since a console would turn the diff's tabs into spaces.
    pages = (
        "".join(f"{styles.get_style(style).render(line) if fancy and style else line}\n" for line, style in section)
        for section in sections
    )
    write("\n".join(filter(None, pages)), stream)


def _wrapped(text: str, label: str = "", style: str = "") -> Iterator[Row]:
    lines = wrap(harmless(text), MOST_WIDTH - len(label), break_on_hyphens=False, break_long_words=False)
    for number, line in enumerate(lines):
        yield (" " * len(label) if number else label) + line, style


def _verdict(fix: Fix) -> Iterator[Row]:
    yield from _wrapped(fix.summary, style="bold")
    if fix.results:
        yield from _wrapped(fix.results.summary, style="" if fix.results.status == "same" else "yellow")
    for line in fix.last_output:
        yield f"  | {harmless(line)}", "dim"


def _attempts(fix: Fix) -> Iterator[Row]:
    for attempt in fix.attempts:
        about = attempt.cause + (f" (`{attempt.holder}`)" if attempt.holder else "")
        label, style = ("  kept     ", "") if attempt.kept else ("  dropped  ", "dim")
        yield from _wrapped(f"{about}: {attempt.change}", label, style)
        yield from _wrapped(attempt.summary, " " * len(label), style)


def _table(fix: Fix) -> Iterator[Row]:
    def row(name: str, before: str, after: str, change: str = "") -> Row:
        return f"{harmless(name):<18}{before:>12}{after:>12}{change:>12}".rstrip(), ""

    reports = (fix.before, fix.after)
    if not any(attempt.kept for attempt in fix.attempts):
        for pool in fix.before.pools if not fix.last_output else ():
            yield row(f"{pool.name} peak", _size(pool.peak_bytes), "")
        return
    yield row("", "before", "after")[0], "bold"
    for name in dict.fromkeys(pool.name for report in reports for pool in report.pools):
        pools = [_pool(report, name) for report in reports]
        peaks = [pool.peak_bytes if pool else 0 for pool in pools]
        allocated = [pool.peak_allocated_bytes if pool else None for pool in pools]
        for label, (old, new) in ((f"{name} peak", peaks), ("  allocated", allocated)):
            if old or new:
                yield row(label, _size(old), _size(new), _change(old, new))
    times = fix.seconds_per_step
    if times.before or times.after:
        yield row("time per step", _time(times.before), _time(times.after), _change(times.before, times.after))
    first, second = (report.outcome for report in reports)
    yield row("time in all", _time(first.seconds), _time(second.seconds))
    if first.steps or second.steps:
        yield row("steps", f"{first.steps or 0:,}", f"{second.steps or 0:,}")
    yield row("ending", _ENDINGS.get(first.status, first.status), _ENDINGS.get(second.status, second.status))


def _pool(report: Report, name: str) -> Pool | None:
    return next((pool for pool in report.pools if pool.name == name), None)


def _size(size: int | None) -> str:
    return "unknown" if size is None else format_size(size)


def _time(seconds: float | None) -> str:
    return "unknown" if seconds is None else f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def _change(old: float | None, new: float | None) -> str:
    return f"{round(100 * (new / old - 1)):+}%" if old and new is not None else ""


def _patch(fix: Fix, patch: str) -> Iterator[Row]:
    if not fix.patch:
        return
    for line in patch.split("\n")[:-1]:
        text = line.removesuffix("\r")  # tabs and line ends stay, so that what is shown still applies
        yield "\t".join(map(harmless, text.split("\t"))) + line[len(text) :], _DIFF_STYLES.get(line[:1], "")
    yield "", ""
    if fix.applied:
        yield harmless(f"The patch has been applied. It is also in {fix.patch}"), "bold"
        return
    yield from _wrapped(f"The patch was not applied: {fix.refusal}." if fix.refusal else "", style="bold red")
    if fix.is_proved:
        yield "Your files are unchanged. To apply the patch:", "bold"
    else:
        yield "Your files are unchanged. The patch is not proved, so read it first. To apply it:", "bold"
    yield f"  {fix.apply_with}", ""


def _remedies(fix: Fix) -> Iterator[Row]:
    if not fix.run_with:
        return
    yield from (("Run the job with:", "bold"), (f"  {fix.run_with}", ""))
    if fix.run_without:
        yield from (("or, without whyoom:", ""), (f"  {fix.run_without}", ""))
    yield "To have every `whyoom run` do so, put this in pyproject.toml:", ""
    yield "  [tool.whyoom]", ""
    yield f"  remedies = {json.dumps([spelled(remedy.name, remedy.parameters) for remedy in fix.after.remedies])}", ""


def _left(fix: Fix) -> Iterator[Row]:
    findings = fix.after.findings if fix.after.outcome.status != "failed" else []
    if findings:
        yield "Left for you to change", "bold"
    for finding in findings:
        yield from _finding(finding)


def _finding(finding: Finding) -> Iterator[Row]:
    size = f", {format_size(finding.bytes)}" if finding.bytes else ""
    yield from _wrapped(f"{finding.summary} ({finding.cause}{size})", "  ")
    if where := finding.where:
        yield harmless(f"    {os.path.basename(where.file)}:{where.line}  {where.source or ''}".rstrip()), "cyan"
    yield from _wrapped(finding.fix, "    fix  ")


def _notes(fix: Fix) -> Iterator[Row]:
    for note in fix.notes:
        yield from _wrapped(note, style="dim")
