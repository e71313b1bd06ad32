"""What the probe traces for `whyoom fit`. These files serve one search, and are no part of the recording's format.

A window is a stretch of the job from one call of a model to the next that follows its backward pass: a step, or a
batch of an evaluation. Of each kind the highest is kept. A position counts the allocator's changes since the window
began, and a node is autograd's number for an operation.
"""

from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from whyoom.record.terms import TRACE_SUFFIX

IN_FORWARD = -1  # a kernel's node, outside any backward pass
Role = Literal["weight", "gradient", "state", "cast"]
Line = tuple[str, int]


class Call(Struct):
    """One call of a module. Inputs and outputs are addresses, and `parent` is an index among the window's calls."""

    module: int
    parent: int
    begin: int
    end: int
    first_node: int
    end_node: int
    inputs: list[int]
    has_hooks: bool  # of the job's own
    with_gradients: bool
    outputs: list[int] = []
    has_graph: bool = False
    changes_inputs: bool = False  # in place, before the backward pass
    # Of a linear layer's result: its size, where a cross-entropy ended that took it, and whether anything else did.
    elements: int = 0
    loss_end: int = 0
    loss_end_node: int = 0
    is_read: bool = False


class Kernel(Struct, array_like=True, gc=False):
    position: int  # after it
    operations: int
    traffic: int  # bytes read and written
    precision: Literal["half", "tf32", "single", ""]
    node: int


class Claim(Struct, array_like=True, gc=False):
    """What the block at an address was then. A weight's owner is a module; that of the others, an optimizer."""

    position: int
    address: int
    size: int
    role: Role
    owner: int


class Update(Struct):
    optimizer: int
    begin: int
    end: int


class Window(Struct):
    changes: list[int]  # four numbers for each: device, address, size (negative for a release), and live bytes after
    calls: list[Call]
    kernels: list[Kernel]
    claims: list[Claim]
    updates: list[Update]


class Module(Struct):
    id: int  # as in the recording's `Model` events
    model: str  # the class of the model that it is part of
    path: str
    type: str
    library: str
    tracks_statistics: bool
    has_plain_weights: bool
    has_wide_weights: bool  # matrices in float32
    called_at: Line | None = None


class Optimizer(Struct):
    """The rest is known only of one that took a step."""

    name: str
    sizes: list[int] = []  # of the parameters that it trains
    element_bytes: int = 4
    is_separable: bool = False  # it can update one parameter at a time
    can_be_fused: bool = False
    has_one_tensor_form: bool = False
    called_at: Line | None = None


class Split(Struct):
    """Why a model's batch cannot go through it in pieces. An empty objection is none, and None was not judged."""

    module: int
    with_gradients: bool
    rows: int
    objection: str | None = None


class Trainer(Struct):
    """Hugging Face's, with any objection to more accumulation."""

    batch: int
    accumulation: int
    samples: int | None
    ranks: int
    drops_the_last: bool
    is_a_mean: bool  # its loss is a mean over each batch, and not a share of the whole step's
    objection: str
    settings: str = "TrainingArguments"  # their class
    switches: dict[str, bool] = {}  # those of its settings that are on or off


class JobOption(Struct):
    """One of the job's own. Its words set it, with `{}` for the value."""

    name: str
    words: list[str]
    value: bool | int | str | None
    choices: list[str]


class Job(Struct):
    modules: list[Module]
    optimizers: list[Optimizer]
    splits: list[Split]
    options: list[JobOption]
    counts: list[int]  # how often each kind of window came
    is_compiled: bool
    has_other_ranks: bool
    needs_gradients: str = ""  # why the step cannot move into the backward pass
    trainer: Trainer | None = None


class Trace(NamedTuple):
    pid: int
    job: Job
    windows: list[tuple[Window, int]]  # each with its count


def read(run: Path) -> list[Trace]:
    """One for each process that used a card."""
    traces = []
    for file in sorted(run.glob(f"*.job{TRACE_SUFFIX}")):
        pid, job = file.name.partition(".")[0], msgspec.json.decode(file.read_bytes(), type=Job)
        files = [(run / f"{pid}.window{number}{TRACE_SUFFIX}", count) for number, count in enumerate(job.counts)]
        windows = [(msgspec.json.decode(each.read_bytes(), type=Window), max(count, 1)) for each, count in files]
        traces.append(Trace(int(pid), job, windows))
    return traces
