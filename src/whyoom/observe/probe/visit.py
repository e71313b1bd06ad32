"""The probe in a process that was started without it: it arrives, records or answers a question, and leaves."""

from __future__ import annotations

import os
import time

from . import guest, start
from .looks import notebook
from .looks.census import Census
from .looks.holdings import LEAST_BLOCK
from .probe import Probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import TracebackType

PATIENCE, PAUSE = 2.0, 0.01  # seconds


def surely(callback: Callable[[], None]) -> None:
    """Quietly, once no other thread is in the probe. Its faults go the way of any other."""
    ran, deadline = [], time.monotonic() + PATIENCE

    def run() -> None:
        ran.append(True)
        guest.thoroughly(callback)

    guest.quietly(run)
    while not ran and time.monotonic() < deadline:
        time.sleep(PAUSE)
        guest.quietly(run)


def arrive(folder: str | None) -> Probe:
    """Without a folder nothing is recorded. Whether or not this succeeds, `leave` must follow."""
    start.check_interpreter()
    guest.resume()
    tapped = folder is not None and guest.begin_visit(os.fsencode(folder))
    probe = start.running = Probe(folder, tapped, visiting=True)
    probe.install()
    surely(probe.attach_loaded)
    if folder is not None:
        surely(lambda: _adopt(probe))
        surely(lambda: take_stock(probe))
    return probe


def _adopt(probe: Probe) -> None:
    """Arrays that are older than the visit become blocks, without a site."""
    for source in probe.scene.sources:
        source.adopt()
    guest.device_counts(True)  # they are the floor from which the visit starts
    if probe.tapped and probe.scene.sources:
        private, end = _private_ranges(), 0
        for address, size in sorted(Census(probe.scene, None, everything=True).on_host()):
            # One that overlaps the last is another library's view of it.
            if size >= LEAST_BLOCK and address >= end and any(low <= address < high for low, high in private):
                guest.adopt(address, size)
                end = address + size


def _private_ranges() -> list[list[int]]:
    """Neither files nor shared memory."""
    with open("/proc/self/maps", "rb") as maps:
        rows = [line.split() for line in maps]
    return [[int(end, 16) for end in row[0].split(b"-")] for row in rows if row[1] == b"rw-p" and row[4] == b"0"]


def take_stock(probe: Probe, traceback: TracebackType | None = None) -> None:
    probe.write({"type": "cells", "numbers": notebook.cells()}, "head")
    guest.weigh(True)
    probe.looks.take(traceback)


def look_back(probe: Probe, error: BaseException | None) -> dict[str, object]:
    """For a block within a recording that goes on: what an exit would say here."""
    surely(lambda: take_stock(probe, error.__traceback__ if error else None))
    return probe.last_facts(error)


def finish(probe: Probe, error: BaseException | None) -> None:
    traceback = error.__traceback__ if error else None
    guest.resume()  # after a fault, the exit is still worth a try
    surely(lambda: take_stock(probe, traceback))
    guest.resume()
    surely(lambda: probe.record_exit(error, traceback))


def leave() -> None:
    if not start.is_connected():
        return
    probe, start.running = start.running, None
    guest.retire()
    guest.withdraw()
    guest.end_visit()
    while probe and probe.undo:
        probe.undo.pop()()
