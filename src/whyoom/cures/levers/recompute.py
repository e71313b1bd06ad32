"""Recomputing a module. It must not change its inputs, and the job must have no hooks within it."""

from collections.abc import Iterator

from whyoom.cures.estimate.course import Call, Course
from whyoom.cures.estimate.move import Move, Span
from whyoom.record.plan import Recompute


def moves(course: Course) -> Iterator[Move]:
    for module in course.modules:
        calls = [call for call in module.calls if call.saved]
        if calls and all(map(can_run_again, module.calls)):
            change = Recompute(module.model, module.in_a_plan)
            spans = [span for call in calls for span in _spans(call)]
            yield Move(change, "same", spans, sum(map(_seconds, calls)), module.covers, module.depths)


def can_run_again(call: Call) -> bool:
    return not call.has_hooks_inside and not call.traced.changes_inputs


def inputs_kept(call: Call) -> Iterator[Span]:
    for block in call.inputs:
        yield Span(block.died, call.backward.stop, block.size)


def _spans(call: Call) -> Iterator[Span]:
    again = call.backward.start
    saved = sum(block.size for block in call.saved)
    casts = sum(block.size for block in call.saved if block.role == "cast")  # autocast keeps these to its end
    yield Span(call.forward.stop, again, casts - saved)
    yield Span(call.stretch.backward.start, again, -casts)
    yield Span(again, again + 1, max(0, call.stretch.rise(call.forward) - saved))
    yield from inputs_kept(call)


def _seconds(call: Call) -> float:
    """PyTorch stops once it has the last tensor that was saved."""
    if any(block.died in call.backward for block in call.outputs):
        return call.stretch.seconds(call.forward)
    return call.stretch.seconds(range(call.forward.start, call.stretch.end_of_kernel(call.saved[-1].born)))
