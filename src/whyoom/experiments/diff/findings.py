"""Which findings went away, appeared or stayed."""

from collections.abc import Callable
from typing import Literal

from msgspec.structs import asdict

from whyoom.record.terms import ON_THE_HOST
from whyoom.report.model import Finding, Report
from whyoom.report.model.diff import FindingChange, PoolChange

# Two findings of one cause in one pool are the same if they agree in any of these, the surest first.
_MARKS: tuple[Callable[[Finding], object], ...] = (
    lambda each: each.holder and each.where and (each.holder, each.where.source),
    lambda each: each.holder,
    lambda each: each.where and each.where.source,
    lambda each: each.holder is None or each.kind != "waste",
)


def finding_changes(before: Report, after: Report, pools: list[PoolChange]) -> list[FindingChange]:
    """Those that came or went are first, and then by how much they changed."""
    renamed = {pool.before.name: pool.name for pool in pools if pool.before}
    old, new, changes = dict(enumerate(before.findings)), dict(enumerate(after.findings)), []
    for mark in _MARKS:
        for number, earlier in list(old.items()):
            key = earlier.cause, mark(earlier)
            alike = [
                index
                for index, each in new.items()
                if key[1] and (each.cause, mark(each)) == key and _share_a_pool(earlier, each, renamed)
            ]
            if alike:
                later = new.pop(alike[0])
                changes.append(_changed(later, "stayed", old.pop(number).bytes, later.bytes))
    changes += [_changed(each, "appeared", 0, each.bytes) for each in new.values()]
    changes += [_changed(each, "gone", each.bytes, 0) for each in old.values()]
    return sorted(
        changes, key=lambda each: (each.change == "stayed", each.kind != "waste", -abs(each.delta_bytes or 0))
    )


def _share_a_pool(old: Finding, new: Finding, renamed: dict[str, str]) -> bool:
    """A finding of many ranks names the GPU on which it happened to be largest."""
    on_gpus = old.pool not in ON_THE_HOST and new.pool not in ON_THE_HOST
    return renamed.get(old.pool, old.pool) == new.pool or (on_gpus and max(len(old.ranks), len(new.ranks)) > 1)


def _changed(
    finding: Finding, change: Literal["gone", "appeared", "stayed"], old: int | None, new: int | None
) -> FindingChange:
    return FindingChange(
        **asdict(finding), change=change, delta_bytes=None if old is None or new is None else new - old
    )
