"""Pairs the pools of two runs, and splits each one's change among owners."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from whyoom.base.units import MIB
from whyoom.experiments.diff.side import Side
from whyoom.experiments.diff.sites import site_changes
from whyoom.ledger.moment import Moment
from whyoom.record.terms import ON_THE_HOST
from whyoom.report.model import Pool
from whyoom.report.model.diff import PoolChange
from whyoom.report.rows.diff import whereabouts

# How far a peak moves by itself from run to run, as bytes and as a share. A GPU's allocator repeats itself exactly.
HOST_NOISE, GPU_NOISE = (24 * MIB, 0.04), (2 * MIB, 0.005)
TELLING = 0.25  # of the job's own change; less than this beside it does not mislead
# When two pools of one name are the same, the surest first.
_SAMENESS: tuple[Callable[[Pool, Pool], bool], ...] = (
    lambda old, new: bool(old.ranks) and old.ranks == new.ranks,
    lambda old, new: old.node == new.node,
    lambda old, new: True,
)


class Compared(NamedTuple):
    change: PoolChange
    label: str
    aside: dict[str, int]  # the part of the ledger's delta that is not the job's doing
    noise_bytes: int

    @property
    def own(self) -> int:
        return (self.change.peak_delta_bytes or 0) - sum(self.aside.values())

    @property
    def peak(self) -> str:
        return f"{self.change.name} peak{self.label.removeprefix(self.change.name)}"

    @property
    def misleading(self) -> dict[str, int]:
        """What is aside, if it is enough to give a false idea of the change."""
        least = max(self.noise_bytes, abs(self.own) * TELLING)
        return {owner: size for owner, size in self.aside.items() if abs(size) >= least}

    @property
    def left_aside(self) -> str:
        return " and ".join(f"`{owner}`" for owner in self.aside)

    @property
    def base(self) -> int:
        """What a percentage is of."""
        old = self.change.before
        return (old.peak_bytes or 0) - old.ledger.get("other_processes", 0) if old else 0

    @property
    def allocated(self) -> int:
        """The change within a framework's allocator, which its cache can hide from the driver."""
        old, new = (pool and pool.peak_allocated_bytes for pool in (self.change.before, self.change.after))
        return new - old if old and new else 0


def pool_changes(before: Side, after: Side) -> list[Compared]:
    return [_compared(before, after, *pair) for pair in _pairs(before.report.pools, after.report.pools)]


def _pairs(old: list[Pool], new: list[Pool]) -> list[tuple[Pool | None, Pool | None]]:
    """A job gets other nodes each time, so ranks come first. A lone GPU may have any number."""
    old, new = (sorted(pools, key=lambda pool: min(pool.ranks, default=0)) for pools in (old, new))
    gpus = [[pool.name for pool in pools if pool.name not in ON_THE_HOST] for pools in (old, new)]
    renamed = {gpus[0][0]: gpus[1][0]} if len(gpus[0]) == len(gpus[1]) == 1 else {}
    left, earlier = dict(enumerate(old)), dict[int, Pool]()
    for are_one in _SAMENESS:
        for index, pool in enumerate(new):
            for number, each in left.items() if index not in earlier else ():
                if renamed.get(each.name, each.name) == pool.name and are_one(each, pool):
                    earlier[index] = left.pop(number)
                    break
    return [*((earlier.get(index), pool) for index, pool in enumerate(new)), *((pool, None) for pool in left.values())]


def _compared(before: Side, after: Side, old: Pool | None, new: Pool | None) -> Compared:
    pool = new or old
    assert pool is not None
    label = pool.name + whereabouts(pool, before.report, after.report)
    first, second = _ledger(before, old, pool.name), _ledger(after, new, pool.name)
    change = PoolChange(pool.name, None, {}, False, [], old, new)
    if first is None or second is None:
        return Compared(change, label, {}, 0)
    deltas = {owner: second.get(owner, 0) - first.get(owner, 0) for owner in {**first, **second}}
    change.ledger_delta = dict(sorted(deltas.items(), key=lambda each: -abs(each[1])))
    change.peak_delta_bytes = sum(deltas.values())
    least, share = HOST_NOISE if pool.name in ON_THE_HOST else GPU_NOISE
    aside = {owner: deltas[owner] for owner in _incidental(before, after) if deltas.get(owner)}
    own_peak = sum(first.values()) - first.get("other_processes", 0)
    compared = Compared(change, label, aside, max(least, int(own_peak * share)))
    change.noise = max(abs(compared.own), abs(compared.allocated)) < compared.noise_bytes
    moments = _peak(before, old), _peak(after, new)
    if not change.noise and all(moment or not each for moment, each in zip(moments, (old, new), strict=True)):
        change.sites = site_changes(before.run, moments[0], after.run, moments[1])
    return compared


def _ledger(side: Side, pool: Pool | None, name: str) -> dict[str, int] | None:
    """A pool that a run did not use has an empty one, and one that it could not see has none."""
    if pool is None:
        return {} if side.launch or (side.imported and name not in ON_THE_HOST) else None
    if pool.peak_bytes is None:
        return None
    rest = pool.peak_bytes - sum(pool.ledger.values())
    return {**pool.ledger, "unexplained": pool.ledger.get("unexplained", 0) + rest} if rest else pool.ledger


def _incidental(before: Side, after: Side) -> Iterator[str]:
    yield "other_processes"
    if bool(before.imported) != bool(after.imported):
        yield "context"
    if before.has_all_packages and before.packages == after.packages:
        yield "code"  # the same libraries, of which a job's share moves with whatever else maps them


def _peak(side: Side, pool: Pool | None) -> Moment | None:
    if side.run is None or pool is None:
        return None
    return side.run.peak if pool.name == "host" else next((g.peak for g in side.run.gpus if g.name == pool.name), None)
