"""The JSON of `whyoom fix`. Scripts rely on it: add fields, and never rename or remove one."""

from typing import Literal

from msgspec import Struct

from whyoom.report.model import Report


class Proof(Struct):
    """Whether the job's results stayed the same. Only `same` claims that they did."""

    status: Literal["same", "changed", "cut_short", "not_repeatable", "nothing_to_compare", "placeholders"]
    summary: str


class Attempt(Struct):
    """One cure that was tried, and what came of it."""

    cause: str
    holder: str | None
    change: str
    kept: bool = False
    summary: str = ""
    recording: str | None = None


class SecondsPerStep(Struct):
    before: float | None
    after: float | None


class Fix(Struct):
    """`after` is the trial with every cure that was kept; without any, it is `before`."""

    schema: Literal[1]
    before: Report
    after: Report
    remedies: list[str]
    patch: str | None
    summary: str
    results: Proof | None
    attempts: list[Attempt]
    seconds_per_step: SecondsPerStep
    last_output: list[str]  # of a job that failed
    notes: list[str]
    run_with: str | None = None  # the `whyoom run` line with the remedies
    run_without: str | None = None  # the job's own line, if variables are all that the remedies need
    environment: dict[str, str] = {}
    apply_with: str | None = None
    applied: bool = False
    refusal: str | None = None  # why --apply changed nothing

    @property
    def is_proved(self) -> bool:
        return self.results is not None and self.results.status == "same"
