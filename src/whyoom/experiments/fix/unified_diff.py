"""A diff that `git apply` takes, byte for byte: whatever the files' encoding, line ends and names."""

import difflib
import os
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

CONTEXT = 3  # lines around a change, as is usual


class Diff(NamedTuple):
    content: bytes
    folder: Path | None  # where to apply it, if the working folder will not do


def diff(changes: Mapping[Path, tuple[bytes, bytes]], here: Path, context: int = CONTEXT) -> Diff:
    """In a repository git reads paths from its root, and silently passes over those outside the working folder."""
    common = Path(os.path.commonpath([file.parent for file in changes]))
    repository = next((folder for folder in (common, *common.parents) if os.path.exists(folder / ".git")), None)
    root = repository or (here if common.is_relative_to(here) else common)
    lines: list[bytes] = []
    for file, (old, new) in sorted(changes.items()):
        lines += _of_file(file.relative_to(root), old, new, context)
    return Diff(b"".join(lines), None if common.is_relative_to(here) and here.is_relative_to(root) else root)


def _of_file(path: Path, old: bytes, new: bytes, context: int) -> Iterator[bytes]:
    first, second = (_quoted(side + os.fsencode(path)) for side in (b"a/", b"b/"))
    yield b"diff --git %s %s\n" % (first, second)
    end = b"\t" if b" " in first else b""
    before, after = (BytesIO(text).readlines() for text in (old, new))  # for git, only a line feed ends a line
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, first + end, second + end, n=context):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _quoted(name: bytes) -> bytes:
    escaped = b"".join(b"%c" % byte if 32 <= byte < 127 and byte not in b'"\\' else b"\\%03o" % byte for byte in name)
    return name if escaped == name else b'"%s"' % escaped
