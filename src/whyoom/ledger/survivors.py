"""What a later layout proves of an earlier time: its blocks that had been born by then were alive then.

Looks are far apart in a long run. Without this, what a leak has gained since the last one would have no owner.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import accumulate

from whyoom.ledger.moment import Part

_OF_LEAKS = ("held", "activations")


class Survivors:
    def __init__(self) -> None:
        self._times: list[float] = []
        self._layouts: list[dict[str, tuple[list[int], list[int]]]] = []  # by owner: ticks, and the bytes born before

    def add(self, part: Part) -> None:
        """In the order of their times."""
        born: dict[str, Counter[int]] = defaultdict(Counter)
        for block in part.layout.blocks:
            if part.owner_of.get(block.serial) in _OF_LEAKS:
                born[part.owner_of[block.serial]][block.tick] += block.resident
        layout = {}
        for owner, sizes in born.items():
            ticks = sorted(sizes)
            layout[owner] = ticks, [0, *accumulate(sizes[tick] for tick in ticks)]
        self._times.append(part.layout.time)
        self._layouts.append(layout)

    def raised(self, owners: Mapping[str, int], size: int, time: float, tick: int) -> dict[str, int]:
        """Borrowed `owners`, each brought up to its survivors, as far as `size` has bytes without an owner."""
        result, index = dict(owners), bisect_left(self._times, time)
        for owner, (ticks, before) in self._layouts[index].items() if index < len(self._layouts) and tick else ():
            lacking = before[bisect_left(ticks, tick)] - result.get(owner, 0)
            if (more := min(lacking, size - sum(result.values()))) > 0:
                result[owner] = result.get(owner, 0) + more
        return result
