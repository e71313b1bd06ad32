"""The course that a job would take with a fraction of its batch."""

from whyoom.cures.estimate.course import Course
from whyoom.cures.estimate.move import Span, applied, life_of
from whyoom.cures.estimate.speed import DataSheet
from whyoom.cures.estimate.stretch import Block, Stretch

# How often one more piece passes over each kind of block. A cast is made from twice its size, and read twice.
PASSES = {"weight": 2, "cast": 3, "gradient": 4}


def with_a_smaller_batch(course: Course, pieces: int, accumulates: bool) -> tuple[Course, float]:
    """And the seconds that it adds, for as many samples."""
    smaller, seconds = Course(course.trace, course.sheet), 0.0
    smaller.repeats = pieces
    for stretch in smaller.stretches:
        if not stretch.backward and any(each.backward for each in smaller.stretches):
            continue  # an evaluation has a batch of its own
        shrunk = [block for block in stretch.blocks if grows_with_the_batch(block, stretch)]
        spans = [life_of(block, stretch, block.size // pieces - block.size) for block in shrunk]
        if accumulates:
            gradients = [block for block in stretch.with_role("gradient") if block.born >= stretch.start]
            spans += [Span(stretch.start, block.born, block.size) for block in gradients]
            largest = max((block.size for block in gradients), default=0)
            spans.append(Span(stretch.backward.start, stretch.backward.stop, largest))
        own = [Span(begin - stretch.start, end - stretch.start, size) for begin, end, size in spans]
        stretch.live = applied(stretch.live, own)
        for block in shrunk:
            block.size //= pieces
        seconds += seconds_for_weights(stretch, course.sheet) * (pieces - 1)
        seconds += stretch.seconds_for_launches(range(stretch.start, stretch.end), pieces)
    return smaller, seconds


def grows_with_the_batch(block: Block, stretch: Stretch) -> bool:
    if block.role or (block.born < stretch.start and block.died == stretch.end):
        return False
    if any(block.born in moments for _, moments in stretch.updates):
        return False
    return block.born < stretch.backward.start or block.size not in stretch.sizes_of_weights


def seconds_for_weights(stretch: Stretch, sheet: DataSheet) -> float:
    """What each further piece of a batch spends on them."""
    return sheet.on_the_card(sum(PASSES.get(block.role, 0) * block.size for block in stretch.blocks) * stretch.count)
