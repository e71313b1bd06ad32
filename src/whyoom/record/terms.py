"""Terms that the probe and the analysis share. The probe imports this, so it imports nothing."""

from __future__ import annotations

FORMAT = 1

# What the job was doing when a block was born. A pass is one call of the model; LOSS lasts from
# its end to the backward pass, or to the next pass when there is none.
LOAD, FORWARD, LOSS, BACKWARD, OPTIMIZER, BETWEEN = range(6)

# Where a block came from; native/tap/tap.h explains them.
MALLOC, MAPPING, OBJECTS, ALLOCATOR, DEVICE = range(5)

# A long run outlives its tail, so now and then a sample and a pass go to the head, ever further apart.
# A month takes about 400 of each.
OUTLINE_SECONDS, OUTLINE_SHARE = 30.0, 0.02  # the least gap, and the gap as a share of the time so far

ON_THE_HOST = ("host", "shm")  # any other pool is a device

FIGURES = "pyplot's figures"  # as a holder
LAST_TRACEBACK = "the last traceback"  # likewise
NOTEBOOK = "the notebook"  # as the scope of that, and of `Out[3]` and `_`

# The methods that store into a collection.
COMPREHENSIONS = ("[… for …]", "{… for …}")  # as holders, while they run
FILLING = {"append", "appendleft", "extend", "add", "insert", "update", "setdefault", "put", "put_nowait", "push"}

# Of an exception's text, the probe records which of these it has. ledger/errors.py judges them.
GPU_PHRASES = ("cuda", "hip ", "hiperror", "rocm", "xpu", "npu ", "mps ", "gpu", "device")
PINNING_PHRASES = ("pin_memory", "pin memory", "pinned", "hostalloc", "mallochost", "hostregister")
PEER_PHRASES = (  # what a process is told when another has gone
    *("closed by peer", "closed by remote peer", "reset by peer", "broken pipe", "communicator was aborted"),
    *("remote process exited", "timed out waiting", "operation timeout"),
)
CUDA_FAILURES = ("cuda error", "cuda driver error", "cudnn error", "cufft error", "cusolver error", "cannot answer")
ERROR_PHRASES = (
    *("out of memory", "out_of_memory", "tried to allocate", "allocation on device", "allocate memory", "bad_alloc"),
    *("defaultcpuallocator", "resource_exhausted", "_status_alloc_failed", "</torch_", "no space left on device"),
    *("shared memory", "bus error", "killed by signal: killed", "device ordinal"),
    *CUDA_FAILURES,
    *GPU_PHRASES,
    *PINNING_PHRASES,
    *PEER_PHRASES,
)


def cell_name(number: int) -> str:
    """It stands in for the file of a notebook's cell."""
    return f"In [{number}]"


def at_line(file: str, line: int) -> str:
    return f"{file}, line {line}" if file.startswith("In [") and file.endswith("]") else f"{file}:{line}"


STACK_SUFFIX = ".stack"  # of the file in which a process of a trial says where it stands
REPEATS_SUFFIX = (
    ".repeats"  # of the file by which it says that its memory repeats, and that nothing new can come in time
)
UNTIL, SKIP_AT = "WHYOOM_UNTIL", "WHYOOM_SKIP_AT"  # for that: when the time is up, and where an earlier trial skipped
TRACE_SUFFIX = ".trace.json"
DRAWS = "it draws random numbers, as dropout does"  # the one objection to pieces that a plan may overrule

LEAST_QUANTIZED = 4096  # elements; a plan leaves the state of smaller parameters, such as biases, as it is
LEAST_OFFLOADED = 1 << 20  # a plan moves no smaller tensor to the host, as the copy would cost more than it saves


def keeps_the_last_batch(
    samples: int | None, batch: int, pieces: int, ranks: int, drops: bool, is_a_mean: bool
) -> bool:
    """Whether an epoch ends with the same samples, weighed the same, when each batch is taken in pieces."""
    left, piece = (samples or 0) % (batch * ranks), batch // pieces * ranks
    if drops:
        return left < piece
    if ranks > 1:  # the last batch is filled up with samples from the start
        return left == 0
    return not is_a_mean or left % piece == 0


# Virtual cards beyond what PyTorch can drive in one machine are dealt out to several.
MOST_IN_ONE_MACHINE, CARDS_IN_A_MACHINE = 16, 8
LEFT_OUT_SUFFIX = ".left-out"  # after the name of the cards' accounts: some rank was not run
