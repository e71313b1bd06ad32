"""Where a device's blocks lie in its allocator's segments, and so where the gaps are."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

from whyoom.ledger.gpu_process import GpuProcess
from whyoom.ledger.moment import Part
from whyoom.record.events import Block, Segment
from whyoom.record.shows import Shows


class Piece(NamedTuple):
    size: int
    owner: str  # `cached` for a gap that is free, and `unexplained` for one that is not known to be
    block: Block | None = None


@dataclass
class Strip:
    """A segment or, where those were not recorded, a row of blocks that lie near each other."""

    size: int
    free: int | None
    pieces: list[Piece]


def strips_of(part: Part) -> list[Strip]:
    process = part.process
    if not isinstance(process, GpuProcess) or (process.is_direct and Shows.INFERRED_OWNERS not in process.shows):
        return []
    blocks = sorted((block for block in part.layout.blocks if block.address), key=lambda block: block.address)
    if segments := _segments(process, part):
        return [_strip(part, blocks, each.address, each.size, each.free) for each in segments]
    bounds: list[list[int]] = []
    for block in blocks:
        if not bounds or block.address - bounds[-1][1] > part.owners["cached"]:  # too far to be a gap in a segment
            bounds.append([block.address, 0])
        bounds[-1][1] = block.address + block.size
    return [_strip(part, blocks, start, end - start, None) for start, end in bounds]


def _segments(process: GpuProcess, part: Part) -> list[Segment]:
    for state in process.states:
        if state.blocks is part.layout.blocks:
            shortage = process.shortage_at(state) if state.refused else None
            return state.segments or (shortage.segments if shortage else [])
    return []


def _strip(part: Part, blocks: list[Block], start: int, size: int, free: int | None) -> Strip:
    first, last = (bisect_left(blocks, at, key=lambda block: block.address) for at in (start, start + size))
    # Layouts leave out small blocks. Where a segment has any, nothing says which gap they are in.
    gap = (
        "cached" if free is not None and size - sum(each.size for each in blocks[first:last]) <= free else "unexplained"
    )
    pieces, at = [], start
    for block in blocks[first:last]:
        pieces += [Piece(block.address - at, gap), Piece(block.size, part.owner_of.get(block.serial, gap), block)]
        at = block.address + block.size
    pieces.append(Piece(start + size - at, gap))
    return Strip(size, free, [piece for piece in pieces if piece.size > 0])
