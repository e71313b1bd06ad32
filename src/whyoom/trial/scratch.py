"""A trial's scratch folders. Each is locked while its supervisor lives, so the next trial can clear what is left."""

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import tempfile
import zlib
from pathlib import Path

from whyoom.base.errors import WhyoomError
from whyoom.observe.supervisor import procfs, shared
from whyoom.observe.supervisor.folder import has_room

VARIABLE = "WHYOOM_TRIAL"  # in each of a trial's processes, it names that trial's scratch folder
OTHER_PLACES = ("/tmp", "/var/tmp", shared.SHM)


class Scratch:
    def __init__(self) -> None:
        self._locks: dict[Path, int] = {}
        for parent in {tempfile.gettempdir(), *OTHER_PLACES}:
            for folder in Path(parent).glob(f"{_prefix()}*"):
                with contextlib.suppress(OSError):
                    _clear_if_abandoned(folder)

    def new_folder(self, parent: str | None = None) -> Path:
        """It gets its name only when it is locked, or another trial might clear it."""
        draft = Path(tempfile.mkdtemp(prefix="whyoom-", dir=parent)).resolve()
        folder = draft.with_name(draft.name.replace("whyoom-", _prefix(), 1))
        self._locks[folder] = os.open(draft, os.O_RDONLY)
        with contextlib.suppress(OSError):  # where there are no locks, no one can take this one either
            fcntl.flock(self._locks[folder], fcntl.LOCK_EX)
        return draft.rename(folder)

    def close(self) -> None:
        while self._locks:
            folder, lock = self._locks.popitem()
            _remove(folder)
            os.close(lock)


def check_room(folder: Path) -> None:
    if not has_room(folder):
        raise WhyoomError(f"the trial filled the disk of {folder.parent}; set TMPDIR to a folder with more room")


def _prefix() -> str:
    """A lock may not be seen from another machine that shares the folder."""
    return f"whyoom-trial-{zlib.crc32(os.fsencode(socket.gethostname())):08x}-"


def _clear_if_abandoned(folder: Path) -> None:
    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(lock).st_uid == os.geteuid():
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _end_processes_of(folder.resolve())
            _remove(folder)
    finally:
        os.close(lock)


def _end_processes_of(folder: Path) -> None:
    mark = os.fsencode(f"{VARIABLE}={folder}")
    for pid in filter(str.isdigit, os.listdir("/proc")):
        if mark in (procfs.read(f"/proc/{pid}/environ") or b"").split(b"\0"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)


def _remove(folder: Path) -> None:
    # An overlay's own folders have no permissions, and the job may have left others like them.
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
