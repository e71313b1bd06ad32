"""Which value to try next for the largest that fits.

It comes down from the top, so it does not matter whether the smallest values fit. It goes where the loads so far
point, and halves where they point nowhere. All that it supposes is that nothing fits between two values that are too
large, if they are within a factor of two or the larger needs more; of a short list, not even that.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from itertools import chain, pairwise

from whyoom.experiments.sweep.crossing import Point, crossing

FEW = 8  # so many values are tried one by one, which costs about what halving does
MOST_CRASHES = 8  # in a row are stepped around, enough for a job that takes only multiples of 8
# Among larger values, neighbours differ by less than the allocator's rounding, so no curve can tell them apart.
EXACT_UP_TO, TOLERANCE = 1000, 0.01
MOST_LOADS = 7  # a curve that so many have not pinned down is no line or parabola
MISS = 0.02  # nor is one whose limit lies this far beyond a value that trials have shown to be on the other side

Loads = Mapping[int, float]  # by index, where the peak or the need is known: as a share of what a trial may take


class Verdict(Enum):
    FITS = "fits"
    TOO_LARGE = "too large"
    UNKNOWN = "unknown"  # a crash says nothing about memory


def best(tried: Mapping[int, Verdict]) -> int | None:
    return max((index for index, verdict in tried.items() if verdict is Verdict.FITS), default=None)


def next_to_try(values: Sequence[float], tried: Mapping[int, Verdict], loads: Loads | None = None) -> int | None:
    """An index into the rising `values`, or None when the search is over."""
    low, loads = best(tried), loads or {}
    if len(values) <= FEW:
        wanted: Iterator[int] = iter(range(len(values) - 1, -1 if low is None else low, -1))
    else:
        rungs = list(_ladder(values))
        unknown = (rung for rung in rungs if (low is None or rung > low) and not _is_on_a_rise(rung, tried, loads))
        if low is None:
            # Memory may be lowest in the middle, and fit only between two rungs. So may a job that needs thirds.
            between = [(upper + lower) // 2 for upper, lower in pairwise(rungs)]
            wanted = chain(_from_above(values, tried, loads), unknown, between)
        else:
            wanted = chain(_within(values, low, tried, loads), _in_wide_gaps(values, unknown, tried))
    return next((index for index in wanted if index not in tried), None)


def _is_on_a_rise(index: int, tried: Mapping[int, Verdict], loads: Loads) -> bool:
    """Whether it lies between two values that were too large, of which the larger needed more."""
    too_large = [each for each, verdict in tried.items() if verdict is Verdict.TOO_LARGE]
    below = max((each for each in too_large if each < index), default=-1)
    above = min((each for each in too_large if each > index), default=-1)
    return below in loads and above in loads and loads[above] > loads[below]


def _in_wide_gaps(values: Sequence[float], rungs: Iterator[int], tried: Mapping[int, Verdict]) -> Iterator[int]:
    """Those that a prediction has jumped over, where the loads have not borne it out."""
    for rung in rungs:
        below = max(each for each in tried if each <= rung)
        above = min((each for each in tried if each >= rung), default=None)
        if above is not None and values[above] > 2 * values[below]:
            yield rung


def _from_above(values: Sequence[float], tried: Mapping[int, Verdict], loads: Loads) -> Iterator[int]:
    """While nothing has fitted."""
    if tried and min(tried) in loads:
        yield from _predicted(values, -1, min(tried), loads)


def _within(values: Sequence[float], low: int, tried: Mapping[int, Verdict], loads: Loads) -> Iterator[int]:
    too_large = (index for index, verdict in tried.items() if verdict is Verdict.TOO_LARGE and index > low)
    high = min(too_large, default=len(values))
    if high < len(values):
        if low in loads and values[high] <= _reach(values[low]):
            return
        if not any(low < index < high for index in tried):
            yield from _predicted(values, low, high, loads)
    yield from _above(values, low, high, tried)


def _reach(value: float) -> float:
    """If this one fits, one that does not must be found up to there."""
    return value * (1 + TOLERANCE) if value > EXACT_UP_TO else value


def _predicted(values: Sequence[float], low: int, high: int, loads: Loads) -> Iterator[int]:
    """Just under the limit. But if `low` or `high` is near enough to it, the other end of the final gap."""
    limit = crossing([Point(values[index], load) for index, load in loads.items()])
    if limit is None or high - low < 2 or len(loads) > MOST_LOADS:
        return
    if len(set(loads.values())) < len(loads):  # it rises in steps, and the edge may be anywhere
        return
    if limit > values[high] * (1 + MISS) or (low >= 0 and limit < values[low] * (1 - MISS)):
        return
    slack = _reach(limit) - limit
    if low >= 0 and limit < _reach(values[low]):
        most = _reach(values[low])
    elif limit + slack * 0.8 > values[high]:
        most = values[high] - slack * 0.7
    else:
        most = limit - slack * 0.3
    last = min(max(bisect_right(values, most) - 1, low + 1), high - 1)
    first = min(max(bisect_left(values, most - slack * 0.25), low + 1), last)
    if first:
        yield from _middle(values, first - 1, last + 1)
    else:
        yield first


def _ladder(values: Sequence[float]) -> Iterator[int]:
    """The top, and then the powers of two, which are what a job is likeliest to accept."""
    index = len(values) - 1
    while index > 0:
        yield index
        power = 1 << max(0, int(values[index] - 1).bit_length() - 1)
        index = min(index - 1, max(0, bisect_right(values, power) - 1))
    yield 0


def _above(values: Sequence[float], low: int, high: int, tried: Mapping[int, Verdict]) -> Iterator[int]:
    """Between a value that fits and one that does not, all that were tried crashed. The roundest go first."""
    crashes = sorted(index for index in tried if low < index < high)
    if len(crashes) >= MOST_CRASHES:  # then they are no exceptions, and the lowest is taken for the end
        yield from _middle(values, low, crashes[0])
        return
    gaps = sorted(pairwise([low, *crashes, high]), key=lambda gap: gap[0] - gap[1])
    for gap in gaps:
        yield from _middle(values, *gap)


def _middle(values: Sequence[float], low: int, high: int) -> Iterator[int]:
    if high - low < 2:
        return
    if isinstance(values, range):
        first, last = values[low], values[high - 1]
        spare = (first ^ last).bit_length() - 1  # of the bits below the first that differs
        yield bisect_left(values, last >> spare << spare)
    else:
        yield (low + high) // 2
