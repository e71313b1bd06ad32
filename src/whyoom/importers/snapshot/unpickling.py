"""Loads a pickle that holds plain data, and no other.

Refusing globals keeps code from running, but a pickle can also crash or exhaust its reader: with a huge memo index or
length, or with nested tuples as a key. So the unpickler is given only opcodes that a pattern has accepted.
"""

import io
import pickle
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, BinaryIO, NoReturn

from whyoom.base.units import KIB, MIB, format_size
from whyoom.importers.stacks import Unreadable

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MOST_TEXT = 256 * KIB  # in one string; the longest names of C++ templates have a few thousand characters
RUN = 2048  # matches at a time, so that the pattern's own stack stays small
AHEAD = MIB  # more than a run or a string can take, so that neither meets the end of the buffer
# Up to a fifth of a snapshot's bytes each make an object or open a level. Far more is filler, made to swell.
MOST_DENSITY, DENSITY_WINDOW = 0.4, 2 * MIB
_MAKERS = b"]}()N\x88\x89\x94"

_TRUNCATED = "is a pickle that was cut short"
_GLOBAL = re.compile(rb"c([\w.]{1,80})\n([\w.]{1,80})\n")
_BEFORE_STACK_GLOBAL = re.compile(rb"\x8c.([\w.]{1,80})\x94\x8c.([\w.]{1,80})\x94\Z", re.DOTALL)
_OF_OTHER_DATA = b"\x85\x86\x87t\x8f\x91BC\x8e\x96\x8a\x8b"  # tuples, sets, bytes and long numbers


@cache
def _plain() -> re.Pattern[bytes]:
    """Whole opcodes with their arguments, as pickletools documents them. Runs of references only save time."""
    small = rb"(?:K.|M..|J....)"
    opcodes = [
        rb"j....(?:j....j....j....(?:j....j....j....j....|)|)",
        rb"h.(?:h.h.h.(?:h.h.h.h.|)|)",
        rb"\x94",
        *(first + b"(?:" + small + rb"\x86|)" for first in (b"K.", b"M..", b"J....")),  # or a pool's id, a pair
        rb"\x8a(?:" + b"|".join(rb"\x%02x.{%d}" % (size, size) for size in (6, 5, 7, 8, 0, 1, 2, 3, 4)) + b")",
        rb"[]}()aesuN\x88\x89]",
        rb"\x8c(?:" + b"|".join(rb"\x%02x.{%d}" % (size, size) for size in range(256)) + b")",
        rb"\x8a\x09.{8}\x00",
        rb"G.{8}",
        rb"q.",
        rb"r...\x00",  # the memo is an array as long as its highest index
        rb"\x80[\x02-\x05]",
    ]
    return re.compile(b"(?:%s){0,%d}" % (b"|".join(opcodes), RUN), re.DOTALL)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError


class _Reader(io.RawIOBase):
    def __init__(self, parts: Iterator[bytes]) -> None:
        self._parts, self._unread = parts, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        self._unread = self._unread or memoryview(next(self._parts, b""))
        size = min(len(view), len(self._unread))
        view[:size], self._unread = self._unread[:size], self._unread[size:]
        return size


def unpickle(head: bytes, rest: BinaryIO) -> object:
    try:
        return _Unpickler(io.BufferedReader(_Reader(_checked(head, rest)), 64 * KIB)).load()
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError, AttributeError, IndexError, OverflowError):
        raise Unreadable("is a damaged pickle") from None


def _checked(data: bytes, stream: BinaryIO) -> Iterator[bytes]:
    """Frames are left out: one that ends within an opcode would make the unpickler read other opcodes than these."""
    at, match, ended = 0, _plain().match, False
    parts: list[bytes] = []
    size = frame_end = 0
    while True:
        while not ended and len(data) - at < AHEAD:
            more = stream.read(4 * AHEAD)
            data, at, frame_end, ended = data[at:] + more, 0, frame_end - at, not more
        found = match(data, at)
        end, opcode = found.end() if found else at, data[at : at + 1]
        if opcode == pickle.STOP:
            yield b"".join(parts) + opcode
            return
        if opcode == pickle.FRAME:
            frame_end = at = at + 9
            continue
        if opcode == pickle.TUPLE2 and at - frame_end <= len(b"J...."):
            parts.append(pickle.POP)  # a frame began within a pool's id, which is not needed; its first half will do
            at += 1
            continue
        if opcode == pickle.BINUNICODE:
            end = at + 5 + int.from_bytes(data[at + 1 : at + 5], "little")
            if end - at > MOST_TEXT:
                raise Unreadable(f"is a pickle with a string of over {format_size(MOST_TEXT)}, which is the limit")
        if end == at:
            raise Unreadable(_refusal(data, at))
        parts.append(data[at:end])
        at, size = end, size + end - at
        if size >= DENSITY_WINDOW:
            yield _unless_filler(b"".join(parts))
            parts, size = [], 0


def _unless_filler(window: bytes) -> bytes:
    if len(window.translate(None, _MAKERS)) < len(window) * (1 - MOST_DENSITY):
        raise Unreadable("is a pickle, but its objects are too many or too deeply nested for a snapshot")
    return window


def _refusal(data: bytes, at: int) -> str:
    opcode, left = data[at : at + 1], len(data) - at
    if opcode in (pickle.GLOBAL, pickle.STACK_GLOBAL):
        named = _GLOBAL.match(data, at) or _BEFORE_STACK_GLOBAL.search(data, max(0, at - 200), at)
        name = f" ({named[1].decode()}.{named[2].decode()})" if named else ""
        return f"is a pickle of Python objects{name}, not a memory snapshot; nothing in it was run"
    if not opcode or (opcode in b"hjKMJGqr\x80\x8a" and left < 11) or opcode == pickle.SHORT_BINUNICODE:
        return _TRUNCATED
    if opcode in _OF_OTHER_DATA:
        return "is a pickle of other data, not a memory snapshot"
    return "is a damaged pickle, or one that would run code; nothing in it was run"
