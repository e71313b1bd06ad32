"""Runs commands at once on one core, and measures each.

On a shared machine, one run can take half as long again as the next. On one core the kernel interleaves them every
few milliseconds, so they meet the same conditions.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from whyoom.observe.supervisor import procfs

INTERVAL = 0.5


class Reading(NamedTuple):
    time: float
    own_seconds: float  # of the first process alone, which under whyoom is the supervisor
    own_bytes: int
    job_bytes: int  # of its first child, or its own if it has no supervisor
    written: int


@dataclass
class Lap:
    seconds: float = 0.0  # of CPU, with all descendants
    written: int = 0
    readings: list[Reading] = field(default_factory=list)

    def at(self, share: float) -> Reading:
        return self.readings[int((len(self.readings) - 1) * share)]


def race(commands: dict[str, list[str]], environment: dict[str, str], core: int) -> dict[str, Lap]:
    laps = {name: Lap() for name in commands}
    with tempfile.TemporaryDirectory() as scratch:
        running = {name: _start(command, Path(scratch, name), environment, core) for name, command in commands.items()}
        while running:
            time.sleep(INTERVAL)
            for name, process in list(running.items()):
                folder = Path(scratch, name)
                ended, status, usage = os.wait4(process.pid, os.WNOHANG)
                if ended:
                    running.pop(name).returncode = status
                    if status:
                        sys.exit(f"{name} failed:\n{folder.with_suffix('.log').read_text()[-2000:]}")
                    laps[name].seconds, laps[name].written = usage.ru_utime + usage.ru_stime, _size(folder)
                elif reading := _read(process.pid, folder, name == "whyoom"):
                    laps[name].readings.append(reading)
    return laps


def _start(command: list[str], folder: Path, environment: dict[str, str], core: int) -> subprocess.Popen[bytes]:
    folder.mkdir()
    with folder.with_suffix(".log").open("wb") as log:
        pinned = ["taskset", "--cpu-list", str(core), *command]
        return subprocess.Popen(pinned, cwd=folder, env=environment, stdout=log, stderr=log)


def _read(pid: int, folder: Path, is_supervisor: bool) -> Reading | None:
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    children = [each for each in pids if is_supervisor and (found := procfs.identity(each)) and found.parent == pid]
    own, job = _resident(pid), max(map(_resident, children), default=0) if is_supervisor else _resident(pid)
    fields = (procfs.read(f"/proc/{pid}/stat") or b"").rpartition(b")")[2].split()
    if not (own and job and fields):
        return None
    seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return Reading(time.monotonic(), seconds, own, job, _size(folder))


def _resident(pid: int) -> int:
    """At its highest so far."""
    found = procfs.resident(procfs.read(f"/proc/{pid}/status"))
    return found.mark if found else 0


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
