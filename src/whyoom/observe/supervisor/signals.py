"""Passes on the signals that were meant for the job, so that each reaches it once.

The kernel does not say whether a signal was sent to whyoom alone, or to its whole group or cgroup, job included. So an
idle *witness* stands beside the job: what reaches that has reached the job too.
"""

import contextlib
import ctypes
import functools
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterable
from typing import NamedTuple

from whyoom.observe.supervisor import procfs

PATIENCE, INTERVAL = 0.1, 0.005  # for a sender that goes through the processes one by one
CHECK_INTERVAL = 1.0
_PENDING = re.compile(rb"ShdPnd:\s*(\w+)")
_SET_WORDS, _INFO_INTS = 16, 32


class Caught(NamedTuple):
    number: int
    sender: int
    from_kernel: bool


def wait(numbers: Iterable[int], seconds: float) -> Caught | None:
    """For one of these blocked signals. Python's own `sigtimedwait` returns rubbish if Ctrl-Z outlasts it."""
    wanted = (ctypes.c_uint64 * _SET_WORDS)(sum(1 << number - 1 for number in numbers))
    timeout = (ctypes.c_long * 2)(*divmod(int(max(0, seconds) * 1e9), 10**9))
    info = (ctypes.c_int * _INFO_INTS)()
    number = _libc().sigtimedwait(wanted, info, timeout)
    return Caught(number, info[ctypes.sizeof(ctypes.c_void_p) // 4 + 2], info[2] > 0) if number > 0 else None


def endings() -> set[int]:
    return {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}


def interruptions() -> set[int]:
    """Under `nohup`, a hang-up is none."""
    return {number for number in endings() if signal.getsignal(number) is not signal.SIG_IGN}


def pending_interruption() -> int | None:
    """Signals stay blocked between jobs, so whoever runs several must ask."""
    return min(signal.sigpending() & interruptions(), default=None)


@functools.cache
def block() -> set[int]:
    """Returns the mask that whyoom was started with, for this job and any later one."""
    return set(signal.pthread_sigmask(signal.SIG_BLOCK, awaited()))


@functools.cache
def awaited() -> frozenset[int]:
    names = ("CHLD", "USR1", "USR2", "ALRM", "XCPU", "URG", "PWR", "ABRT")
    real_time = range(signal.SIGRTMIN, signal.SIGRTMAX + 1)
    return frozenset({*endings(), *(signal.Signals[f"SIG{name}"] for name in names), *real_time})


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


class Witness:
    """It inherits the blocked signals, and so keeps those that it is sent. It ends when the supervisor does."""

    def __init__(self, command: list[str]) -> None:
        """It carries the job's command, so that `pkill -f` picks both or neither."""
        self.pid: int | None = None
        self._command, self._leash = command, -1
        self._kept_since = self._checked_at = 0.0

    def renew(self) -> None:
        """One that has been sent a signal cannot tell of a second."""
        self.dismiss()
        with contextlib.suppress(OSError):  # then every signal is passed on
            theirs, self._leash = os.pipe()
            with open(theirs) as stdin:
                quiet, idle = subprocess.DEVNULL, ["/bin/sh", "-c", "read _", "sh", *self._command]
                process = subprocess.Popen(idle, stdin=stdin, stdout=quiet, stderr=quiet, cwd="/", env={})
            self.pid, process.returncode = process.pid, 0  # so that Popen leaves the waiting to the supervisor

    def dismiss(self) -> None:
        if self._leash >= 0:
            os.close(self._leash)
        self.pid, self._leash, self._kept_since = None, -1, 0.0

    def has(self, number: int) -> bool:
        deadline = time.monotonic() + PATIENCE
        while not (found := self._pending() >> number - 1 & 1) and self.pid and time.monotonic() < deadline:
            time.sleep(INTERVAL)
        if found:
            self._kept_since, self._checked_at = -PATIENCE, 0.0
        return bool(found)

    def is_spent(self) -> bool:
        """Whether it keeps a signal that has been dealt with, or that came to it alone."""
        now = time.monotonic()
        if now < self._checked_at + CHECK_INTERVAL or signal.sigpending() & awaited() - {signal.SIGCHLD}:
            return False
        self._checked_at, self._kept_since = now, (self._kept_since or now) if self._pending() else 0.0
        return bool(self._kept_since) and now > self._kept_since + PATIENCE

    def _pending(self) -> int:
        found = _PENDING.search(procfs.read(f"/proc/{self.pid}/status") or b"")
        return int(found[1], 16) if found else 0


def pass_on(caught: Caught, job: int, witness: Witness) -> None:
    was_broadcast = witness.has(caught.number)
    if was_broadcast:
        wait([caught.number], 0)  # `timeout` sends one to its child, and then one to its group
    from_terminal = caught.from_kernel and caught.number in (signal.SIGINT, signal.SIGQUIT)
    with contextlib.suppress(OSError):
        group = os.getpgid(job)
        if not (was_broadcast or from_terminal):
            os.kill(job, caught.number)
        elif group != os.getpgrp():  # a wrapper such as `timeout` has made a group, and without us would lead ours
            os.killpg(group, caught.number)
