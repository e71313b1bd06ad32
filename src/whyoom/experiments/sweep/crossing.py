"""Where memory should reach its limit, by a line or a parabola through the trials that came nearest.

A load is a trial's peak, or its need, as a share of what it may take. So the limit is at 1.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

APART = 0.08  # of the value: between points that are closer, the allocator's rounding would decide the slope


class Point(NamedTuple):
    value: float
    load: float


def crossing(points: Sequence[Point]) -> float | None:
    """None if they do not rise towards the limit, or past it."""
    chosen = _nearest(points)
    if len(chosen) == 1:
        return _from_one(chosen[0])
    if len(chosen) == 3 and (found := _from_three(*chosen)):
        return found
    return _from_two(*chosen[:2]) if chosen else None


def _nearest(points: Sequence[Point]) -> list[Point]:
    chosen: list[Point] = []
    for point in sorted(points, key=lambda point: abs(math.log(point.load))):
        if point.value > 0 and all(abs(point.value / other.value - 1) > APART for other in chosen):
            chosen.append(point)
    return chosen[:3]


def _from_one(point: Point) -> float | None:
    """As if all of it grew with the square. That errs on the high side, so that little is passed over."""
    return point.value * min(1 / math.sqrt(point.load), 1 - 2 * APART) if point.load > 1 else None


def _from_two(near: Point, far: Point) -> float | None:
    slope = _slope(near, far)
    if slope <= 0:
        return None
    if near.load >= slope * near.value:
        return near.value + (1 - near.load) / slope
    # A line would begin below zero, so the growth is in a higher power.
    power = math.log(far.load / near.load) / math.log(far.value / near.value)
    return near.value / math.pow(near.load, 1 / power)


def _from_three(near: Point, middle: Point, far: Point) -> float | None:
    bend = (_slope(middle, far) - _slope(near, middle)) / (far.value - near.value)
    slope = _slope(near, middle) + bend * (near.value - middle.value)  # at `near`
    discriminant = slope**2 + 4 * bend * (1 - near.load)
    if bend <= 0 or slope <= 0 or discriminant < 0:
        return None
    return near.value + 2 * (1 - near.load) / (slope + math.sqrt(discriminant))


def _slope(first: Point, second: Point) -> float:
    return (second.load - first.load) / (second.value - first.value)
