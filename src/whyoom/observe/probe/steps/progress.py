"""Passes, steps and stages, from what an adapter sees. This runs several times in every step.

A step is an optimizer's step. In a job that has no optimizer it is a backward pass and the
hand-written update after it, and in a job that has neither it is a batch.
"""

from __future__ import annotations

import time

from ....record.terms import BACKWARD, BETWEEN, FORWARD, LOAD, LOSS, OPTIMIZER
from .. import guest
from .optimizers import Optimizers
from .passes import Pass, PassLog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..context import Context

FIRST_OF_A_KIND = 3
MOST_KINDS = 4096


class Listener:
    """Is told of the moments at which a look may be due."""

    def at_pass(self, calls: int) -> None: ...

    def at_rest(self) -> None: ...

    def at_stage(self, occurrence: int) -> None: ...


class Progress:
    def __init__(self, context: Context, last_step: int, stop: Callable[[], None]) -> None:
        """`stop` is called once `last_step` is complete, unless that is 0."""
        self.tick = self.step = self.batches = self.backwards = 0
        self.stage, self.current = LOAD, Pass(0, 0, 0, True, False)
        self.log, self.listener, self._optimizers = PassLog(context), Listener(), Optimizers()
        self.has_optimizer: Callable[[], bool] = bool
        self._last_step, self._stop, self._visiting = last_step, stop, context.visiting
        self._calls: dict[int, int] = {}
        self._largest_inputs: dict[int, int] = {}
        self._in_optimizer = self.optimized = self._update_due = self._accumulates = self._weights_changed = False

    def position(self) -> dict[str, object]:
        return {"time": time.monotonic(), "tick": self.tick, "step": self.step, "stage": self.stage}

    def _enter(self, stage: int) -> None:
        self.stage = stage
        guest.mark(self.tick, self.step, stage)

    def begin_pass(
        self, site: int, training: bool, graph: bool, shape: tuple[int, ...] | None, size: int, address: int
    ) -> Pass:
        self._count_update()
        self.log.close(self.current)
        kind = site * 2 + training
        if len(self._calls) == MOST_KINDS:
            self._calls.clear()
        calls = self._calls[kind] = self._calls.get(kind, 0) + 1
        if not self.backwards and calls > self.batches:
            if self.batches == self._last_step > 0 and not self.has_optimizer():
                self._stop()
            self.batches = calls
        if not self.tick and self._visiting:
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
            self.log.write(current, "peak")
        self.listener.at_pass(calls)
        return current

    def skip_passes(self, count: int, are_steps: bool, began: float, floor: int) -> None:
        """That many more like the current one have begun, and the last of them is current now."""
        like, kind = self.current, self.current.site * 2 + self.current.training
        calls = self._calls[kind] = self._calls.get(kind, 0) + count
        self.tick += count
        if are_steps:
            self.step += count
            self.backwards += count
        elif not self.backwards:
            self.batches = max(self.batches, calls)
        current = self.current = Pass(self.tick, self.step, like.site, like.training, like.graph)
        current.time, current.floor, current.model, current.first_node = began, floor, like.model, like.first_node
        current.input_shape, current.input_bytes = like.input_shape, like.input_bytes

    def begin_bare_pass(self, site: int) -> None:
        """For a job without a model, whose next pass begins where its backward pass ends."""
        due, self._update_due = self._update_due, False
        current = self.begin_pass(site, True, False, None, 0, 0)
        current.backward = True
        self._update_due = due

    def end_forward(self) -> None:
        self._enter(LOSS)
        self.listener.at_rest()

    def flush(self) -> None:
        self.current.top, self.current.devices = guest.top(False), guest.device_counts(False)
        self.log.write(self.current, "peak")

    def begin_backward(self, accumulates: bool) -> None:
        """`accumulates` tells `backward()` from a call that only returns gradients."""
        if accumulates and not self._accumulates and not self.optimized:
            self.step, self._update_due = 0, False  # those were gradients of inputs, and no steps
        self._accumulates |= accumulates
        self._count_update()
        self.backwards += 1
        self.listener.at_stage(self.backwards)
        self._update_due = accumulates or not self._accumulates
        self._enter(BACKWARD)

    def end_backward(self, failed: bool) -> None:
        self._update_due &= not failed
        self._enter(OPTIMIZER if self._in_optimizer else BETWEEN)
        self.listener.at_stage(self.backwards)

    def may_count_an_update(self) -> bool:
        return self._update_due and not self.optimized

    def _count_update(self) -> None:
        if self.may_count_an_update() and (self._weights_changed or not self.has_optimizer()):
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
        self._in_optimizer, self.optimized = False, True
        self._enter(BETWEEN)
        for _ in range(self._optimizers.steps_in(optimizer, self.tick + self.backwards)):
            self._count_step()

    def _count_step(self) -> None:
        self.step += 1
        self._enter(BETWEEN)
        self.listener.at_stage(self.step)
        if self.step == self._last_step:
            self._stop()

    def finish(self) -> None:
        self._last_step = 0
        self._weights_changed = self.step > 0  # no pass follows to show it, but it has after each step so far
        self._count_update()
        self.flush()
        guest.flush_devices()
