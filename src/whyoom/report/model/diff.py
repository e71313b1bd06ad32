"""The JSON of `whyoom diff`. Scripts rely on it: add fields, and never rename or remove one."""

from typing import Literal

from msgspec import Struct

from whyoom.report.model import Finding, Pool, Report, Where


class SiteChange(Struct):
    """What one line's allocations had at each peak. `where` is its place after, unless it had nothing then."""

    where: Where
    owner: str
    holder: str | None
    before_bytes: int
    after_bytes: int


class PoolChange(Struct):
    """`ledger_delta` sums to `peak_delta_bytes`, which is null unless both runs could see the pool."""

    name: str
    peak_delta_bytes: int | None
    ledger_delta: dict[str, int]
    noise: bool
    sites: list[SiteChange]
    before: Pool | None
    after: Pool | None


class FindingChange(Finding, kw_only=True):
    """As the later report has it, unless it is gone."""

    change: Literal["gone", "appeared", "stayed"]
    delta_bytes: int | None


class Difference(Struct):
    """Null is absent, and the empty text a flag without a value."""

    kind: Literal["package", "argument", "setting"]
    name: str
    before: str | None
    after: str | None


class Gate(Struct):
    passed: bool
    summary: str


class Diff(Struct):
    """Every delta is after less before."""

    schema: Literal[1]
    summary: str
    caveats: list[str]
    gate: Gate | None
    pools: list[PoolChange]
    findings: list[FindingChange]
    differences: list[Difference]
    before: Report
    after: Report
