"""An optimizer's state in one byte for each number. It changes the results."""

from collections.abc import Iterator

from whyoom.cures.estimate.course import Course
from whyoom.cures.estimate.move import Move, life_of
from whyoom.cures.levers.updates import optimizers_of
from whyoom.record.plan import EightBitState
from whyoom.record.terms import LEAST_QUANTIZED

CODED_BYTES = 1 + 4 / 256  # a code, and its share of a scale
AT_WORK = 20  # bytes for each number of the parameter that is being updated: its state, decoded, and temporaries
TRAFFIC = 100  # bytes that decoding and coding one number read and write


def moves(course: Course) -> Iterator[Move]:
    for optimizer in optimizers_of(course):
        width = optimizer.traced.element_bytes
        state = optimizer.state(course, LEAST_QUANTIZED * width)
        if not optimizer.traced.is_separable or not any(state.values()):
            continue
        share = 1 - CODED_BYTES / width
        spans = [life_of(block, stretch, -int(block.size * share)) for stretch in state for block in state[stretch]]
        spans += optimizer.during_updates(AT_WORK * max(optimizer.traced.sizes) // width)
        numbers = max(sum(block.size for block in blocks) for blocks in state.values()) / width
        seconds = course.sheet.on_the_card(TRAFFIC * numbers * optimizer.steps) + optimizer.seconds_one_by_one
        yield Move(
            EightBitState(optimizer.traced.name), "changed", spans, seconds, course.bit(("state", optimizer.number))
        )
