"""Text as it was before people and programs dressed it in colours, quotes, prefixes and line breaks."""

import html
import quopri
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from whyoom.importers.text import prefixes, records
from whyoom.importers.text.excerpt import Passage

# The escape itself may have been spelled out, or lost, on the way.
_COLOUR = re.compile(
    r"(?:\x1b|\\u001b|\\x1b|\\033|#033|\^\[|ESC|[←␛\ufffd])\[[\d;?]{0,24}[A-Za-z]|\[\d{1,2}(?:;\d{1,3}){0,8}m(?![a-z]*\])"
    r"|\x1b\][^\a\x1b\n]{0,500}(?:\a|\x1b\\)|[\0\b\ufeff\u200b]"
)
_MARKUP = dict.fromkeys(map(ord, "`*\\│\ufffd"))


class Line(NamedTuple):
    number: int
    text: str
    rank: int | None
    time: str
    writer: str
    prefix: str


def dense(text: str) -> str:
    """Without spaces or case, a message reads the same wherever a terminal or a mailer broke it."""
    return "".join(text.split()).lower().translate(_MARKUP)


class Paste:
    def __init__(self, passages: list[Passage], numbered: bool = True) -> None:
        """Unless `numbered`, the lines are not the file's own."""
        self.numbered = numbered
        self.lines = _without_prefixes([line for first, text in passages for line in _lines(first, text)])
        pieces = [dense(line.text) for line in self.lines]
        self.dense = "".join(pieces)
        self._starts = [0, *accumulate(map(len, pieces))]

    def line_at(self, offset: int) -> Line:
        """`offset` is into `dense`."""
        return self.lines[bisect_right(self._starts, offset) - 1]

    def index_of(self, number: int) -> int:
        """Of the last line that is not after that number."""
        return bisect_right(self.lines, number, key=lambda line: line.number) - 1


def _lines(first: int, text: str) -> Iterator[tuple[int, str]]:
    if re.search(r"(?im)^content-transfer-encoding: *quoted-printable", text):
        text = quopri.decodestring(text.encode(errors="replace")).decode(errors="replace")
    if re.search("&(gt|lt|quot|nbsp|#39|#x27);", text):
        text = re.sub(r"&#?\w{2,6};", lambda entity: html.unescape(entity[0]), text)
    for number, whole in enumerate(text.replace("\xa0", " ").split("\n"), first):
        for part in _parts(whole):
            yield number, part


def _parts(line: str) -> list[str]:
    """A progress bar's returns part lines too."""
    return _COLOUR.sub("", records.unpacked(line.lstrip("\ufeff\0"))).splitlines()


def _without_prefixes(numbered: list[tuple[int, str]]) -> list[Line]:
    lines = []
    splits = prefixes.split_all([text for _, text in numbered])
    for (number, _), split in zip(numbered, splits, strict=True):
        for part in _parts(split.rest) if split.prefix else [split.rest]:  # a record may follow a prefix
            if text := part.strip().rstrip("│\ufffd "):
                lines.append(Line(number, text, split.rank, split.time, split.writer, split.prefix))
    return lines
