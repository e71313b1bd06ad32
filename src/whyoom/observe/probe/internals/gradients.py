"""Watches what happens between a backward pass and the update, which decides whether the two can be merged."""

from __future__ import annotations

import functools

from . import updates
from .models import has_weights
from .pytorch import has_other_ranks, is_in_backward, part, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Interval:
    """Tells `objection` of each thing that needs the gradients, or the old weights, before the update."""

    def __init__(self, objection: Callable[[str], object], before_backward: Callable[[], None]) -> None:
        self._objection, self._before_backward = objection, before_backward
        self._settings: list[object] | None = None  # of the optimizers, while an update is awaited
        self._watch_backward()
        self._watch_scaler()
        updates.around_updates(self._close, lambda optimizer: None)

    def note_model_call(self, module: Any) -> None:
        if self._settings is not None and not is_in_backward() and has_weights(module):
            self._objection("it calls a model between the backward pass and the step")

    def _watch_backward(self) -> None:
        backward = torch.autograd.backward

        @functools.wraps(backward)
        def watched(*args: Any, **kwargs: Any) -> None:
            if is_in_backward():
                self._objection("it runs one backward pass within another")
                backward(*args, **kwargs)
                return
            if self._settings is not None:
                self._objection("it accumulates gradients")
            if has_other_ranks():
                self._objection("its ranks average their gradients first")
            if kwargs.get("retain_graph") or args[2:3] == (True,) or args[3:4] == (True,):
                self._objection("it keeps its graph for another backward pass")
            self._before_backward()
            backward(*args, **kwargs)
            self._open()

        torch.autograd.backward = watched

    def _watch_scaler(self) -> None:
        scaler = getattr(torch.amp, "GradScaler", None) or part("cuda.amp").GradScaler
        scale = scaler.scale

        @functools.wraps(scale)
        def watched(instance: Any, outputs: Any) -> Any:
            if instance.is_enabled():
                self._objection("its GradScaler checks the gradients first")
            return scale(instance, outputs)

        scaler.scale = watched

    def _open(self) -> None:
        self._settings, gradient = _settings_of_optimizers(), torch.Tensor.grad

        def read(parameter: Any) -> Any:
            self._objection("it reads the gradients before the step, as clipping does")
            return gradient.__get__(parameter)

        torch.nn.Parameter.grad = property(read, gradient.__set__, gradient.__delete__)

    def _close(self, optimizer: Any) -> None:
        if self._settings is None:
            self._objection("it takes several steps after one backward pass")
            return
        settings, self._settings = self._settings, None
        del torch.nn.Parameter.grad
        if settings != _settings_of_optimizers():
            self._objection("it changes the optimizer's settings between the backward pass and the step")
        if len(updates.optimizers) > 1:
            self._objection("it has several optimizers")
        if optimizer._optimizer_step_pre_hooks:
            self._objection("its optimizer has hooks")


def _settings_of_optimizers() -> list[object]:
    """Those that a schedule may change."""
    groups = [group for optimizer in updates.optimizers for group in optimizer.param_groups]
    return [value for group in groups for value in group.values() if isinstance(value, (float, tuple))]
