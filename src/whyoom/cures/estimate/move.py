"""A move: one lever on one target, with what it would do to the job's memory and time."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from operator import add
from typing import NamedTuple

from whyoom.cures.estimate.stretch import Block, Stretch
from whyoom.record.plan import Change, Results


class Span(NamedTuple):
    """So many more bytes are alive over those moments; if negative, fewer."""

    begin: int
    end: int
    size: int


@dataclass(frozen=True, eq=False)
class Move:
    change: Change
    results: Results
    spans: list[Span]
    seconds: float
    covers: int  # bits; no two moves of a plan share one
    depths: range = range(1 << 30)  # as a module's
    host_bytes: int = 0


def life_of(block: Block, stretch: Stretch, size: int) -> Span:
    return Span(max(block.born, stretch.start), block.died, size)


def merged(spans: Iterable[Span]) -> list[Span]:
    sizes: Counter[tuple[int, int]] = Counter()
    for begin, end, size in spans:
        sizes[begin, end] += size
    return [Span(*moments, size) for moments, size in sizes.items()]


def applied(live: list[int], spans: Iterable[Span]) -> list[int]:
    steps = [0] * (len(live) + 1)
    for begin, end, size in spans:
        if begin < end and begin < len(live):
            steps[begin] += size
            steps[min(end, len(live))] -= size
    return list(map(add, live, accumulate(steps)))


def pinned(size: int) -> int:
    """PyTorch rounds page-locked memory up to a power of two."""
    return 1 << (size - 1).bit_length()
