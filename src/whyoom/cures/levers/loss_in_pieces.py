"""The output layer and its loss in pieces. The logits must lead to a cross-entropy, and nothing else may read them."""

from collections.abc import Iterator

from whyoom.cures.estimate.course import Call, Course
from whyoom.cures.estimate.move import Move, Span, applied, life_of
from whyoom.cures.estimate.stretch import Block
from whyoom.record.plan import LossInPieces

PIECES = (4, 8, 16, 32, 64)
ELEMENT_BYTES = (2, 4, 8)
LEAST_SHARE, MOST_SHARE = 0.9, 1.05  # of the logits' size: a shifted copy is smaller, and the allocator rounds up
PASSES_OVER_THE_WEIGHT = 6  # for each piece: two products read it, and its gradient is written and added


def moves(course: Course) -> Iterator[Move]:
    if course.job.is_compiled:
        return
    for module in course.modules:
        calls = [call for call in module.calls if call.traced.loss_end and not call.traced.is_read]
        if not calls or any(call.traced.has_hooks or call.traced.is_read for call in module.calls):
            continue
        weights = [block for number in module.numbers for block in calls[0].stretch.with_role("weight", number)]
        weight = max((block.size for block in weights), default=0)
        logits = {call: [life_of(b, call.stretch, b.size) for b in _logits(call, course.repeats)] for call in calls}
        spared = [span._replace(size=-span.size) for spans in logits.values() for span in spans]
        at_once = max(max(applied([0] * call.stretch.end, spans)) for call, spans in logits.items())
        count = sum(call.stretch.count for call in calls) * course.repeats
        for pieces in PIECES:
            spans = [*spared, *(span for call in calls for span in _at_work(call, at_once // pieces, weight))]
            seconds = course.sheet.on_the_card(PASSES_OVER_THE_WEIGHT * weight * (pieces - 1) * count)
            change = LossInPieces(module.model, module.in_a_plan, pieces=pieces)
            yield Move(change, "rounding", spans, seconds, module.covers)


def _forward(call: Call) -> range:
    return range(call.forward.start, call.stretch.start + call.traced.loss_end)


def _backward(call: Call) -> range:
    return call.stretch.backward_of(call.traced.first_node, call.traced.loss_end_node)


def _logits(call: Call, pieces: int) -> list[Block]:
    """They are known by their size. Those of the step before may still be there. `pieces` are the batch's."""
    stretch, backward = call.stretch, _backward(call)
    of_the_loss = [*stretch.born_in(_forward(call)), *(b for b in stretch.born_in(backward) if b.died in backward)]
    size = call.traced.elements / pieces
    shares = [(block, block.size / (size * each)) for block in of_the_loss if not block.role for each in ELEMENT_BYTES]
    blocks = [block for block, share in shares if LEAST_SHARE < share < MOST_SHARE]
    outliving = {block.size for block in blocks if block.died == stretch.end}
    older = stretch.born_in(range(stretch.start - 1, stretch.start))
    return blocks + [block for block in older if block.size in outliving and not block.role]


def _at_work(call: Call, piece: int, weight: int) -> Iterator[Span]:
    forward, backward = _forward(call), _backward(call)
    yield Span(forward.start, forward.stop, piece + (weight if backward else 0))
    if backward:
        yield Span(backward.start, backward.start + 1, piece + weight)
        yield Span(forward.start, backward.stop, weight + sum(block.size for block in call.inputs))
