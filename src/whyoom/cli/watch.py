"""`whyoom watch`."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import printable
from whyoom.base.units import parse_duration
from whyoom.cli.display import displayed
from whyoom.cli.output import Files, HtmlOption, JsonOption, MarkdownOption, OutOption, complain, deliver, deliver_page
from whyoom.ledger.course import courses
from whyoom.observe.supervisor import follow
from whyoom.observe.supervisor.watch import Watcher
from whyoom.record import reader
from whyoom.report.build.inputs import Loaded, load
from whyoom.report.build.quoting import quote
from whyoom.report.terminal.live import Frame

PAUSE = 0.1
GONE_AFTER = 3.0  # seconds of silence; in another container, a live supervisor's pid looks dead
_LEAVING = "Ctrl-C gives the report and leaves the job running"


def watch(
    target: Annotated[
        str, typer.Argument(metavar="PID|RECORDING", help="The job's first process, or a recording in progress.")
    ],
    out: OutOption = None,
    json: JsonOption = None,
    markdown: MarkdownOption = None,
    html: HtmlOption = None,
    duration: Annotated[str | None, typer.Option("--for", metavar="DURATION", help="Leave after that long.")] = None,
) -> None:
    """Follow a running job live, and report at its end or on Ctrl-C."""
    seconds = None if duration is None else parse_duration(duration)
    files = Files(json, markdown, html).checked()
    pid = int(target) if target.isascii() and target.isdecimal() and len(target) < 10 else None
    if pid is None and out:
        raise WhyoomError("--out is for watching a process; a recording has its folder already")
    folder = Path(target) if pid is None else None if out else follow.recording_of(pid)
    if folder:
        _follow(folder, target, seconds)
        loaded = _quoted(folder, drawn=html is not None)
    else:
        watcher = Watcher(pid or 0, out)
        complain(f"watching {pid}; {_LEAVING}")
        with displayed(lambda: _frame(watcher.folders.run, time.monotonic()), sys.stdout) as refresh:
            watcher.watch(seconds, refresh)
        loaded = load(watcher.folders.run)
        loaded.report.recording = printable(str(watcher.folders.recording))
    deliver(loaded.report, sys.stdout, files, more=True)
    deliver_page(html, loaded.report, loaded.run)


def _follow(folder: Path, name: str, seconds: float | None) -> None:
    if not os.path.isdir(folder):
        raise WhyoomError(f"{folder} is neither a process's number nor a recording's folder")
    run = reader.runs_in(folder)[-1]
    launch, began, silence = reader.read(run, stream="head").launch, time.monotonic(), follow.Silence(folder)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the screen is given back
    with contextlib.suppress(KeyboardInterrupt):
        complain(f"watching {name}; {_LEAVING}")
        with displayed(lambda: _frame(folder, began, silence.seconds()), sys.stdout) as refresh:
            while time.monotonic() < began + (seconds or float("inf")):
                frame = refresh()
                if frame and (_has_ended(frame) or (frame.silence > GONE_AFTER and follow.is_over(run, launch))):
                    return
                time.sleep(PAUSE)


def _has_ended(frame: Frame) -> bool:
    report = frame.report
    return report.outcome.seconds is not None and all(group.status != "unknown" for group in report.ranks)


def _frame(folder: Path, began: float, silence: float = 0.0) -> Frame:
    report, run = _quoted(folder)
    if run is None:
        return Frame(report, {}, time.monotonic() - began, silence)
    return Frame(report, courses(run), run.last_time - run.launch.time, silence)


def _quoted(folder: Path, drawn: bool = False) -> Loaded:
    """A run records its source lines only at its end."""
    report, run = loaded = load(folder, drawn)
    if run:
        quote(report, run, keep=False)
    return loaded
