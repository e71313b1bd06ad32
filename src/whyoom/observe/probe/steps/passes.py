"""A pass, and which of them are worth recording."""

from __future__ import annotations

import time

from ....native.words import DEVICE_COUNTS
from ....record.terms import OUTLINE_SECONDS, OUTLINE_SHARE
from .. import guest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..context import Context

FIRST_PASSES = 256  # are all recorded; later ones only if they stand out, or once in a while
PASS_INTERVAL = 1.0
HIGHER = 1.01
_COUNTS, _FLOOR, _TOP = len(DEVICE_COUNTS), DEVICE_COUNTS.index("floor"), DEVICE_COUNTS.index("top")
_FIELDS = (
    *("time", "tick", "step", "site", "training", "graph", "backward", "floor", "top"),
    *("input_shape", "input_bytes", "input_site", "output_shape", "edition", "model", "recomputed", "waited"),
)


class Pass:
    """The fields of `record.events.Pass`, and what is needed to complete them.

    Nothing that outlasts a hook may be a plain list, tuple or dictionary: it would be missing from
    the interpreter's free list, and move the job's next collection (see native/guest/quiet.c).
    """

    __slots__ = (*_FIELDS, "devices", "misses", "first_node", "end_node")

    def __init__(self, tick: int, step: int, site: int, training: bool, graph: bool) -> None:
        self.time, self.floor = time.monotonic(), guest.live()
        self.tick, self.step, self.site, self.training, self.graph = tick, step, site, training, graph
        self.backward: bool | None = None
        self.input_shape: tuple[int, ...] | None = None
        self.output_shape: tuple[int, ...] | None = None
        self.top = self.input_bytes = self.input_site = self.edition = self.misses = self.model = self.waited = 0
        self.recomputed = False
        self.devices = b""  # as the tap counts them
        self.first_node = self.end_node = 0  # the range of its autograd nodes' numbers


class PassLog:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._highest, self._highest_on_devices, self._written_at = 0, 0, 0.0
        self._began = time.monotonic()
        self._outline_due = self._began + OUTLINE_SECONDS

    def close(self, last: Pass) -> None:
        last.top, last.devices = guest.top(True), guest.device_counts(True)
        on_devices = _top_of_all(last.devices)
        if last.top > self._highest * HIGHER or on_devices > self._highest_on_devices * HIGHER:
            self._highest = max(self._highest, last.top)
            self._highest_on_devices = max(self._highest_on_devices, on_devices)
            self.write(last, "peak")
        elif last.time > self._outline_due:
            self._outline_due = last.time + max(OUTLINE_SECONDS, (last.time - self._began) * OUTLINE_SHARE)
            self.write(last, "head")
        elif last.edition or last.tick <= FIRST_PASSES or last.time > self._written_at + PASS_INTERVAL:
            self.write(last)

    def bars(self) -> tuple[float, int, int]:
        """A pass is recorded if it begins later than this, or if its top on the host or on the devices is higher."""
        due = min(self._outline_due, self._written_at + PASS_INTERVAL)
        return due, int(self._highest * HIGHER), int(self._highest_on_devices * HIGHER)

    def highest(self) -> tuple[int, int]:
        """The most live bytes so far, on the host and on the devices."""
        on_devices = _top_of_all(guest.device_counts(False))
        return max(self._highest, guest.top(False)), max(self._highest_on_devices, on_devices)

    def write(self, recorded: Pass, keep: str = "tail") -> None:
        recorded.edition += 1
        self._written_at = max(self._written_at, recorded.time)
        guest.publish_site(recorded.site)
        guest.publish_site(recorded.input_site)
        event = {"type": "pass", **{name: getattr(recorded, name) for name in _FIELDS}}
        if recorded.devices:
            words = memoryview(recorded.devices).cast("Q").tolist()
            event["devices"] = [words[start + _FLOOR : start + _COUNTS] for start in range(0, len(words), _COUNTS)]
        self._context.write(event, keep)


def _top_of_all(device_counts: bytes) -> int:
    return sum(memoryview(device_counts).cast("Q")[_TOP::_COUNTS]) if device_counts else 0
