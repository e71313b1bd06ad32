"""A copy of the working folder, in which a job can do as it likes. What is too large to copy is linked."""

import contextlib
import os
import shutil
import stat
from collections import deque
from itertools import islice
from pathlib import Path

from whyoom.base.units import GIB

MOST_BYTES, MOST_ENTRIES, MOST_IN_ONE_FOLDER = 2 * GIB, 20_000, 2_000
_ONLY_READ = {".git", ".whyoom", "node_modules", "site-packages"}


def inside(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


def mirror(folder: Path, root: Path) -> None:
    """The copy lies at the same path under `root`, amid links to its surroundings, so that `../data` is found."""
    inside(root, folder).mkdir(parents=True, exist_ok=True)
    for parent in folder.parents:
        for entry in _entries(parent, MOST_IN_ONE_FOLDER):
            with contextlib.suppress(FileExistsError):
                inside(root, Path(entry.path)).symlink_to(entry.path)
    files = _mirror_folders(folder, root)
    room = min(MOST_BYTES, shutil.disk_usage(root).free // 4)
    for size, file in sorted(files):
        room -= size
        if room < 0 or not _copied(file, inside(root, file)):
            inside(root, file).symlink_to(file)


def _mirror_folders(folder: Path, root: Path) -> list[tuple[int, Path]]:
    """Makes the folders and the links, the shallowest first, and returns the files with their sizes."""
    files: list[tuple[int, Path]] = []
    queue, room = deque([folder]), MOST_ENTRIES
    while queue:
        current = queue.popleft()
        entries = _entries(current, None if current == folder else min(room, MOST_IN_ONE_FOLDER) + 1)
        if current != folder and (len(entries) > min(room, MOST_IN_ONE_FOLDER) or _is_only_read(current, root)):
            inside(root, current).symlink_to(current)
            continue
        room = max(0, room - len(entries))
        inside(root, current).mkdir(exist_ok=True)
        for entry in entries:
            path = Path(entry.path)
            if entry.is_dir(follow_symlinks=False):
                queue.append(path)
            elif entry.is_file(follow_symlinks=False):
                files.append((entry.stat().st_size, path))
            elif stat.S_ISFIFO(entry.stat(follow_symlinks=False).st_mode):
                os.mkfifo(inside(root, path))  # reading the real one would take what is meant for another
            else:
                target = Path(os.path.realpath(path))
                within = entry.is_symlink() and target.is_relative_to(folder)
                inside(root, path).symlink_to(inside(root, target) if within else target)
    return files


def _is_only_read(folder: Path, root: Path) -> bool:
    is_environment = any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))
    return folder.name in _ONLY_READ or is_environment or folder == root.parent


def _entries(folder: Path, most: int | None) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(islice(entries, most))
    except OSError:
        return []


def _copied(file: Path, copy: Path) -> bool:
    try:
        shutil.copy2(file, copy)
    except OSError:
        copy.unlink(missing_ok=True)
        return False
    return True
