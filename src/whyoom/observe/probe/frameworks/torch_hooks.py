"""Watches PyTorch's passes, backward passes and steps. This runs several times in every step."""

from __future__ import annotations

import os
import sys

from .. import guest
from ..objects import leaves
from ..watching import watch_attribute
from . import torch_routine
from .torch_graphs import Graphs
from .torch_losses import Losses
from .torch_models import Models
from .torch_modules import Modules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from ..steps.passes import Pass
    from .base import Adapter
    from .torch_cuda import Cuda
    from .torch_tensors import Tensors

MOST_MODELS = 1024


class Hooks:
    def __init__(self, adapter: Adapter, tensors: Tensors, cuda: Cuda) -> None:
        torch = self._torch = sys.modules["torch"]
        self._adapter, self._tensors, self._cuda, self._progress = adapter, tensors, cuda, adapter.probe.progress
        self._is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling
        self._is_tracing, self._next_node = torch._C._is_tracing, torch._C._autograd._get_sequence_nr
        self._worker_info = torch.utils.data.get_worker_info
        self._graphs, self._modules, self._models = Graphs(self._progress), Modules(adapter), Models(adapter)
        notes = os.environ.get("WHYOOM_COMPARED")
        self._losses = Losses(torch, notes) if notes else None
        self._model = 0  # the id of the last that was called
        self._pass: Pass | None = None
        self._versions: dict[int, int] = {}  # of one parameter in each model
        self._in_backward = False
        self._engines: list[Any] = []
        guest.shield(torch._C._dynamo.eval_frame.set_eval_frame)
        forward, steps = (self._before_forward, self._after_forward), (self._progress.begin_optimizer, self._after_step)
        guest.watch(torch.nn.Module.__call__, *forward, True, True)
        hooks = (*forward, *self._watch_backward(), *steps)
        self._watch_optimizers(*steps)
        self._routine = torch_routine.Routine(adapter.probe) if torch_routine.is_possible(adapter.probe) else None
        if self._routine:
            has_modes = torch._C._len_torch_function_stack
            guest.know_hooks(hooks, self._catch_up, torch.Tensor, torch.is_grad_enabled, has_modes)

    def _watch_backward(self) -> tuple[Callable[..., None], Callable[..., None]]:
        """Gives the hooks of `backward()`. Up to version 2.2, it and `grad()` go to the engine by themselves."""
        autograd, after = self._torch.autograd, self._after_backward
        if hasattr(autograd, "_engine_run_backward"):
            entries = {"_engine_run_backward": lambda given: self._before_backward(given[0], given[-1] is True)}
        else:
            entries = {
                "backward": lambda given: self._before_backward(leaves(given[0], self._adapter.types), True),
                "grad": lambda given: self._before_backward(leaves(given[0], self._adapter.types), False),
            }
        for name, before in entries.items():
            self._engines.append(getattr(autograd, name))
            watch_attribute(autograd, name, before, after)
        return next(iter(entries.values())), after

    def _watch_optimizers(self, before_step: Callable[[], None], after_step: Callable[[object], None]) -> None:
        is_compiling = self._is_compiling

        # torch.compile traces into these hooks, and must find nothing in them.
        def before(optimizer: object, arguments: object, keywords: object) -> None:
            if not is_compiling():
                guest.quietly(before_step)

        def after(optimizer: object, arguments: object, keywords: object) -> None:
            if not is_compiling():
                guest.quietly(after_step, optimizer)

        hooks = sys.modules["torch.optim.optimizer"]
        self._adapter.probe.undo.append(hooks.register_optimizer_step_pre_hook(before).remove)
        self._adapter.probe.undo.append(hooks.register_optimizer_step_post_hook(after).remove)
        self._progress.has_optimizer = self._has_optimizer

    def _after_step(self, optimizer: object) -> None:
        if guest.device_live():
            self._modules.note_optimizer(optimizer)
        self._progress.end_optimizer(id(optimizer))

    def _has_optimizer(self) -> bool:
        """PyTorch marks a class's `step` when the first such optimizer is made."""
        classes = [self._torch.optim.Optimizer]
        for kind in classes:
            classes += type.__subclasses__(kind)
        return any(getattr(kind.__dict__.get("step"), "hooked", False) for kind in classes)

    def is_busy(self) -> bool:
        return bool(any(map(guest.is_running, self._engines)) or self._is_compiling() or self._is_tracing())

    def _before_forward(self, arguments: tuple[Any, ...]) -> None:
        if self._in_backward:
            self._progress.current.recomputed = True
        attributes = guest.attributes(arguments[0]) or {}
        parameter = _a_parameter(attributes)
        if parameter is None or self.is_busy() or self._worker_info() is not None:
            return
        self._adapter.arguments = set(map(id, arguments[1:]))
        shape, size, address, self._tensors.inputs = None, 0, 0, set()
        with self._tensors.plainly():
            for tensor in leaves(arguments[1:], self._adapter.types):
                if start := self._tensors.start(tensor):
                    own_size = tensor.nbytes
                    self._tensors.inputs.add(start << 64 | own_size)
                    if own_size > size:
                        shape, size, address = tensor.shape, own_size, start
            if not self._progress.optimized and parameter.requires_grad and not parameter.is_inference():
                self._note_version(parameter)
        self._modules.note_model(arguments[0])
        self._model = id(arguments[0])
        training, graph = _is_training(attributes), self._torch.is_grad_enabled()
        self._pass = self._progress.begin_pass(guest.site_here(), training, graph, shape, size, address)
        self._pass.first_node = self._next_node()
        self._models.note_pass(arguments[0], parameter)
        if self._routine:
            self._routine.at_pass(self._graphs.are_waiting())

    def _note_version(self, parameter: Any) -> None:
        if len(self._versions) == MOST_MODELS:
            self._versions.clear()
        if self._versions.setdefault(id(parameter), parameter._version) != parameter._version:
            self._versions[id(parameter)] = parameter._version
            self._progress.note_changed_weights()

    def _after_forward(self, module: object, output: object) -> None:
        current = self._pass
        if current is None or id(module) != self._model:
            return
        current.end_node = self._next_node()
        with self._tensors.plainly():
            most, has_graph = 0, False
            for tensor in leaves(output, self._adapter.types):
                if self._tensors.start(tensor):
                    has_graph = has_graph or tensor.requires_grad
                    if (count := self._tensors.base.numel(tensor)) > most:
                        most, current.output_shape = count, tensor.shape
        # A model may take gradients inside itself, and leave no graph behind. Autocast makes nodes even under no_grad.
        current.graph = current.end_node > current.first_node and (has_graph or (current.graph and not most))
        self._end_forward(current)

    def _end_forward(self, current: Pass) -> None:
        self._pass = None
        if current.graph:
            self._graphs.await_backward(current)
        self._progress.end_forward()

    def _before_backward(self, outputs: Any, accumulates: bool) -> None:
        if self.is_busy():
            return
        self._in_backward = True
        with self._tensors.plainly():
            self._graphs.note_backward(outputs, self._torch.Tensor)
            self._cuda.calibrate(outputs)
            if self._losses:
                self._losses.note_backward(outputs)
        self._progress.begin_backward(accumulates)

    def _after_backward(self, outputs: object, gradients: object) -> None:
        if not self._in_backward:
            return
        self._in_backward = False
        self._progress.end_backward(failed := guest.has_raised())
        if not failed and not self._model:  # a job of bare tensors: its backward passes keep the time
            self._progress.begin_bare_pass(guest.site_here())

    def _catch_up(self, count: int, time: float, floor: int, arguments: bytes, inputs: bytes, missed: bytes) -> None:
        """Python last saw the start of a pass. The hooks since the latest start do what they did in the one before."""
        assert self._routine
        pattern, current = self._routine.pattern, self._progress.current
        if count:
            current = self._pass = self._routine.skip(count, time, floor)
            self._adapter.arguments = set(memoryview(arguments).cast("Q"))
            self._tensors.inputs = {start << 64 | size for start, size in _pairs(inputs) if start}
        for hook, subject in _pairs(missed):
            if hook == torch_routine.AFTER_FORWARD and subject == self._model:
                current.end_node, current.graph, current.output_shape = (
                    self._next_node(),
                    pattern.graph,
                    pattern.output_shape,
                )
                self._end_forward(current)
            elif hook == torch_routine.BEFORE_BACKWARD:
                self._in_backward = True
                self._graphs.note_backward((), self._torch.Tensor)
                self._progress.begin_backward(True)
            elif hook == torch_routine.AFTER_BACKWARD:
                self._in_backward = False
                self._progress.end_backward(failed=False)
            elif hook == torch_routine.BEFORE_STEP:
                self._progress.begin_optimizer()
            elif hook == torch_routine.AFTER_STEP:
                self._progress.end_optimizer(subject)


def _pairs(words: bytes) -> Iterator[tuple[int, int]]:
    numbers = memoryview(words).cast("Q")
    return zip(numbers[::2], numbers[1::2])


def _is_training(attributes: dict[str, Any]) -> bool:
    """A compiled model keeps its mode in the one that it wraps. A scripted one hides it, and may be training."""
    if "training" not in attributes and "_orig_mod" in attributes.get("_modules", ()):
        return _is_training(guest.attributes(attributes["_modules"]["_orig_mod"]) or {})
    return bool(attributes.get("training", True))


def _a_parameter(attributes: dict[str, Any]) -> Any:
    """Losses, metrics and transforms are modules too, but have none and are no models."""
    for parameter in attributes["_parameters"].values() if "_parameters" in attributes else ():
        if parameter is not None:
            return parameter
    for child in attributes["_modules"].values() if "_modules" in attributes else ():
        parameter = _a_parameter(guest.attributes(child) or {})
        if parameter is not None:
            return parameter
    return None
