"""Why one cell needs more than another, from their ledgers and findings."""

from collections import Counter
from typing import NamedTuple

from whyoom.base.units import format_size, joined
from whyoom.report.model import Finding
from whyoom.report.model.sweep import Cell, Memory, fullest, memory_of, ran_out
from whyoom.report.rows.diff import signed

NOTABLE = 0.1  # of the difference, for an owner or a cause to be named
MUCH_LEFT = 0.33  # of the difference: a cause that leaves more must not pass for the whole story
MOST_OWNERS = 3
_NOT_THE_JOBS = ("code", "other_processes")  # these move with whatever else runs on the machine


class Contrast(NamedTuple):
    text: str
    causes: list[Finding]  # of the cell that needs more


def ledger_of(cell: Cell, memory: Memory) -> dict[str, int]:
    failure, pool = cell.report.outcome.failure, fullest(cell, memory)
    if failure and failure.ledger and memory_of(failure.pool) == memory:
        return failure.ledger
    return pool.ledger if pool else {}


def own_bytes(cell: Cell, memory: Memory) -> int:
    return sum(size for owner, size in ledger_of(cell, memory).items() if owner not in _NOT_THE_JOBS)


def contrast(more: Cell, less: Cell, name: str, memory: Memory) -> Contrast:
    here, there = (f"{name}={cell.values[name]}" for cell in (more, less))
    upper, lower = ledger_of(more, memory), ledger_of(less, memory)
    gap = sum(upper.values()) - sum(lower.values())
    least = max(1, abs(gap) * NOTABLE)
    excess = {owner: upper.get(owner, 0) - lower.get(owner, 0) for owner in {**upper, **lower}}
    largest = sorted(excess.items(), key=lambda item: -abs(item[1]))[:MOST_OWNERS]
    owners = ", ".join(f"{owner} {signed(size)}" for owner, size in largest if abs(size) >= least)
    what = "host memory" if memory == "host" else "per card"
    if ran_out(more):
        text = joined(f"{here} runs out where {there} does not", owners and f"with {owners} by then") + "."
    else:
        text = joined(f"{here} takes {format_size(gap)} more {what} than {there}", owners, by=": ") + "."
    worse, better = _waste(more, memory), _waste(less, memory)
    causes = [cause for cause, size in worse.most_common() if size - better[cause] >= least]
    for cause in causes:
        before = format_size(better[cause]) if better[cause] else "none"
        text += f" `{cause}` wastes {format_size(worse[cause])} there, against {before}."
    explained = sum(worse[cause] - better[cause] for cause in causes)
    if causes and gap - explained > gap * MUCH_LEFT and not ran_out(more):
        text += f" No finding accounts for the other {format_size(gap - explained)}."
    findings = [each for cause in causes for each in more.report.findings if each.cause == cause]
    return Contrast(text, [each for each in findings if memory_of(each.pool) == memory])


def _waste(cell: Cell, memory: Memory) -> Counter[str]:
    """By cause, in the pool that has most of it."""
    pools: dict[str, Counter[str]] = {}
    for finding in cell.report.findings:
        if finding.kind == "waste" and memory_of(finding.pool) == memory:
            pools.setdefault(finding.pool, Counter())[finding.cause] += finding.bytes or 0
    most: Counter[str] = Counter()
    for sizes in pools.values():
        most |= sizes
    return most
