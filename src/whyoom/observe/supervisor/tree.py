"""The job's processes: whatever descends from the supervisor, or from a process that it watches."""

import contextlib
import ctypes
import os

from whyoom.observe.supervisor import procfs

_PR_SET_CHILD_SUBREAPER = 36


class Process:
    def __init__(self, pid: int, identity: procfs.Identity) -> None:
        self.pid, self.forked = pid, identity.forked
        self.resident = procfs.Resident(0, 0, 0, 0)
        self.ticks = 0  # how often it has been seen

    def refresh(self) -> bool:
        """Whether it still holds memory."""
        resident = procfs.resident(procfs.read(f"/proc/{self.pid}/status"))
        if resident is None:
            return False
        if self.forked and (self.ticks < 2 or resident.mark < self.resident.mark):  # exec resets the mark
            identity = procfs.identity(self.pid)
            self.forked = identity is not None and identity.forked
        self.resident = resident
        self.ticks += 1
        return True

    @property
    def settled(self) -> bool:
        """Between vfork and exec a child has its parent's very memory, which must not count twice."""
        return not self.forked or self.ticks > 1


class Tree:
    def __init__(self, root: int | None = None) -> None:
        self.processes: dict[int, Process] = {}  # parents come before their children
        self._members = {root or os.getpid()}  # including zombies, whose pids cannot yet be reused
        self._strangers: set[int] = set()
        self._newest_pid = b""
        if root is None:  # an orphan is then handed to us and not to init, and so stays in the tree
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        elif identity := procfs.identity(root):
            self.processes[root] = Process(root, identity)
            self._strangers.add(os.getpid())  # it may have been started from within the job's shell

    def disown(self, pid: int | None) -> None:
        """A child of the supervisor's that is no part of the job."""
        self._strangers.update(filter(None, [pid]))

    def refresh(self) -> list[Process]:
        newest = (procfs.read("/proc/loadavg") or b"").rpartition(b" ")[2]
        if newest != self._newest_pid or not newest.strip(b"0\n"):
            self._newest_pid = newest
            self._discover()
        self.processes = {pid: process for pid, process in self.processes.items() if process.refresh()}
        return [process for process in self.processes.values() if process.settled]

    def _discover(self) -> None:
        pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        self._strangers &= pids
        self._members &= pids
        fresh = [
            (identity, pid) for pid in pids - self._strangers - self._members if (identity := procfs.identity(pid))
        ]
        fresh.sort(key=lambda entry: (entry[0].born, entry[1]))
        for identity, pid in fresh:
            if identity.parent in self._members:
                self._members.add(pid)
                self.processes[pid] = Process(pid, identity)
            elif not identity.parent or identity.parent in self._strangers:
                self._strangers.add(pid)
            else:
                self._newest_pid = b""  # its parent has just gone; it will have a new one next time

    def send(self, signal: int) -> None:
        """Parents first, so that none lives to complain of its children's deaths."""
        self.refresh()
        for pid in self.processes:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal)
