"""Requests for host memory that were refused."""

import re

from msgspec.structs import replace

from whyoom.importers.text.wording import Near, Wording, array_size
from whyoom.record.messages import Message

_COMMIT = Message(
    "Windows", "proof", "host", "commit", "Windows would promise no more than its RAM and paging file hold"
)


def _host(speaker: str) -> Message:
    return Message(speaker, "proof", "host")


def _numpy(message: Message, near: Near) -> Message | None:
    dtype = re.search(r"datatype((?:u?int|float|complex)(8|16|32|64|128)|bool|object)", near.after)
    if dtype and dtype[2] and message.shape and message.requested is None:  # NumPy 1.17 prints no size
        message.requested = array_size(message.shape, int(dtype[2]) // 8)
    return replace(message, dtype=dtype[1] if dtype else None)


def _enomem(message: Message, near: Near) -> Message | None:
    if "instatictls" in near.after[:40]:
        return replace(message, weight="fault", pool=None, meaning="libraries were loaded in an unlucky order")
    if near.has("ibv_reg_mr", "ibv_create", "mlock"):
        return replace(message, trait="pinned", weight="hint", meaning="locking memory was refused; see `ulimit -l`")
    if near.has("fork"):
        return replace(
            message, trait="commit", meaning="a fork was refused, as the system would not promise a second copy"
        )
    return message


def _raised(message: Message, near: Near) -> Message | None:
    return message if re.search(r"(?<![A-Za-z])MemoryError\b", near.line.text) else None


WORDINGS = (
    Wording("you tried to allocate", _host("PyTorch"), ("allocate {requested}",), needs=("memory",)),
    Wording("defaultcpuallocator:", _host("PyTorch"), needs=("allocate memory", "enough memory")),
    Wording("posix_memalign(&data", _host("PyTorch"), needs=("12 vs 0",)),
    Wording(
        "unable to mmap",
        replace(_host("PyTorch"), trait="commit", meaning="a mapping was refused, by its size or by vm.max_map_count"),
        ("mmap {requested}",),
        needs=("cannot allocate memory",),
    ),
    Wording(
        "for an array with shape",
        _host("NumPy"),
        (r"shape \({shape:dims}\)",),
        (r"unable to allocate {requested}$", r"unable to allocate {requested:bytes}\.bytes$"),
        refine=_numpy,
    ),
    Wording("unable to allocate array with shape", _host("NumPy"), (r"shape \({shape:dims}\)",), refine=_numpy),
    Wording("failed to allocate cpu memory", _host("MXNet")),
    Wording("arrowmemoryerror", _host("Arrow"), ("of size {requested:bytes}",)),
    Wording("(-4:insufficient memory)", _host("OpenCV"), ("allocate {requested}",)),
    Wording("cannot allocate vector of size", _host("R"), ("size {requested}", "total allocation of {capacity}")),
    Wording("cannot allocate memory block of size", _host("R"), ("size {requested}",)),
    Wording("vector memory exhausted", replace(_host("R"), meaning="R has a cap of its own, R_MAX_VSIZE")),
    Wording("vector memory limit of", replace(_host("R"), meaning="R has a cap of its own"), ("of {capacity}",)),
    Wording("outofmemoryerror()", _host("Julia")),
    Wording("memory allocation of", _host("Rust"), ("of {requested} failed",), needs=("bytes failed",)),
    Wording("paging file is too small", _COMMIT),
    Wording("winerror 1455", _COMMIT),
    Wording("error code: <1455>", _COMMIT),
    Wording("out of memory allocating", _host("XLA"), ("allocating {requested}",), last_resort=True),
    Wording("bad_alloc", _host("C++"), last_resort=True),
    Wording("bad allocation", _host("C++"), needs=("error",), last_resort=True),
    Wording("cannot allocate memory", _host("The system"), refine=_enomem, last_resort=True),
    Wording("memoryerror", _host("Python"), refine=_raised, last_resort=True),
)
