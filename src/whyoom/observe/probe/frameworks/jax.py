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
from ..xla import ABLE_VERSIONS
from .base import Adapter
from .jax_state import Undonated

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..xla.card.storage import Storage
    from .base import Parts

_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
STARTS_ON_THE_CARD = (0, 5)  # later versions hold a CUDA runtime of their own
COMPILES_FOR_THE_CARD = (0, 10)
_ABLE = f"{ABLE_VERSIONS} can"
MOST_LEAVES = 4096


class Jax(Adapter):
    name = "jax"
    needs = ("jax",)
    _card: Storage | None = None  # a virtual one's arrays

    def __init__(self, probe: Parts) -> None:
        super().__init__(probe)
        jax, source = sys.modules["jax"], sys.modules["jax._src"]
        self.types = (source.array.ArrayImpl,)
        self._bridge, self._tracer = source.xla_bridge, source.core.Tracer
        self._given: list[tuple[int, ...]] | None = None
        self._own_code = os.path.dirname(jax.__file__ or "") + "/", os.path.dirname(os.path.dirname(__file__)) + "/"
        guest.watch(jax.jit(bool), self._before_call, self._after_call, True)
        watch_attribute(source.pjit, "_cpp_pjit", None, self._jitted, False)
        self._undonated = Undonated(probe)
        watch_attribute(source.interpreters.pxla.UnloadedMeshExecutable, "load", None, self._compiled, False)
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
        elif jax.__version_info__ < COMPILES_FOR_THE_CARD:
            self.probe.notice(f"JAX {jax.__version__} cannot use a virtual card; {_ABLE}.")
        else:
            try:
                from ..xla import card

                self._card = card.install(
                    self.probe, self.probe.progress, self.probe.looks.at_refusal, self._before_update
                )
                self.has_whole_pools = False
            except AttributeError as error:
                self.probe.notice(f"JAX {jax.__version__} cannot use a virtual card ({error}); {_ABLE}.")

    def _compiled(self, executable: Any, loaded: object) -> None:
        if loaded is not None and executable.backend.platform == "gpu":
            guest.thoroughly(lambda: self._record_program(executable))

    def _record_program(self, executable: Any) -> None:
        try:
            from ..xla import programs

            programs.record(self.probe, executable)
        except (AttributeError, LookupError, RuntimeError, ValueError) as error:
            self.probe.notice(
                f"A compiled program could not be read ({type(error).__name__}), so its temporaries are not listed."
            )

    def _before_update(self, state: list[Any]) -> None:
        """A virtual card knows a step before it is taken, and so the owners at a first step's peak."""
        if self._given is not None and _is_state(state, len(self._given)):
            self._note_step(state, self._like_the_batch([each for each in state if id(each) in self.arguments]))
            guest.quietly(self.probe.looks.take)

    def _note_step(self, state: list[Any], batch: list[Any]) -> None:
        """`batch` are those among `state` that only look like it."""
        current = self.probe.progress.current
        current.training, current.backward = True, True
        self.note_state([array for array in state if not any(array is each for each in batch)])
        self._note_optimizers()

    def _like_the_batch(self, arrays: list[Any]) -> list[Any]:
        return [array for array in arrays if array.shape == self.probe.progress.current.input_shape][:1]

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
        if self._card:
            self._card.settle()
        # The batch is what is passed beside the state, which comes in collections.
        on_host = self.find_arrays(arguments, kinds=(sys.modules["numpy"].ndarray,))
        batch = [each for each in arguments if isinstance(each, self.types)] + on_host
        self.begin_pass(batch or given[-1:], False, False)
        if guest.device_counts(False):
            self._undonated.at_call(self.probe.progress.current.site, given)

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
        is_step = _is_state(state, len(given))
        earlier = self.roles
        if is_step:
            is_given_back = self.probe.progress.current.input_shape not in shapes
            batch = self._like_the_batch(state) if is_given_back else []
            self._note_step(state, batch)
            outputs += batch
            self._undonated.at_step(self.probe.progress.current.site, state)
        self.end_pass(outputs if is_step else outputs + state)
        if is_step:
            roles, self.roles = self.roles, {**earlier, **self.roles}  # the job's variables still have the old state
            self.probe.progress.end_optimizer(1)
            self.roles = roles

    def _note_optimizers(self) -> None:
        if not self.owners and "optax" in sys.modules:
            kinds = [kind for name, kind in vars(sys.modules["optax"]).items() if name.endswith("State")]
            self.owners = {kind: "optimizer" for kind in kinds if type(kind) is type}

    def describe(self, value: Any) -> Array | None:
        if value.is_deleted():
            return None
        devices = value.sharding._addressable_device_assignment
        if not devices or devices[0].platform not in ("cpu", "gpu"):
            return None
        if devices[0].platform == "gpu" and (value.sharding.memory_kind or "").endswith("_host"):
            return None  # offloaded: it still names the GPU as its device, and takes nothing there
        shards = [self._describe_shard(value, number, device) for number, device in enumerate(devices)]
        shards[0].more_shards = tuple(shards[1:])
        return shards[0]

    def _describe_shard(self, value: Any, number: int, device: Any) -> Array:
        """Asking an unfinished array for its address would wait for it."""
        shape, is_whole = value.sharding.shard_shape(value.shape), value.sharding.num_devices == 1
        size = sys.modules["math"].prod(shape) * value.dtype.itemsize
        array = Array(id(value) + number, size, size, shape, value.dtype.name, self.name)
        if device.platform == "cpu":
            array.has_address = is_whole and value.is_ready()
            array.address = value.unsafe_buffer_pointer() if array.has_address else array.address
            return array
        array.device, array.is_pooled = device.local_hardware_id, True
        if self._card:
            shard = self._card.find(value if is_whole else value._arrays[number])
            if shard and shard.block:
                array.address, array.is_pooled = shard.block.address, False
        elif is_whole and value.is_ready():
            array.address = value.unsafe_buffer_pointer()
        return array

    def allocators(self) -> list[tuple[int, int, int, int]]:
        backend = self._bridge._backends.get("cuda")
        devices = [(each.local_hardware_id, each.memory_stats()) for each in backend.local_devices()] if backend else []
        return [
            (index, stats["bytes_in_use"], stats["peak_bytes_in_use"], stats.get("bytes_limit", 0))
            for index, stats in devices
            if stats
        ]

    def programs(self) -> int:
        return sum([len(backend.live_executables()) for backend in list(self._bridge._backends.values())])

    def _at_exit(self) -> None:
        if guest.device_counts(False):
            self.probe.looks.take(sys.__dict__.get("last_traceback"), final=True)


def _is_state(arrays: list[Any], given: int) -> bool:
    """Of arrays that a call both takes and gives. The batch may be one of them, but a model has more."""
    return sum(bool(array.shape) for array in arrays) > 1 and 2 * len(arrays) >= given
