"""What a process brings into a sandbox, and could use to reach past it: descriptors, and root's powers."""

import contextlib
import fcntl
import os
import stat

from whyoom.trial.sandbox import kernel

STDIN, STDOUT, STDERR = 0, 1, 2
_DROP_CAPABILITY = 24
_OVER_THE_MACHINE = {"NET_ADMIN": 12, "SYS_MODULE": 16, "SYS_RAWIO": 17, "SYS_BOOT": 22, "SYS_TIME": 25}


def seal_descriptors() -> None:
    """Call it from within the sandbox. Only stdout and stderr stay open for writing."""
    for number in map(int, os.listdir("/proc/self/fd")):
        try:
            if number in (STDOUT, STDERR) or not os.get_inheritable(number):
                continue
        except OSError:  # the listing's own
            continue
        status = os.fstat(number)
        writes = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        if writes and number != STDIN:
            _replace(number, os.open(os.devnull, os.O_RDWR))
        elif (stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)) and status.st_nlink:
            _replace(number, _opened_anew(number))


def _opened_anew(number: int) -> int:
    """Even one that only reads leads to the real file, when a job opens /dev/stdin or /dev/fd/3 to write."""
    try:
        anew = os.open(os.readlink(f"/proc/self/fd/{number}"), os.O_RDONLY)
    except OSError:
        return os.open(os.devnull, os.O_RDONLY)
    with contextlib.suppress(OSError):
        os.lseek(anew, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
    return anew


def _replace(number: int, other: int) -> None:
    os.dup2(other, number)
    os.close(other)


def give_up_the_machine() -> None:
    """A script that ends with `poweroff -f` must not. Other users than root have nothing to give up."""
    for capability in _OVER_THE_MACHINE.values():
        with contextlib.suppress(PermissionError):
            kernel.call("prctl", _DROP_CAPABILITY, capability, 0, 0, 0)
