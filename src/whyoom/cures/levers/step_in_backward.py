"""Each parameter's update within the backward pass. Nothing may read or accumulate the gradients before the step."""

from collections.abc import Iterator

from whyoom.cures.estimate.course import Course
from whyoom.cures.estimate.move import Move, Span
from whyoom.cures.levers.updates import TEMPORARIES, optimizers_of
from whyoom.record.plan import StepInBackward


def moves(course: Course) -> Iterator[Move]:
    if course.job.needs_gradients or course.job.is_compiled or course.repeats > 1:
        return
    for optimizer in optimizers_of(course):
        if not optimizer.traced.is_separable:
            continue
        spans = list(optimizer.without_temporaries())
        for stretch in course.stretches:
            for block in stretch.with_role("gradient", optimizer.number):
                if block.born < stretch.start:
                    spans.append(Span(stretch.start, block.died, -block.size))
                else:
                    ready = stretch.end_of_kernel(block.born)
                    spans += [Span(ready - 1, ready, TEMPORARIES * block.size), Span(ready, block.died, -block.size)]
        covers = course.bit(("update", optimizer.number))
        yield Move(StepInBackward(optimizer.traced.name), "same", spans, optimizer.seconds_one_by_one, covers)
