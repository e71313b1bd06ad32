"""Saves a patch for `git apply`. It is a copy of the user's source, and is kept as private as that is."""

import os
import stat
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple

from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import redact_code
from whyoom.experiments.fix.shell import command_line
from whyoom.experiments.fix.unified_diff import CONTEXT, diff

_HEADING = b"Made by whyoom fix.\n\n"  # git passes over it
_MOST_OPEN = 0o666


class SavedPatch(NamedTuple):
    file: Path
    content: bytes  # the diff alone
    apply_with: str


def save(changes: Mapping[Path, tuple[bytes, bytes]], folder: Path) -> SavedPatch:
    """`changes` has each file's old and new content. The lines around a change are left out if one holds a secret."""
    for context in range(CONTEXT, -1, -1):
        patch = diff(changes, Path.cwd(), context)
        text = patch.content.decode(errors="replace")
        if redact_code(text) == text:
            break
    file = _free_name(folder)
    try:
        file.unlink(missing_ok=True)
        with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _mode_for(changes)), "wb") as stream:
            stream.write(_HEADING + patch.content)
    except OSError as error:
        raise WhyoomError(f"cannot write {file}: {error.strerror}") from None
    apply = ["apply"] if context else ["apply", "--unidiff-zero"]
    if patch.folder:
        words = ["git", "-C", str(patch.folder), *apply, str(file.absolute())]
    else:
        words = ["git", *apply, str(file)]
    return SavedPatch(file, patch.content, command_line(words))


def _free_name(folder: Path) -> Path:
    """Only an earlier patch of whyoom's may be replaced."""
    for number in count(1):
        file = folder / ("fix.patch" if number == 1 else f"fix-{number}.patch")
        if not os.path.lexists(file) or _is_whyooms(file):
            break
    return file


def _is_whyooms(file: Path) -> bool:
    if file.is_symlink() or not file.is_file() or not os.access(file, os.R_OK):
        return False
    with file.open("rb") as stream:
        return stream.read(len(_HEADING)) == _HEADING


def _mode_for(sources: Mapping[Path, object]) -> int:
    mode = _MOST_OPEN
    for source in sources:
        mode &= stat.S_IMODE(source.stat().st_mode) if source.exists() else 0
    return mode | stat.S_IRUSR | stat.S_IWUSR
