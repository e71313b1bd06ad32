"""The filter on a trial's system calls. What could reach a process or a server waits for the gatekeeper."""

import ctypes
import errno
import socket
import struct

from whyoom.trial.sandbox import kernel, syscalls

# Flags that no program sends with. They let the filter's own descriptor out, before anyone could answer for that.
HANDING_OVER = socket.MSG_DONTROUTE | socket.MSG_EOR | socket.MSG_NOSIGNAL

_SET_FILTER, _WITH_A_LISTENER, _UNINTERRUPTED = 1, 1 << 3, 1 << 5
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _ASK, _ANSWER = 0x7FFF0000, 0x7FC00000, 0x00050000

# The gatekeeper is asked about each of these, unless the argument at that position has that value.
_ASKED: dict[str, tuple[int, int] | None] = {
    "kill": (1, 0),  # signal 0 only asks whether a process is there
    "rt_sigqueueinfo": (1, 0),
    "pidfd_send_signal": (1, 0),
    "setpriority": None,
    "sched_setaffinity": (0, 0),  # process 0 is the caller
    "prlimit64": (0, 0),
    "connect": None,
    "sendto": (5, 0),  # no address
    "sendmsg": (2, HANDING_OVER),
    "sendmmsg": None,
}
_REFUSED = {"swapon": errno.EPERM, "swapoff": errno.EPERM, "sethostname": errno.EPERM}
_REFUSED["io_uring_setup"] = errno.ENOSYS  # what goes through a ring passes no filter
_WATCHED_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
_PRIVATE_KEY = 0  # of a System V object that is new, and that no other process can look up


def install(
    deny_metadata: bool = False,
    deny_truncate: bool = False,
    deny_other_networks: bool = False,
    deny_named_ipc: bool = False,
) -> int:
    """Returns the descriptor on which the gatekeeper listens. The options close what Landlock leaves open."""
    calls = syscalls.of_this_machine()
    answers = {calls.numbers[name]: error for name, error in _REFUSED.items()}
    if deny_metadata:  # a filter cannot see which file is meant, so the change succeeds and does nothing
        answers |= dict.fromkeys(calls.metadata, 0)
    if deny_truncate:
        answers[calls.numbers["truncate"]] = errno.EACCES
    program = [_step(_LOAD, _ARCHITECTURE), _step(_IF_EQUAL, calls.architecture, 1, 0)]
    program += [_step(_RETURN, _ANSWER | errno.ENOSYS), _step(_LOAD, _NUMBER)]
    for number, answer in answers.items():
        program += _rule(number, _ANSWER | answer)
    for name, exception in _ASKED.items():
        position, *harmless = exception or (0,)
        program += _rule(calls.numbers[name], _ASK, position, *harmless)
    if deny_other_networks:
        program += _rule(calls.numbers["socket"], _ANSWER | errno.ENETUNREACH, 0, *_WATCHED_FAMILIES)
    if deny_named_ipc:
        for name in ("msgget", "semget", "shmget"):
            program += _rule(calls.numbers[name], _ANSWER | errno.EACCES, 0, _PRIVATE_KEY)
        for name in ("mq_open", "mq_unlink"):
            program += _rule(calls.numbers[name], _ANSWER | errno.EACCES)
    program.append(_step(_RETURN, _ALLOW))
    return _load(program, calls.numbers["seccomp"])


def _rule(number: int, verdict: int, position: int = 0, *harmless: int) -> list[bytes]:
    """That call gets the verdict, unless its argument at `position` is one of the `harmless` values."""
    steps = [_step(_LOAD, _ARGUMENTS + 8 * position)] if harmless else []
    for value in harmless:
        steps += [_step(_IF_EQUAL, value, 0, 1), _step(_RETURN, _ALLOW)]
    steps.append(_step(_RETURN, verdict))
    return [_step(_IF_EQUAL, number, 0, len(steps)), *steps]


def _step(operation: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, value)


def _load(program: list[bytes], seccomp: int) -> int:
    code = ctypes.create_string_buffer(b"".join(program))
    description = struct.pack("HP", len(program), ctypes.addressof(code))
    try:
        return kernel.call("syscall", seccomp, _SET_FILTER, _WITH_A_LISTENER | _UNINTERRUPTED, description)
    except OSError as error:
        if error.errno == errno.EBUSY:
            raise OSError(0, "another program already answers for its system calls") from None
    return kernel.call("syscall", seccomp, _SET_FILTER, _WITH_A_LISTENER, description)  # before Linux 5.19
