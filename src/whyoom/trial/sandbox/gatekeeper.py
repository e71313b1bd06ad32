"""Answers the system calls by which a trial could reach a process or a server. It lets them reach only its own.

Namespaces cannot do this. A socket in a read-only folder still connects, and in a namespace of its own the job would
have other pids than those that the supervisor and NVML see. If the supervisor dies, each such call fails.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import re
import select
import socket
import struct
import threading
from pathlib import Path

from whyoom.trial.sandbox import members, seccomp, syscalls
from whyoom.trial.sandbox.addresses import Addresses

_RECEIVE, _SEND, _CARRY_ON = 0xC0502100, 0xC0182101, 1
_QUESTION = struct.Struct("QIIiIQ6Q")  # its id, the thread, flags, the call, its architecture and address, arguments
_ANSWER = struct.Struct("QqiI")  # the id, a result, an error, flags
_MESSAGE = struct.Struct("PI")  # how a `msghdr` begins: the address, and its length
_LONGEST_ADDRESS = 128
_OF_A_PROCESS = 0  # the first argument of `setpriority`, unlike a group or a user
ALLOWED, DONE = None, 0  # any other verdict is an errno


class Gatekeeper:
    def __init__(self, guards_the_network: bool) -> None:
        self._addresses = Addresses(guards_the_network)
        self._ours, self._theirs = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def hand_over(self, listener: int) -> None:
        """In the job's process, before it starts."""
        with contextlib.suppress(BlockingIOError):  # of a first attempt, as for a script without a #! line
            self._ours.recv(1, socket.MSG_DONTWAIT)
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))
        self._theirs.sendmsg([b"!"], [rights], seccomp.HANDING_OVER)

    def start(self) -> None:
        """Once the job has been started, since a process with threads must not fork."""
        self._thread.start()

    def stop(self) -> None:
        with self._ours, self._theirs:
            self._theirs.shutdown(socket.SHUT_RDWR)
            if self._thread.is_alive():
                self._thread.join()

    def _serve(self) -> None:
        (listener,) = socket.recv_fds(self._ours, 1, 1)[1]
        os.set_inheritable(listener, False)
        names = {number: name for name, number in syscalls.of_this_machine().numbers.items()}
        events = select.poll()
        events.register(listener, select.POLLIN)
        events.register(self._ours, 0)  # its hanging up is always told
        try:
            while events.poll() == [(listener, select.POLLIN)]:
                with contextlib.suppress(FileNotFoundError, InterruptedError):  # the caller has withdrawn
                    self._answer(listener, names)
        finally:
            os.close(listener)

    def _answer(self, listener: int, names: dict[int, str]) -> None:
        question = bytearray(_QUESTION.size)
        fcntl.ioctl(listener, _RECEIVE, question)
        identity, thread, _, number, _, _, *arguments = _QUESTION.unpack(question)
        try:
            verdict = self._judge(names[number], thread, arguments)
        except (OSError, ValueError, OverflowError, struct.error):
            verdict = errno.EPERM
        flags = _CARRY_ON if verdict is ALLOWED else 0
        fcntl.ioctl(listener, _SEND, _ANSWER.pack(identity, 0, -(verdict or 0), flags))

    def _judge(self, call: str, thread: int, arguments: list[int]) -> int | None:
        first, second = (ctypes.c_int(argument).value for argument in arguments[:2])
        if call == "connect":
            return self._judge_address(thread, arguments[1], arguments[2])
        if call == "sendto":
            return self._judge_address(thread, arguments[4], arguments[5])
        if call in ("sendmsg", "sendmmsg"):
            return self._judge_address(thread, *_MESSAGE.unpack(_read(thread, arguments[1], _MESSAGE.size)))
        if members.has_its_own_pids(thread) or (call == "prlimit64" and not arguments[2]):  # which only reads
            return ALLOWED
        if call == "kill" and first <= 0:
            return _signal_a_group(thread, first, second)
        if call == "pidfd_send_signal":
            found = re.search(r"Pid:\s*(-?\d+)", Path(f"/proc/{thread}/fdinfo/{first}").read_text())
            return _judge_process(int(found[1])) if found else errno.EPERM
        if call == "setpriority":
            return _judge_process(second or thread) if first == _OF_A_PROCESS else errno.EPERM
        return _judge_process(first)

    def _judge_address(self, thread: int, address: int, length: int) -> int | None:
        size = min(ctypes.c_uint(length).value, _LONGEST_ADDRESS)
        return self._addresses.judge(thread, _read(thread, address, size)) if address and size else ALLOWED


def _judge_process(pid: int) -> int | None:
    if members.includes(pid):
        return ALLOWED
    return errno.EPERM if os.path.exists(f"/proc/{pid}") else errno.ESRCH


def _signal_a_group(thread: int, target: int, signal: int) -> int | None:
    """As in `trap "kill 0" EXIT`. The job shares its group with whyoom, and perhaps with the script that ran that."""
    group = None if target == -1 else -target or os.getpgid(thread)
    receivers = members.in_group(group)
    own = [pid for pid in receivers if members.includes(pid)]
    if own == receivers:
        return ALLOWED
    for pid in own:
        is_spared = target == -1 and os.path.exists(f"/proc/{pid}/task/{thread}")
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, 0 if is_spared else signal)
    return DONE if own else errno.EPERM


def _read(thread: int, address: int, size: int) -> bytes:
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)
