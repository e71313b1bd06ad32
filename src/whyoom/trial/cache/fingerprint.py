"""A digest of all that decides a trial's memory, as far as that can be known without running it."""

import contextlib
import hashlib
import os
import re
import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from whyoom import __version__
from whyoom.base.units import MIB
from whyoom.trial.worker import Order

MOST_ENTRIES = 5000  # under each folder, the nearest first: beyond that it is data, and reading it would take seconds
MOST_IN_A_SUBFOLDER = 500  # likewise
MOST_READ = MIB  # a larger file is known by its size and time
_SOURCES = (".py", ".R", ".r", ".jl", ".sh", ".c", ".h", ".cc", ".cpp", ".cu")
_SETTINGS = (".yaml", ".yml", ".toml", ".json", ".ini", ".cfg", ".gin")
_NOT_THE_JOBS = re.compile(r"pyvenv\.cfg|conda-meta|unfinished-\w+|cell-1")  # an environment has these, or a sweep
_A_REPORT = b'{\n  "schema": 1,'
# These differ from one login or one queued job to the next, and a sweep must resume across both.
_PASSING = re.compile(
    r"_|SHLVL|(OLD)?PWD|COLUMNS|LINES|DISPLAY|WINDOW(ID)?|STY|HOSTNAME|XAUTHORITY|COLORTERM|GPG_TTY|LS_COLORS"
    r"|(SSH|TERM|TMUX|XDG_SESSION|DBUS|VSCODE|ITERM|KITTY|GNOME|SLURM|PBS|LSB)\w*"
)


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def fingerprint(order: Order, place: str | None) -> str:
    """`place` is the cluster, if there is one."""
    environment = {**os.environ, **order.environment}
    lasting = sorted(item for item in environment.items() if not _PASSING.fullmatch(item[0]))
    named = [*_named([*order.spec.command, *order.environment.values()])]
    imported = [Path(entry) for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry]
    folders = {order.folder, *imported, *(file.resolve().parent for file in named if file.name.endswith(_SOURCES))}
    sources = {file for folder in folders for file in _sources_under(folder)}
    states = [(file, state) for file in sorted({*named, *sources}) if (state := _state(file))]
    installed = _installed(order.spec.command[0], environment.get("PATH"))
    return digest(__version__, place, replace(order, guarded=False), lasting, states, installed)


def _named(words: Iterable[str]) -> Iterator[Path]:
    """As in `train.py`, `--config=big.yaml` and `sh -c "python train.py"`."""
    for word in words:
        parts = {word, word.partition("=")[2], *re.split(r"""[\s=,;'"@]+""", word)}
        yield from (Path(part).absolute() for part in parts if os.path.isfile(part))


def _sources_under(root: Path) -> Iterator[Path]:
    waiting, seen = deque([root]), 0
    while waiting and seen < MOST_ENTRIES:
        folder = waiting.popleft()
        with contextlib.suppress(OSError), os.scandir(folder) as listing:
            entries = list(islice(listing, None if folder == root else MOST_IN_A_SUBFOLDER + 1))
            is_crowded = len(entries) > MOST_IN_A_SUBFOLDER
            if folder != root and (is_crowded or any(_NOT_THE_JOBS.fullmatch(entry.name) for entry in entries)):
                continue
            entries = [entry for entry in entries if not entry.name.startswith((".", "__pycache__"))]
            files = [folder / entry.name for entry in entries if entry.name.endswith(_SOURCES + _SETTINGS)]
            waiting += sorted(folder / entry.name for entry in entries if entry.is_dir())
            seen += 1 + len(files)
            yield from sorted(files, key=lambda file: (not file.name.endswith(_SOURCES), file))[:MOST_ENTRIES]


def _state(file: Path) -> str | None:
    try:
        status = file.stat()
        if status.st_size > MOST_READ or not file.is_file():
            return f"{status.st_size} {status.st_mtime_ns}"
        content = file.read_bytes()
    except OSError:
        return None
    is_ours = content.startswith(_A_REPORT) and b'"outcome": {' in content
    return None if is_ours else hashlib.sha256(content).hexdigest()


def _installed(program: str, path: str | None) -> list[str | None]:
    """The program, and the versions of the packages in its Python environment."""
    found = shutil.which("python" if program.endswith(".py") else program, path=path)
    if found is None:
        return []
    packages = Path(found).absolute().parent.parent.glob("lib/python*/site-packages/*.dist-info")
    return [_state(Path(found)), *sorted(package.name for package in packages)]
