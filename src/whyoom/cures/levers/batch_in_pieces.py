"""A batch through a model in pieces. No row's result may depend on another row, which the trace has followed."""

import math
from collections.abc import Iterator

from whyoom.cures.estimate.course import Call, Course, covered_by
from whyoom.cures.estimate.move import Move, Span
from whyoom.cures.estimate.smaller_batch import grows_with_the_batch, seconds_for_weights
from whyoom.cures.levers.recompute import can_run_again, inputs_kept
from whyoom.record.plan import BatchInPieces
from whyoom.record.terms import DRAWS


def moves(course: Course) -> Iterator[Move]:
    by_number = {number: module for module in course.modules for number in module.numbers}
    for split in course.job.splits:
        module, draws = by_number.get(split.module), split.objection == DRAWS
        if module is None or split.objection not in ("", DRAWS) or course.job.is_compiled:
            continue
        calls = [call for call in module.calls if call.traced.with_gradients == split.with_gradients]
        if not calls or not all(map(can_run_again, calls)):
            continue
        rows = math.ceil(split.rows / course.repeats)
        for pieces in sorted({min(rows, 2**power) for power in range(1, (rows - 1).bit_length() + 1)}):
            spans = [span for call in calls for span in _spans(call, math.ceil(rows / pieces) / rows)]
            seconds = sum(_seconds(course, call, pieces) for call in calls)
            change = BatchInPieces(
                module.model, module.in_a_plan, pieces=pieces, with_gradients=split.with_gradients, other_draws=draws
            )
            yield Move(change, "changed" if draws else "rounding", spans, seconds, covered_by(calls))


def _spans(call: Call, share: float) -> Iterator[Span]:
    stretch, forward, backward = call.stretch, call.forward, call.backward
    yield Span(forward.start, forward.stop, sum(block.size for block in call.outputs))
    for block in (*stretch.born_in(forward), *stretch.born_in(backward)):
        if block not in call.outputs and grows_with_the_batch(block, stretch):
            yield Span(block.born, block.died, -int(block.size * (1 - share)))
    if backward:
        yield Span(
            forward.stop, backward.start, -int(sum(block.size for block in call.saved if not block.role) * share)
        )
        gradients = [block for block in stretch.born_in(backward) if block.role == "gradient"]
        yield from (Span(backward.start, block.born, block.size) for block in gradients)
        yield Span(backward.start, backward.stop, max((block.size for block in gradients), default=0))
        yield from inputs_kept(call)


def _seconds(course: Course, call: Call, pieces: int) -> float:
    stretch = call.stretch
    seconds = seconds_for_weights(stretch, course.sheet) * (pieces - 1) * course.repeats
    seconds += stretch.seconds_for_launches(call.forward, pieces) + stretch.seconds_for_launches(call.backward, pieces)
    return seconds + (stretch.seconds(call.forward) if call.backward else 0)
