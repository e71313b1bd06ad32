"""Reads what a verb is pointed at: a recording, a snapshot, a profile or a text."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from whyoom.base.errors import WhyoomError, whereabouts
from whyoom.base.redaction import redacted
from whyoom.importers import profile, snapshot, text
from whyoom.importers.source import STDIN, opened
from whyoom.ledger.run import Run
from whyoom.record import nodes, reader
from whyoom.record.reader import Recording
from whyoom.report.build import text as of_a_text
from whyoom.report.build.log_folder import of_logs_in
from whyoom.report.build.ranks import merge
from whyoom.report.build.run import build, part_of
from whyoom.report.model import Report

_JOURNALS = tuple(f".{part}.jsonl" for part in ("head", "peak0", "peak1", "tail0", "tail1"))


class Unreadable(WhyoomError):
    """The last resort, for lines that are each sound and together make no sense. Tests count it as a fault."""


class Loaded(NamedTuple):
    report: Report
    run: Run | None  # a text has none, and a job of several nodes has many


def load(path: Path, drawn: bool = False) -> Loaded:
    """`drawn` adds what only a picture needs: a snapshot's whole course, and of several nodes the run that is shown."""
    report, run = _load(path, drawn)
    return Loaded(redacted(report), run)


def _load(path: Path, drawn: bool) -> Loaded:
    is_a_recording = (path != STDIN and os.path.isdir(path)) or path.name.endswith(_JOURNALS)
    if not is_a_recording:
        return _of_a_file(path, drawn)
    try:
        return _of_a_folder(path, drawn)
    except WhyoomError:
        raise
    except Exception as error:
        raise Unreadable(f"the recording in {path} is damaged, or whyoom has a fault: {whereabouts(error)}") from error


def _of_a_file(path: Path, drawn: bool) -> Loaded:
    if path == STDIN and sys.stdin and sys.stdin.isatty():
        print(f"Paste the text, then press {'Ctrl-Z and Enter' if os.name == 'nt' else 'Ctrl-D'}.", file=sys.stderr)
    with opened(path) as source:
        if snapshot.recognises(source.head):
            return _of_a_run(snapshot.read(source.stream, path, drawn), path)
        if profile.recognises(source.head):
            return _of_a_run(profile.read(source.stream, path), path)
        return Loaded(of_a_text.build(text.read(source)), None)


def _of_a_folder(path: Path, drawn: bool) -> Loaded:
    try:
        runs = reader.runs_in(path)
    except reader.NoRecording:
        return Loaded(of_logs_in(path), None)
    job = nodes.job_of(runs[-1], path) if os.path.isdir(path) else runs[-1:]
    loaded = _of_nodes(job, path, drawn) if len(job) > 1 else _of_a_run(reader.read(job[0]), job[0])
    if others := len(set(runs) - set(job)):
        which = " job" if len(job) > 1 else f", {job[0].name}"
        loaded.report.notes.append(
            f"{path} holds {others + len(job)} runs. This is the latest{which}; name another's folder to see it."
        )
    return loaded


def _of_nodes(runs: list[Path], path: Path, drawn: bool) -> Loaded:
    parts = [part_of(Run(reader.read(run)), path) for run in runs]
    report = merge(parts)
    # Each run was let go once its part was made, so the one whose pools come first is read again.
    shown = [[state.rank for state in part.ranks] for part in parts].index(report.pools[0].ranks) if drawn else None
    return Loaded(report, None if shown is None else Run(reader.read(runs[shown])))


def _of_a_run(recording: Recording, path: Path) -> Loaded:
    run = Run(recording)
    return Loaded(build(run, path), run)
