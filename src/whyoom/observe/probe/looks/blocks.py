"""The tap's live blocks, found by address. Host and devices share one address space."""

from __future__ import annotations

from ....native.words import BLOCK
from ....record.terms import DEVICE, MALLOC
from .. import guest

_WORDS, _KIND = len(BLOCK), BLOCK.index("kind")
_SLACK = 512  # an allocator may add about this much for alignment


class Block:
    __slots__ = ("address", "device", "serial", "site", "size", "stage", "step", "tick")

    def __init__(self, words: list[int]) -> None:
        """The words are in the order of `BLOCK`."""
        self.address, self.size, self.serial, kind, self.site, self.tick, self.step, stage_and_link = words
        self.stage = stage_and_link & 0xFFFF
        self.device = kind - DEVICE if kind >= DEVICE else None


class Blocks:
    def __init__(self) -> None:
        self._by_size: dict[tuple[int | None, int], list[Block]] | None = None
        words = memoryview(guest.blocks()).cast("Q")
        starts = [start for start in range(0, len(words), _WORDS) if not MALLOC < words[start + _KIND] < DEVICE]
        self.all = sorted(
            [Block(words[start : start + _WORDS].tolist()) for start in starts], key=lambda block: block.address
        )

    def take_like(self, size: int, device: int | None, oldest: bool) -> Block | None:
        """For an array without an address: a block of its size that no other such array has taken."""
        if self._by_size is None:
            self._by_size = {}
            for block in sorted(self.all, key=lambda block: block.serial):
                self._by_size.setdefault((block.device, block.size // _SLACK), []).append(block)
        for rounded in (size // _SLACK, size // _SLACK + 1):
            if self._by_size.get((device, rounded)):
                return self._by_size[device, rounded].pop(0 if oldest else -1)
        return None

    def around(self, address: int) -> Block | None:
        low, high = 0, len(self.all)
        while low < high:
            middle = (low + high) // 2
            block = self.all[middle]
            if address < block.address:
                high = middle
            elif address >= block.address + block.size:
                low = middle + 1
            else:
                return block
        return None
