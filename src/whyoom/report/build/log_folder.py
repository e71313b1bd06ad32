"""The report of a folder of logs is that of the log which tells most."""

from pathlib import Path

from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import printable
from whyoom.base.units import counted
from whyoom.importers import text
from whyoom.importers.source import opened
from whyoom.importers.text.folder import logs_in
from whyoom.report.build.text import build
from whyoom.report.model import Report

_CERTAINTIES = ("possible", "likely", "measured")


def of_logs_in(folder: Path) -> Report:
    logs = logs_in(folder)
    reports = {path: report for path in logs if (report := _report(path))}
    if not reports:
        raise WhyoomError(f"{folder} holds no recording, and no log that was recognised; name the file itself")
    path = max(reports, key=lambda each: _how_telling(reports[each]))  # of equals, the latest
    report, name = reports[path], printable(str(path))
    if report.reading:
        report.reading.file = name
    shortages = sum(1 for each in reports.values() if each.outcome.ran_out_of)
    note = f"This is {name}."
    if len(logs) > 1:
        note += f" The folder holds {counted(len(logs), 'log')}, and a lack of memory was recognised in {shortages:,}."
        note += " Name another to see it."
    report.notes.insert(0, note)
    return report


def _report(path: Path) -> Report | None:
    try:
        with opened(path) as source:
            return build(text.read(source))
    except WhyoomError:  # many of a job's logs are empty
        return None


def _how_telling(report: Report) -> tuple[bool, bool, int]:
    """One rank says why it failed, and the others only that it has gone or that they were killed."""
    outcome = report.outcome
    return outcome.ran_out_of is not None, outcome.status != "unknown", _CERTAINTIES.index(outcome.certainty)
