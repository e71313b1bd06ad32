"""Reads the end of the job's stderr, where that can be done without the job noticing.

A file is read afterwards. A pipe is relayed through another pipe, by a process of its own, so that the job's output
goes on flowing if whyoom is killed. A terminal or a socket is left alone, and is not read.
"""

import contextlib
import os
import select
import signal
import socket
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from whyoom.base.units import KIB, MIB

TAIL = 256 * KIB
STDOUT, STDERR = 1, 2
INTERVAL = 0.2


class Listener:
    def __init__(self, file: Path | None) -> None:
        """`file` is where the job's stderr goes, if not to ours."""
        self.relay: int | None = None  # its pid
        self._file, self._start = file, 0
        self._pipe = -1
        self._control: socket.socket | None = None
        self._replaced: tuple[int, ...] = ()
        with contextlib.suppress(OSError):
            status = os.stat(file or STDERR)
            if stat.S_ISREG(status.st_mode):
                self._file, self._start = file or Path(f"/proc/self/fd/{STDERR}"), status.st_size
            elif stat.S_ISFIFO(status.st_mode) and file is None:
                self._start_relay(status)

    def _start_relay(self, status: os.stat_result) -> None:
        # Two streams into one pipe stay in their order only if they share ours too.
        replaced = (STDOUT, STDERR) if os.path.samestat(status, os.fstat(STDOUT)) else (STDERR,)
        (source, pipe), (ours, theirs) = os.pipe(), socket.socketpair()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            if not (pid := os.fork()):
                _relay(source, theirs)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.close(source)
            theirs.close()
        self.relay, self._pipe, self._control, self._replaced = pid, pipe, ours, replaced

    def enter(self) -> None:
        """In the job's process, before it starts."""
        for descriptor in self._replaced:
            os.dup2(self._pipe, descriptor)

    def tail(self, interrupted: Callable[[], object]) -> bytes:
        """Returns once all that the job wrote has been passed on, so that the report comes after it."""
        with contextlib.suppress(OSError):
            if self._control:
                os.close(self._pipe)
                with self._control:
                    return _ask(self._control, interrupted)
            if self._file:
                with self._file.open("rb") as file:
                    file.seek(max(self._start, os.fstat(file.fileno()).st_size - TAIL))
                    return file.read(TAIL)
        return b""


def _ask(control: socket.socket, interrupted: Callable[[], object]) -> bytes:
    control.send(b"?")
    tail = b""
    while not interrupted():
        if select.select([control], [], [], INTERVAL)[0]:
            if not (data := control.recv(TAIL)):
                break
            tail += data
    return tail


def _relay(source: int, control: socket.socket) -> NoReturn:
    """It ends with the last writer, or with the reader; then the job gets its SIGPIPE, as it would have."""
    try:
        os.setsid()
        os.chdir("/")
        for name in os.listdir("/proc/self/fd"):
            if int(name) not in (STDERR, source, control.fileno()):
                with contextlib.suppress(OSError):
                    os.close(int(name))
        os.set_blocking(source, False)
        tail, events = bytearray(), select.poll()
        for descriptor, mask in ((source, select.POLLIN), (control.fileno(), select.POLLIN), (STDERR, 0)):
            events.register(descriptor, mask)
        while STDERR not in (ready := dict(events.poll())):
            is_open = _pass_on(source, tail)
            if control.fileno() in ready:
                events.unregister(control)
                with contextlib.suppress(OSError), control:
                    control.recv(1)
                    control.sendall(tail)
            if not is_open and control.fileno() < 0:
                break
    finally:
        os._exit(0)


def _pass_on(source: int, tail: bytearray) -> bool:
    """One read takes all that a pipe holds. Returns whether anyone can still write to it."""
    try:
        data = memoryview(os.read(source, MIB))
    except BlockingIOError:
        return True
    tail += data
    del tail[:-TAIL]
    is_open = bool(data)
    while data:
        select.select([], [STDERR], [])  # whoever made the pipe may have set it not to block
        with contextlib.suppress(BlockingIOError):
            data = data[os.write(STDERR, data) :]
    return is_open
