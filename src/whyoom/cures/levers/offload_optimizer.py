"""A share of an optimizer's state on the host. It crosses the link twice in each step."""

from collections.abc import Iterator

from whyoom.cures.estimate.course import Course
from whyoom.cures.estimate.move import Move, life_of, pinned
from whyoom.cures.estimate.stretch import Block
from whyoom.cures.levers.updates import optimizers_of
from whyoom.record.plan import OffloadOptimizer
from whyoom.record.terms import LEAST_OFFLOADED

PERCENTS = range(100, 0, -2)
VISITING = 2  # tensors of state for one parameter


def moves(course: Course) -> Iterator[Move]:
    for optimizer in optimizers_of(course):
        state = optimizer.state(course, LEAST_OFFLOADED)
        if not optimizer.traced.is_separable or not any(state.values()):
            continue
        for share, percent in {_share(optimizer.traced.sizes, each): each for each in PERCENTS}.items():
            moved = {stretch: _largest(blocks, share) for stretch, blocks in state.items()}
            spans = [life_of(block, stretch, -block.size) for stretch, blocks in moved.items() for block in blocks]
            spans += optimizer.during_updates(VISITING * max(optimizer.traced.sizes))
            sizes = [block.size for block in max(moved.values(), key=len)]
            yield Move(
                OffloadOptimizer(optimizer.traced.name, 100 if share == 1 else percent),
                "same",
                spans,
                course.sheet.over_the_link(2 * sum(sizes) * optimizer.steps),
                course.bit(("state", optimizer.number)),
                host_bytes=sum(map(pinned, sizes)),
            )


def _share(sizes: list[int], percent: int) -> float:
    """The probe takes whole parameters, the largest first."""
    large = [size for size in sizes if size >= LEAST_OFFLOADED]
    wanted, taken = sum(sizes) * percent / 100, 0
    for size in sorted(large, reverse=True):
        if taken < wanted:
            taken += size
    return taken / max(1, sum(large))


def _largest(blocks: list[Block], share: float) -> list[Block]:
    left, taken = sum(block.size for block in blocks) * share, []
    for block in sorted(blocks, key=lambda block: -block.size):
        if left > block.size / 2:
            taken.append(block)
            left -= block.size
    return taken
