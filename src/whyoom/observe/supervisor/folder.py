"""The recording's folder: making it, and keeping it within its size."""

import contextlib
import os
import re
import socket
import tempfile
import time
from collections import defaultdict
from collections.abc import Container, Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple

from whyoom.base.errors import WhyoomError
from whyoom.base.units import MIB
from whyoom.observe.supervisor import task
from whyoom.record.reader import JOURNAL_FILE

DEFAULT = Path(".whyoom")
MOST_BYTES, MOST_FILES = 64 * MIB, 2000


class Folders(NamedTuple):
    recording: Path  # as the user would name it
    run: Path  # this run's own, in there


def working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise WhyoomError("the working folder no longer exists; change to one that does") from None


def has_room(path: Path) -> bool:
    """A file system that keeps no count, as some on a network do, has room."""
    space = os.statvfs(path)
    return not space.f_blocks or (space.f_bfree if os.geteuid() == 0 else space.f_bavail) > 0


def create(out: Path | None, command: list[str]) -> Folders:
    """An earlier run in the recording is left as it is.

    Nobody chose the default, so a working folder that is read-only or full must not keep the job from starting.
    """
    working_folder()
    try:
        return _with_run(out or _new_default(DEFAULT, command))
    except OSError as error:
        if out is None:
            with contextlib.suppress(OSError):
                return _with_run(_new_default(Path(tempfile.mkdtemp(prefix="whyoom-")), command))
        reason = "it is a file" if isinstance(error, FileExistsError) else (error.strerror or "").lower()
        raise WhyoomError(f"cannot record into {out or DEFAULT}: {reason}; name another folder with --out") from None


def _with_run(recording: Path) -> Folders:
    name = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{socket.gethostname()}-{os.getpid()}"
    name += f"-{own.number}" if (own := task.find()) else ""  # in containers, tasks may share the other three
    (recording / name).mkdir(parents=True)
    return Folders(recording, (recording / name).absolute())


def _new_default(parent: Path, command: list[str]) -> Path:
    parent.mkdir(exist_ok=True)
    with tempfile.TemporaryFile(dir=parent, buffering=0) as trial:
        trial.write(b"Is there room?")
    if not (parent / ".gitignore").exists():
        (parent / ".gitignore").write_text("*\n")
    script = next(
        (part for part in command if part.endswith((".py", ".jl", ".R", ".sh")) and os.path.isfile(part)), command[0]
    )
    stem = _plain(Path(script).stem)
    if (own := task.find()) and own.job:  # all tasks of a job share one folder, without a word between them
        return parent / f"{stem}-{_plain(own.job)}"
    for attempt in count(1):
        name = f"{stem}-{time.strftime('%m%d-%H%M')}"
        recording = parent / (name if attempt == 1 else f"{name}-{attempt}")
        with contextlib.suppress(FileExistsError):
            recording.mkdir()
            break
    return recording


def _plain(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:40]


def prune(run: Path, alive: Container[int], largest_shares: Mapping[int, int]) -> bool:
    """Each process's files are bounded, but a job may start any number of processes.

    Drops those of ended processes, the smallest first, and returns whether it had to.
    """
    files: dict[int, list[tuple[str, int]]] = defaultdict(list)
    with contextlib.suppress(OSError):
        for entry in os.scandir(run):
            name = JOURNAL_FILE.fullmatch(entry.name)
            if name and name["writer"] != "supervisor":
                files[int(name["pid"])].append((entry.path, entry.stat().st_size))
    size, number = sum(size for each in files.values() for _, size in each), sum(map(len, files.values()))
    ended = sorted((pid for pid in files if pid not in alive), key=lambda pid: largest_shares.get(pid, 0))
    pruned = False
    for pid in ended[:-1]:
        if size <= MOST_BYTES and number <= MOST_FILES:
            break
        for path, file_size in files[pid]:
            with contextlib.suppress(OSError):
                os.unlink(path)
            size, number, pruned = size - file_size, number - 1, True
    return pruned
