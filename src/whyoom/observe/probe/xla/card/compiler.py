"""Compiles each program for the CPU if all of it is small, and otherwise for the card."""

from __future__ import annotations

import contextlib
import ctypes
import threading

from . import driver
from .internals import ArrayImpl, bridge, compiler, jax, mlir, native, numpy, pxla, xla_client
from .random_bits import cheap_random_bits
from .storage import HOLLOW, is_small
from .true_values import largest_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .client import Client
    from .storage import Storage

MOST_BYTES_IN_A_SMALL_PROGRAM = 4 << 20  # of any one value within it
OLDEST_CUDNN = 90000
# No kernel runs, so none need be fast. These act after the buffers have been settled.
HASTE = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_gpu_disable_gpuasm_optimizations": True,
    "xla_gpu_experimental_enable_fusion_autotuner": False,
}


class ForTheCard:
    """What XLA compiled, with the program that it came from. It has the methods of a loaded one that describe it."""

    def __init__(self, compiled: Any, jaxpr: Any) -> None:
        self._compiled, self.jaxpr = compiled, jaxpr

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)

    def cost_analysis(self) -> Any:
        """Some jobs log their arithmetic, which XLA counts only for a device that is there."""
        return native.hlo_module_cost_analysis(bridge.get_backend("cuda"), self._compiled.hlo_modules()[0])


class Compiler:
    def __init__(self, client: Client, storage: Storage) -> None:
        self._client, self._storage, self._constant_of = client, storage, mlir._constant_handlers[ArrayImpl]
        self._absent_cards: list[Any] = []
        self._lower, self._compile = pxla.lower_sharding_computation, pxla.MeshComputation.compile
        self._compile_module = compiler.compile_or_get_cached
        self.thread = threading.local()  # `jaxpr` while it compiles for the card, and `computes` for true values

    def install(self) -> None:
        pxla.lower_sharding_computation = self.lower
        pxla.MeshComputation.compile = lambda computation, *more, **named: self.compile(computation, *more, **named)
        compiler.compile_or_get_cached = self.compile_module
        mlir._constant_handlers[ArrayImpl] = self._constant

    def lower(self, jaxpr: Any, *more: Any, **named: Any) -> Any:
        if named["lowering_platforms"] is not None:  # the job is exporting it
            return self._lower(jaxpr, *more, **named)
        if getattr(self.thread, "computes", False):
            return self._lower_for_the_cpu(jaxpr, *more, **named)
        if (
            all(map(is_small, (*jaxpr.in_avals, *jaxpr.out_avals)))
            and largest_value(jaxpr) <= MOST_BYTES_IN_A_SMALL_PROGRAM
        ):
            with contextlib.suppress(NotImplementedError, ValueError):  # a kernel for GPUs alone; any other comes again
                return self._lower_for_the_cpu(jaxpr, *more, **named)
        lower = self._lower_for_the_cpu if self._client.books_the_cpu else self._lower
        with cheap_random_bits(all(map(is_small, jaxpr.in_avals))):
            computation = lower(jaxpr, *more, **named)
        computation.jaxpr_for_the_card = jaxpr
        return computation

    def _lower_for_the_cpu(self, *arguments: Any, **named: Any) -> Any:
        self._client.thread.is_plain = True
        try:
            return self._lower(*arguments, **{**named, "lowering_platforms": ("cpu",)})
        finally:
            self._client.thread.is_plain = False

    def _constant(self, array: Any, *more: Any, **named: Any) -> Any:
        """A large array that a function closes over. XLA must not learn that it is all zeros, and simplify."""
        if self._storage.state_of(array) != HOLLOW:
            return self._constant_of(array, *more, **named)
        zeros = mlir.hlo.broadcast(mlir.ir_constant(numpy.zeros((), array.dtype)), mlir.dense_int_array(array.shape))
        return mlir.hlo.OptimizationBarrierOp([zeros]).results[0]

    def compile(self, computation: Any, *more: Any, **named: Any) -> Any:
        self.thread.jaxpr = getattr(computation, "jaxpr_for_the_card", None)
        try:
            return self._compile(computation, *more, **named)
        finally:
            self.thread.jaxpr = None

    def compile_module(
        self, backend: Any, module: Any, devices: Any, options: Any, callbacks: Any, device_list: Any, *more: Any
    ) -> Any:
        """Nothing for the card goes through JAX's cache on disk, where a real run would find it."""
        if backend is not self._client.own:
            return self._compile_module(backend, module, devices, options, callbacks, device_list, *more)
        jaxpr = getattr(self.thread, "jaxpr", None)
        if jaxpr is None or self._client.books_the_cpu:
            compiled = compiler.backend_compile_and_load(backend, module, device_list, options, callbacks)
            return compiled if jaxpr is None else ForTheCard(compiled, jaxpr)
        options.env_option_overrides = list({**dict(options.env_option_overrides), **HASTE}.items())
        driver.overlook_calls(True)
        try:
            cards = [self._cards()[device.id] for device in device_list]
            compiled = cards[0].client.compile(module, xla_client.DeviceList(tuple(cards)), options)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                driver.note_unanswered("XLA's compiler, which needs a real GPU for one of the job's operations")
            raise
        finally:
            driver.overlook_calls(False)
            ctypes.CDLL(None).malloc_trim(0)  # a large program takes gigabytes to compile
        return ForTheCard(compiled, jaxpr)

    def _cards(self) -> list[Any]:
        if not self._absent_cards:
            topology = bridge.make_pjrt_topology("cuda", target_config=description(), topology=f"1x1x{driver.count()}")
            self._absent_cards = topology._make_compile_only_devices()
        return self._absent_cards


def description() -> str:
    """The card, as XLA's `GpuTargetConfigProto`."""
    major, minor = driver.attribute(driver.MAJOR), driver.attribute(driver.MINOR)
    figures: dict[str, float] = {name: driver.attribute(number) for name, number in driver.ATTRIBUTES.items()}
    figures.update(device_memory_size=driver.total(), clock_rate_ghz=driver.attribute(driver.CLOCK_KHZ) / 1e6)
    figures["memory_bandwidth"] = (
        driver.attribute(driver.MEMORY_CLOCK_KHZ) * 2000 * driver.attribute(driver.BUS_BITS) // 8
    )
    figures["fpus_per_core"] = 64 if (major, minor) == (6, 0) or (7, 0) <= (major, minor) <= (8, 0) else 128
    device = " ".join([f"{name}: {value}" for name, value in figures.items()])
    versions = jax._src.lib.cuda_versions  # absent without NVIDIA's libraries
    cudnn = versions.cudnn_build_version() if versions else OLDEST_CUDNN
    cudnn_major, cudnn_minor = cudnn // 10000, cudnn // 100 % 100
    device += f" cuda_compute_capability {{ major: {major} minor: {minor} }}"
    return (
        f'gpu_device_info {{ {device} }} platform_name: "CUDA" device_description_str: "{driver.name()}" '
        f"dnn_version_info {{ major: {cudnn_major} minor: {cudnn_minor} }}"
    )
