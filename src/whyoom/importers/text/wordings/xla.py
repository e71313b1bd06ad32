"""TensorFlow and JAX, which share their allocator and their compiler."""

import re

from msgspec.structs import replace

from whyoom.importers.text.wording import Near, Wording, array_size
from whyoom.record.messages import Message

_BFC = Message("XLA", "proof", "gpu", "pool")
_TPU = Message("XLA", "proof", "gpu", "program", backend="tpu")
_PINNED = Message("XLA", "hint", "host", "pinned", "despite CUDA's error code, this is the host's page-locked memory")
_WIDTHS = {"float": 4, "double": 8, "half": 2, "bool": 1, "int": 4}
_DUMP = 2_000_000  # characters; the allocator lists every chunk between its complaint and its figures
_NEXT = 1000
_BUFFER = ("size: {largest}", r"shape: {dtype:word}\[{shape:dims}\]", "due to padding: {padding}")


def _placed(message: Message, allocator: str) -> Message:
    if "host" in allocator:
        return replace(message, pool="host", trait="pinned")
    if "cpu" in allocator:
        return replace(message, pool="host", trait="")
    index = re.search(r"gpu_(\d{1,3})_", allocator)
    return replace(message, index=int(index[1])) if index else message


def _complaint(message: Message, near: Near) -> Message:
    message = _placed(message, near.before.rpartition("allocator(")[2])
    if "thecallerindicates" in near.after[:120]:
        return replace(message, weight="warning", meaning="an optional workspace was refused, which costs only speed")
    return message


def _by_its_complaint(message: Message, near: Near) -> Message:
    """The complaint names the allocator. It comes before, unless the paste starts in mid-dump."""
    text, cue = near.paste.dense, ")ranoutofmemory"
    start = text.rfind(cue, max(0, near.offset - _DUMP), near.offset)
    start = start if start > 0 else text.find(cue, near.offset, near.offset + _NEXT)
    return _placed(message, text[max(0, start - 20) : start].rpartition("(")[2]) if start > 0 else message


def _tensor(message: Message, near: Near) -> Message:
    kind = re.search(r"andtype(?:dt_)?(float|double|half|bool|u?int|bfloat|complex)(8|16|32|64|128)?", near.after)
    if kind and message.shape is not None:
        width = int(kind[2]) // 8 if kind[2] else _WIDTHS.get(kind[1], 4)
        message.dtype, message.requested = kind[1] + (kind[2] or ""), array_size(message.shape, width)
    allocator = re.search(r"byallocator(\w{3,12})|device:(cpu)", near.after)
    return _placed(message, allocator[1] or allocator[2]) if allocator else _by_its_complaint(message, near)


def _program(message: Message, near: Near) -> Message:
    """The buffer that is listed first is the largest."""
    listing = re.search("peakbuffers:|largestprogramallocations", near.after)
    if listing:
        first = re.split(r"buffer2:|2\.size:", near.after[listing.end() :])[0]
        message = replace(message, **near._replace(after=first).figures(*_BUFFER))
    return (
        replace(message, trait="program")
        if message.scratch and message.requested and message.scratch * 2 > message.requested
        else message
    )


def _on_chip(message: Message, near: Near) -> Message:
    if near.after.startswith("ranoutofmemoryinmemoryspacehbm"):
        return _program(message, near)
    return replace(
        message, meaning="this is the core's small scratch memory and not HBM, so a kernel's tiles must shrink"
    )


WORDINGS = (
    Wording(
        "ran out of memory trying to allocate",
        _BFC,
        ("rounded to {requested:bytes}", "allocate {requested}"),
        refine=_complaint,
    ),
    Wording(
        "maxinuse:",
        _BFC,
        before=(
            "limit: {capacity:bytes} inuse: {allocated:bytes}$",
            "limit: {capacity} inuse: {allocated}$",
        ),
        refine=_by_its_complaint,
    ),
    Wording("oom when allocating tensor", _BFC, (r"shape \[{shape:dims}\]", "device:gpu:{index:int}"), refine=_tensor),
    Wording(
        "out of memory while trying to allocate",
        _BFC,
        ("allocate {requested}", "parameter allocation: {arguments}", "temp allocation: {scratch}"),
        refine=_program,
        reach=3000,
    ),
    Wording("failed to allocate request for", _BFC, ("for {requested}", "ordinal {index:int}")),
    Wording(
        "ran out of memory in memory space",
        _TPU,
        ("used {requested} of {capacity}", "hlo temp {scratch}", "arguments {arguments}"),
        refine=_on_chip,
        reach=4000,
    ),
    Wording(
        "that was not possible",
        replace(_TPU, trait="pool"),
        (
            "there are {free} free",
            "hbm capacity {capacity}",
            "currently allocated: {allocated}",
            "contiguous region of free memory is {largest_free}",
        ),
        ("attempting to (?:allocate|reserve) {requested}",),
        needs=("attempting to allocate", "attempting to reserve"),
        refine=lambda message, near: (
            replace(message, trait="program") if near.has("attempting to reserve") else message
        ),
    ),
    Wording(
        "dst tensor is not initialized",
        replace(_BFC, weight="hint", meaning="TensorFlow says this when an input does not fit on the card"),
    ),
    Wording(
        "resourceexhaustederror",
        replace(_BFC, weight="hint"),
        needs=("failed to allocate memory", "graph execution error"),
    ),
    Wording("bytes on host: cuda_error_out_of_memory", _PINNED, before=("alloc {requested:bytes}$",)),
    Wording("could not allocate pinned host memory", _PINNED, (r"size: {requested:bytes}",)),
    Wording(
        "from device: cuda_error_out_of_memory",
        Message("XLA", "hint", "gpu", "outside", "that was for its pool; it then asks for less, and may go on"),
        before=(r"\({requested} ?\)$", r"\({requested:bytes} bytes\)$"),
    ),
    Wording(
        "exceeds 10% of",
        Message("XLA", "warning", "host", meaning="TensorFlow remarks on any large array, and this one was granted"),
        before=("allocation of {requested:bytes}$",),
        needs=("system memory",),
    ),
    Wording(
        "can't reduce memory use below",
        Message(
            "XLA", "warning", "gpu", "program", "the compiler could not fit a program, which may fail when it runs"
        ),
        ("below {capacity}", "only reduced to {requested}"),
    ),
    Wording(
        "garbage collection: deallocate free memory regions",
        Message("XLA", "warning", "gpu", meaning="the pool was nearly full, and was rebuilt in one piece"),
    ),
)
