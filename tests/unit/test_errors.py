"""What an exception says of memory, from the facts that the probe keeps of it."""

import msgspec
import pytest

from whyoom.ledger.errors import trouble_of
from whyoom.observe.probe.errors import describe
from whyoom.record.events import Exit


def error_of(name, base=RuntimeError):
    module, _, own = name.rpartition(".")
    return type(own, (base,), {"__module__": module})


OF_PYTORCH = error_of("torch.OutOfMemoryError")
ERRORS = [
    (OF_PYTORCH("HIP out of memory. Tried to allocate 2.00 GiB."), "gpu"),
    (OF_PYTORCH("Allocation on device "), "gpu"),
    (OF_PYTORCH("Allocation on device 0 would exceed allowed memory. (out of memory)"), "gpu"),
    (RuntimeError("MPS backend out of memory (MPS allocated: 8.00 GB). Tried to allocate 1.00 GB"), "gpu"),
    (Exception("-- Process 1 terminated: torch.OutOfMemoryError: XPU out of memory. Tried to allocate 1 GiB"), "gpu"),
    (RuntimeError("HIP error: out of memory"), "gpu-driver"),
    (error_of("cupy.cuda.memory.OutOfMemoryError", MemoryError)("Out of memory allocating 8 bytes"), "gpu-driver"),
    (MemoryError("std::bad_alloc: out_of_memory: CUDA error at device_memory_resource.hpp"), "gpu-driver"),
    (RuntimeError("Caught AcceleratorError in pin memory thread for device 0. CUDA error: out of memory"), "host"),
    (OF_PYTORCH("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes."), "host"),
    (MemoryError("Unable to allocate 8.00 GiB for an array"), "host"),
    (RuntimeError("unable to write to file </torch_1_2_3>: No space left on device (28)"), "shm"),
    (OSError(28, "No space left on device"), None),
    (RuntimeError("CUDA error: device-side assert triggered"), None),
]


def exit_with(error):
    return msgspec.convert({"time": 0, "tick": 0, "step": 0, "stage": 0, "raised": describe(error)}, Exit)


@pytest.mark.parametrize(("error", "trouble"), ERRORS, ids=lambda each: str(each)[:40])
def test_an_error_is_judged_alike_by_itself_and_behind_another(error, trouble):
    wrapper = ValueError("the trial failed")
    wrapper.__cause__ = error

    assert trouble_of(exit_with(error)) == trouble_of(exit_with(wrapper)) == trouble


def test_none_of_the_text_is_kept_but_known_phrases():
    assert describe(RuntimeError("CUDA out of memory for hunter2")) == [
        {"types": ["builtins.RuntimeError"], "phrases": ["out of memory", "cuda"]}
    ]
