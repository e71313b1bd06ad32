"""The report on a block, from the recording that it has left."""

import linecache
import os
from pathlib import Path
from typing import Any

import msgspec

from whyoom.ledger.run import Run
from whyoom.record import reader
from whyoom.record.events import Cells, End, Event, Exit, Source
from whyoom.record.terms import cell_name
from whyoom.redaction import printable, redact_code, redacted
from whyoom.report.build import build, places
from whyoom.report.model import Report
from whyoom.supervisor.recorder import new_journal
from whyoom.supervisor.sources import LONGEST_LINE, read_lines


def end_of(time: float, error: BaseException | None) -> End:
    """As if the block were a program."""
    if isinstance(error, KeyboardInterrupt):
        return End(time, stopped_by="interrupt")
    succeeded = error is None or (isinstance(error, SystemExit) and not error.code)
    return End(time, exit_code=0 if succeeded else 1)


def conclude(run: Path, recording: Path, end: End) -> Report:
    """Adds the end and the quoted lines to the recording, so that it explains itself later."""
    journal = new_journal(str(run))

    def write(event: Event) -> None:
        journal.write(msgspec.json.encode(event).decode(), "head")

    write(end)
    recorded = reader.read(run)
    recorded.supervisor.by_type[End] = [end]  # also where the disk is full
    recorded.cut_off_by = journal.error.strerror if journal.error else None
    report = build(Run(recorded), printable(str(recording)))
    for source in _quote(report, recorded):
        write(source)
    return redacted(report)


def so_far(run: Path, end: End, exit: dict[str, Any]) -> Report:
    """On a recording that goes on, as if it ended with the block. It is left as it is."""
    recorded = reader.read(run)
    recorded.launch.block = True
    recorded.supervisor.by_type[End] = [end]
    for events in [each for each in recorded.images if each.pid == os.getpid()][-1:]:
        events.by_type[Exit] = [msgspec.convert(exit, Exit)]
    report = build(Run(recorded), printable(str(run.parent)))
    report.notes.insert(0, "This block is inside another recording, so the report is on all of that so far.")
    _quote(report, recorded)
    return redacted(report)


def _quote(report: Report, recorded: reader.Recording) -> list[Source]:
    wanted = {(where.file, where.line) for where in places(report)}
    cells = {
        cell_name(number): file
        for events in recorded.images
        for each in events.all(Cells)
        for file, number in each.numbers.items()
    }
    sources = read_lines(wanted, recorded.launch)
    for file, line in wanted:
        if file in cells and (text := linecache.getline(cells[file], line).strip()):
            sources.append(Source(file, line, redact_code(text[: LONGEST_LINE * 4])[:LONGEST_LINE]))
    texts = {(source.file, source.line): source.text for source in sources}
    for where in places(report):
        where.source = texts.get((where.file, where.line))
    return sources
