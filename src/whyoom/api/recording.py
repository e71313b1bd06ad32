"""`whyoom.record`."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any

from whyoom.api import guest, phases
from whyoom.api.outside import Outside
from whyoom.base.errors import WhyoomError

if TYPE_CHECKING:
    from whyoom.observe.probe.probe import Probe
    from whyoom.report.model import Report


class record:
    """Records the memory of a `with` block, and at its end prints the report, unless `show` is false.

    `out` is the recording's folder; by default a new one under `.whyoom/`. The block's own exceptions pass through
    unchanged. If whyoom cannot record, it says why on stderr, and the block runs all the same.
    """

    def __init__(self, out: str | os.PathLike[str] | None = None, *, show: bool = True) -> None:
        self._out, self._show = None if out is None else Path(out), show
        self._report: Report | None = None
        self._trouble = "the block has not ended"
        self._run: Path | None = None
        self._recording = Path()
        self._outside: Outside | None = None  # there is none inside another recording
        self._probe: Probe | None = None
        self._pid = self._depth = 0

    @property
    def report(self) -> Report:
        """Once the block has ended. Raises `WhyoomError` before that, or if it could not be recorded."""
        if self._report is None:
            raise WhyoomError(f"there is no report: {self._trouble}")
        return self._report

    def __enter__(self) -> record:
        if not self._depth:
            self._report, self._run, self._trouble, self._pid = None, None, "the block has not ended", os.getpid()
            try:
                with guest.lock:
                    self._begin()
            except BaseException as fault:
                self._run = None
                self._undo()
                if not isinstance(fault, Exception):
                    raise
                self._complain("this block is not recorded", fault)
        self._depth += 1
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._depth -= 1
        if self._depth or self._run is None or self._pid != os.getpid():  # a fork leaves it to its parent
            return
        try:
            self._report = self._end(self._run, error)
            if self._show:
                _print(self._report)
        except Exception as fault:
            self._complain("the report failed", fault)

    def _begin(self) -> None:
        if (probe := guest.running()) and probe.folder:
            self._probe, self._run = probe, Path(probe.folder)
            return
        if sys.platform != "linux":
            raise WhyoomError("recording needs Linux")
        if "_whyoom" in sys.modules:
            raise WhyoomError("the `whyoom run` around it records the job, and cannot share its probe")
        self._outside = Outside(self._out)
        self._recording, self._run = self._outside.folders()
        try:
            self._probe = guest.module("visit").arrive(str(self._run))
        except (WhyoomError, RuntimeError) as reason:
            _say(f"this block is seen only from outside: {reason}")
        phases.announce()

    def _end(self, run: Path, error: BaseException | None) -> Report:
        is_inner = self._outside is None
        exit: dict[str, Any] = {}
        try:
            if self._probe and is_inner:
                exit = guest.module("visit").look_back(self._probe, error)
            elif self._probe:
                guest.module("visit").finish(self._probe, error)
        finally:
            self._undo()
        now = time.monotonic()  # later than the end that the watcher wrote, which this one replaces
        from whyoom.api import reporting  # only now, so that loading it is no part of the block's memory

        end = reporting.end_of(now, error)
        return reporting.so_far(run, end, exit) if is_inner else reporting.conclude(run, self._recording, end)

    def _undo(self) -> None:
        outside, self._outside, self._probe = self._outside, None, None
        if outside is None:
            return
        try:
            outside.stop()  # first, since its last survey reads the tap's table
        finally:
            with guest.lock, contextlib.suppress(WhyoomError):
                guest.module("visit").leave()

    def _complain(self, what: str, fault: Exception) -> None:
        self._trouble = str(fault) if isinstance(fault, WhyoomError) else repr(fault)
        _say(f"{what}: {self._trouble}")


def _say(message: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        print(f"whyoom: {message}", file=sys.stderr, flush=True)


def _print(report: Report) -> None:
    """On stderr, as `whyoom run` does; but a notebook would paint that as an error."""
    from whyoom.report.terminal import run as terminal

    ipython = sys.modules.get("IPython")
    terminal.show(report, sys.stdout if ipython and ipython.get_ipython() else sys.stderr, more=True)
