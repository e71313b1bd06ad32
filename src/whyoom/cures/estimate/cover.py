"""Chooses the moves that bring every moment under a ceiling, at a low price.

That is a covering problem. It is solved greedily for a sample of the moments, and each moment that is then still too
high joins the sample.
"""

import heapq
import math
from bisect import bisect_left
from collections.abc import Callable
from operator import add, sub

from whyoom.cures.estimate.move import Move, Span, applied

SAMPLES, MOST_ROUNDS = 96, 8
AS_GOOD = 1.03  # among moves that are this alike, the earliest is taken, so that a plan names a run of blocks
CHEAPER = 0.9  # likewise, a swap must gain this clearly


def cover(
    live: list[int], moves: list[Move], ceiling: int, host: int, price: Callable[[Move], float]
) -> list[Move] | None:
    """None if no choice was found that is enough, and for which the host has room."""
    moments: set[int] = set()
    chosen: list[Move] | None = []
    for _ in range(MOST_ROUNDS):
        if chosen is None:
            return None
        too_high = _highest(applied(live, (span for move in chosen for span in move.spans)), ceiling)
        if not too_high:
            return chosen
        moments.update(too_high)
        chosen = _Greedy(sorted(moments), live, moves, ceiling, host, price).solve()
    return None


def _highest(live: list[int], ceiling: int) -> list[int]:
    over = [moment for moment, size in enumerate(live) if size > ceiling]
    width = len(over) // SAMPLES + 1
    return [max(over[start : start + width], key=live.__getitem__) for start in range(0, len(over), width)]


class _Greedy:
    def __init__(
        self,
        moments: list[int],
        live: list[int],
        moves: list[Move],
        ceiling: int,
        host: int,
        price: Callable[[Move], float],
    ) -> None:
        effects = {move: _at(moments, move.spans) for move in moves if move.host_bytes <= host}
        self._effects = {move: effect for move, effect in effects.items() if min(effect) < 0}
        self._prices = {move: price(move) for move in self._effects}
        self._excess = [live[moment] - ceiling for moment in moments]
        self._host, self._covered = host, 0
        self._chosen: list[Move] = []

    def solve(self) -> list[Move] | None:
        while max(self._excess) > 0:
            if not self._take_the_best():
                return None
        by_price = sorted(self._chosen, key=lambda move: _rank(self._prices[move]))
        for move in reversed(by_price):
            self._drop(move)
            if max(self._excess) > 0:
                self._take(self._cheapest_in_place_of(move))
        return self._chosen

    def _take_the_best(self) -> bool:
        """A move is seldom worth more after another, so its worth is renewed only when it comes to the top."""
        queue = [(-self._worth(move), number, move) for number, move in enumerate(self._effects)]
        heapq.heapify(queue)
        has_taken = False
        while queue and max(self._excess) > 0:
            _, number, move = heapq.heappop(queue)
            entry = -self._worth(move), number, move
            if entry[0] == math.inf:
                continue
            if queue and entry[:2] > queue[0][:2]:
                heapq.heappush(queue, entry)
                continue
            for rival in self._rivals(move):
                self._drop(rival)
            self._take(move)
            has_taken = True
        return has_taken

    def _worth(self, move: Move) -> float:
        """What it takes off the excess for its price, in place of any moves that it rules out."""
        rivals, after = self._rivals(move), list(map(add, self._excess, self._effects[move]))
        for rival in rivals:
            after = list(map(sub, after, self._effects[rival]))
        gain = _above_zero(self._excess) - _above_zero(after)
        if gain <= 0 or move.host_bytes > self._host + sum(rival.host_bytes for rival in rivals):
            return -math.inf
        more = self._prices[move] - sum(self._prices[rival] for rival in rivals)
        return _rank(gain / max(more, self._prices[move] * (1 - CHEAPER)))

    def _cheapest_in_place_of(self, dropped: Move) -> Move:
        best, bar = dropped, self._prices[dropped] * CHEAPER
        for move, effect in self._effects.items():
            is_possible = self._prices[move] < bar and not move.covers & self._covered and move.host_bytes <= self._host
            if is_possible and max(map(add, self._excess, effect)) <= 0:
                best, bar = move, self._prices[move] * CHEAPER
        return best

    def _rivals(self, move: Move) -> list[Move]:
        if not move.covers & self._covered:
            return []
        return [other for other in self._chosen if other.covers & move.covers]

    def _take(self, move: Move) -> None:
        self._chosen.append(move)
        self._excess = list(map(add, self._excess, self._effects[move]))
        self._host -= move.host_bytes
        self._covered |= move.covers

    def _drop(self, move: Move) -> None:
        self._chosen.remove(move)
        self._excess = list(map(sub, self._excess, self._effects[move]))
        self._host += move.host_bytes
        self._covered &= ~move.covers


def _at(moments: list[int], spans: list[Span]) -> list[int]:
    sampled = (Span(bisect_left(moments, begin), bisect_left(moments, end), size) for begin, end, size in spans)
    return applied([0] * len(moments), sampled)


def _above_zero(sizes: list[int]) -> int:
    return (sum(sizes) + sum(map(abs, sizes))) // 2


def _rank(figure: float) -> int:
    return round(math.log(figure, AS_GOOD))
