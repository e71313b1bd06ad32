"""One window of a trace on one device, as blocks with lifetimes and calls with their backward passes.

A moment is the time after one change in the allocator. Moments are numbered on through all of a job's stretches.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from whyoom.cures.estimate.speed import LAUNCH_SECONDS, DataSheet
from whyoom.record import trace


@dataclass(eq=False)
class Block:
    """It is alive from the moment `born` up to `died`. One that is older than its stretch is born just before it."""

    born: int
    died: int
    size: int
    role: str = ""
    owners: tuple[int, ...] = ()


class Stretch:
    def __init__(self, window: trace.Window, device: int, start: int, count: int, sheet: DataSheet) -> None:
        """`count` is how often its time is spent."""
        self.window, self.start, self.count = window, start, count
        self.end = start + len(window.changes) // 4
        self.live: list[int] = []
        self.blocks: list[Block] = []
        self._at_address: dict[int, list[Block]] = defaultdict(list)
        self._replay(device)
        self._give_roles()
        self.blocks.sort(key=lambda block: block.born)
        self._births = [block.born for block in self.blocks]
        self._kernel_ends = [start + kernel.position for kernel in window.kernels]
        self._kernel_seconds = [sheet.seconds(kernel) for kernel in window.kernels]
        self._elapsed = [0.0, *accumulate(self._kernel_seconds)]
        self._by_node = sorted((kernel.node, number) for number, kernel in enumerate(window.kernels))

    @cached_property
    def updates(self) -> list[tuple[int, range]]:
        """Each with its optimizer."""
        return [(each.optimizer, range(self.start + each.begin, self.start + each.end)) for each in self.window.updates]

    @cached_property
    def backward(self) -> range:
        """From its first backward pass to the end of its last."""
        return self.backward_of(0, 1 << 63)

    @cached_property
    def sizes_of_weights(self) -> set[int]:
        return {block.size for block in self.blocks if block.role in ("weight", "cast", "gradient")}

    def backward_of(self, first_node: int, end_node: int) -> range:
        """With the releases that follow the last kernel. It is empty if no backward pass came to those nodes."""
        found = self._by_node[bisect_left(self._by_node, (first_node, 0)) : bisect_left(self._by_node, (end_node, 0))]
        if not found:
            return range(self.end, self.end)
        first, last = min(number for _, number in found), max(number for _, number in found)
        begin = self._kernel_ends[first - 1] if first else self.start
        end = self._kernel_ends[last]
        while end < self.end and self.window.changes[4 * (end - self.start) + 2] < 0:
            end += 1
        return range(begin, end)

    def born_in(self, moments: range) -> list[Block]:
        return self.blocks[bisect_left(self._births, moments.start) : bisect_left(self._births, moments.stop)]

    def with_role(self, role: trace.Role, owner: int | None = None) -> list[Block]:
        return [block for block in self.blocks if block.role == role and (owner is None or owner in block.owners)]

    def blocks_at(self, addresses: list[int], moment: int) -> list[Block]:
        """Those that were alive just before that moment."""
        candidates = [block for address in dict.fromkeys(addresses) for block in self._at_address.get(address, ())]
        return [block for block in candidates if block.born < moment <= block.died]

    def rise(self, moments: range) -> int:
        """How far the live bytes climb above where they began."""
        own = self.live[max(0, moments.start - 1 - self.start) : moments.stop - self.start]
        return max(own) - own[0] if own else 0

    def end_of_kernel(self, moment: int) -> int:
        """Of the one for which that moment's block was made."""
        number = bisect_right(self._kernel_ends, moment)
        return self._kernel_ends[number] if number < len(self._kernel_ends) else self.end

    def seconds(self, moments: range) -> float:
        first, end = self._kernels_in(moments)
        return (self._elapsed[end] - self._elapsed[first]) * self.count

    def seconds_for_launches(self, moments: range, pieces: int) -> float:
        """What it adds to run each of those kernels in pieces."""
        first, end = self._kernels_in(moments)
        least = pieces * LAUNCH_SECONDS
        return sum(least - each for each in self._kernel_seconds[first:end] if each < least) * self.count

    def _kernels_in(self, moments: range) -> tuple[int, int]:
        return bisect_right(self._kernel_ends, moments.start), bisect_right(self._kernel_ends, moments.stop)

    def _replay(self, device: int) -> None:
        changes, level = self.window.changes, 0
        rows = zip(changes[0::4], changes[1::4], changes[2::4], changes[3::4], strict=True)
        for moment, (where, address, size, live) in enumerate(rows, self.start):
            if where == device:
                level, earlier = live, self._at_address[address]
                if size > 0:
                    self._add(address, Block(moment, self.end, size))
                elif earlier:
                    earlier[-1].died = moment
                else:
                    self._add(address, Block(self.start - 1, moment, -size))
            self.live.append(level)

    def _give_roles(self) -> None:
        for claim in self.window.claims:
            if not self._at_address.get(claim.address):
                self._add(claim.address, Block(self.start - 1, self.end, claim.size))
            for block in self.blocks_at([claim.address], self.start + claim.position):
                block.role = claim.role
                if claim.owner not in block.owners:
                    block.owners += (claim.owner,)

    def _add(self, address: int, block: Block) -> None:
        self.blocks.append(block)
        self._at_address[address].append(block)
