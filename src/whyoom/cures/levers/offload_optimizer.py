"""A share of an optimizer's state on the host. It crosses the link twice in each step."""

from collections.abc import Iterator

from whyoom.cures.estimate.course import Course
from whyoom.cures.estimate.move import Move, life_of, pinned
from whyoom.cures.estimate.stretch import Block
from whyoom.cures.levers.updates import TEMPORARIES, optimizers_of
from whyoom.record.plan import OffloadOptimizer
from whyoom.record.terms import LEAST_OFFLOADED

PERCENTS = range(2, 101, 2)
VISITING = 2  # tensors of state for one parameter


def moves(course: Course) -> Iterator[Move]:
    for optimizer in optimizers_of(course):
        state = optimizer.state(course, LEAST_OFFLOADED)
        if not optimizer.traced.is_separable or not any(state.values()):
            continue
        for percent in PERCENTS:
            moved = {stretch: _largest(blocks, percent) for stretch, blocks in state.items()}
            spans = [life_of(block, stretch, -block.size) for stretch, blocks in moved.items() for block in blocks]
            spans += optimizer.during_updates((VISITING + TEMPORARIES) * max(optimizer.traced.sizes))
            sizes = [block.size for block in max(moved.values(), key=len)]
            yield Move(
                OffloadOptimizer(optimizer.traced.name, percent),
                "same",
                spans,
                course.sheet.over_the_link(2 * sum(sizes) * optimizer.steps),
                course.bit(("state", optimizer.number)),
                host_bytes=sum(map(pinned, sizes)),
            )


def _largest(blocks: list[Block], percent: int) -> list[Block]:
    left, taken = sum(block.size for block in blocks) * percent / 100, []
    for block in sorted(blocks, key=lambda block: -block.size):
        if left > 0:
            taken.append(block)
            left -= block.size
    return taken
