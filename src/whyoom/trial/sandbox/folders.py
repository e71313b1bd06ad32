"""Which folders get an overlay, and what must be hidden in those that cannot."""

import contextlib
import os
import stat
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from whyoom.observe.supervisor import procfs
from whyoom.trial.sandbox.base import ACCELERATORS, DEVICES, SHM

_SYSTEM = {Path("/", name) for name in ("boot", "dev", "etc", "proc", "snap", "sys", "usr")}
_WITH_SERVERS = {Path("/run"), Path("/var/lib"), Path("/tmp")}  # and so with their pipes
MOST_SIBLINGS = 64  # around a mount; of more, as in /home, only those on the way to the job's own folders


def holding_a_mount() -> set[Path]:
    """An overlay cannot cover these."""
    return {parent for mount in procfs.mounts() for parent in Path(mount.point).parents}


def to_cover(anchors: list[Path], privileged: bool) -> list[Path]:
    """The folders to cover, parents first."""
    holds_a_mount = holding_a_mount()
    on_the_way = {folder for anchor in anchors for folder in (anchor, *anchor.parents)}

    def around_mounts(folder: Path) -> Iterator[Path]:
        if folder not in holds_a_mount:
            yield folder
            return
        with contextlib.suppress(OSError):
            children = [Path(entry.path) for entry in os.scandir(folder) if entry.is_dir(follow_symlinks=False)]
            few = len(children) <= MOST_SIBLINGS or folder in _WITH_SERVERS
            few &= not _SYSTEM.intersection((folder, *folder.parents))
            for child in children:
                if (child in on_the_way and child != Path("/dev")) or (few and child not in _SYSTEM):
                    yield from around_mounts(child)

    roots = set(around_mounts(Path("/")))
    # In a user namespace, an overlay cannot make a writable copy of someone else's folder on the way down.
    for anchor in () if privileged else anchors:
        foreign = next((folder for folder in (anchor, *anchor.parents) if _is_foreign(folder)), None)
        if foreign and foreign not in holds_a_mount and not foreign.is_relative_to(SHM):
            roots.add(foreign)
    return sorted(roots)


def _is_foreign(folder: Path) -> bool:
    return os.path.isdir(folder) and (folder.stat().st_uid, folder.stat().st_gid) != (os.geteuid(), os.getegid())


def uncovered_pipes() -> Iterator[Path]:
    """A named pipe is the real one even in a read-only folder. Under an overlay it is not."""
    for folder in holding_a_mount():
        if not folder.is_relative_to("/proc") and not folder.is_relative_to("/sys"):
            yield from (path for path, mode in _special_files(folder) if stat.S_ISFIFO(mode))


def other_devices(has_real_gpus: bool) -> Iterator[Path]:
    """So is a disk or a serial port."""
    allowed = (*DEVICES, *ACCELERATORS) if has_real_gpus else DEVICES
    for path, _ in _special_files(Path("/dev")):
        if os.access(path, os.W_OK) and not any(fnmatch(path.name, pattern) for pattern in allowed):
            yield path


def _special_files(folder: Path) -> Iterator[tuple[Path, int]]:
    """Folders are passed over without a `stat`, which could wait for a mount's server."""
    with contextlib.suppress(OSError):
        for entry in os.scandir(folder):
            with contextlib.suppress(OSError):
                if not entry.is_dir(follow_symlinks=False) and not entry.is_symlink():
                    yield Path(entry.path), entry.stat().st_mode
