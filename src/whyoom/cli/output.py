"""Where reports and complaints go."""

import contextlib
import errno
import functools
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, NoReturn, TextIO, TypeVar

import typer

from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import redact_code, redacted
from whyoom.cli import report_files
from whyoom.report.markdown import to_markdown
from whyoom.report.model import Report, to_json
from whyoom.report.shown import harmless
from whyoom.report.terminal import run as terminal

if TYPE_CHECKING:
    from whyoom.ledger.run import Run

Model = TypeVar("Model")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

JsonOption = Annotated[
    Path | None, typer.Option("--json", metavar="FILE", help="Also write the report there, as JSON.")
]
MarkdownOption = Annotated[
    Path | None, typer.Option("--markdown", metavar="FILE", help="Also write the report there, as Markdown.")
]
HtmlOption = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", help="Also write the report there, as one web page.")
]
OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The recording's folder. [default: under .whyoom/]")
]


class Files(NamedTuple):
    """Where a report is to be written, besides the terminal."""

    json: Path | None = None
    markdown: Path | None = None
    html: Path | None = None

    def checked(self, *inputs: Path) -> "Files":
        report_files.check(self, inputs)
        return self


def complain(message: str) -> None:
    if sys.stderr:  # or `print` would take stdout, which is the job's
        with contextlib.suppress(OSError):
            print(f"whyoom: {harmless(redact_code(message))}", file=sys.stderr, flush=True)


def publish(
    report: Model,
    stream: TextIO | None,
    show: Callable[[Model, TextIO], None],
    *files: tuple[Path | None, Callable[[Model], bytes]],
) -> None:
    """The way out for every verb's report. One place that cannot be written does not cost the others."""
    report, failures = redacted(report), []
    try:
        if stream:
            with even_if_closed(stream):
                show(report, stream)
    except WhyoomError as error:
        failures.append(error)
    for file, render in files:
        try:
            if file:
                report_files.save(file, render(report))
        except WhyoomError as error:
            failures.append(error)
    if failures:
        raise failures[0]


def deliver(report: Report, stream: TextIO | None, files: Files, more: bool) -> None:
    show = functools.partial(terminal.show, more=more)
    publish(report, stream, show, (files.json, to_json), (files.markdown, to_markdown))


def deliver_page(file: Path | None, report: Report, run: "Run | None") -> None:
    def make() -> bytes:
        from whyoom.report.html import to_html

        return to_html(report, run)

    save_page(file, make)


def save_page(file: Path | None, make: Callable[[], bytes]) -> None:
    """Call it after the other reports, so that no fault here can cost them. `make` should do its own imports."""
    if file is None:
        return
    try:
        content = make()
    except Exception as error:
        reason = str(error) if isinstance(error, WhyoomError) else f"making the page failed ({error!r})"
        raise WhyoomError(f"cannot write {file}: {reason}") from None
    report_files.save(file, content)


@contextlib.contextmanager
def even_if_closed(stream: TextIO) -> Iterator[None]:
    """A reader that has left is no failure. A full disk is one, except under stderr, where it could not be told."""
    try:
        yield
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if error.errno in _NO_ROOM and stream is not sys.stderr:
            raise WhyoomError(f"cannot write the report: {error.strerror}") from None


def die_by(number: int) -> NoReturn:
    import resource  # absent on Windows, where only `explain` runs

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the job's core dump is the one that matters
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os.kill(os.getpid(), number)
    sys.exit(128 + number)  # a container's first process cannot signal itself
