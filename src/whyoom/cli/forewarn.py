"""One warning while the job runs, when a pool is on its way to being full."""

import shlex
import time
from pathlib import Path

from whyoom.cli.output import complain
from whyoom.diagnose.evidence.leaks import forecast, is_imminent
from whyoom.ledger.run import Run
from whyoom.ledger.trend import trends
from whyoom.record import reader
from whyoom.record.events import CardSample, Device, Framework, Pass, Reserved, Sample
from whyoom.report.wording import phrase

FIRST_SECONDS, LATER, MOST_SECONDS = 3.0, 0.25, 300.0  # each check comes that much further into the run
SHARE_OF_THE_TIME = 0.005


class Forewarner:
    """Called after every sample. It reads the recording's counters, and none of its layouts or looks."""

    def __init__(self, recording: Path, run: Path) -> None:
        self._recording, self._run = recording, run
        self._began = time.monotonic()
        self._due = self._began + FIRST_SECONDS

    def __call__(self) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        try:
            warning = self._warning()
        except Exception:  # the report will say what is wrong with the recording, and sampling must go on
            warning = None
        pause = max(min(MOST_SECONDS, (now - self._began) * LATER), (time.monotonic() - now) / SHARE_OF_THE_TIME)
        self._due = float("inf") if warning else now + pause
        if warning:
            explain = f"whyoom explain {shlex.quote(str(self._recording))}"
            complain(f"{warning}. Save your work if it is not meant to level off; `{explain}` says what grows.")

    def _warning(self) -> str | None:
        run = Run(reader.read(self._run, only=(Sample, Pass, Device, Reserved, CardSample, Framework)))
        soonest = sorted(filter(is_imminent, trends(run).values()), key=lambda trend: trend.seconds_left)
        return phrase("forecast", forecast=forecast(run, soonest[0])) if soonest else None
