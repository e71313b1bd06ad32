"""Steady growth is told from what levels off."""

import random

import pytest
from bench import MIB

from whyoom.ledger.trend import Point, steady


def rise_of(size_at, steps=600):
    noise = random.Random(0)
    points = [Point(step, step / 10, step, size_at(step) + noise.randrange(MIB // 4)) for step in range(steps)]
    return steady(points, 4 * MIB)


@pytest.mark.parametrize(
    "size_at",
    [lambda step: step * MIB, lambda step: (step + step % 20 * 30) * MIB, lambda step: max(0, step - 400) * MIB],
    ids=["from the start", "under a sawtooth", "beginning late"],
)
def test_steady_growth_has_its_rate(size_at):
    rise = rise_of(size_at)

    assert rise.size / rise.steps == pytest.approx(MIB, rel=0.1)


@pytest.mark.parametrize(
    "size_at",
    [
        lambda step: 0,
        lambda step: min(step, 520) * MIB,
        lambda step: step % 20 * MIB,
        lambda step: (step > 300) * 900 * MIB,
        lambda step: int(500 * MIB * (1 - 0.98**step)),
    ],
    ids=["flat", "a buffer that has filled", "a sawtooth", "one jump", "a cache that settles"],
)
def test_what_levels_off_is_no_trend(size_at):
    assert rise_of(size_at) is None
