"""Which processes belong to the trial that this process supervises."""

import contextlib
import os
import re
from pathlib import Path

from whyoom.observe.supervisor import procfs

_FILTERS = re.compile(rb"Seccomp_filters:\s*(\d+)")
_PARENT = re.compile(rb"\nPPid:\s*(\d+)")


def includes(pid: int) -> bool:
    """It descends from us, and unlike our own helpers it has the trial's filter. A thread's id will do too."""
    if _number(_FILTERS, pid) <= _number(_FILTERS, os.getpid()):
        return False
    while pid and pid != os.getpid():
        pid = _number(_PARENT, pid)
    return pid != 0


def in_group(group: int | None) -> list[int]:
    """The processes of that group, whether they belong or not. Without one, all."""
    found = []
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(ProcessLookupError):
            if group in (None, os.getpgid(pid)):
                found.append(pid)
    return found


def has_its_own_pids(thread: int) -> bool:
    """Then it can name no process outside the trial."""
    return os.readlink(f"/proc/{thread}/ns/pid") != os.readlink("/proc/self/ns/pid")


def sockets() -> set[str]:
    """The inodes of all that the trial has open."""
    inodes = set()
    for pid in filter(includes, in_group(None)):
        with contextlib.suppress(OSError):
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    inodes.update(re.findall(r"^socket:\[(\d+)", os.readlink(link)))
    return inodes


def _number(pattern: re.Pattern[bytes], pid: int) -> int:
    found = pattern.search(procfs.read(f"/proc/{pid}/status") or b"")
    return int(found[1]) if found else 0
