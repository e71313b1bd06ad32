"""Under `torch.compile`, no kernel runs on a virtual card, so Inductor's need not be built or tuned.

The job is traced, fused and scheduled as ever. That settles its memory, since the generated wrapper makes every buffer.
"""

from __future__ import annotations

import functools
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# With any of these settings, Inductor times its kernels in order to choose among them, or reads their binaries.
_NEEDING_KERNELS = (
    "max_autotune",
    "max_autotune_gemm",
    "benchmark_fusion",
    "benchmark_kernel",
    "combo_kernels",
    "cpp_wrapper",
)
_OF_TRITON = ("multi_kernel", "autotune_at_compile_time", "store_cubin")
_DEVICE_POINTER = 3  # an attribute of an address, in CUDA's driver


class _UnbuiltKernel:
    def __init__(self) -> None:
        import ctypes

        self._answer, self._ask = ctypes.c_uint64(), ctypes.PyDLL("libcuda.so.1").cuPointerGetAttribute
        self._ask.argtypes = [ctypes.POINTER(ctypes.c_uint64), ctypes.c_int, ctypes.c_uint64]

    def run(self, *arguments: Any, **options: Any) -> None:
        """Asks after each tensor as Triton does, by which the card learns that it may have been written."""
        for each in arguments:
            if hasattr(each, "data_ptr"):
                self._ask(self._answer, _DEVICE_POINTER, each.data_ptr())


def _needs_kernels() -> bool:
    config = sys.modules["torch._inductor.config"]
    asked = [(config, name) for name in _NEEDING_KERNELS] + [(config.triton, name) for name in _OF_TRITON]
    return any(getattr(section, name, None) for section, name in asked)


def _in_inductor(module: Any) -> None:
    compiler = module.AsyncCompile
    build = compiler.triton

    @functools.wraps(build)
    def build_if_needed(self: Any, kernel_name: str, source_code: str, device_str: str = "cuda") -> Any:
        is_built = device_str != "cuda" or _needs_kernels()
        return build(self, kernel_name, source_code, device_str) if is_built else _UnbuiltKernel()

    compiler.triton = build_if_needed
    for name in ("warm_pool", "use_process_pool"):  # either would start workers, which import PyTorch again
        if hasattr(compiler, name):
            setattr(compiler, name, staticmethod(functools.partial(_if_kernels_are_needed, getattr(compiler, name))))


def _if_kernels_are_needed(function: Callable[[], object]) -> object:
    return _needs_kernels() and function()


def _in_triton(module: Any) -> None:
    """It would hash hundreds of megabytes of itself. With a key of its own, a trial also shares no cache entry."""
    module.triton_key = lambda: f"virtual-card-{getattr(sys.modules['triton'], '__version__', '')}"


CHANGES: dict[str, Callable[[Any], None]] = {
    "torch._inductor.async_compile": _in_inductor,
    "triton.runtime.cache": _in_triton,
}
