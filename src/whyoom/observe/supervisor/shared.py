"""Shared memory that the job keeps, mapped or not.

A batch in a DataLoader's queue is a deleted file in /dev/shm that a worker holds open and that no
process maps. It is in nobody's resident set, yet the kernel charges it to the job.
"""

import contextlib
import os
import re
from collections.abc import Iterable

SHM = "/dev/shm"
_PID_IN_NAME = re.compile(r"torch_(\d+)_")


def capacity() -> int | None:
    with contextlib.suppress(OSError):
        space = os.statvfs(SHM)
        return space.f_blocks * space.f_frsize or None
    return None


def used() -> int:
    """By anyone. It is cheap, and tells when the job's own files are worth counting again."""
    with contextlib.suppress(OSError):
        space = os.statvfs(SHM)
        return (space.f_blocks - space.f_bfree) * space.f_frsize
    return 0


class SharedFiles:
    def __init__(self) -> None:
        self.sizes: dict[tuple[int, int], int] = {}  # by device and inode
        self.in_shm = 0
        self._pids: set[int] = set()
        self._earlier = set(_names())
        self._named: set[str] = set()

    def count(self, pids: Iterable[int]) -> None:
        """Files that the job has open, and named files that it has made and left there."""
        paths: dict[str, bool] = {}
        for pid in pids:
            self._pids.add(pid)
            with contextlib.suppress(OSError):
                for descriptor in os.scandir(f"/proc/{pid}/fd"):
                    with contextlib.suppress(OSError):
                        target = os.readlink(descriptor.path)
                        if target.startswith((SHM + "/", "/memfd:")):
                            paths[descriptor.path] = target.startswith(SHM)
                            self._named.add(target[len(SHM) + 1 :])
        fresh = set(_names()) - self._earlier
        self._named &= fresh
        for name in fresh:
            maker = _PID_IN_NAME.match(name)
            if name in self._named or (maker and int(maker[1]) in self._pids):
                paths[f"{SHM}/{name}"] = True
        self.sizes, self.in_shm = {}, 0
        for path, in_shm in paths.items():
            with contextlib.suppress(OSError):
                file = os.stat(path)
                if (file.st_dev, file.st_ino) not in self.sizes:
                    self.sizes[file.st_dev, file.st_ino] = file.st_blocks * 512
                    self.in_shm += file.st_blocks * 512 * in_shm


def _names() -> list[str]:
    with contextlib.suppress(OSError):
        return os.listdir(SHM)
    return []
