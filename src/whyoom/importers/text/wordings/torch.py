"""PyTorch's allocators on accelerators, and its DataLoader."""

import re

from msgspec.structs import replace

from whyoom.importers.text.wording import Near, Wording, pattern, values
from whyoom.record.messages import Message

_CACHE = Message("PyTorch", "proof", "gpu", "cache")
_FIGURES = (
    "tried to allocate {requested}",
    r"[gxn]pu {index:int}(?:;|has)",
    "{capacity} total capacity",
    "total capaci?ty of {capacity}",
    "{allocated} already allocated",
    "{allocated} is allocated by",
    "{free} free[;)]",
    "of which {free} is free",
    "{allowed} allowed",
    r"{cached} cached\)",  # up to 1.3; it is the idle part alone
    "{cached} is reserved by",
    "{private} allocated in private pools",
    "this process has {own} memory",
)
_REACH = 4000  # it lists every process on the card
_BACKENDS = ("xpu", "npu", "musa", "mlu")


def _allocator(message: Message, near: Near) -> Message:
    if "planfailed" in near.before:
        return replace(message, weight="warning", meaning="cuDNN was refused a workspace, and tried another algorithm")
    if "allocatemorethan1eb" in near.after[:60]:
        return replace(_CACHE, trait="absurd", line=message.line, rank=message.rank, time=message.time)
    message.backend = next(
        (name for name in _BACKENDS if f"{name}outofmemory" in near.before + near.after[:20]), "cuda"
    )
    if "largerthan4gb" in near.before:
        message.backend = "xpu"
    if message.allocated is not None and (found := near.figures("{reserved} reserved in total")):
        message.cached = found["reserved"] - message.allocated
    listed = map(values, pattern("process {pid:int} has {size} memory").finditer(near.after))
    message.others = [(each["pid"], each["size"]) for each in listed if len(each) == 2] or None
    if message.requested is None and not re.search("(?i)error|exception", near.line.text):
        message.weight = "hint"  # somebody's own words
    return message


def _asynchronous(message: Message, near: Near) -> Message:
    return message if message.requested is None else replace(message, meaning="")


def _summary(message: Message, near: Near) -> Message:
    """`torch.cuda.memory_summary()`, whose first column is the present use."""
    found = near.figures(r"reserved memory \| {reserved}", "cuda ooms: {refusals:int}")
    if message.allocated is not None and "reserved" in found:
        message.cached = found["reserved"] - message.allocated
    return replace(message, weight="hint") if found.get("refusals") else message


WORDINGS = (
    *(
        Wording(f"{backend} out of memory", _CACHE, _FIGURES, refine=_allocator, reach=_REACH)
        for backend in ("cuda", "hip", *_BACKENDS)
    ),
    Wording("tried to allocate", _CACHE, _FIGURES, needs=("total capac",), refine=_allocator, reach=_REACH),
    Wording(
        "allocation on device",
        replace(_CACHE, meaning="the cudaMallocAsync back end prints no sizes"),
        (
            "device {index:int} would",
            "currently allocated: {allocated}",
            "requested: {requested}",
            "device limit: {capacity}",
            r"free \(according to cuda\): {free}",
        ),
        needs=("would exceed", "OutOfMemoryError", "out of memory"),
        refine=_asynchronous,
    ),
    Wording(
        "mps backend out of memory",
        Message("PyTorch", "proof", "gpu", "watermark", backend="mps"),
        (
            "mps allocated: {allocated}",
            "other allocations: {foreign}",
            "max allowed: {capacity}",
            "tried to allocate {requested}",
        ),
    ),
    Wording(
        "invalid buffer size:",
        Message("PyTorch", "proof", "gpu", meaning="Metal caps the size of one buffer", backend="mps"),
        ("size: {requested}",),
    ),
    Wording("kiogpucommandbuffercallbackerroroutofmemory", Message("Metal", "proof", "gpu", backend="mps")),
    Wording(
        "pytorch cuda memory summary",
        Message("PyTorch", "warning", "gpu", "cache", "this is the allocator's summary, which omits the card's size"),
        ("device id {index:int}", r"allocated memory \| {allocated}"),
        refine=_summary,
        reach=4000,
    ),
    *(
        Wording(
            cue,
            Message("PyTorch", "warning", "gpu", meaning="the allocator was refused, and will have emptied its cache"),
            ("device {index:int}", "(?:allocate|map) {requested}", "free: {free:bytes}", "total: {capacity:bytes}"),
        )
        for cue in ("memory allocation failed with oom", "memory mapping failed with oom")
    ),
    Wording("torch.outofmemoryerror", replace(_CACHE, weight="hint"), last_resort=True),
    Wording("torch.cuda.outofmemoryerror", replace(_CACHE, weight="hint"), last_resort=True),
    *(
        Wording(cue, Message("A DataLoader", "hint", "shm", meaning="a worker died of a bus error"))
        for cue in ("bus error encountered in worker", "killed by signal: bus error")
    ),
    Wording("unable to write to file </torch_", Message("PyTorch", "proof", "shm")),
    Wording("no space left", Message("Python", "proof", "shm"), needs=("SemLock", "shared_memory", "/dev/shm")),
    Wording("unable to allocate shared memory", Message("PyTorch", "proof", "shm")),
    Wording(
        "killed by signal: killed",
        Message("A DataLoader", "hint", "host", "kill", "a worker got SIGKILL, which is how the kernel frees memory"),
    ),
    Wording(
        ") exited unexpectedly",
        Message(
            "A DataLoader", "doubt", "host", "kill", "a worker died without a word; `num_workers=0` shows any error"
        ),
        needs=("DataLoader worker",),
    ),
)
