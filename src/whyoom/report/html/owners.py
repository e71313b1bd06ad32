"""Each owner's colour, pattern and meaning, in the order in which they are stacked, from the bottom."""

from collections.abc import Mapping
from typing import NamedTuple

CRUMB = 0.0001


class Owner(NamedTuple):
    colour: str
    pattern: str  # as Plotly names them
    meaning: str


# A model's own have the colours of Okabe and Ito, which the colour-blind tell apart. The others differ in pattern too.
OWNERS = {
    "other_processes": Owner("#5f6672", "x", "On the same GPU, outside the job"),
    "context": Owner("#6f7782", "", "What the GPU's driver charges a process: its context, kernels and libraries"),
    "other_frameworks": Owner("#6f7782", "+", "The pools of further frameworks in the job's process, such as CuPy's"),
    "code": Owner("#6f7782", "-", "Mapped libraries and their static data"),
    "objects": Owner("#b9a590", "", "Python's heap of small objects"),
    "native": Owner("#8a7866", ".", "Other live allocations of native code, and threads' stacks"),
    "parameters": Owner("#0072b2", "", "The model's weights and buffers"),
    "optimizer": Owner("#009e73", "", "The optimizer's state"),
    "gradients": Owner("#56b4e9", "", "The weights' gradients"),
    "kv_cache": Owner("#56b4e9", "/", "Keys and values that are kept for generation"),
    "loader": Owner("#7b68c8", ".", "A data loader's workers, and the batches in its queues"),
    "held": Owner("#d55e00", "|", "Other live arrays, mapped data files and shared memory"),
    "inputs": Owner("#cc79a7", "", "What the model was last called with"),
    "activations": Owner("#e69f00", "", "What autograd keeps for a backward pass"),
    "garbage": Owner("#aa3377", "x", "Unreachable arrays that wait for the collector"),
    "workspace": Owner("#999933", "+", "Scratch space of cuBLAS, cuDNN and some operators"),
    "temporaries": Owner("#f0e442", "", "Other arrays made during the current pass"),
    "cached": Owner("#8fa8bd55", "", "Free inside the allocator, and not given back"),
    "unexplained": Owner("#88888810", "/", "Measured, but with no known owner. It is never spread over the others"),
}


def without_crumbs(ledger: Mapping[str, int]) -> dict[str, int]:
    """Without the owners that would not change the last digit of its sum."""
    return {owner: size for owner, size in ledger.items() if abs(size) > sum(ledger.values()) * CRUMB}


def stacked(ledger: Mapping[str, int]) -> list[tuple[str, int]]:
    return [(owner, ledger[owner]) for owner in OWNERS if ledger.get(owner)]
