"""A client for the CPU that JAX takes for the GPU's, with one device and one allocator for each card."""

from __future__ import annotations

import os
import threading

from ... import guest
from . import driver
from .allocator import DEFAULT_SHARE, Allocator
from .internals import bridge, jax, native, xla_client

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ...context import Context

VERSION = "PJRT C API\ncuda 13000"


class Client:
    def __init__(self, context: Context, version: str) -> None:
        self.own: Any = None  # once JAX has started its back ends
        self.allocators: list[Allocator] = []
        self._context, self._version = context, version
        self.thread = threading.local()  # while it has `is_plain`, the client admits to being the CPU's
        self.settle: Callable[[], None] = lambda: None
        # For checking the booking itself, against a real run on the CPU.
        self.books_the_cpu = os.environ.get("WHYOOM_XLA_TARGET") == "cpu"

    def has(self, device: Any) -> bool:
        return device.client is self.own

    def install(self) -> None:
        start = bridge._init_backend

        def start_backend(platform: str) -> Any:
            if "cuda" not in bridge._backend_factories:
                text = f"JAX {self._version} lacks its CUDA plugin, which needs no GPU: install `jax[cuda13]`."
                guest.quietly(self._context.notice, text)
            return self._start() if platform == "cuda" and "cuda" in bridge._backend_factories else start(platform)

        bridge._init_backend = start_backend
        jax._src.hardware_utils.has_visible_nvidia_gpu = lambda: driver.count() > 0

    def _start(self) -> Any:
        if jax._src.distributed.global_state.num_processes > 1:
            driver.note_unanswered("a JAX job of several processes")
        options = xla_client.generate_pjrt_gpu_plugin_options()
        kind = "preallocated" if options.get("preallocate", True) else "growing"
        if options.get("allocator") in ("platform", "address"):
            kind = "direct"
        share = 1.0 if kind == "direct" else options.get("memory_fraction", DEFAULT_SHARE)
        kind = "endless" if driver.is_bottomless() else kind
        self.own = xla_client.make_cpu_client(asynchronous=False, num_devices=driver.count())
        self.allocators = [Allocator(device, kind, share) for device in range(driver.count())]
        self._disguise()
        return self.own

    def _disguise(self) -> None:
        capability = f"{driver.attribute(driver.MAJOR)}.{driver.attribute(driver.MINOR)}"
        of_a_client: dict[str, Callable[[Any], object]] = {
            "platform": lambda client: "gpu",
            "_raw_platform": lambda client: "cuda",
            "platform_version": lambda client: VERSION,
        }
        for name, answer in of_a_client.items():
            _change_property(native.Client, name, self._is_disguised, answer)
        of_a_device: dict[str, Callable[[Any], object]] = {
            "platform": lambda device: "gpu",
            "device_kind": lambda device: driver.name(),
            "local_hardware_id": lambda device: device.id,
            "compute_capability": lambda device: capability,
            "core_count": lambda device: driver.attribute(driver.ATTRIBUTES["core_count"]),
            "memory_stats": lambda device: lambda: self._figures(device.id),
            "__str__": lambda device: lambda: f"cuda:{device.id}",
            "__repr__": lambda device: lambda: f"CudaDevice(id={device.id})",
        }
        for name, answer in of_a_device.items():
            _change_property(native.Device, name, self.has, answer)

    def _is_disguised(self, client: Any) -> bool:
        return client is self.own and not getattr(self.thread, "is_plain", False)

    def _figures(self, device: int) -> dict[str, int]:
        self.settle()
        allocator = self.allocators[device]
        return {
            "bytes_in_use": allocator.live,
            "peak_bytes_in_use": allocator.peak,
            "bytes_limit": allocator.limit,
            "pool_bytes": allocator.reserved,
        }


def _change_property(kind: type, name: str, is_own: Callable[[Any], bool], answer: Callable[[Any], object]) -> None:
    """Other instances answer as before."""
    before = vars(kind).get(name)

    def get(instance: Any) -> object:
        if is_own(instance):
            return answer(instance)
        if before is None:
            raise AttributeError(name)
        return before.__get__(instance, kind)

    setattr(kind, name, property(get))
