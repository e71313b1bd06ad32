"""The report on a block, from the recording that it has left."""

import os
from pathlib import Path
from typing import Any

import msgspec

from whyoom.base.redaction import redacted
from whyoom.ledger.run import Run
from whyoom.record import reader
from whyoom.record.events import End, Exit
from whyoom.record.writer import Writer
from whyoom.report.build.quoting import quote
from whyoom.report.build.run import build, build_and_quote
from whyoom.report.model import Report


def end_of(time: float, error: BaseException | None) -> End:
    """As if the block were a program."""
    if isinstance(error, KeyboardInterrupt):
        return End(time, stopped_by="interrupt")
    succeeded = error is None or (isinstance(error, SystemExit) and not error.code)
    return End(time, exit_code=0 if succeeded else 1)


def conclude(run: Path, recording: Path, end: End) -> Report:
    """Adds the end and the quoted lines to the recording, so that it explains itself later."""
    writer = Writer(run)
    writer.write(end, "head")
    recorded = reader.read(run)
    recorded.supervisor.by_type[End] = [end]  # also where the disk is full
    recorded.cut_off_by = writer.journal.error.strerror if writer.journal.error else None
    return redacted(build_and_quote(Run(recorded), recording))


def so_far(run: Path, end: End, exit: dict[str, Any]) -> Report:
    """On a recording that goes on, as if it ended with the block. It is left as it is."""
    recorded = reader.read(run)
    recorded.launch.block = True
    recorded.supervisor.by_type[End] = [end]
    for events in [each for each in recorded.images if each.pid == os.getpid()][-1:]:
        events.by_type[Exit] = [msgspec.convert(exit, Exit)]
    until_now = Run(recorded)
    report = build(until_now, run.parent)
    quote(report, until_now, keep=False)
    report.notes.insert(0, "This block is inside another recording, so the report is on all of that so far.")
    return redacted(report)
