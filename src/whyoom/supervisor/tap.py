"""Reads the tap's table of live blocks out of a process, as native/tap/tap.h lays it out."""

import os
import struct
from dataclasses import dataclass

from whyoom.record.events import Block
from whyoom.supervisor.procfs import Mapping

LIBRARY = "libwhyoom_tap.so"
_MAGIC = b"whyoom tap table\0"
_HEAD = struct.Struct("24s3Qq5Q")
_BLOCK = struct.Struct("7Q2HI")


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
                        return _table(memory.fileno(), data[data.index(_MAGIC) :])
    except (OSError, struct.error):
        pass
    return None


def _table(memory: int, head: bytes) -> Table:
    _, image, address, slots, small, active, _, tick, step, stage = _HEAD.unpack_from(head)
    data = os.pread(memory, slots * _BLOCK.size, address)
    blocks, pinned = [], []
    for start, size, serial, kind, site, its_tick, its_step, its_stage, is_pinned, _ in _BLOCK.iter_unpack(data):
        if start:
            blocks.append(Block(start, size, serial, kind, site, its_tick, its_step, its_stage, 0))
        if start and is_pinned:
            pinned.append(serial)
    return Table(image, max(0, small) if active else None, tick, step, stage, blocks, pinned)
