"""Gives the memory that lies outside malloc's blocks to its owners."""

from bisect import bisect_right
from collections import Counter

from whyoom.record.events import Block, Layout
from whyoom.record.terms import ALLOCATOR, MALLOC, OBJECTS


def private_blocks(layout: Layout) -> list[Block]:
    pinned = set(layout.pinned)
    return [block for block in layout.blocks if block.serial not in pinned]


def pinned_bytes(layout: Layout) -> int:
    pinned = set(layout.pinned)
    return sum(block.resident for block in layout.blocks if block.serial in pinned)


def outside_blocks(layout: Layout) -> Counter[str]:
    """An anonymous region that nothing accounts for is given to no one, and so ends up unexplained."""
    regions = sorted(layout.regions, key=lambda region: region.start)
    mappings = sorted((block for block in layout.blocks if block.kind != MALLOC), key=lambda block: block.address)
    left: Counter[str] = Counter()
    for region in regions:
        left[region.kind] += region.resident
    owners: Counter[str] = Counter()
    for block in private_blocks(layout):
        middle = block.address + block.size // 2  # madvise splits a block's first and last page off its region
        index = bisect_right(mappings, middle, key=lambda mapping: mapping.address) - 1
        if block.kind == MALLOC and index >= 0 and middle < mappings[index].address + mappings[index].size:
            left["heap" if mappings[index].kind == ALLOCATOR else "mapping"] -= block.resident
            continue
        index = bisect_right(regions, middle, key=lambda region: region.start) - 1
        if index >= 0:
            left[regions[index].kind] -= block.resident
        if block.kind == OBJECTS:
            owners["objects"] += block.resident
        elif block.kind != MALLOC:
            left["heap" if block.kind == ALLOCATOR else "mapping"] += block.resident
    left = +left
    in_use = left["heap"] if layout.small is None else min(layout.small, left["heap"])
    owners.update(code=left["static"], held=left["file"], cached=left["heap"] - in_use)
    owners.update(native=in_use + left["stack"] + left["mapping"])
    return owners
