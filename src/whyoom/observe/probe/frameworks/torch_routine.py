"""Leaves a run of brief passes that are all alike to the native part, and catches up with it. See guest/routine.c."""

from __future__ import annotations

import os

from .. import guest
from ..steps.passes import FIRST_PASSES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..steps.passes import Pass
    from .base import Parts

# The hooks, in the order in which the native part knows them.
BEFORE_FORWARD, AFTER_FORWARD, BEFORE_BACKWARD, AFTER_BACKWARD, BEFORE_STEP, AFTER_STEP = range(6)
LONGEST_SECONDS = 0.2  # in a longer pass, Python's hooks cost a thousandth
_ALIKE = ("site", "model", "training", "input_shape", "input_bytes")
_NEED_EVERY_PASS = ("WHYOOM_TRIAL", "WHYOOM_STEPS", "WHYOOM_PLAN", "WHYOOM_COMPARED")


def is_possible(probe: Parts) -> bool:
    return not probe.visiting and all(os.environ.get(name, "0") == "0" for name in _NEED_EVERY_PASS)


class Routine:
    def __init__(self, probe: Parts) -> None:
        self._progress, self._looks = probe.progress, probe.looks
        self.pattern: Pass = self._progress.current  # the last that Python saw from its start to its end
        self._latest, self._backwards, self._had_gradients_on = self.pattern, 0, False

    def at_pass(self, has_waiting_graphs: bool) -> None:
        """After Python has begun one."""
        progress = self._progress
        self.pattern, self._latest = self._latest, progress.current
        backwards, self._backwards = progress.backwards - self._backwards, progress.backwards
        is_mode_alike, self._had_gradients_on = self._had_gradients_on == self._latest.graph, self._latest.graph
        if progress.tick <= FIRST_PASSES or has_waiting_graphs or not is_mode_alike or not self._is_plain(backwards):
            return
        bars = self._looks.bars()
        if progress.current.edition or bars is None:
            return
        due, top, device_top = progress.log.bars()
        if not guest.follow_routine(progress.current.time, due, bars[0], top, device_top, bars[1], bars[2]):
            guest.learn_routine()

    def skip(self, count: int, began: float, floor: int) -> Pass:
        """That many passes have begun without Python. Gives the last of them."""
        self._progress.skip_passes(count, self.pattern.graph, began, floor)
        self._latest, self._backwards = self._progress.current, self._progress.backwards
        return self._latest

    def _is_plain(self, backwards: int) -> bool:
        """Whether the last pass was a whole step of training or a batch of inference, and this one begins alike."""
        last, current = self.pattern, self._latest
        if last.tick + 1 != current.tick or current.time - last.time > LONGEST_SECONDS or last.recomputed:
            return False
        if any(getattr(last, name) != getattr(current, name) for name in _ALIKE):
            return False
        steps = current.step - last.step
        if last.graph:
            return bool(steps == backwards == 1 and last.backward and self._progress.optimized)
        return steps == backwards == 0 and not self._progress.may_count_an_update()
