"""Reads the tap's table of live blocks out of a process, as native/tap/tap.h lays it out."""

import os
from ctypes import sizeof
from dataclasses import dataclass

from whyoom.native.structures import TapBlock, TapHead
from whyoom.observe.supervisor.procfs import Mapping
from whyoom.record.events import Block

LIBRARY = "libwhyoom_tap.so"
_MAGIC = b"whyoom tap table\0"


@dataclass
class Table:
    image: int
    small: int | None  # None where malloc does not pass through the tap
    tick: int
    step: int
    stage: int
    blocks: list[Block]
    pinned: list[int]  # by serial


def read(pid: int, mappings: list[Mapping]) -> Table | None:
    """The process is not stopped for this, so a block that is changing may be missed."""
    try:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            for mapping in mappings:
                if mapping.access.startswith("rw") and LIBRARY in mapping.path:
                    data = os.pread(memory.fileno(), mapping.end - mapping.start, mapping.start)
                    if _MAGIC in data:
                        return _table(memory.fileno(), TapHead.from_buffer_copy(data, data.index(_MAGIC)))
    except (OSError, ValueError):
        pass
    return None


def _table(memory: int, head: TapHead) -> Table:
    data = os.pread(memory, head.slots * sizeof(TapBlock), head.blocks)
    slots = (TapBlock * (len(data) // sizeof(TapBlock))).from_buffer_copy(data)
    live = [each for each in slots if each.address]
    blocks = [Block(b.address, b.size, b.serial, b.kind, b.site, b.tick, b.step, b.stage, 0) for b in live]
    small, pinned = max(0, head.small) if head.active else None, [each.serial for each in live if each.is_pinned]
    return Table(head.image, small, head.tick, head.step, head.stage, blocks, pinned)
