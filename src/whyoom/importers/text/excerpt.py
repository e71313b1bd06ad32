"""Keeps the parts of a long log that matter, in one pass and in bounded memory."""

import codecs
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice
from typing import BinaryIO

from whyoom.base.units import KIB, MIB

BLOCK = 16 * KIB
WHOLE = MIB // BLOCK  # blocks; a text up to this long is kept as it is
ENDS = 8  # blocks at the start, and at the end, that are always kept
AROUND = 1  # block on either side of a cue, for the traceback before it and the figures after
BURST = 8  # blocks without a cue, after which its next appearance is another event
MOST_KEPT = 256
OVERLAP = 80  # bytes; more than any cue has

Passage = tuple[int, str]  # with the number of its first line


def excerpt(stream: BinaryIO, encoding: str, cues: Sequence[str]) -> list[Passage]:
    """Of each cue it keeps the first appearance, the last, and the one that began the last burst."""
    blocks = _blocks(stream, encoding)
    start = list(islice(blocks, WHOLE + 1))
    if len(start) <= WHOLE:
        return [(1, b"".join(start).decode(errors="replace"))]

    from ahocorasick_rs import BytesAhoCorasick, Implementation  # a paste does not wait for it

    find = BytesAhoCorasick([cue.encode() for cue in cues], implementation=Implementation.DFA).find_matches_as_indexes
    kept: dict[int, tuple[int, bytes]] = {}
    seen: dict[int, tuple[int, int, int]] = {}  # by cue: those three blocks
    line, tail = 1, b""
    for index, block in enumerate(chain(start, blocks)):
        kept[index] = line, block
        for cue in {match[0] for match in find((tail + block).lower(), True)}:
            first, burst, last = seen.get(cue, (index, index, index))
            seen[cue] = first, index if index - last > BURST else burst, index
        line, tail = line + block.count(b"\n"), block[-OVERLAP:]
        if len(kept) > 2 * MOST_KEPT:
            kept = _pruned(kept, seen, index)
    runs = groupby(enumerate(_pruned(kept, seen, index).items()), key=lambda each: each[1][0] - each[0])
    passages = [[numbered for _, (_, numbered) in run] for _, run in runs]
    return [(each[0][0], b"".join(block for _, block in each).decode(errors="replace")) for each in passages]


def _pruned(
    kept: dict[int, tuple[int, bytes]], seen: dict[int, tuple[int, int, int]], latest: int
) -> dict[int, tuple[int, bytes]]:
    wanted = {index + offset for found in seen.values() for index in found for offset in range(-AROUND, AROUND + 1)}
    wanted.update(range(latest - ENDS, latest + 1))
    wanted = {*range(ENDS), *sorted(wanted)[ENDS - MOST_KEPT :]}
    return {index: block for index, block in kept.items() if index in wanted}


def _blocks(stream: BinaryIO, encoding: str) -> Iterator[bytes]:
    """As UTF-8. The messages are in ASCII, so those of a code page read as they are."""
    blocks: Iterator[bytes] = iter(lambda: stream.read(BLOCK), b"")
    if encoding != "utf-8":
        blocks = (text.encode(errors="replace") for text in codecs.iterdecode(blocks, encoding, "replace"))
    return (block.replace(b"\0", b"") for block in blocks)  # PowerShell's >> adds UTF-16 to a file of any encoding
