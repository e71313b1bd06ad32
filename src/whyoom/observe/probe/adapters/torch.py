"""PyTorch: its passes, backward passes and steps, and its tensors.

Lightning, the Hugging Face Trainer and accelerate need nothing of their own, because all of them
come down to calling a module, running the autograd engine and stepping an optimizer.
"""

from __future__ import annotations

import os
import sys

from .. import guest
from ..holdings import LEAST_BLOCK
from ..objects import is_a, leaves
from ..watching import watch_attribute
from .base import Adapter, Array
from .torch_cuda import Cuda
from .torch_graphs import Graphs, Saved
from .torch_loaders import Loaders
from .torch_losses import Losses
from .torch_models import Models
from .torch_modules import Modules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..probe import Probe
    from ..progress import Pass


MOST_MODELS = 1024


class Torch(Adapter):
    name = "torch"
    needs = ("torch.nn", "torch.autograd", "torch.optim", "torch.utils.data", "torch.compiler")

    def __init__(self, probe: Probe) -> None:
        super().__init__(probe)
        torch = self._torch = sys.modules["torch"]
        self.types = (torch.Tensor,)
        self.namespaces = {"_modules": None, "_parameters": "parameter", "_buffers": "parameter"}
        self.owners = {torch.optim.Optimizer: "optimizer"}
        self.datasets = (torch.utils.data.Dataset,)
        self.owners_code = (torch.optim.__path__[0] + "/",)
        self._progress = probe.progress
        self._base = torch.Tensor.__mro__[1]
        self._plain = torch._C.DisableTorchFunction  # no subclass and no mode sees what the probe asks
        self._is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling
        self._is_tracing = torch._C._is_tracing
        self._worker_info = torch.utils.data.get_worker_info
        self._next_node = torch._C._autograd._get_sequence_nr
        self._graphs, self._saved = Graphs(probe.progress), Saved(torch, probe)
        self._modules, self._models = Modules(self), Models(self)
        notes = os.environ.get("WHYOOM_COMPARED")
        self._losses = Losses(torch, notes) if notes else None
        self._model = 0
        self._pass: Pass | None = None
        self._inputs: set[int] = set()  # by address and size, since a data set starts where its first batch does
        self._versions: dict[int, int] = {}  # of one parameter in each model
        self._in_backward = self._saw_a_model = self._has_pinned = False

        guest.shield(torch._C._dynamo.eval_frame.set_eval_frame)
        guest.watch(torch.nn.Module.__call__, self._before_forward, self._after_forward, True, True)
        self._engines: list[Any] = []
        self._watch_backward()
        self._watch_optimizers()
        self._loaders = Loaders(self)
        self._cuda = Cuda(probe)

    def _watch_backward(self) -> None:
        """Up to version 2.2, its two callers go to the engine by themselves."""
        autograd = self._torch.autograd
        if hasattr(autograd, "_engine_run_backward"):
            entries = {"_engine_run_backward": lambda given: self._before_backward(given[0], given[-1] is True)}
        else:
            entries = {
                "backward": lambda given: self._before_backward(leaves(given[0], self.types), True),
                "grad": lambda given: self._before_backward(leaves(given[0], self.types), False),
            }
        for name, before in entries.items():
            self._engines.append(getattr(autograd, name))
            watch_attribute(autograd, name, before, self._after_backward)

    def _watch_optimizers(self) -> None:
        is_compiling, progress, modules = self._is_compiling, self._progress, self._modules

        # torch.compile traces into these hooks, and must find nothing in them.
        def before(optimizer: object, arguments: object, keywords: object) -> None:
            if not is_compiling():
                guest.quietly(progress.begin_optimizer)

        def after(optimizer: object, arguments: object, keywords: object) -> None:
            if not is_compiling():
                if guest.device_live():
                    guest.quietly(modules.note_optimizer, optimizer)
                guest.quietly(progress.end_optimizer, id(optimizer))

        hooks = sys.modules["torch.optim.optimizer"]
        self.probe.undo.append(hooks.register_optimizer_step_pre_hook(before).remove)
        self.probe.undo.append(hooks.register_optimizer_step_post_hook(after).remove)
        progress.has_optimizer = self._has_optimizer

    def _has_optimizer(self) -> bool:
        """PyTorch marks a class's `step` when the first such optimizer is made."""
        classes = [self._torch.optim.Optimizer]
        for kind in classes:
            classes += type.__subclasses__(kind)
        return any(getattr(kind.__dict__.get("step"), "hooked", False) for kind in classes)

    def hidden_roots(self) -> list[tuple[str, object]]:
        return [("iter(DataLoader)", iterator) for iterator in self._loaders.iterators()]

    def programs(self) -> int:
        counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
        return int(counters.get("stats", {}).get("unique_graphs", 0))

    def pinned(self) -> int:
        size = self._cuda.pinned()
        self._has_pinned = size > 0
        return size

    def adopt(self) -> None:
        self._cuda.adopt()

    def is_busy(self) -> bool:
        return bool(any(map(guest.is_running, self._engines)) or self._is_compiling() or self._is_tracing())

    def _before_forward(self, arguments: tuple[Any, ...]) -> None:
        if self._in_backward:
            self._progress.current.recomputed = True
        attributes = guest.attributes(arguments[0]) or {}
        parameter = _a_parameter(attributes)
        if parameter is None or self.is_busy() or self._worker_info() is not None:
            return
        self.arguments = set(map(id, arguments[1:]))
        shape, size, address, self._inputs = None, 0, 0, set()
        with self._plain():
            for tensor in leaves(arguments[1:], self.types):
                if start := self._start(tensor):
                    own_size = tensor.nbytes
                    self._inputs.add(start << 64 | own_size)
                    if own_size > size:
                        shape, size, address = tensor.shape, own_size, start
            if not self._progress.optimized and parameter.requires_grad and not parameter.is_inference():
                self._note_version(parameter)
        self._modules.note_model(arguments[0])
        self._saw_a_model, self._model = True, id(arguments[0])
        training, graph = bool(attributes.get("training")), self._torch.is_grad_enabled()
        self._pass = self._progress.begin_pass(guest.site_here(), training, graph, shape, size, address)
        self._pass.first_node = self._next_node()
        self._models.note_pass(arguments[0], parameter)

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
        self._pass = None
        current.end_node = self._next_node()
        with self._plain():
            most, has_graph = 0, False
            for tensor in leaves(output, self.types):
                if self._start(tensor):
                    has_graph = has_graph or tensor.requires_grad
                    if (count := self._base.numel(tensor)) > most:
                        most, current.output_shape = count, tensor.shape
        # A model may take gradients inside itself, and leave no graph behind. Autocast makes nodes even under no_grad.
        current.graph = current.end_node > current.first_node and (has_graph or (current.graph and not most))
        if current.graph:
            self._graphs.await_backward(current)
        self._progress.end_forward()

    def _before_backward(self, outputs: Any, accumulates: bool) -> None:
        if self.is_busy():
            return
        self._in_backward = True
        with self._plain():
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
        if not failed and not self._saw_a_model:  # a job of bare tensors: its backward passes keep the time
            self._progress.begin_bare_pass(guest.site_here())

    def _start(self, tensor: Any) -> int:
        """0 if it has no memory of its own. This runs in every pass, so a plain tensor is simply asked."""
        if type(tensor) is not self.types[0] and not self._has_storage(tensor):
            return 0
        try:
            return 0 if tensor.is_nested else self._base.data_ptr(tensor)
        except RuntimeError:
            return 0

    def _has_storage(self, tensor: Any) -> bool:
        """Sparse, nested, fake and wrapper tensors have none of their own, or no plain shape."""
        plain = type(tensor).__torch_dispatch__ is self._torch.Tensor.__torch_dispatch__
        return (
            plain
            and self._torch._C._has_storage(tensor)
            and not tensor.is_nested
            and not _is_wrapped(self._torch, tensor)
        )

    def _array(self, tensor: Any) -> Array | None:
        if is_a(tensor, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ())):
            tensor = tensor._local_tensor  # this rank's shard
        if (
            not self._has_storage(tensor)
            or not (tensor.is_cpu or tensor.is_cuda)
            or tensor.layout is not self._torch.strided
        ):
            return None
        start, item = self._base.data_ptr(tensor), self._base.element_size(tensor)
        # Asking for the storage would leave a Python object attached to it. Its block gives the true size.
        offset, steps = self._base.storage_offset(tensor), zip(tensor.shape, self._base.stride(tensor))
        address = start - offset * item
        size = (offset + 1 + sum([(count - 1) * stride for count, stride in steps])) * item if start else 0
        array = Array(
            address,
            size,
            self._base.numel(tensor) * item,
            tuple(tensor.shape),
            str(tensor.dtype)[len("torch.") :],
            self.name,
        )
        if tensor.is_cuda:
            array.device = self._base.get_device(tensor)
        elif self._has_pinned and size >= LEAST_BLOCK:
            array.is_pinned = self._base.is_pinned(tensor)
        if start << 64 | array.viewed in self._inputs and tensor.grad_fn is None:
            array.role = "input"
        return array

    def describe(self, value: Any) -> Array | None:
        with self._plain():
            try:
                array = self._array(value)
                if array is None or not (value.requires_grad or is_a(value, self._torch.nn.Parameter)):
                    return array
                array.graph = value.grad_fn
            except RuntimeError:  # as from a view whose base was changed in place
                return None
            if array.graph is not None:
                array.age = array.graph._sequence_nr()
            elif value.is_leaf:
                array.role = (
                    "input" if array.role == "input" and not is_a(value, self._torch.nn.Parameter) else "parameter"
                )
                array.gradient = None if value.grad is None else self._array(value.grad)
        return array

    def saved_by(self, head: Any, seen: dict[int, object]) -> list[Array]:
        with self._plain():
            arrays = [self._array(tensor) for tensor in self._saved.tensors(head, seen)]
        return [array for array in arrays if array]


def _is_wrapped(torch: Any, tensor: Any) -> bool:
    return bool(torch._C._functorch.is_functorch_wrapped_tensor(tensor) or torch._is_functional_tensor(tensor))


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
