"""Figures, log records or other objects collect on the host.

pyplot keeps every figure until it is closed. A number in a Python list takes 32 bytes, and a small tensor some
hundreds.

Evidence: The heap grows in every part of the run and never levels off, while no array or graph accounts for it.

Cure: Close or drop them.
"""

from collections import Counter
from collections.abc import Iterator

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Holder, Shows, remedy, unless_bounded
from whyoom.diagnose.evidence.culprits import choose
from whyoom.diagnose.evidence.heap import Heap, gradual_growth
from whyoom.ledger.moment import Part
from whyoom.ledger.sites import Place
from whyoom.ledger.trend import in_floors
from whyoom.record.events import Block, Collection
from whyoom.record.terms import FIGURES, OBJECTS

OTHER_GROWTH = {"compile-cache-growth", "run-ahead"}
NODE_BYTES = 500  # the least that an autograd node costs
LEAST_PART = 0.15  # of the growth, for a collection's estimate or a line's blocks to explain it
CAUSE = Cause(__name__, "waste", [Change("keep-the-latest")], is_a_leak=True)


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    if any(map(_explains_the_heap, evidence.found)):
        return
    for part in evidence.moment.parts:
        heap, rise = gradual_growth(part), in_floors(part.process)
        if heap is None or rise is None or part.queued or _has_another_reason(heap):
            continue
        first, blocks = heap.looks[0], _kept_blocks(part, heap)
        allocating = part.process.sites.lines_behind(blocks)
        pile, made = _growing_collection(heap, allocating), _busiest_line(part, blocks, heap)
        if pile and (pile.bound or pile.in_dataset):
            continue
        is_pyplots = pile is not None and pile.holder == FIGURES
        changes = [Change("close-figures")] if is_pyplots else []
        steps = max(1, part.layout.step - first.step or part.layout.tick - first.tick)
        filled = choose(pile.stores, ("fills", "updates"), part.process, allocating) if pile else None
        finding = Finding(
            heap.grown,
            Figures(each=heap.grown / steps, steps=steps, is_pyplots=is_pyplots),
            changes if pile else [Change("find-the-objects"), remedy("paced-gc")],
            where=filled or made,
            holder=Holder(pile.holder, length=pile.length) if pile else None,
            certainty="measured" if pile else "possible",
            pids=frozenset([part.process.pid]),
        )
        yield from unless_bounded(finding, pile.bounded_at if pile else [], evidence.failed)


def _explains_the_heap(finding: Finding) -> bool:
    """Outputs in a list that has no name are arrays, though no look saw them."""
    return finding.cause in OTHER_GROWTH or (finding.cause == "outputs-piled-up" and finding.holder is None)


def _has_another_reason(heap: Heap) -> bool:
    """Autograd's nodes and compiled programs are on the heap too, even when they are too few for a finding."""
    first, last = (sum(holding.nodes for holding in heap.looks[index].holdings) for index in (0, -1))
    compiles = heap.looks[-1].programs > heap.looks[-2].programs > heap.looks[0].programs
    return compiles or (last - first) * NODE_BYTES > heap.seen * LEAST_PART


def _kept_blocks(part: Part, heap: Heap) -> list[Block]:
    """The interpreter takes its heap in large pieces, and the lines that needed a new one are a fair sample."""
    blocks = [block for block, _ in part.unclaimed] + [block for block in part.layout.blocks if block.kind == OBJECTS]
    return [block for block in blocks if heap.looks[0].tick <= block.tick < part.layout.tick]


def _growing_collection(heap: Heap, allocating: dict[tuple[str, int], int]) -> Collection | None:
    """An object that wraps a native buffer looks light, but then its line is the one that allocates."""
    searched = [look.collections for look in heap.looks if look.collections]
    if len(searched) < 2:
        return None
    earlier = {pile.holder: pile.length for piles in reversed(searched[:-1]) for pile in piles}
    least = heap.seen * LEAST_PART
    for pile in searched[-1]:
        added = pile.length - earlier.get(pile.holder, 0)
        fills = [allocating.get((store.file, store.line), 0) for store in pile.stores if store.verb == "fills"]
        if added > 0 and (pile.holder == FIGURES or pile.size > least or max(fills, default=0) > least):
            return pile
    return None


def _busiest_line(part: Part, blocks: list[Block], heap: Heap) -> Place | None:
    lines: Counter[Place | None] = Counter()
    for block in blocks:
        lines[part.process.sites.place(block.site)] += block.size
    return next((line for line, size in lines.most_common(1) if size > heap.grown * LEAST_PART), None)
