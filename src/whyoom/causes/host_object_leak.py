"""Figures, log records or other objects collect on the host.

pyplot keeps every figure until it is closed. A number in a Python list takes 32 bytes, and a small tensor some
hundreds.

Kind: waste

Evidence: The heap grows in every part of the run and never levels off, while no array or graph accounts for it.

Cure: Close or drop them.
"""

from collections import Counter
from collections.abc import Iterator

from whyoom.causes.evidence import Evidence
from whyoom.causes.finding import Finding, choose, unless_bounded
from whyoom.causes.heap import Heap, gradual_growth
from whyoom.ledger.moment import Part
from whyoom.ledger.process import Place
from whyoom.ledger.trend import in_floors
from whyoom.record.events import Block, Collection
from whyoom.record.terms import FIGURES, OBJECTS
from whyoom.units import format_size

OTHER_GROWTH = {"compile-cache-growth", "run-ahead"}
NODE_BYTES = 500  # the least that an autograd node costs
LEAST_PART = 0.15  # of the growth, for a collection's estimate or a line's blocks to explain it


def find(evidence: Evidence) -> Iterator[Finding]:
    if any(map(_explains_the_heap, evidence.found)):
        return
    for part in evidence.moment.parts:
        heap, rise = gradual_growth(part), in_floors(part.process)
        if heap is None or rise is None or part.queued or _has_another_reason(heap):
            continue
        first, blocks = heap.looks[0], _kept_blocks(part, heap)
        allocating = part.process.lines_behind(blocks)
        pile, made = _growing_collection(heap, allocating), _busiest_line(part, blocks, heap)
        if pile and (pile.bound or pile.in_dataset):
            continue
        summary, fix = _words(pile, made)
        steps = max(1, part.layout.step - first.step or part.layout.tick - first.tick)
        filled = choose(pile.stores, ("fills", "updates"), part.process, allocating) if pile else None
        finding = Finding(
            "host-object-leak",
            summary,
            heap.grown,
            [f"it grows {format_size(heap.grown / steps)} a step, over {steps:,} steps, outside any array"],
            fix,
            where=filled or made,
            holder=pile.holder if pile else None,
            held_by=f"{pile.holder}, at least {pile.length:,} of them" if pile else None,
            certainty="measured" if pile else "possible",
            pids=frozenset([part.process.pid]),
        )
        yield from unless_bounded(finding, pile.bounded_at if pile else [], evidence.failed)


def _words(pile: Collection | None, made: Place | None) -> tuple[str, str]:
    if pile is None:
        fix = "close or drop what this line makes" if made else "look for objects that each step leaves behind"
        doubt = "; they may only be waiting for the collector, which `--remedy paced-gc` would show"
        return "The heap grows in every step, and no variable was found that holds it.", fix + doubt
    if pile.holder == FIGURES:
        return "pyplot keeps every figure that was not closed.", "call `plt.close(figure)` after saving it"
    return f"`{pile.holder}` collects objects in every step.", "write them out or reduce them, and keep only the latest"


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
        lines[part.process.place(block.site)] += block.size
    return next((line for line, size in lines.most_common(1) if size > heap.grown * LEAST_PART), None)
