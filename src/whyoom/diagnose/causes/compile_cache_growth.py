"""A program is compiled and kept for every new shape.

`jax.jit`, `tf.function` and `torch.compile` specialise on shapes and on Python values. Batches that are padded
only to their longest sample bring a new shape nearly every time.

Evidence: The number of compiled programs keeps rising after the first steps, and the heap grows in step with it.

Cure: Pad to a few fixed shapes.
"""

from collections.abc import Iterator
from statistics import StatisticsError, correlation

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows
from whyoom.diagnose.evidence.heap import gradual_growth

LEAST_PROGRAMS = 16  # a few buckets, for training and for evaluation, are the cure and not the fault
IN_STEP = 0.9
CAUSE = Cause(__name__, "waste", [Change("fixed-shapes")])


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    for part in evidence.moment.parts:
        heap, process = gradual_growth(part), part.process
        if heap is None:
            continue
        counts = [look.programs for look in heap.looks]
        if counts[-1] - counts[0] < LEAST_PROGRAMS or not _in_step(counts, [look.heap or 0 for look in heap.looks]):
            continue
        passes = [each for each in process.passes if 0 < each.tick <= part.layout.tick]
        shapes = {each.site: {like.input_shape for like in process.passes.like(each)} for each in passes}
        site = max(shapes, key=lambda site: len(shapes[site]))
        by_shape = len(shapes[site]) >= LEAST_PROGRAMS / 2
        each_program = heap.seen / (counts[-1] - counts[0])
        yield Finding(
            heap.grown,
            Figures(first=counts[0], last=counts[-1], each=each_program, shapes=len(shapes[site]) if by_shape else 0),
            where=process.sites.place(site),
            certainty="measured" if by_shape else "likely",
        )


def _in_step(counts: list[int], sizes: list[int]) -> bool:
    try:
        return correlation(counts, sizes) >= IN_STEP
    except StatisticsError:
        return False
