"""Tells whether a recording is still being made, and finds the one that a process belongs to."""

import contextlib
import os
import socket
import time
from pathlib import Path

from whyoom.observe.supervisor import procfs
from whyoom.record import reader
from whyoom.record.events import Launch


def recording_of(pid: int) -> Path | None:
    """If that process is under `whyoom run`, or is whyoom itself. Its recording sees more than a watcher could."""
    children = (procfs.read(f"/proc/{pid}/task/{pid}/children") or b"").split()
    for each in (pid, *map(int, children)):
        for entry in (procfs.read(f"/proc/{each}/environ") or b"").split(b"\0"):
            name, _, value = entry.partition(b"=")
            run = Path(os.fsdecode(value))
            if name == b"WHYOOM_RECORDING" and (writer := _writer(run)) and (each == pid or writer == pid):
                return run if procfs.identity(writer) else None
    return None


def is_over(run: Path, launch: Launch) -> bool:
    """Only on its own node can one see that its supervisor has gone."""
    writer = _writer(run)
    is_here = launch.node == socket.gethostname() and os.path.isdir("/proc/self")
    return is_here and writer is not None and not procfs.resident(procfs.read(f"/proc/{writer}/status"))


class Silence:
    """By this machine's clock, since another node's may be wrong."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._state, self._since = folder, 0.0, time.monotonic()

    def seconds(self) -> float:
        with contextlib.suppress(OSError):
            state = sum(file.stat().st_mtime for file in self._folder.rglob("*.supervisor.*.jsonl"))
            if state != self._state:
                self._state, self._since = state, time.monotonic()
        return time.monotonic() - self._since


def _writer(run: Path) -> int | None:
    with contextlib.suppress(OSError, ValueError):
        for head in run.glob(reader.SUPERVISOR_HEAD):
            return int(head.name.partition("-")[0])
    return None
