"""The remainder that PyTorch's allocator leaves attached to a large block. A trace does not give it.

The large pool never splits off 1 MiB or less, so a gap that small after a block is part of the block. And since its
blocks are larger than that, no two begin in the same MiB of addresses, which makes the next one quick to find.
"""

from bisect import bisect_left, bisect_right
from functools import cached_property

from whyoom.importers.snapshot.contents import Contents
from whyoom.importers.snapshot.rounding import SMALL, most_split

_MIB_BITS = 20
_MAPPING = ("segment_map", "segment_unmap")


class Edges:
    """Where large blocks begin and segments end, at one moment of a replay."""

    def __init__(self, contents: Contents) -> None:
        self._unsplit = most_split(contents.settings)
        self._starts = {each.address >> _MIB_BITS: each.address for each in contents.blocks if each.size > SMALL}
        self._segments: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        for each in contents.segments:
            if not each.expandable:
                self.add_segment(each.address, each.size)
        self._expansion = _Expansion(contents)

    def add_block(self, address: int) -> None:
        self._starts[address >> _MIB_BITS] = address

    def remove_block(self, address: int) -> None:
        self._starts.pop(address >> _MIB_BITS, None)

    def add_segment(self, address: int, size: int) -> None:
        self._segments[address], self._ends[address + size >> _MIB_BITS] = size, address + size

    def remove_segment(self, address: int, size: int) -> None:
        self._segments.pop(address, None)
        self._ends.pop(address + size >> _MIB_BITS, None)

    def padding(self, address: int, size: int, born: int) -> int | None:
        """Of a large block. None if free memory follows it, which at its birth means that it has none."""
        if self._expansion.bounds and self._expansion.was_on(address, born):
            return 0
        if size >= self._unsplit and address in self._segments:
            return max(0, self._segments[address] - size)
        end = address + size
        here = end >> _MIB_BITS
        for mebibyte in (here, here + 1):
            for edges in (self._ends, self._starts):
                if 0 <= (gap := edges.get(mebibyte, -1) - end) <= SMALL:
                    return gap
        return None


class Births:
    """A block from before the trace shows where it ends when another is born right after it."""

    def __init__(self, first_at: dict[int, int]) -> None:
        """`first_at` has the moment of the first large block at each address."""
        self._first_at, self._addresses = first_at, sorted(first_at)

    def padding(self, address: int, size: int, died: int) -> int:
        end = address + size
        near = self._addresses[bisect_left(self._addresses, end) : bisect_right(self._addresses, end + SMALL)]
        return next((each - end for each in near if self._first_at[each] < died), 0)


class _Expansion:
    """While expandable segments are on, every segment is split exactly. A job may switch them on and off as it goes."""

    def __init__(self, contents: Contents) -> None:
        self._trace, self._at_the_end = contents.trace, contents.settings.get("expandable_segments")
        ranges = {(each.address, each.size) for each in contents.segments if each.expandable}
        if not self._trace.present.isdisjoint(_MAPPING):
            events = zip(self._trace.actions, self._trace.addresses, self._trace.sizes, strict=True)
            ranges |= {(address, size) for action, address, size in events if action in _MAPPING}
        self.bounds: list[int] = []  # of all that was ever mapped, a start and an end by turns
        for address, size in sorted(ranges):
            if self.bounds and address <= self.bounds[-1]:
                self.bounds[-1] = max(self.bounds[-1], address + size)
            else:
                self.bounds += (address, address + size)

    def was_on(self, address: int, moment: int) -> bool:
        """A switch leaves no event, so for a block in an ordinary segment the nearest clue decides."""
        if self._is_mapped(address):
            return True
        index = bisect_left(self._clues, (moment, False))
        near = self._clues[max(0, index - 1) : index + 1]
        return min(near, key=lambda clue: abs(clue[0] - moment), default=(0, False))[1]

    def _is_mapped(self, address: int) -> bool:
        return bisect_right(self.bounds, address) % 2 == 1

    @cached_property
    def _clues(self) -> list[tuple[int, bool]]:
        events = enumerate(zip(self._trace.actions, self._trace.addresses, strict=True), 1)
        clues = [
            (moment, action == "alloc")
            for moment, (action, address) in events
            if action == "segment_alloc" or (action == "alloc" and self._is_mapped(address))
        ]
        return clues if self._at_the_end is None else [*clues, (len(self._trace.actions) + 1, self._at_the_end)]
