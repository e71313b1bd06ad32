"""What a trial's job read, and whether that is still as it was."""

import contextlib
import hashlib
import os
import stat
from collections import defaultdict
from pathlib import Path

from whyoom.base.units import KIB
from whyoom.libraries.paths import is_users

# The first small files are known by their content, so that a checkout which only touches them costs no trial.
MOST_HASHED, LARGEST_HASHED = 1000, 256 * KIB


def sources_of(paths: list[str]) -> list[str]:
    return list(dict.fromkeys(map(_source_of, paths)))


def _source_of(path: str) -> str:
    """Python opens only a module's bytecode, if that is up to date."""
    folder, is_cached, name = path.partition("/__pycache__/")
    return f"{folder}/{name.partition('.')[0]}.py" if is_cached else path


def digest_of(paths: list[str]) -> str:
    suffixes: dict[str, set[str]] = defaultdict(set)
    for file in map(Path, paths):
        suffixes[str(file.parent)].add(file.suffix)
    hashed = set([path for path in paths if is_users(path)][:MOST_HASHED])
    digest = hashlib.sha256()
    for path in paths:
        digest.update(ascii(_state(path, path in hashed, suffixes[str(Path(path))])).encode())
    return digest.hexdigest()


def changed_since(paths: list[str], time: float) -> bool:
    for path in paths:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode) and time < status.st_ctime:
                return True
    return False


def _state(path: str, may_hash: bool, suffixes: set[str]) -> object:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return _listing(path, suffixes)
        if not stat.S_ISREG(status.st_mode):
            return None
        if may_hash and status.st_size <= LARGEST_HASHED:
            return hashlib.sha256(Path(path).read_bytes()).digest()
        return status.st_size, status.st_mtime_ns
    except OSError:
        return None


def _listing(folder: str, suffixes: set[str]) -> list[str]:
    """Its folders, and the files of a kind that the job read there. A log or a report beside them is no input."""
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith((".", "__pycache__"))]
    return sorted(entry.name for entry in shown if entry.is_dir() or Path(entry.name).suffix in suffixes - {""})
