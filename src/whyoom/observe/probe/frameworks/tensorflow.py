"""TensorFlow: a pass is an outermost call of a `tf.function`, and a step one that takes gradients."""

from __future__ import annotations

import os
import sys

from .. import guest
from ..looks.arrays import Array
from ..objects import is_a
from ..remedies import Remedy
from ..watching import watch_attribute
from .base import Adapter
from .tensorflow_data import Pipelines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .base import Parts

_GROWTH = "TF_FORCE_GPU_ALLOW_GROWTH"
MOST_FUNCTIONS = 1024


class TensorFlow(Adapter):
    name = "tensorflow"
    needs = ("tensorflow",)

    def __init__(self, probe: Parts) -> None:
        super().__init__(probe)
        tf, python = sys.modules["tensorflow"], "tensorflow.python."
        self._tf, self._context = tf, sys.modules[python + "eager.context"]
        self._variable = sys.modules[python + "ops.resource_variable_ops"].BaseResourceVariable
        self.types = (sys.modules[python + "framework.ops"].EagerTensor, self._variable)
        function = sys.modules[python + "eager.polymorphic_function.polymorphic_function"].Function
        self._running = 0  # the id of the function in progress
        self._training: set[int] = set()
        self._known_cards: list[int] | None = None
        guest.watch(function.__call__, self._before_call, self._after_call, True)
        watch_attribute(tf.GradientTape, "gradient", lambda arguments: self.note_update(), None)
        self._pipelines = Pipelines(probe, tf)
        remedy = Remedy(probe, "grow-on-demand")
        if remedy:
            own, os.environ[_GROWTH] = os.environ.get(_GROWTH, "true"), "true"
            remedy.note(change="" if own == "true" else f"{_GROWTH}={own}")

    def is_eager(self) -> bool:
        """Whether a call now computes, and is part of no `tf.function`."""
        return not self._running and not self._tf.inside_function()

    def note_update(self) -> None:
        """Gradients or an optimizer are being traced into the function in progress."""
        if self._running and len(self._training) < MOST_FUNCTIONS:
            self._training.add(self._running)

    def _before_call(self, arguments: tuple[Any, ...]) -> None:
        if self.is_eager():
            self._running = id(arguments[0])
            self.begin_pass(self.find_arrays(arguments[1:], kinds=self.types[:1]), False, False)

    def _after_call(self, function: object, result: object) -> None:
        if id(function) != self._running:
            return
        self._running, current, is_step = 0, self.probe.progress.current, id(function) in self._training
        if is_step:
            current.training, current.backward = True, True
        self.end_pass(self.find_arrays(result, kinds=self.types[:1]))
        if is_step:
            self.probe.progress.end_optimizer(1)

    def describe(self, value: Any) -> Array | None:
        is_variable = is_a(value, self._variable)
        handle: Any = (guest.attributes(value) or {}).get("_handle") if is_variable else value
        if not is_a(handle, self.types[0]) or not value.dtype.is_numpy_compatible or value.dtype.name == "string":
            return None
        count, (kind, index) = value.shape.num_elements(), handle.device.split(":")[-2:]
        if count is None or not (kind == "CPU" or (kind == "GPU" and int(index) < len(self._cards()))):
            return None
        size = count * value.dtype.size
        array = Array(id(value), size, size, tuple(value.shape), value.dtype.name, self.name)
        array.role = "state" if is_variable else array.role
        if kind == "GPU":
            array.device, array.is_pooled = self._cards()[int(index)], True
        elif is_variable:
            array.has_address = False  # reading it would run an operator
        elif size:
            array.address = guest.buffer_address(value)
        return array

    def programs(self) -> int:
        context = self._context.context_safe()
        return len(context.list_function_names()) if context is not None and context._initialized else 0

    def allocators(self) -> list[tuple[int, int, int, int]]:
        context = self._context.context_safe()
        if context is None or not context._initialized:
            return []
        pools: dict[int, tuple[int, int, int, int]] = {}
        for index, card in enumerate(self._cards()):
            _, in_use, peak, _ = pools.get(card, (card, 0, 0, 0))
            stats = self._tf.config.experimental.get_memory_info(f"GPU:{index}")
            pools[card] = (card, in_use + stats["current"], peak + stats["peak"], 0)
        return list(pools.values())

    def _cards(self) -> list[int]:
        """CUDA's number for each `GPU:n` of this process. The job may have hidden cards, or divided them."""
        if self._known_cards is None:  # TensorFlow has started, so they can no longer change
            config = self._tf.config
            self._known_cards = [
                number
                for number, card in enumerate(config.list_physical_devices("GPU"))
                if card in config.get_visible_devices("GPU")
                for _ in config.get_logical_device_configuration(card) or [None]
            ][: self._context.context_safe().num_gpus()]
        return self._known_cards
