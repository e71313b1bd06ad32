"""One unusually large batch sets the peak.

Padding makes a whole batch as long as its longest sample, and attention squares that. The
look-alike is a warm-up, in which the length rises on purpose and stays.

Evidence: The peak's input is at least twice the median, and few batches come near it.

Cure: Cap the length; batch by tokens.
"""

from collections.abc import Iterator
from statistics import median_low

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows
from whyoom.ledger.moment import Part
from whyoom.record.events import Pass

LEAST_PASSES = 5
LEAST_RATIO = 2  # of its input to the usual one
MOST_SHARE_ALIKE = 0.15  # of the passes may come near it, for it to be rare
MOST_PASSES_BACK = 64  # a model called in parts may have been given the batch some passes earlier
WARM_UP_LEVELS = 3
CAUSE = Cause(__name__, "waste", [Change("cap-the-length")])


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    for part in evidence.moment.parts:
        current = part.current
        if current and current.tick and current.tick == part.layout.tick and part.layout.small is not None:
            yield from _in_process(evidence, part, current)


def _in_process(evidence: Evidence, part: Part, current: Pass) -> Iterator[Finding]:
    process = part.process
    others = [each for each in process.passes.like(current) if each is not current and each.top]
    recent = [
        each
        for each in process.passes
        if each.step == current.step and 0 <= current.tick - each.tick < MOST_PASSES_BACK
    ]
    batch = {each.site: each for each in recent if each.tick}
    outlier = next((each for each in batch.values() if _stands_out(each, process.passes.like(each))), None)
    if outlier is None or len(others) < LEAST_PASSES:
        return
    floors = {each.step: each.floor for each in reversed(process.passes.like(outlier))}

    def rise(recorded: Pass, top: int) -> int:
        """Above where its batch began, so that a leak does not pass for a large batch."""
        return top - (recorded.floor if outlier is current else floors.get(recorded.step, recorded.floor))

    peak, rises = rise(current, part.live), [rise(each, each.top) for each in others]
    usual = median_low(rises)
    ordinary = [each for each in rises if each < (peak + usual) / 2]
    if len(rises) - len(ordinary) > len(rises) * MOST_SHARE_ALIKE:
        return
    of_the_batch = sum(part.owners[owner] for owner in ("activations", "temporaries", "inputs"))
    typical = _typical(process.passes.like(outlier))
    figures = Figures(shape=outlier.input_shape, usual_shape=typical.input_shape, size=peak, usual_size=usual)
    figures.step, figures.is_a_bound = current.step + 1, evidence.failed
    where = process.sites.place(outlier.input_site) or process.sites.place(outlier.site)
    yield Finding(min(peak - sorted(ordinary)[len(ordinary) * 9 // 10], of_the_batch), figures, where=where)


def _typical(passes: list[Pass]) -> Pass:
    return sorted(passes, key=lambda each: each.input_bytes)[(len(passes) - 1) // 2]


def _stands_out(recorded: Pass, passes: list[Pass]) -> bool:
    sizes = [each.input_bytes for each in passes]
    warms_up = sizes == sorted(sizes) and len(set(sizes)) >= WARM_UP_LEVELS
    return recorded.input_bytes >= _typical(passes).input_bytes * LEAST_RATIO > 0 and not warms_up
