"""What an exception says of memory, and of the virtual card."""

from whyoom.record.events import Exit, Raised, Trouble
from whyoom.record.terms import CUDA_FAILURES, GPU_PHRASES, PEER_PHRASES, PINNING_PHRASES

# PyTorch's class has moved, and is the same for every device and allocator.
_OF_PYTORCH = {"torch.OutOfMemoryError", "torch.cuda.OutOfMemoryError"}
_OF_OTHER_ALLOCATORS = {"cupy.cuda.memory.OutOfMemoryError"}  # it is a MemoryError too


def trouble_of(exit: Exit | None) -> Trouble | None:
    if exit is None:
        return None
    return next(filter(None, map(_trouble, exit.raised)), exit.trouble)


def is_an_echo(exit: Exit) -> bool:
    """Whether the error only says that another process has gone."""
    return exit.echo or any(phrase in PEER_PHRASES for raised in exit.raised for phrase in raised.phrases)


def is_the_virtual_cards(raised: Raised) -> bool:
    """It runs no kernels, so a job can draw no error from CUDA but by running out or by naming a card that it lacks."""
    is_the_jobs = _trouble(raised) is not None or "device ordinal" in raised.phrases
    return not is_the_jobs and any(phrase in CUDA_FAILURES for phrase in raised.phrases)


def _trouble(raised: Raised) -> Trouble | None:
    types, phrases = set(raised.types), set(raised.phrases)
    ran_out = bool(phrases & {"out of memory", "out_of_memory"})
    names_a_gpu = not phrases.isdisjoint(GPU_PHRASES)
    if "defaultcpuallocator" in phrases or (ran_out and not phrases.isdisjoint(PINNING_PHRASES)):
        return "host"
    if any(name.endswith(".ResourceExhaustedError") for name in types) or (ran_out and "resource_exhausted" in phrases):
        return "pool"
    # A launcher or a loader passes on the text of an error, under a class of its own.
    if types & _OF_PYTORCH or (ran_out and names_a_gpu and phrases & {"tried to allocate", "allocation on device"}):
        return "gpu"
    if types & _OF_OTHER_ALLOCATORS or (ran_out and names_a_gpu):
        return "gpu-driver"
    if "builtins.MemoryError" in types:
        return "host"
    if "_status_alloc_failed" in phrases:
        return "gpu-library"
    if "no space left on device" in phrases and phrases & {"</torch_", "shared memory"}:
        return "shm"
    if "bus error" in phrases:
        return "bus"
    if phrases & {"allocate memory", "bad_alloc"}:
        return "host"
    return "killed" if "killed by signal: killed" in phrases else None
