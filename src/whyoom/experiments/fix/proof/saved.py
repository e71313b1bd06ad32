"""The results in the files that a trial wrote."""

import csv
import hashlib
import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray

from whyoom.base.redaction import printable
from whyoom.base.units import MIB
from whyoom.experiments.fix.proof import checkpoints, printed
from whyoom.experiments.fix.proof.results import Content, Origin, Results, Series

# Of one trial's files, in all. The rest must be equal bit for bit.
MOST_VALUES, MOST_TEXT = 32 * MIB, 4 * MIB

# A job may copy its source, which a patch changes. TensorBoard's events are full of times.
_NOT_A_RESULT = re.compile(r"\.pyc?$|(?:^|/)(?:__pycache__|\.whyoom)/|\.tfevents\.")
# Outside the working folder: caches, and files with temporary names.
_OF_A_LIBRARY = re.compile(r"(?:^|/)(?:\.[^/.]|tmp\w{8}|pymp-|torchinductor_|torchelastic_|torch_\d)")
_IDENTIFIER = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4,})*")
_DIGITS = re.compile(r"\d+")
_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def read(written: Mapping[Path, Path], here: Path, into: Results) -> None:
    """`written` has the job's name for each file, and where it really is."""
    reader = _Reader(into)
    for name, file in _named(written, here):
        reader.read(file, Series(Origin.FILE, file=name))


def _named(written: Mapping[Path, Path], here: Path) -> Iterator[tuple[str, Path]]:
    """Two runs' names for a file may differ in a date or an identifier. So it is known by the rest, and its turn."""
    found = []
    for path, file in written.items():
        relative = os.path.relpath(path, here)
        is_inside = path.is_relative_to(here)
        is_a_librarys = not is_inside and (_OF_A_LIBRARY.search(relative) or path.is_relative_to("/dev/shm"))
        has_content = file.stat().st_size > 0 and os.access(file, os.R_OK)
        if has_content and not is_a_librarys and not _NOT_A_RESULT.search(relative):
            name = _IDENTIFIER.sub("#", relative if is_inside else str(path))
            numbers = [int(digits) for digits in _DIGITS.findall(name)]
            found.append((printable(_DIGITS.sub("#", name)), numbers, file.stat().st_mtime_ns, file))
    turns = Counter[str]()
    for pattern, _, _, file in sorted(found):
        turns[pattern] += 1
        yield pattern if turns[pattern] == 1 else f"{pattern} ({turns[pattern]})", file


class _Reader:
    def __init__(self, into: Results) -> None:
        self._into = into
        self._values_left, self._text_left = MOST_VALUES, MOST_TEXT

    def read(self, file: Path, source: Series) -> None:
        try:
            self._read_by_kind(file, source)
        except Exception:  # a job may write anything, and each library has its own errors for what it cannot read
            self._read_bytes(file, source)

    def _read_by_kind(self, file: Path, source: Series) -> None:
        if file.suffix == ".npy":
            self._add_array(numpy.load(file, mmap_mode="r"), source, "")
        elif zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                self._read_archive(archive, source)
        elif file.stat().st_size <= self._text_left and b"\0" not in (content := file.read_bytes()):
            text = content.decode()
            self._text_left -= len(content)
            if file.suffix in _DELIMITERS:
                text = _with_headings(text, _DELIMITERS[file.suffix])
            printed.read(text, source, self._into)
        else:
            self._read_bytes(file, source)

    def _read_archive(self, archive: zipfile.ZipFile, source: Series) -> None:
        if checkpoints.is_one(archive):
            for label, value in checkpoints.entries(archive):
                if isinstance(value, numpy.ndarray):
                    self._add_array(value, source, label)
                else:
                    printed.read(f"{label} {value}", source, self._into)
            return
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as stream:
                    self._add_array(numpy.load(stream), source, member.filename.removesuffix(".npy"))
            else:
                self._add(Content(b"%d %d" % (member.CRC, member.file_size)), source, member.filename)

    def _read_bytes(self, file: Path, source: Series) -> None:
        digest = hashlib.sha256()
        with file.open("rb") as stream:
            while block := stream.read(MIB):
                digest.update(block)
        self._add(Content(digest.digest()), source, "")

    def _add_array(self, array: NDArray[Any], source: Series, label: str) -> None:
        digest = hashlib.sha256(f"{array.dtype} {array.shape}".encode())
        digest.update(array.ravel().view(numpy.uint8).data)
        values = None
        if array.dtype.kind in "fc" and array.nbytes <= self._values_left:
            self._values_left -= array.nbytes
            values = numpy.array(array)
        self._add(Content(digest.digest(), values), source, label)

    def _add(self, content: Content, source: Series, label: str) -> None:
        self._into.contents[source._replace(label=label, position=1)] = content


def _with_headings(text: str, delimiter: str) -> str:
    """Each cell on a line of its own, after its column's heading, so that a column of times is known for one."""
    headings, *rows = csv.reader(text.splitlines(), delimiter=delimiter)
    lines = [" ".join(headings)]
    for row in rows:
        for heading, cell in zip(headings, row, strict=True):
            lines.append(f"{heading} {cell}")
    return "\n".join(lines)
