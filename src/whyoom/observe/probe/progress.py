"""Passes, steps and stages, from what an adapter sees. This runs several times in every step.

A step is an optimizer's step. In a job that has no optimizer it is a backward pass and the
hand-written update after it, and in a job that has neither it is a batch.
"""

from __future__ import annotations

import time

from ...record.terms import BACKWARD, BETWEEN, FORWARD, LOAD, LOSS, OPTIMIZER, OUTLINE_SECONDS, OUTLINE_SHARE
from . import guest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .probe import Probe

FIRST_PASSES = 256  # are all recorded; later ones only if they stand out, or once in a while
FIRST_OF_A_KIND = 3
PASS_INTERVAL = 1.0
HIGHER = 1.01
MOST_KINDS = 4096
_COUNTS = 5  # words in `struct device_counts`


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


class Progress:
    def __init__(self, probe: Probe, last_step: int) -> None:
        self.tick = self.step = self.batches = self.backwards = 0
        self.stage = LOAD
        self.current = Pass(0, 0, 0, True, False)
        self.has_optimizer: Callable[[], bool] = bool
        self._probe, self._last_step = probe, last_step
        self._calls: dict[int, int] = {}
        self._largest_inputs: dict[int, int] = {}
        self._highest, self._highest_on_devices, self._written_at = 0, 0, 0.0
        self._began = self.current.time
        self._outline_due = self._began + OUTLINE_SECONDS
        self._in_optimizer = self.optimized = self._update_due = self._accumulates = False
        self._weights_changed = self._take_turns = False
        self._leader = self._follower = self._stepped_at = 0

    def position(self) -> dict[str, object]:
        return {"time": time.monotonic(), "tick": self.tick, "step": self.step, "stage": self.stage}

    def _enter(self, stage: int) -> None:
        self.stage = stage
        guest.mark(self.tick, self.step, stage)

    def begin_pass(
        self, site: int, training: bool, graph: bool, shape: tuple[int, ...] | None, size: int, address: int
    ) -> Pass:
        self._count_update()
        self._close_pass()
        kind = site * 2 + training
        if len(self._calls) == MOST_KINDS:
            self._calls.clear()
        calls = self._calls[kind] = self._calls.get(kind, 0) + 1
        if not self.backwards and calls > self.batches:
            if self.batches == self._last_step > 0 and not self.has_optimizer():
                self._probe.stop()
            self.batches = calls
        if not self.tick and self._probe.visiting:
            guest.weigh(True)  # a cell that runs again has often just dropped what it gathered the last time
        self.tick += 1
        current = self.current = Pass(self.tick, self.step, site, training, graph)
        current.input_shape, current.input_bytes = shape, size
        self._enter(FORWARD)
        # Written at once, because these are the passes that a job may not survive.
        largest = size > self._largest_inputs.get(site, 0)
        if largest:
            self._largest_inputs[site] = size
            current.input_site = guest.site_of(address)
        if largest or calls <= FIRST_OF_A_KIND:
            current.devices = guest.device_counts(False)
            self.write(current, "peak")
        self._probe.looks.at_pass(calls)
        return current

    def begin_bare_pass(self, site: int) -> None:
        """For a job without a model, whose next pass begins where its backward pass ends."""
        due, self._update_due = self._update_due, False
        current = self.begin_pass(site, True, False, None, 0, 0)
        current.backward = True
        self._update_due = due

    def end_forward(self) -> None:
        self._enter(LOSS)
        self._probe.looks.at_rest()

    def _close_pass(self) -> None:
        last = self.current
        last.top, last.devices = guest.top(True), guest.device_counts(True)
        on_devices = sum(memoryview(last.devices).cast("Q")[2::_COUNTS]) if last.devices else 0
        if last.top > self._highest * HIGHER or on_devices > self._highest_on_devices * HIGHER:
            self._highest = max(self._highest, last.top)
            self._highest_on_devices = max(self._highest_on_devices, on_devices)
            self.write(last, "peak")
        elif last.time > self._outline_due:
            self._outline_due = last.time + max(OUTLINE_SECONDS, (last.time - self._began) * OUTLINE_SHARE)
            self.write(last, "head")
        elif last.edition or last.tick <= FIRST_PASSES or last.time > self._written_at + PASS_INTERVAL:
            self.write(last)

    def highest(self) -> tuple[int, int]:
        """The most live bytes so far, on the host and on the devices."""
        counts = guest.device_counts(False)
        on_devices = sum(memoryview(counts).cast("Q")[2::_COUNTS]) if counts else 0
        return max(self._highest, guest.top(False)), max(self._highest_on_devices, on_devices)

    def flush(self) -> None:
        self.current.top, self.current.devices = guest.top(False), guest.device_counts(False)
        self.write(self.current, "peak")

    def write(self, recorded: Pass, keep: str = "tail") -> None:
        recorded.edition += 1
        self._written_at = max(self._written_at, recorded.time)
        guest.publish_site(recorded.site)
        guest.publish_site(recorded.input_site)
        event = {"type": "pass", **{name: getattr(recorded, name) for name in _FIELDS}}
        if recorded.devices:
            words = memoryview(recorded.devices).cast("Q").tolist()
            event["devices"] = [words[start + 1 : start + _COUNTS] for start in range(0, len(words), _COUNTS)]
        self._probe.write(event, keep)

    def begin_backward(self, accumulates: bool) -> None:
        """`accumulates` tells `backward()` from a call that only returns gradients."""
        if accumulates and not self._accumulates and not self.optimized:
            self.step, self._update_due = 0, False  # those were gradients of inputs, and no steps
        self._accumulates |= accumulates
        self._count_update()
        self.backwards += 1
        self._probe.looks.at_stage(self.backwards)
        self._update_due = accumulates or not self._accumulates
        self._enter(BACKWARD)

    def end_backward(self, failed: bool) -> None:
        self._update_due &= not failed
        self._enter(OPTIMIZER if self._in_optimizer else BETWEEN)
        self._probe.looks.at_stage(self.backwards)

    def _count_update(self) -> None:
        if self._update_due and not self.optimized and (self._weights_changed or not self.has_optimizer()):
            self._update_due = False
            self._count_step()
        self._weights_changed = False

    def note_changed_weights(self) -> None:
        """An optimizer's step that was compiled calls no hook, and shows only in what it did."""
        self._weights_changed = True

    def begin_optimizer(self) -> None:
        self._in_optimizer = True
        self._enter(OPTIMIZER)

    def end_optimizer(self, optimizer: int) -> None:
        """Of several optimizers one leads, until another has stepped twice in a row."""
        self._in_optimizer, self.optimized = False, True
        self._take_turns |= optimizer == self._leader and bool(self._follower)
        if optimizer == self._follower and not self._take_turns:
            self._count_step()  # that was a successor's first, as in a search or a cross-validation
        if optimizer == self._follower or not self._leader:
            self._leader = optimizer
        self._follower = 0 if optimizer == self._leader else optimizer
        work = self.tick + self.backwards  # one optimizer's step may wrap another's
        self._enter(BETWEEN)
        if optimizer == self._leader and (work != self._stepped_at or not work):
            self._stepped_at = work
            self._count_step()

    def _count_step(self) -> None:
        self.step += 1
        self._enter(BETWEEN)
        self._probe.looks.at_stage(self.step)
        if self.step == self._last_step:
            self._probe.stop()

    def finish(self) -> None:
        self._last_step = 0
        self._weights_changed = self.step > 0  # no pass follows to show it, but it has after each step so far
        self._count_update()
        self.flush()
        guest.flush_devices()
