"""Follows the passes, and keeps a file for the supervisor for as long as there is nothing more to see."""

from __future__ import annotations

import os
import sys
import time

from ....record.terms import REPEATS_SUFFIX
from .. import guest
from ..guards.weights import FOLDER
from ..steps.progress import Listener
from .conditions import Survey
from .counters import Counters
from .loops import is_nothing_ahead
from .rhythm import Rhythm
from .sources import Sources
from .stack import frames_of_the_job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..frameworks.base import Parts

INTERVAL, SHARE = 0.25, 0.02  # the least seconds between checks, and the most of the time that they take
HASTE = 1.5  # the job may yet get that much faster, as when the machine's other work ends


class Watch(Listener):
    def __init__(self, probe: Parts, deadline: float) -> None:
        self._probe, self._progress, self._looks = probe, probe.progress, probe.progress.listener
        self.began, self.deadline = time.monotonic(), deadline
        self.rhythm, self.is_in_a_trainer = Rhythm(), False
        self._sources, self._counters = Sources(), Counters()
        self._last = self._progress.current
        self._due, self._period = 0.0, 0  # the period is that of the cycle for which the file stands

    def at_rest(self) -> None:
        self._looks.at_rest()

    def at_stage(self, occurrence: int) -> None:
        self._looks.at_stage(occurrence)

    def at_pass(self, calls: int) -> None:
        self._looks.at_pass(calls)
        closed, self._last = self._last, self._progress.current
        if not closed.tick:
            return
        self.rhythm.add(closed, guest.device_live())
        if self._period and not self.rhythm.follows(self._period):
            self.declare(False)
        if not self.is_in_a_trainer:
            self.when_due(self._check)

    def when_due(self, check: Callable[[], None]) -> None:
        began = time.monotonic()
        if began >= self._due:
            guest.thoroughly(lambda: self._mark_and(check))
            self._due = began + max(INTERVAL, (time.monotonic() - began) / SHARE)

    def _mark_and(self, check: Callable[[], None]) -> None:
        self.rhythm.mark(self._progress.step)
        try:
            check()
        except Exception:  # the job's code and its objects can be anything, and the trial can always go on
            self.declare(False)

    def _check(self) -> None:
        self.declare(self.has_shown_all(is_nothing_ahead))

    def has_shown_all(self, is_clear: Callable[[Survey], bool]) -> bool:
        """`is_clear` is asked as soon as there is a cycle, since it needs some time to see what counts up."""
        period, progress = self.rhythm.period(), self._progress
        trains = bool(progress.backwards or progress.step or progress.has_optimizer())
        if not period or sys.modules["_thread"].get_ident() != sys.modules["threading"].main_thread().ident:
            return False
        survey = Survey(self._sources, self._counters, frames_of_the_job(self._probe.libraries), self._probe.libraries)
        survey.locate(progress.tick, progress.step if trains else None, period, self.reach("passes"))
        return is_clear(survey) and self.rhythm.has_lasted(trains) and self.is_level()

    def is_level(self) -> bool:
        return self.rhythm.is_level(self.deadline - self.began)

    def reach(self, unit: str) -> float:
        """How many more `passes` the job may make in the time that is left, or of a `step`."""
        marks = self.rhythm.later_half()
        done = getattr(marks[-1], unit) - getattr(marks[0], unit) if marks else 0
        if done <= 0:
            return float("inf")
        return float(done / (marks[-1].time - marks[0].time) * max(0, self.deadline - marks[-1].time) * HASTE)

    def begin_anew(self) -> None:
        self.declare(False)
        self.rhythm = Rhythm()

    def declare(self, has_shown_all: bool) -> None:
        """The file says since when the memory has repeated."""
        path = os.path.join(os.environ[FOLDER], f"{os.getpid()}{REPEATS_SUFFIX}")
        if has_shown_all:
            with open(path + ".draft", "w") as draft:
                draft.write(str(self.rhythm.later_half()[0].time))
            os.replace(path + ".draft", path)
        elif self._period and os.path.exists(path):
            os.unlink(path)
        self._period = self.rhythm.period() if has_shown_all else 0
