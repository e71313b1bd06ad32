"""A patch of `fix`, as changes of a plan."""

import difflib
import os
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import Path

from whyoom.record.edits import place_of
from whyoom.record.plan import Edit


def edits_between(file: Path, original: bytes, patched: bytes) -> Iterator[Edit]:
    old, new = decode_source(original).split("\n"), decode_source(patched).split("\n")
    name = os.path.relpath(file) if file.is_relative_to(Path.cwd().resolve()) else str(file)
    for kind, begin, end, new_begin, new_end in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "equal":
            continue
        # An insertion needs a line to hold on to, and new lines that the file has elsewhere would pass for the edit.
        while begin and new_begin and (begin == end or place_of(new[new_begin:new_end], begin + 1, old) is not None):
            begin, new_begin = begin - 1, new_begin - 1
        if begin == end:
            end, new_end = end + 1, new_end + 1
        yield Edit(name, begin + 1, tuple(old[begin:end]), tuple(new[new_begin:new_end]))


def overlap(one: Edit, other: Edit) -> bool:
    return one.file == other.file and one.line < other.line + len(other.old) and other.line < one.line + len(one.old)
