"""An update without a copy of all the weights. PyTorch's default makes one, to work on all parameters at once."""

from collections.abc import Iterator

from whyoom.cures.estimate.course import Course
from whyoom.cures.estimate.move import Move
from whyoom.cures.levers.updates import TEMPORARIES, optimizers_of
from whyoom.record.plan import LeanOptimizer


def moves(course: Course) -> Iterator[Move]:
    for optimizer in optimizers_of(course):
        traced, spans = optimizer.traced, list(optimizer.without_temporaries())
        covers = course.bit(("update", optimizer.number))
        if traced.can_be_fused:
            yield Move(LeanOptimizer(traced.name, "fused"), "rounding", spans, 0.0, covers)
        elif traced.has_one_tensor_form:
            spans += optimizer.during_updates(TEMPORARIES * max(traced.sizes))
            yield Move(
                LeanOptimizer(traced.name, "one-tensor"), "rounding", spans, optimizer.seconds_one_by_one, covers
            )
