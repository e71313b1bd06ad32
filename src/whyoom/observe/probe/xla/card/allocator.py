"""A model of XLA's allocator on one card: the best fit among free chunks, which join their neighbours."""

from __future__ import annotations

from bisect import bisect_left, insort

from . import driver

ALIGNMENT, FIRST_REGION = 256, 2 << 20
MOST_UNUSED = 128 << 20  # a chunk is split only if half of it, or this much, would be left
BACKING_OFF = 0.9  # what the card refuses is asked for again, smaller
DEFAULT_SHARE = 0.75
_ENDLESS = 1 << 50
_FIRST_ADDRESS = 1 << 58  # beyond all that the host can map


def rounded(size: int, unit: int = ALIGNMENT) -> int:
    return -(-size // unit) * unit


class Allocator:
    """`kind` is `preallocated` or `growing`; `direct` keeps nothing, and `endless` measures what a pool would need."""

    def __init__(self, device: int, kind: str, share: float) -> None:
        self.device, self.limit, self._kind = device, int(driver.total() * share), kind
        self.live = self.peak = self.reserved = 0
        self._free: list[tuple[int, int]] = []  # sizes and addresses, in order
        self._sizes: dict[int, int] = {}  # of free chunks, by their addresses
        self._starts: dict[int, int] = {}  # by their ends
        self._taken: dict[int, int] = {}
        self._first = self._next_address = _FIRST_ADDRESS + 2 * _ENDLESS * device
        self._next_region = rounded(self.limit) if kind == "preallocated" else FIRST_REGION
        driver.charge(device, 0)
        if kind in ("endless", "direct"):
            self._add_free(self._first, _ENDLESS)

    def take(self, size: int) -> int | None:
        """`size` is a multiple of the alignment."""
        if self._kind == "direct" and not self._charge(rounded(self.live + size, FIRST_REGION) - self.reserved):
            return None
        if bisect_left(self._free, (size, 0)) == len(self._free) and not self._add_region(size):
            return None
        room, address = self._free[bisect_left(self._free, (size, 0))]
        self._remove_free(address)
        is_split = room >= 2 * size or room - size >= MOST_UNUSED
        self._taken[address] = size if is_split else room
        if is_split:
            self._add_free(address + size, room - size)
        if self._kind == "endless":
            self._charge(max(0, rounded(address + size - self._first, FIRST_REGION) - self.reserved))
        self.live += size
        self.peak = max(self.peak, self.live)
        return address

    def give_back(self, address: int, size: int) -> None:
        end = address + self._taken.pop(address)
        self.live -= size
        if end in self._sizes:
            end += self._remove_free(end)
        if address in self._starts:
            address = self._starts[address]
            self._remove_free(address)
        self._add_free(address, end - address)
        if self._kind == "direct":
            self._charge(rounded(self.live, FIRST_REGION) - self.reserved)

    def _add_region(self, size: int) -> bool:
        """Each is twice the last, or as large as the request, until the limit."""
        allowed = (self.limit - self.reserved) // ALIGNMENT * ALIGNMENT
        if size > allowed or self._kind in ("endless", "direct"):
            return False
        was_enough = size <= self._next_region
        while size > self._next_region:
            self._next_region *= 2
        wanted = min(self._next_region, allowed)
        while not self._charge(wanted):
            smaller = rounded(int(wanted * BACKING_OFF))
            if not size <= smaller < wanted:
                return False
            wanted = smaller
        self._next_region *= 2 if was_enough else 1
        self._add_free(self._next_address, wanted)
        self._next_address += wanted + FIRST_REGION  # chunks of two regions never join
        return True

    def _charge(self, size: int) -> bool:
        has_room = not size or driver.charge(self.device, size)
        self.reserved += size if has_room else 0
        return has_room

    def _add_free(self, address: int, size: int) -> None:
        insort(self._free, (size, address))
        self._sizes[address], self._starts[address + size] = size, address

    def _remove_free(self, address: int) -> int:
        size = self._sizes.pop(address)
        del self._starts[address + size], self._free[bisect_left(self._free, (size, address))]
        return size
