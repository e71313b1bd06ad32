"""Growth of a process's heap that no array accounts for."""

from itertools import pairwise
from typing import NamedTuple

from whyoom.ledger.moment import Part
from whyoom.record.events import Look

LEAST_LOOKS = 3
MOST_AT_ONCE = 0.7  # of the growth, between two looks; more is one event, such as a late import


class Heap(NamedTuple):
    looks: list[Look]  # each as a pass began, up to the moment
    grown: int  # from the first of them to the moment

    @property
    def seen(self) -> int:
        """From the first look to the last."""
        return (self.looks[-1].heap or 0) - (self.looks[0].heap or 0)


def gradual_growth(part: Part) -> Heap | None:
    """The first step is left out, since it sets much up."""
    process, tick = part.process, part.layout.tick
    looks = [look for look in process.looks if look.heap is not None and 1 < look.tick <= tick]
    current = process.passes.at(tick)
    if process.on_device or part.layout.small is None or len(looks) < LEAST_LOOKS or not (current and current.tick):
        return None
    heap, last = Heap(looks, 0), looks[-1]
    if heap.seen <= 0 or max((b.heap or 0) - (a.heap or 0) for a, b in pairwise(looks)) > heap.seen * MOST_AT_ONCE:
        return None
    # Since the last look, it is taken to have had the same share of the floor's rise.
    share = heap.seen / max(heap.seen, last.live - looks[0].live)
    return Heap(looks, heap.seen + int(max(0, current.floor - last.live) * share))
