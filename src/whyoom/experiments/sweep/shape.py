"""Which way a row of peaks goes, noise aside, and the straight line through them."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from whyoom.report.model.sweep import Shape


class Leg(NamedTuple):
    """From one turning point to the next."""

    first: int
    last: int
    rises: bool


class Line(NamedTuple):
    fixed: float
    slope: float
    error: float | None  # the furthest that a point lies from it


def legs(levels: Sequence[float], least: float, share: float) -> list[Leg]:
    """A move counts once it passes both `least` and that `share` of its lower end, in however many small steps."""

    def is_above(upper: int, lower: int) -> bool:
        return levels[upper] > levels[lower] + max(least, levels[lower] * share)

    found: list[Leg] = []
    for index in range(1, len(levels)):
        if not found:
            lowest, highest = (choose(range(index), key=levels.__getitem__) for choose in (min, max))
            if is_above(index, lowest):
                found.append(Leg(lowest, index, True))
            elif is_above(highest, index):
                found.append(Leg(highest, index, False))
            continue
        _, last, rises = found[-1]
        if levels[index] > levels[last] if rises else levels[index] < levels[last]:
            found[-1] = found[-1]._replace(last=index)
        elif is_above(last, index) if rises else is_above(index, last):
            found.append(Leg(last, index, not rises))
    return found


def shape_of(found: Sequence[Leg]) -> Shape:
    shapes: dict[tuple[bool, ...], Shape] = {(): "flat", (True,): "rises", (False,): "falls", (False, True): "u"}
    return shapes.get(tuple(leg.rises for leg in found), "irregular")


def line_through(values: Sequence[float], peaks: Sequence[float]) -> Line:
    """By least squares. Any line goes through two points, which says nothing of its error."""
    slope, fixed = statistics.linear_regression(values, peaks)
    misses = [abs(fixed + slope * value - peak) for value, peak in zip(values, peaks, strict=True)]
    return Line(fixed, slope, max(misses) if len(misses) > 2 else None)
