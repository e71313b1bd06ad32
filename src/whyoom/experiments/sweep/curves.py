"""What the cells along one name say: the shape, the reason for each fall, and the cost of a sample."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from whyoom.base.units import format_size
from whyoom.experiments.fix.gain import LEAST_GAIN, LEAST_SHARE
from whyoom.experiments.sweep.contrast import contrast, own_bytes
from whyoom.experiments.sweep.grid import is_number
from whyoom.experiments.sweep.shape import Leg, legs, line_through, shape_of
from whyoom.report.model import Finding
from whyoom.report.model.sweep import (
    Cell,
    Curve,
    Fit,
    Memory,
    fullest,
    growing,
    growth_of,
    is_measured,
    memory_of,
    ran_out,
)

NOISE: dict[Memory, float] = {
    "host": LEAST_SHARE,
    "gpu": 0.01,
}  # a card's peak repeats, but for the allocator's rounding
POOR_FIT = 0.05  # of the highest peak: an error that would use up the default margin


@dataclass
class Reading:
    curve: Curve
    causes: list[Finding]
    overtaken: bool = False  # a cell that was cut short is on its way past a larger one


def read_curve(curve: Curve, cells: Sequence[Cell], memory: Memory, is_batch: bool, wants_fit: bool) -> Reading:
    reading, name = Reading(curve, []), curve.name
    known, found = _legs(curve, cells, memory)
    if len(known) > 1 and any(is_measured(cells[index]) for index in known):
        curve.shape = shape_of(found)
    if not all(is_number(cells[index].values[name]) for index in curve.cells):
        return reading
    for each in dict.fromkeys((memory, "host")):
        along, moves = _legs(curve, cells, each)
        for leg in moves:
            more, less = (cells[along[end]] for end in ((leg.last, leg.first) if leg.rises else (leg.first, leg.last)))
            told = contrast(more, less, name, each)
            # Beside a GPU the host's peak wanders, so it is news only with a cause or a failure.
            if each == memory or (not leg.rises and (told.causes or ran_out(more))):
                if not leg.rises or len(moves) > 1:
                    curve.explanation.append(told.text)
                reading.causes += [] if leg.rises else told.causes
    if is_batch:
        for text, is_near in _overtaking([cells[index] for index in curve.cells], name):
            curve.explanation.append(text)
            reading.overtaken |= is_near
    if wants_fit and (not found or found[-1].rises):
        part = known[found[-1].first :] if len(found) > 1 else known
        curve.fit = _fit([index for index in part if cells[index].peak_bytes], cells, name, is_batch, len(found) > 1)
    return reading


def _legs(curve: Curve, cells: Sequence[Cell], memory: Memory) -> tuple[list[int], list[Leg]]:
    """The cells that say something of this memory, and the legs among them. Running out is above any peak."""
    levels: dict[int, float] = {}
    for index in curve.cells:
        cell = cells[index]
        if is_measured(cell) and fullest(cell, memory):
            levels[index] = own_bytes(cell, memory)
        elif ran_out(cell) and cell.report.outcome.ran_out_of == memory:
            levels[index] = math.inf
    pools = (fullest(cells[index], memory) for index in levels)
    capacities = [pool.capacity_bytes for pool in pools if pool and pool.capacity_bytes]
    if capacities and max(capacities) > min(capacities) * (1 + LEAST_SHARE):  # then the name varies the room itself
        levels = {index: level for index, level in levels.items() if level < math.inf}
    return list(levels), legs(list(levels.values()), LEAST_GAIN, NOISE[memory])


def _overtaking(cells: Sequence[Cell], name: str) -> Iterator[tuple[str, bool]]:
    """Equal steps are unequal samples: what piles up with each step does so faster, by the sample, at a small batch.

    With the words comes whether it happens within the samples that the larger batch was seen to get through.
    """
    whole = [cell for cell in cells if is_measured(cell) and float(cell.values[name]) > 0]
    small, large = next(filter(growing, whole), None), whole[-1] if whole else None
    if small is None or large is None or small is large:
        return
    memory = memory_of(growing(small)[0].name)
    (start, rate), (other_start, other_rate) = (_by_the_sample(cell, name, memory) for cell in (small, large))
    if rate <= other_rate or own_bytes(small, memory) >= own_bytes(large, memory):
        return
    samples = max(_samples(small, name), (other_start - start) / (rate - other_rate))
    rounded = int(float(f"{samples:.2g}"))
    words = (
        f"Over an epoch the order may reverse: {name}={small.values[name]} piles up {format_size(rate)} a sample, "
        f"against {format_size(other_rate)} at {name}={large.values[name]}. Unless that levels off, "
        f"it needs more after about {rounded:,} samples."
    )
    yield words, samples <= _samples(large, name)


def _samples(cell: Cell, name: str) -> float:
    return (cell.report.outcome.steps or 0) * float(cell.values[name])


def _by_the_sample(cell: Cell, name: str, memory: Memory) -> tuple[float, float]:
    """The peak before anything had piled up, and what each sample adds."""
    per_step = max((growth_of(pool) for pool in growing(cell) if memory_of(pool.name) == memory), default=0)
    rate = per_step / float(cell.values[name])
    return own_bytes(cell, memory) - rate * _samples(cell, name), rate


def _fit(indices: list[int], cells: Sequence[Cell], name: str, is_batch: bool, is_partial: bool) -> Fit | None:
    if len(indices) < 2:
        return None
    peaks = [cells[index].peak_bytes or 0 for index in indices]
    line = line_through([float(cells[index].values[name]) for index in indices], peaks)
    sign = "+" if line.slope >= 0 else "-"
    unit = "a sample" if is_batch else f"for each unit of {name}"
    words = f"{format_size(line.fixed)} fixed {sign} {format_size(abs(line.slope))} {unit}"
    if is_partial:
        words += f", from {name}={cells[indices[0]].values[name]} up"
    if line.error is None:
        words += "; with two cells the error is unknown"
    else:
        words += f", within {format_size(line.error)} over {len(indices)} cells"
    if line.fixed < 0 or (line.error or 0) > max(peaks) * POOR_FIT:
        words += "; a straight line fits badly"
    error = None if line.error is None else math.ceil(line.error)
    return Fit(round(line.fixed), round(line.slope, 3), error, indices, words)
