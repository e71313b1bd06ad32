"""Keras 3. Its back end's adapter knows the arrays; this one knows whose they are, and TensorFlow's steps."""

from __future__ import annotations

import sys

from .. import guest
from ..watching import watch_attribute
from .base import Adapter
from .tensorflow import TensorFlow

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .base import Parts


class Keras(Adapter):
    name = "keras"
    needs = ("keras", "keras.src.optimizers.base_optimizer")

    def __init__(self, probe: Parts) -> None:
        super().__init__(probe)
        keras, optimizer = sys.modules["keras"], sys.modules[self.needs[1]].BaseOptimizer
        self.owners = {optimizer: "optimizer"}
        self._layer = 0
        if keras.backend.backend() == "tensorflow":
            guest.watch(keras.layers.Layer.__call__.__wrapped__, self._before_call, self._after_call, True)
            watch_attribute(optimizer, "apply", self._before_update, self._after_update)

    @property
    def _tensorflow(self) -> TensorFlow | None:
        """It may be attached later than this one, since importing it imports Keras."""
        return next((adapter for adapter in self.probe.scene.sources if isinstance(adapter, TensorFlow)), None)

    def _before_call(self, arguments: tuple[Any, ...]) -> None:
        tensorflow = self._tensorflow
        inputs = tensorflow.find_arrays(arguments[1:], kinds=tensorflow.types[:1]) if tensorflow else []
        if tensorflow and inputs and tensorflow.is_eager():
            self._layer = id(arguments[0])
            tensorflow.begin_pass(inputs, False, False)

    def _after_call(self, layer: object, output: object) -> None:
        tensorflow = self._tensorflow
        if tensorflow and id(layer) == self._layer:
            self._layer = 0
            tensorflow.end_pass(tensorflow.find_arrays(output, kinds=tensorflow.types[:1]))

    def _before_update(self, arguments: tuple[Any, ...]) -> None:
        tensorflow, progress = self._tensorflow, self.probe.progress
        if tensorflow and tensorflow.is_eager():
            progress.current.training, progress.current.backward = True, True
            progress.begin_optimizer()
        elif tensorflow:
            tensorflow.note_update()

    def _after_update(self, optimizer: object, nothing: object) -> None:
        if self._tensorflow and self._tensorflow.is_eager():
            self.probe.progress.end_optimizer(id(optimizer))
