"""Adds the few source lines that a report quotes to the recording, so that it explains itself anywhere."""

import linecache
import os
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from whyoom.base.redaction import redact_code
from whyoom.ledger.lines import chief_places
from whyoom.ledger.run import Run
from whyoom.record.events import Cells, Source
from whyoom.record.terms import cell_name
from whyoom.record.writer import Writer
from whyoom.report.model import Report, Where

LONGEST_LINE = 160


def places(report: Report) -> list[Where]:
    """Every line of code that a report points to."""
    steered = report.prediction.steered if report.prediction else []
    failed = report.prediction.failed_operators if report.prediction else []
    items = (*report.findings, *report.holders, report.outcome.failure, *report.outcome.survived, *steered, *failed)
    temporaries = [each for program in report.programs for each in program.largest]
    return [item.where for item in (*items, *report.programs, *temporaries) if item and item.where]


def quote(report: Report, run: Run, edits: Mapping[Path, bytes] | None = None, keep: bool = True) -> None:
    """As the job saw them: a trial may have had `edits` in place of its files. Without `keep`, nothing is written."""
    writer = Writer(run.folder)
    for file, line in {(where.file, where.line) for where in places(report)} | chief_places(run):
        if (file, line) not in run.sources and (text := _read(run, edits or {}, file, line).strip()):
            run.sources[file, line] = redact_code(text[: LONGEST_LINE * 4])[:LONGEST_LINE]
            if keep:
                writer.write(Source(file, line, run.sources[file, line]), "head")
    for where in places(report):
        where.source = run.sources.get((where.file, where.line))


def _read(run: Run, edits: Mapping[Path, bytes], file: str, line: int) -> str:
    """A file that was edited during the run is left out: its lines are no longer the job's."""
    for cells in (each for process in run.processes for each in process.events.all(Cells)):
        if found := [name for name, number in cells.numbers.items() if cell_name(number) == file]:
            return linecache.getline(found[-1], line)
    path = os.path.join(run.launch.folder, file)
    if edited := edits.get(Path(os.path.realpath(path))):
        return b"".join(edited.splitlines()[line - 1 : line]).decode(errors="replace")
    linecache.checkcache(path)
    is_unchanged = (
        os.path.isfile(path) and os.path.getmtime(path) <= datetime.fromisoformat(run.launch.date).timestamp()
    )
    return linecache.getline(path, line) if is_unchanged else ""
