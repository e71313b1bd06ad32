"""What Python changes in a process as it starts, and the job must find as it was."""

import contextlib
import functools
import os
import re
import signal
from pathlib import Path

_LOCALE = b"LC_CTYPE"
_IGNORED_BY_PYTHON = ("SIGPIPE", "SIGXFSZ")
# What these ignore of those two, their children ignore too. Others, such as Python, set them back for a child.
_PASS_ON_WHAT_THEY_IGNORE = {"sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "systemd"}


def restore_locale() -> None:
    """In the C locale, Python puts a UTF-8 one into its own environment."""
    with contextlib.suppress(OSError):
        first = dict(entry.partition(b"=")[::2] for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
        if _LOCALE in first:
            os.environb[_LOCALE] = first[_LOCALE]
        else:
            os.environb.pop(_LOCALE, None)


@functools.cache
def ignored_signals() -> frozenset[int]:
    """Those that whyoom was started to ignore, and does not pass on so by itself. Ask before setting any."""
    ignored = {signal.SIGCHLD} if signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN else set()
    # Python ignores two before any of our code runs, and keeps no note of how they were. Only the parent can tell.
    with contextlib.suppress(OSError):
        parent = Path(f"/proc/{os.getppid()}")
        mask = re.search(rb"SigIgn:\s*(\w+)", (parent / "status").read_bytes())
        if mask and _program_of(parent) in _PASS_ON_WHAT_THEY_IGNORE:
            numbers = (signal.Signals[name] for name in _IGNORED_BY_PYTHON)
            ignored |= {number for number in numbers if int(mask[1], 16) >> number - 1 & 1}
    return frozenset(ignored)


def _program_of(process: Path) -> str:
    try:
        return (process / "exe").readlink().name
    except OSError:  # another user's
        return os.fsdecode((process / "comm").read_bytes()).strip()
