"""Keeping on the host what a module saves. It is always valid, and each byte crosses the link twice."""

from collections import Counter
from collections.abc import Iterator

from whyoom.cures.estimate.course import Call, Course
from whyoom.cures.estimate.move import Move, Span, pinned
from whyoom.cures.estimate.stretch import Block, Stretch
from whyoom.record.plan import OffloadActivations
from whyoom.record.terms import LEAST_OFFLOADED


def moves(course: Course) -> Iterator[Move]:
    if course.job.is_compiled:
        return
    for module in course.modules:
        spans, traffic, host = [], 0, Counter[Stretch]()
        for call in module.calls:
            for block in _copied(call):
                traffic += 2 * block.size * call.stretch.count * course.repeats
                host[call.stretch] += pinned(block.size)
                if block.role != "cast" and block not in call.outputs:
                    spans.append(Span(call.forward.stop, call.backward.start, -block.size))
        if spans:
            change, seconds = OffloadActivations(module.model, module.in_a_plan), course.sheet.over_the_link(traffic)
            yield Move(change, "same", spans, seconds, module.covers, module.depths, max(host.values()))


def _copied(call: Call) -> list[Block]:
    """The job itself holds the inputs of an outermost call."""
    inputs = call.inputs if call.depth else []
    own = [block for block in {*inputs, *call.outputs} if block.died in call.backward]
    return [block for block in (*call.saved, *own) if block.size >= LEAST_OFFLOADED]
