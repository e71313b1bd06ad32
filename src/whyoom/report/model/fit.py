"""The JSON of `whyoom fit`. Scripts rely on it: add fields, and never rename or remove one."""

from typing import Literal

from msgspec import Struct

from whyoom.record.plan import Results
from whyoom.report.model import Report, Where


class Change(Struct):
    """`saves_bytes` is how much higher the peak would be without it. That and `time_ratio` are estimates."""

    lever: str
    target: str
    results: Results
    saves_bytes: int
    time_ratio: float
    summary: str
    where: Where | None
    by_hand: list[str]  # lines that do the same without whyoom


class Alternative(Struct):
    """It was tried. `time_ratio` compares it with the job as it is, on the same card."""

    changes: list[Change]
    card: str
    fits: bool
    needs_bytes: int
    time_ratio: float
    results: Results
    summary: str
    plan: str | None
    run_with: str


class Considered(Struct):
    """A plan that the search weighed. Its figures are estimates, unless it was tried."""

    summary: str
    needs_bytes: int
    time_ratio: float
    results: Results
    status: Literal["estimated", "fits", "does_not_fit"]


class Fit(Struct):
    """`fits` is null if no trial could settle it. `needs_bytes` is the peak with the plan, without the cache."""

    schema: Literal[1]
    fits: bool | None
    plan: str | None
    time_ratio: float | None
    before: Report
    after: Report | None
    changes: list[Change]
    alternatives: list[Alternative]
    card: str
    capacity_bytes: int
    needs_bytes: int | None
    results: Results | None
    summary: list[str]
    run_with: str | None
    considered: list[Considered]
    last_output: list[str]  # of a job that failed
    notes: list[str]
