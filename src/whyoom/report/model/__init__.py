"""The JSON report. Scripts rely on it: add fields, and never rename or remove one."""

import json
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

Certainty = Literal["measured", "likely", "possible"]
Ledger = Annotated[
    dict[str, int], Meta(description="Bytes by owner. It sums to the total; `unexplained` is the remainder.")
]
NamedPhase = Annotated[str | None, Meta(description="What the job called that part of itself, with `whyoom.phase`.")]


class Where(Struct):
    """A line of the user's code."""

    file: str
    line: int
    source: str | None


class ModuleUse(Struct):
    """What one module of a model has on a GPU, with the modules inside it. No two of a list overlap."""

    name: str
    type: str
    bytes: int
    ledger: Ledger


class Failure(Struct):
    """The state of the pool when it ran out. `refusals` counts the process's on that GPU, up to this one."""

    pool: str
    requested_bytes: int | None
    capacity_bytes: int | None
    free_bytes: int | None
    allocated_bytes: int | None
    cached_bytes: int | None
    ledger: Ledger | None
    where: Where | None
    requested_shape: list[int] | None = None
    requested_dtype: str | None = None
    largest_free_block_bytes: int | None = None
    refusals: int | None = None
    modules: list[ModuleUse] = []
    named_phase: NamedPhase = None


class Outcome(Struct):
    """How the job ended. After a signal, `exit_code` is 128 plus its number, as in a shell.

    `survived` has the last refusal that the job caught and outlived, for each process and GPU.
    `stopped_by` is why its `status` is `stopped`: `repetition` is for a trial whose memory repeated.
    """

    status: Literal["finished", "failed", "out_of_memory", "stopped", "unknown"]
    exit_code: int | None
    signal: str | None
    ran_out_of: Literal["gpu", "host", "shm"] | None
    certainty: Certainty
    failure: Failure | None
    steps: int | None
    seconds: float | None
    summary: str
    survived: list[Failure] = []
    first_failed_rank: int | None = None
    stopped_by: Literal["steps", "time", "stall", "repetition", "interrupt"] | None = None


class Growth(Struct):
    """A pool that was growing steadily when the recording ended. The forecast supposes that it goes on so."""

    bytes_per_step: int | None
    bytes_per_second: int | None
    full_at_step: int | None
    full_in_seconds: int | None


class Pool(Struct):
    """`peak_bytes` is what the kernel or the driver sees. `phase`, `stage` and `step` say when that was."""

    name: str
    node: str | None
    capacity_bytes: int | None
    peak_bytes: int | None
    peak_allocated_bytes: int | None
    peak_reserved_bytes: int | None
    ledger: Ledger
    phase: Literal["load", "train", "evaluate"] | None = None
    stage: Literal["forward", "backward", "optimizer"] | None = None
    step: int | None = None
    card: str | None = None
    modules: list[ModuleUse] = []
    growth: Growth | None = None
    ranks: list[int] = []
    named_phase: NamedPhase = None


class Option(Struct):
    """One way to need less. It has not been tried, so these are estimates.

    `bytes` is what it would take off the peak, and `enough` whether the job would then fit; null if that is unknown.
    """

    text: str
    bytes: int
    enough: bool | None = None


class Finding(Struct):
    """`bytes` is what the fix would take off the peak, and `where` the line to change."""

    cause: str
    kind: Literal["waste", "need", "environment"]
    certainty: Certainty
    pool: str
    bytes: int | None
    where: Where | None
    holder: str | None
    held_by: str | None
    summary: str
    evidence: list[str]
    fix: str
    options: list[Option] = []
    ranks: list[int] = []


class Holder(Struct):
    """One of the largest holders at the failure or the peak. `where` is the line that allocated."""

    holder: str | None
    held_by: str
    owner: str
    pool: str
    bytes: int
    where: Where | None


class Temporaries(Struct):
    """`count` like arrays from one line, which take `bytes` together. `saved` ones are kept for backward."""

    bytes: int
    count: int
    shape: list[int]
    dtype: str
    saved: bool
    where: Where | None


class Program(Struct):
    """A function that JAX compiled, with XLA's own figures for one card. `where` is its call."""

    name: str
    pool: str
    where: Where | None
    arguments_bytes: int
    outputs_bytes: int
    donated_bytes: int
    temporaries_bytes: int
    largest: list[Temporaries]


class Steering(Struct):
    """A line at which a placeholder decided a `branch`, a `shape` or a `count`.

    `inside` is the library's file and line, if it happened beneath the user's call. With `lost`, the placeholder may
    stand for an index tensor that was too large to follow.
    """

    where: Where
    how: str
    inside: str | None
    lost: bool = False


class FailedOperator(Struct):
    """One of PyTorch's operators that the virtual card could not run, with the line that called it."""

    name: str
    where: Where | None


class Estimate(Struct):
    """Memory that the virtual card charged by a model of a library, on the card where that was most.

    The real library may take up to `more_bytes` more.
    """

    name: str
    bytes: int
    more_bytes: int = 0


class Margin(Struct):
    """How much less or more room the job may need on a real card. It `is_close` if that could turn the verdict."""

    less_bytes: int
    more_bytes: int
    is_close: bool


Verdict = Literal["fits", "fits_with_caveat", "does_not_fit", "unknown"]


class Prediction(Struct):
    """The verdict of a trial on virtual cards. `fits` is null when the trial could not settle it.

    `needs_bytes` is the job's likely peak on its fullest card, and `least_bytes` its peak without the allocator's
    cache and convolutions' workspaces. Unless `complete`, both are only what was seen so far. `large_enough` are the
    known cards with room for `needs_bytes` less those workspaces, and `unanswered` the calls that the card lacks.
    `verdict` is `fits_with_caveat` for a job that reached its end only by going on after a refusal, by offloading
    weights, or without convolutions' workspaces.
    `ledger` has the owners of `needs_bytes`, where a second run measured all of it.
    """

    card: str
    count: int
    fits: bool | None
    needs_bytes: int | None
    least_bytes: int | None
    complete: bool
    large_enough: list[str]
    unanswered: list[str]
    steered: list[Steering] = []
    estimates: list[Estimate] = []
    verdict: Verdict = "unknown"
    failed_operators: list[FailedOperator] = []
    ledger: Ledger | None = None
    margin: Margin | None = None


class Serving(Struct):
    """What vLLM had room for. `cache_bytes` is on each card, and `tokens` is all that the cache holds.

    `requests_at_once` counts those of `max_model_len` tokens. More of them fit if they are shorter.
    """

    max_model_len: int
    cache_bytes: int
    tokens: int
    requests_at_once: float


class Remedy(Struct):
    """A remedy that was asked for. `count` is how often it acted, and `parameters` are those that it was given."""

    name: str
    count: int
    summary: str
    parameters: dict[str, int] = {}


class Ranks(Struct):
    """Ranks that are alike in their end, their findings and their peaks. The figures are those of the highest.

    An `echo` is an error that only says that another rank has gone, and `killed` is by any signal.
    """

    ranks: list[int]
    nodes: list[str]
    status: Literal["finished", "stopped", "out_of_memory", "failed", "echo", "killed", "unknown"]
    error: str | None
    steps: int | None
    host_peak_bytes: int | None
    gpu_peak_bytes: int | None
    causes: list[str]


class Frame(Struct):
    """One of a traceback's. `users` is false in a library."""

    where: Where
    function: str
    users: bool


class Reading(Struct):
    """What a log or a paste says. `line` and `quote` are of the first failure, and `where` is from its traceback.

    `echoes` counts the other ranks that then failed. `advice` is for an error that is no lack of memory, and
    `next_command` would settle what the text cannot. `file` is the log that was chosen from a folder. `frames`
    are those that explain the failure, the outermost first.
    """

    line: int | None = None
    quote: str | None = None
    where: Where | None = None
    rank: int | None = None
    echoes: int = 0
    advice: str | None = None
    ruled_out: list[str] = []
    contradictions: list[str] = []
    next_command: str | None = None
    file: str | None = None
    frames: list[Frame] = []


class Report(Struct):
    """What whyoom found. Sizes are bytes, and what is unknown is null."""

    schema: Literal[1]
    command: list[str] | None
    recording: str | None
    outcome: Outcome
    pools: list[Pool]
    findings: list[Finding]
    holders: list[Holder]
    notes: list[str]
    prediction: Prediction | None = None
    remedies: list[Remedy] = []
    reading: Reading | None = None
    ranks: list[Ranks] = []
    serving: Serving | None = None
    programs: list[Program] = []


def to_json(report: Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(report), indent=2) + b"\n"


def json_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Report)}
    return json.dumps(schema, indent=2) + "\n"
