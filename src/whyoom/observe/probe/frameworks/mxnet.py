"""MXNet, through Gluon or a Module. Its engine runs behind the loop, so no array is asked for its address."""

from __future__ import annotations

import sys
import time

from .. import guest
from ..looks.arrays import Array
from ..remedies import Remedy
from ..watching import watch_attribute
from .base import Adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .base import Parts

# With none of these, a decoded pixel is a whole number from 0 to 255, and uint8 holds it exactly.
_NEEDS_FLOATS = ("dtype", "mean_", "std_", "scale", "max_random_contrast", "max_random_illumination")


class MXNet(Adapter):
    name = "mxnet"
    needs = ("mxnet",)

    def __init__(self, probe: Parts) -> None:
        super().__init__(probe)
        mx = self._mx = sys.modules["mxnet"]
        self.types = (mx.nd.NDArray,)
        self.owners = {mx.gluon.Parameter: "parameter", mx.executor.Executor: "parameter"}
        self.owners[mx.optimizer.Updater] = "optimizer"
        self.owners[mx.module.executor_group.DataParallelExecutorGroup] = "parameter"
        self.links = {"._grad": "gradient", ".grad_arrays": "gradient", ".outputs": "array"}
        self.links.update(dict.fromkeys((".data_arrays", ".label_arrays", ".input_grad_arrays"), "array"))
        self._progress, self._in_pass = probe.progress, False
        self._drained = 0  # live bytes when the engine was last idle
        self._bound_queue, self._loader_budget = Remedy(probe, "bound-queue"), Remedy(probe, "loader-budget")
        guest.watch(mx.gluon.Block.__call__, self._before_block, self._after_block, True)
        watch_attribute(mx.module.Module, "forward", self._before_module, self._after_block)
        for owner, name in ((mx.nd.NDArray, "backward"), (mx.autograd, "backward"), (mx.module.Module, "backward")):
            watch_attribute(owner, name, self._before_backward, self._after_backward)
        for owner, name in ((mx.gluon.Trainer, "step"), (mx.module.Module, "update")):
            watch_attribute(owner, name, self._before_update, self._after_update)
        guest.watch(mx.io.MXDataIter.__init__, None, self._iterator_made, False)
        self._progress.has_optimizer = lambda: self._progress.optimized
        if self._loader_budget:
            self._narrow_records(mx.io)

    def _before_block(self, arguments: tuple[Any, ...]) -> None:
        inputs = self.find_arrays(arguments[1:])
        if inputs and not isinstance(arguments[0], self._mx.gluon.loss.Loss):
            self._begin(inputs, self._mx.autograd.is_recording())

    def _before_module(self, arguments: tuple[Any, ...]) -> None:
        is_training = arguments[2] if len(arguments) > 2 and arguments[2] is not None else arguments[0].for_training
        self._begin(self.find_arrays(arguments[1]), bool(is_training))

    def _begin(self, inputs: list[Any], is_training: bool) -> None:
        self._keep_up()
        self._in_pass = True
        self.begin_pass(inputs, is_training, False)
        self._progress.current.backward = is_training or None

    def _after_block(self, block: object, output: object) -> None:
        if self._in_pass:
            self._in_pass = False
            self.end_pass(self.find_arrays(output))

    def _before_backward(self, arguments: tuple[Any, ...]) -> None:
        self._progress.begin_backward(accumulates=True)

    def _after_backward(self, head: object, nothing: object) -> None:
        self._progress.end_backward(failed=guest.has_raised())

    def _before_update(self, arguments: tuple[Any, ...]) -> None:
        self._progress.begin_optimizer()

    def _after_update(self, trainer: object, nothing: object) -> None:
        self._progress.end_optimizer(id(trainer))

    def _keep_up(self) -> None:
        """The remedy `bound-queue`. An operator's error is the job's, so it is left for the job's own next wait."""
        live = guest.live() + guest.device_live()
        self._drained = min(self._drained or live, live)
        if self._bound_queue and live > self._drained + self._bound_queue.parameters["budget"] // 2:
            self._mx.base._LIB.MXNDArrayWaitAll()
            self._drained = guest.live() + guest.device_live()
            self._bound_queue.note(max(0, live - self._drained))

    def _iterator_made(self, iterator: Any, nothing: object) -> None:
        for description in (guest.attributes(iterator) or {}).get("provide_data", ())[:1]:
            dtype = sys.modules["numpy"].dtype(description.dtype)
            site, size = guest.site_here(), _count(description.shape) * dtype.itemsize
            guest.publish_site(site)
            event = {"type": "queue", "time": time.monotonic(), "site": site, "kind": "records", "sizes": [size]}
            self.probe.write({**event, "dtype": dtype.name}, "head")

    def _narrow_records(self, io: Any) -> None:
        """The remedy `loader-budget`. No setting shortens this queue, so its batches wait as bytes."""
        make = io.ImageRecordIter

        def make_narrow(*arguments: Any, **keywords: Any) -> Any:
            if any(key.startswith(_NEEDS_FLOATS) for key in keywords):
                return make(*arguments, **keywords)
            iterator = make(*arguments, dtype="uint8", **keywords)
            iterator.__class__ = Widening
            iterator.first_batch.data = [each.astype("float32") for each in iterator.first_batch.data]
            name, shape = iterator.provide_data[0]
            iterator.provide_data = [io.DataDesc(name, shape, sys.modules["numpy"].float32)]
            guest.quietly(lambda: self._loader_budget.note(change='dtype="float32"'))
            return iterator

        class Widening(io.MXDataIter):  # type: ignore[misc]
            def getdata(self) -> Any:
                return super().getdata().astype("float32")

        io.ImageRecordIter = make_narrow

    def describe(self, value: Any) -> Array | None:
        attributes = self._mx.nd.NDArray.__dict__
        if getattr(value, "handle", None) is None or attributes["stype"].__get__(value) != "default":
            return None
        shape, context = attributes["shape"].__get__(value), attributes["context"].__get__(value)
        dtype = sys.modules["numpy"].dtype(attributes["dtype"].__get__(value))
        size = _count(shape) * dtype.itemsize
        array = Array(id(value), size, size, shape, dtype.name, self.name)
        array.has_address, array.device = False, context.device_id if context.device_type == "gpu" else None
        return array


def _count(shape: tuple[int, ...]) -> int:
    return int(sys.modules["math"].prod(shape))
