"""JAX, and so Flax, Trax and Keras on it: a pass is an outermost call of a function that the job has jitted.

JAX has no modules or optimizers to watch. A call that gives back arrays like those it was given is a step,
and those arrays are the model's state.
"""

from __future__ import annotations

import atexit
import os
import sys

from .. import guest
from ..looks.arrays import Array
from ..remedies import Remedy
from ..watching import watch_attribute
from .base import Adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .base import Parts

_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
STARTS_ON_THE_CARD = (0, 5)  # later versions hold a CUDA runtime of their own
MOST_LEAVES = 4096


class Jax(Adapter):
    name = "jax"
    needs = ("jax",)

    def __init__(self, probe: Parts) -> None:
        super().__init__(probe)
        jax, source = sys.modules["jax"], sys.modules["jax._src"]
        self.types = (source.array.ArrayImpl,)
        self._bridge, self._tracer = source.xla_bridge, source.core.Tracer
        self._given: list[tuple[int, ...]] | None = None
        self._own_code = os.path.dirname(jax.__file__ or "") + "/"
        guest.watch(jax.jit(bool), self._before_call, self._after_call, True)
        watch_attribute(source.pjit, "_cpp_pjit", None, self._jitted, False)
        # JAX drops its back ends at exit, before the probe's own turn.
        if not probe.visiting:
            atexit.register(guest.quietly, self._at_exit)
        self._grow_on_demand(Remedy(probe, "grow-on-demand"))
        if "WHYOOM_CARD" in os.environ:
            self._meet_the_virtual_card(jax)

    def _grow_on_demand(self, remedy: Remedy) -> None:
        if remedy:
            own, os.environ[_PREALLOCATE] = os.environ.get(_PREALLOCATE, "false"), "false"
            remedy.note(change="" if own.lower() in ("false", "0") else f"{_PREALLOCATE}={own}")

    def _meet_the_virtual_card(self, jax: Any) -> None:
        if jax.__version_info__ < STARTS_ON_THE_CARD:
            sys.modules["jax._src.hardware_utils"].has_visible_nvidia_gpu = lambda: True  # type: ignore[attr-defined]
        else:
            self.probe.notice(f"JAX {jax.__version__} cannot start on a virtual card; 0.4.38 can.")

    def _jitted(self, function: Any, compiled: Any) -> None:
        code = getattr(function, "__code__", None) if type(function) is type(watch_attribute) else None
        if compiled is not None and not (code and code.co_filename.startswith(self._own_code)):
            guest.watch_like(compiled)

    def _arrays(self, value: object) -> list[Any]:
        return self.find_arrays(value, MOST_LEAVES, (*self.types, self._tracer))

    def _before_call(self, arguments: tuple[Any, ...]) -> None:
        given = self._arrays(arguments)
        if any(isinstance(each, self._tracer) for each in given):
            return
        self._given = sys.modules["_collections"].deque([each.shape for each in given])
        # The batch is what is passed beside the state, which comes in collections.
        on_host = self.find_arrays(arguments, kinds=(sys.modules["numpy"].ndarray,))
        batch = [each for each in arguments if isinstance(each, self.types)] + on_host
        self.begin_pass(batch or given[-1:], False, False)

    def _after_call(self, first: object, result: object) -> None:
        given, self._given = self._given, None
        if given is None:
            return
        shapes, state, outputs = list(given), [], []
        for array in self._arrays(result):
            if isinstance(array, self._tracer):
                return
            if array.shape in shapes:
                shapes.remove(array.shape)
                state.append(array)
            else:
                outputs.append(array)
        # An output may happen to have the shape of the batch, but a model has more than one array.
        is_step = sum(bool(array.shape) for array in state) > 1 and 2 * len(state) >= len(given)
        current = self.probe.progress.current
        if is_step:
            batch = [array for array in state if array.shape == current.input_shape][:1]
            current.training, current.backward = True, True
            self.note_state([array for array in state if not any(array is each for each in batch)])
            self._note_optimizers()
            outputs += batch
        self.end_pass(outputs if is_step else outputs + state)
        if is_step:
            self.probe.progress.end_optimizer(1)

    def _note_optimizers(self) -> None:
        if not self.owners and "optax" in sys.modules:
            kinds = [kind for name, kind in vars(sys.modules["optax"]).items() if name.endswith("State")]
            self.owners = {kind: "optimizer" for kind in kinds if type(kind) is type}

    def describe(self, value: Any) -> Array | None:
        """Asking an unfinished array for its address would wait for it."""
        if value.is_deleted() or len(value.sharding.device_set) != 1:
            return None
        (device,) = value.sharding.device_set
        if device.platform not in ("cpu", "gpu"):
            return None
        if device.platform == "gpu" and (value.sharding.memory_kind or "").endswith("_host"):
            return None  # offloaded: it still names the GPU as its device, and takes nothing there
        size, is_ready = value.size * value.dtype.itemsize, value.is_ready()
        address = value.unsafe_buffer_pointer() if is_ready else id(value)
        array = Array(address, size, size, value.shape, value.dtype.name, self.name)
        array.has_address = is_ready or device.platform == "gpu"
        array.device = device.local_hardware_id if device.platform == "gpu" else None
        array.is_pooled = device.platform == "gpu"
        return array

    def allocators(self) -> list[tuple[int, int, int]]:
        backend = self._bridge._backends.get("cuda")
        devices = [(each.local_hardware_id, each.memory_stats()) for each in backend.local_devices()] if backend else []
        return [(index, stats["bytes_in_use"], stats["peak_bytes_in_use"]) for index, stats in devices if stats]

    def programs(self) -> int:
        return sum([len(backend.live_executables()) for backend in list(self._bridge._backends.values())])

    def _at_exit(self) -> None:
        if guest.device_live():
            self.probe.looks.take(sys.__dict__.get("last_traceback"), final=True)
