"""The points of a timeline. Each total was measured; where its owners were not, they are borrowed or left unknown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from whyoom.ledger.passes import Phase

CLOSE = 0.02  # of the total: a look may be this much too large, and among looks this alike the nearest in time wins
LASTING = ("parameters", "optimizer", "code", "objects", "native", "workspace")  # these do not come and go with a pass

T = TypeVar("T")
Kind = Literal["sample", "floor", "top", "peak", "fullest", "failure"]


@dataclass
class Point:
    """A `floor` is the start of a pass. A `top` is its highest, whose time within the pass is not recorded."""

    time: float
    total: int
    owners: dict[str, int] = field(default_factory=dict)
    seen: float | None = None  # when the owners were
    kind: Kind = "sample"
    stage: int | None = None

    @property
    def ledger(self) -> dict[str, int]:
        known = {owner: size for owner, size in self.owners.items() if size and owner != "unexplained"}
        return {**known, "unexplained": self.total - sum(known.values())}

    @property
    def height(self) -> tuple[int, int]:
        """An allocator keeps what it took, so of equal totals the one with the least cache is the highest."""
        return self.total, -self.owners.get("cached", 0)


class Sight(NamedTuple):
    """Owners as they were seen at one time."""

    time: float
    phase: Phase | None
    owners: Mapping[str, int]
    size: int
    live: int = 0


def sight(time: float, phase: Phase | None, owners: Mapping[str, int], live: int = 0) -> Sight:
    known = {owner: size for owner, size in owners.items() if size > 0 and owner != "unexplained"}
    return Sight(time, phase, known, sum(known.values()), live)


def borrow(sights: list[Sight], time: float, size: int, phase: Phase | None, most_live: float) -> Sight | None:
    """The sight that explains most of `size` without claiming more than was there. Nothing is scaled to fit."""
    fitting = [each for each in sights if each.phase in (phase, "load") and each.live <= most_live]
    if latest := max((each for each in sights if each.time <= time), key=lambda each: each.time, default=None):
        fitting.append(sight(latest.time, phase, {owner: latest.owners.get(owner, 0) for owner in LASTING}))
    return min(
        (each for each in fitting if 0 < each.size <= size * (1 + CLOSE)),
        key=lambda each: (abs(size - each.size) // (size * CLOSE), abs(each.time - time)),
        default=None,
    )


def thinned(items: Sequence[T], most: int, height: Callable[[T], tuple[int, int] | int]) -> list[T]:
    """At most `most` of them, in order, with the highest and the lowest of each stretch."""
    if len(items) <= most:
        return list(items)
    width, kept = len(items) // max(1, most // 2) + 1, set()
    for start in range(0, len(items), width):
        stretch = sorted(range(start, min(start + width, len(items))), key=lambda index: height(items[index]))
        kept |= {stretch[0], stretch[-1]}
    return [items[index] for index in sorted(kept)]
