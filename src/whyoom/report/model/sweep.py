"""The JSON of `whyoom sweep`. Scripts rely on it: add fields, and never rename or remove one."""

from typing import Literal

from msgspec import Struct

from whyoom.record.terms import ON_THE_HOST
from whyoom.report.model import Finding, Pool, Report

Memory = Literal["gpu", "host"]
Shape = Literal["rises", "falls", "flat", "u", "irregular", "unknown"]


class Cell(Struct):
    """One trial. `peak_bytes` is that of the sweep's `memory`, and null unless the job ran without failing."""

    values: dict[str, str]
    report: Report
    peak_bytes: int | None = None
    lowest: bool = False
    seconds_per_step: float | None = None
    last_output: list[str] = []  # of a job that crashed


class Fit(Struct):
    """peak = `fixed_bytes` + `bytes_per_unit` × value, over `cells`. None of them is further off than `error_bytes`."""

    fixed_bytes: int
    bytes_per_unit: float
    error_bytes: int | None  # two cells leave it unknown
    cells: list[int]
    summary: str


class Curve(Struct):
    """The cells along one name, in its order, with the other names held `at` one value each."""

    name: str
    at: dict[str, str]
    cells: list[int]
    shape: Shape
    explanation: list[str] = []
    fit: Fit | None = None


class Largest(Struct):
    """The largest value of `name` that left `margin` of every pool free, twice. `cell` is the second run.

    `too_large` is the nearest value above it that was seen not to.
    """

    name: str
    at: dict[str, str]
    margin: float
    value: str | None
    cell: int | None
    summary: str
    too_large: str | None = None


class Sweep(Struct):
    """Curves, fits and answers refer to cells by their index in `cells`."""

    schema: Literal[1]
    command: list[str]
    recording: str
    summary: str
    memory: Memory
    cells: list[Cell]
    monotonic: dict[str, bool]
    curves: list[Curve]
    largest: list[Largest]
    findings: list[Finding]
    notes: list[str]


def label(values: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def card_failed(cell: Cell) -> bool:
    """Then the cell says nothing of the job, however it ended."""
    prediction = cell.report.prediction
    return prediction is not None and bool(prediction.unanswered or prediction.failed_operators)


def has_no_verdict(cell: Cell) -> bool:
    """Whether a trial on a virtual card that did not fail may yet have missed the job's real work, or its sizes."""
    outcome, prediction = cell.report.outcome, cell.report.prediction
    if prediction is None or prediction.verdict != "unknown":
        return False
    return outcome.status != "stopped" or not outcome.steps or any(each.lost for each in prediction.steered)


def ran(cell: Cell) -> bool:
    return cell.report.outcome.status in ("finished", "stopped") and not card_failed(cell)


def ran_out(cell: Cell) -> bool:
    return cell.report.outcome.status == "out_of_memory" and not card_failed(cell)


def crashed(cell: Cell) -> bool:
    return not ran(cell) and not ran_out(cell)


def is_measured(cell: Cell) -> bool:
    """Whether its peak is what the job needs, as far as it went."""
    prediction = cell.report.prediction
    is_guessed = prediction is not None and any(each.lost for each in prediction.steered)
    return ran(cell) and not cell.report.outcome.survived and not is_guessed


def pools_of(cell: Cell, memory: Memory) -> list[Pool]:
    return [pool for pool in cell.report.pools if memory_of(pool.name) == memory and pool.name != "shm"]


def memory_of(pool: str) -> Memory:
    return "host" if pool in ON_THE_HOST else "gpu"


def fullest(cell: Cell, memory: Memory) -> Pool | None:
    measured = (pool for pool in pools_of(cell, memory) if pool.peak_bytes)
    return max(measured, key=lambda pool: pool.peak_bytes or 0, default=None)


def tightest(cell: Cell) -> tuple[Pool, float] | None:
    """The pool with the least room, and the share of it that stayed free."""
    shares = [
        (pool, (pool.capacity_bytes - pool.peak_bytes) / pool.capacity_bytes)
        for pool in cell.report.pools
        if pool.peak_bytes and pool.capacity_bytes
    ]
    return min(shares, key=lambda share: share[1], default=None)


def growing(cell: Cell) -> list[Pool]:
    """The pools that were still filling when the cell was cut short, the fastest first."""
    pools = [pool for pool in cell.report.pools if growth_of(pool) and cell.report.outcome.status == "stopped"]
    return sorted(pools, key=growth_of, reverse=True)


def growth_of(pool: Pool) -> int:
    return (pool.growth.bytes_per_step or 0) if pool.growth else 0
