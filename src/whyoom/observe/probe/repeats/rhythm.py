"""Whether a job's memory repeats: the later half of its passes is one cycle over and over, and the host's is level."""

from __future__ import annotations

import sys
import time
from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..steps.passes import Pass

LEAST_SECONDS, LEAST_STEPS = 2.0, 5  # of that half
LEAST_MARKS = 3  # within it
MOST_GROWTH = 4 << 20  # over a whole trial; less is never reported as a trend
OBJECT_BYTES = 32  # Python takes memory for its objects a MiB at a time, so their number shows a leak sooner
MOST_SHAPES = 4096  # a job with more has no cycle


class Mark:
    """Where the job stood at one check. The floors are the lowest since the check before."""

    __slots__ = ("device_floor", "host_floor", "passes", "step", "time")

    def __init__(self, passes: int, step: int, host_floor: int, device_floor: int) -> None:
        self.time, self.passes, self.step = time.monotonic(), passes, step
        self.host_floor, self.device_floor = host_floor + sys.getallocatedblocks() * OBJECT_BYTES, device_floor


class Rhythm:
    def __init__(self) -> None:
        self._keys = array("q")  # one for each pass: its call, its input's shape, and its bytes on every card
        self._shapes: dict[int, dict[int, int]] = {}  # for each call, the last pass with each shape
        self._marks: list[Mark] = []
        self._host_floor = self._device_floor = sys.maxsize

    def add(self, closed: Pass, on_devices: int) -> None:
        """`on_devices` is what stayed alive there after it."""
        call, shape = closed.site * 2 + closed.training, hash(closed.input_shape)
        if call not in self._shapes:
            self._shapes[call] = {}
        if len(self._shapes[call]) < MOST_SHAPES:
            self._shapes[call][shape] = len(self._keys)
        self._keys.append(hash((call, shape, closed.devices)))
        self._host_floor = min(self._host_floor, closed.floor)
        self._device_floor = min(self._device_floor, on_devices)

    def follows(self, period: int) -> bool:
        """Whether the last pass was as the cycle has it."""
        return self._keys[-1] == self._keys[-1 - period]

    def mark(self, step: int) -> None:
        if self._host_floor < sys.maxsize:
            self._marks.append(Mark(len(self._keys), step, self._host_floor, self._device_floor))
            self._host_floor = self._device_floor = sys.maxsize

    def later_half(self) -> list[Mark]:
        return [mark for mark in self._marks if mark.passes >= len(self._keys) // 2]

    def period(self) -> int:
        """In passes. It is 0 unless the later half has a cycle at least twice, with every shape of its calls."""
        start = len(self._keys) // 2
        half, size = self._keys[start:].tobytes(), self._keys.itemsize
        shift = half.find(half[: len(half) // size // 2 * size], size)
        if shift < 0 or shift % size or shift * 2 > len(half) or half[shift:] != half[:-shift]:
            return 0
        for shapes in self._shapes.values():
            if len(shapes) == MOST_SHAPES or min(shapes.values()) < start <= max(shapes.values()):
                return 0
        return shift // size

    def has_lasted(self, trains: bool) -> bool:
        marks = self.later_half()
        if len(marks) < LEAST_MARKS or marks[-1].time - marks[0].time < LEAST_SECONDS:
            return False
        return (marks[-1].step - marks[0].step if trains else marks[-1].passes - marks[0].passes) >= LEAST_STEPS

    def is_level(self, seconds: float) -> bool:
        """Whether the floors would add too little to be seen in a trial that long."""
        marks = self.later_half()
        if len(marks) < LEAST_MARKS:
            return False
        early, late = marks[: len(marks) // 3], marks[-(len(marks) // 3) :]
        on_the_host = min([mark.host_floor for mark in late]) - min([mark.host_floor for mark in early])
        on_devices = min([mark.device_floor for mark in late]) - min([mark.device_floor for mark in early])
        return max(on_the_host, on_devices) * seconds < MOST_GROWTH * (late[0].time - early[0].time)
