"""Takes a process's layout from outside, as native/tap/layout.c does from within."""

import mmap
import os
import struct
import time
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import lru_cache

from whyoom.observe.supervisor import procfs, tap
from whyoom.observe.supervisor.procfs import Mapping
from whyoom.observe.supervisor.tree import Process
from whyoom.record.events import Layout, Region

_ARENA_ALIGNMENT = 64 << 20  # glibc's heaps for threads
_MOST_GUARD = 64 << 10
_PAGES_AT_ONCE = 1 << 17
_MOST_WEIGHED = 1 << 41
_PRESENT, _EXCLUSIVE = 0x80, 0x01  # in the last byte of a page's entry
_SHARED_WITHOUT_FILE = ("/dev/zero", "/SYSV", "[anon_shmem")
_SHARED_PATHS = ("/dev/shm/", "/memfd:", *_SHARED_WITHOUT_FILE)


@dataclass
class Survey:
    layout: Layout
    other_shared: int  # its share of shared memory that no descriptor can lead to


def survey(process: Process) -> Survey | None:
    began, mappings = time.monotonic(), procfs.mappings(process.pid)
    table = tap.read(process.pid, mappings)
    if not mappings or not process.refresh():
        return None
    libraries = {mapping.file for mapping in mappings if mapping.file and "x" in mapping.access}
    files = [mapping for mapping in mappings if mapping.file and not mapping.path.startswith(_SHARED_PATHS)]
    with _PageMap(process) as pages:
        regions = [region for region in _regions(mappings, libraries, pages) if region.resident]
        for block in table.blocks if table else ():
            block.resident = pages.weigh(block.address, block.address + block.size)
    anon = sum(mapping.anon for mapping in mappings)
    layout = Layout(
        began, process.pid, anon, process.resident.file, process.resident.shared, regions, [], forked=process.forked
    )
    layout.libraries = sum(_unchanged(mapping) for mapping in files if mapping.file in libraries)
    layout.data_files = sum(_unchanged(mapping) for mapping in files if mapping.file not in libraries)
    if table:
        layout.image, layout.small, layout.blocks = table.image, table.small, table.blocks
        layout.tick, layout.step, layout.stage = table.tick, table.step, table.stage
        layout.pinned = table.pinned
    return Survey(layout, sum(mapping.share for mapping in mappings if mapping.path.startswith(_SHARED_WITHOUT_FILE)))


def _unchanged(mapping: Mapping) -> int:
    return mapping.share * (mapping.resident - mapping.anon) // (mapping.resident or 1)


class _PageMap:
    """Counts a range's resident pages; in a forked process, only those that are its own."""

    def __init__(self, process: Process) -> None:
        self.own_pages_only = process.forked
        wanted = _PRESENT | _EXCLUSIVE if process.forked else _PRESENT
        self._counts = bytes(flags & wanted == wanted for flags in range(256))
        try:
            self._file: int | None = os.open(f"/proc/{process.pid}/pagemap", os.O_RDONLY)
        except OSError:
            self._file = None

    def __enter__(self) -> "_PageMap":
        return self

    def __exit__(self, *error: object) -> None:
        if self._file is not None:
            os.close(self._file)

    def weigh(self, start: int, end: int) -> int:
        if self._file is None or end - start > _MOST_WEIGHED:
            return 0
        pages, last = 0, -(-end // mmap.PAGESIZE)
        for first in range(start // mmap.PAGESIZE, last, _PAGES_AT_ONCE):
            try:
                entries = os.pread(self._file, min(_PAGES_AT_ONCE, last - first) * 8, first * 8)
            except (OSError, OverflowError):
                break
            pages += entries[7::8].translate(self._counts).count(1)
        return min(pages * mmap.PAGESIZE, end - start)


def _regions(mappings: list[Mapping], libraries: Container[object], pages: _PageMap) -> Iterator[Region]:
    before, in_heap = Mapping(0, 0, "", None, "", 0, 0, 0), False
    for mapping in mappings:
        start, end = mapping.start, mapping.end
        adjoins = before.end == start
        resident = min(mapping.anon, pages.weigh(start, end)) if mapping.anon and pages.own_pages_only else mapping.anon
        in_heap = (
            not mapping.file
            and "w" in mapping.access
            and (mapping.path == "[heap]" or start % _ARENA_ALIGNMENT == 0 or (adjoins and in_heap))
        )
        if mapping.file:
            yield Region(start, end, resident, "static" if mapping.file in libraries else "file")
        elif in_heap:
            yield Region(start, end, resident, "heap")
        elif mapping.path == "[stack]" or (
            adjoins and before.access == "---p" and before.end - before.start <= _MOST_GUARD
        ):
            yield Region(start, end, resident, "stack")
        elif adjoins and resident and before.file in libraries:
            # The kernel merges a library's zero-filled data with whatever was mapped above it.
            border = min(end, start + _zero_filled(before.path))
            static = min(resident, pages.weigh(start, border))
            yield from (Region(start, border, static, "static"), Region(border, end, resident - static, "anonymous"))
        else:
            yield Region(start, end, resident, "anonymous")
        before = mapping


@lru_cache(maxsize=4096)
def _zero_filled(library: str) -> int:
    """The size of a 64-bit ELF file's .bss, in whole pages."""
    try:
        with open(library, "rb") as file:
            table, entry_size, entries = struct.unpack("<32xQ14xHH", file.read(58))
            file.seek(table)
            segments = [struct.unpack_from("<I28xQQ", file.read(entry_size)) for _ in range(entries)]
    except (OSError, struct.error, ValueError, OverflowError):
        return 0
    size: int = max((in_memory - in_file for kind, in_file, in_memory in segments if kind == 1), default=0)
    return -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
