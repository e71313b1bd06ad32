"""Keeps the live view up to date, within a share of the time."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.text import Text

from whyoom.base.errors import WhyoomError
from whyoom.cli.output import even_if_closed
from whyoom.report.terminal import MOST_WIDTH, encodable, takes_colour, write
from whyoom.report.terminal.live import Frame, Log, Screen

INTERVAL, SHARE_OF_THE_TIME = 1.0, 0.1  # the job may want that core


@contextlib.contextmanager
def displayed(look: Callable[[], Frame], stream: TextIO | None) -> Iterator[Callable[[], Frame | None]]:
    """Gives a function to call as often as one likes. When a frame is due, it shows it and returns it."""
    due = 0.0
    with _screen(stream) if stream and stream.isatty() and os.environ.get("TERM") != "dumb" else _log(stream) as show:

        def refresh() -> Frame | None:
            nonlocal due
            if time.monotonic() < due:
                return None
            began, frame = time.process_time(), None
            with contextlib.suppress(WhyoomError, OSError):  # files come and go under a running job
                show(frame := look())
            due = time.monotonic() + max(INTERVAL, (time.process_time() - began) / SHARE_OF_THE_TIME)
            return frame

        yield refresh


@contextlib.contextmanager
def _screen(stream: TextIO) -> Iterator[Callable[[Frame], None]]:
    console = Console(file=stream, force_terminal=True, color_system="standard" if takes_colour(stream) else None)
    live = Live(console=console, screen=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)

    def show(frame: Frame) -> None:
        lines = Screen(min(MOST_WIDTH, console.width)).lines(frame, console.height)
        for line in lines:
            line.plain = encodable(line.plain, stream)
        live.update(Text("\n", no_wrap=True, overflow="crop").join(lines), refresh=True)

    try:
        live.start()
        yield show
    finally:
        with even_if_closed(stream):
            live.stop()


@contextlib.contextmanager
def _log(stream: TextIO | None) -> Iterator[Callable[[Frame], None]]:
    log = Log()

    def show(frame: Frame) -> None:
        if stream:
            with even_if_closed(stream):
                write("".join(f"{line}\n" for line in log.news(frame)), stream)

    yield show
