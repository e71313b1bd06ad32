"""What the levers on an optimizer have in common."""

from collections.abc import Iterator
from typing import NamedTuple

from whyoom.cures.estimate.course import Course
from whyoom.cures.estimate.move import Span, life_of
from whyoom.cures.estimate.speed import LAUNCH_SECONDS
from whyoom.cures.estimate.stretch import Block, Stretch
from whyoom.record import trace

TEMPORARIES = 2  # of a parameter's size, while it is updated by itself
LAUNCHES = 12  # for such an update, with Python's share


class Optimizer(NamedTuple):
    number: int
    traced: trace.Optimizer
    updates: list[tuple[Stretch, range]]

    @property
    def steps(self) -> int:
        return sum(stretch.count for stretch, _ in self.updates)

    @property
    def seconds_one_by_one(self) -> float:
        return len(self.traced.sizes) * LAUNCHES * LAUNCH_SECONDS * self.steps

    def without_temporaries(self) -> Iterator[Span]:
        for stretch, moments in self.updates:
            for block in stretch.born_in(moments):
                if block.died in moments:
                    yield life_of(block, stretch, -block.size)

    def during_updates(self, size: int) -> Iterator[Span]:
        for _, moments in self.updates:
            yield Span(moments.start - 1, moments.stop, size)

    def state(self, course: Course, least: int) -> dict[Stretch, list[Block]]:
        owned = {stretch: stretch.with_role("state", self.number) for stretch in course.stretches}
        return {stretch: [block for block in blocks if block.size >= least] for stretch, blocks in owned.items()}


def optimizers_of(course: Course) -> Iterator[Optimizer]:
    """Those that took a step."""
    for number, traced in enumerate(course.job.optimizers):
        updates = [(each, moments) for each in course.stretches for owner, moments in each.updates if owner == number]
        if updates and traced.sizes:
            yield Optimizer(number, traced, updates)
