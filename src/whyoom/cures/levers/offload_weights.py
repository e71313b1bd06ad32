"""Keeping a module's weights on the host between its calls. No backward pass, and no other module, may need them."""

from collections import defaultdict
from collections.abc import Iterator

from whyoom.cures.estimate.course import Course, Module
from whyoom.cures.estimate.move import Move, Span, pinned
from whyoom.cures.estimate.stretch import Block
from whyoom.record.plan import OffloadWeights
from whyoom.record.terms import LEAST_OFFLOADED


def moves(course: Course) -> Iterator[Move]:
    if course.job.is_compiled:
        return
    weights = _weights_by_module(course)
    firsts = {course.job.modules[number].model: number for number in sorted(weights, reverse=True)}
    for module in course.modules:
        if any(call.traced.has_graph for call in module.calls):
            continue
        numbers = {number for inner in course.within(module) for number in inner.numbers}
        blocks = {block for number in numbers for block in weights.get(number, ())}
        size = sum(block.size for block in blocks)
        # Libraries take a model's device from its first weight, so that one stays.
        if (
            size >= LEAST_OFFLOADED
            and firsts[module.model] not in numbers
            and _is_alone(course, module, numbers, blocks)
        ):
            spans = [Span(0, course.stretches[-1].end, -size)]
            spans += [Span(call.forward.start, call.forward.stop, size // len(module.numbers)) for call in module.calls]
            traffic = size / len(module.numbers) * sum(call.stretch.count for call in module.calls) * course.repeats
            yield Move(
                OffloadWeights(module.model, module.in_a_plan),
                "same",
                spans,
                course.sheet.over_the_link(traffic),
                sum(course.bit(("weights", number)) for number in numbers),
                module.depths,
                sum(pinned(block.size) for block in blocks),
            )


def _weights_by_module(course: Course) -> dict[int, list[Block]]:
    found: dict[int, list[Block]] = defaultdict(list)
    for block in max((stretch.with_role("weight") for stretch in course.stretches), key=len, default=[]):
        for owner in block.owners:
            found[owner].append(block)
    return dict(found)


def _is_alone(course: Course, module: Module, numbers: set[int], blocks: set[Block]) -> bool:
    is_tied = any(not numbers.issuperset(block.owners) for block in blocks)
    is_entered_sideways = any(inner.covers & ~module.covers for inner in course.within(module))
    are_plain = all(course.job.modules[number].has_plain_weights for number in numbers)
    return are_plain and not is_tied and not is_entered_sideways
