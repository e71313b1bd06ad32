"""Writes events into a run's folder from outside the job."""

import time
from pathlib import Path

import msgspec

from whyoom.record.events import Event
from whyoom.record.journal import Journal


class Writer:
    def __init__(self, run: Path) -> None:
        self.journal = Journal(str(run), "supervisor", time.monotonic_ns() // 1000)

    def write(self, event: Event, keep: str = "tail") -> None:
        self.journal.write(msgspec.json.encode(event).decode(), keep)
