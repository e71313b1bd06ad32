"""Evaluation records autograd graphs that no backward pass will use.

`model.eval()` does not turn recording off. Each batch then keeps its activations for as long as
its output lives, which is at least until the next batch's output replaces it.

Evidence: A pass recorded a graph that no backward pass or `autograd.grad` went through.

Cure: `torch.no_grad()`.
"""

from collections.abc import Iterator
from heapq import nlargest

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Holder, Shows
from whyoom.diagnose.evidence.gathering import gathered
from whyoom.ledger.claims import Held
from whyoom.ledger.moment import Part
from whyoom.ledger.process import Process
from whyoom.ledger.sites import Place
from whyoom.record.events import Block, Pass
from whyoom.record.terms import FORWARD, LOSS

WORKING_BLOCKS = 2  # even without a graph, a layer's input and output are alive together
CAUSE = Cause(__name__, "waste", [Change("no-grad")], is_a_leak=True)


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    for part in evidence.moment.parts:
        yield from _in_process(evidence, part)


def _in_process(evidence: Evidence, part: Part) -> Iterator[Finding]:
    process, now = part.process, part.layout.tick

    def needless(block: Block) -> Pass | None:
        born_in = process.passes.at(block.tick)
        return born_in if block.stage in (FORWARD, LOSS) and born_in and process.passes.is_never_used(born_in) else None

    # Variables of a forward pass in progress hold activations too.
    kept = {
        held: [
            block for block in held.blocks if needless(block) and (held.holding.role == "saved" or block.tick == now)
        ]
        for held in evidence.held_in(part)
        if held.holding.role in ("saved", "array")
    }
    blocks = [block for own in kept.values() for block in own]
    blocks += [block for block, owner in part.unclaimed if owner == "activations" and needless(block)]
    culprit = needless(max(blocks, key=lambda block: block.resident)) if blocks else None
    if culprit is None or _was_skipped(process, culprit):
        return
    working = sum(nlargest(WORKING_BLOCKS, (block.resident for block in blocks if block.tick == now)))
    size = sum(block.resident for block in blocks) - working
    batches = len({block.tick for block in blocks})
    carriers = {held: sum(block.resident for block in own if block.tick < now) for held, own in kept.items()}
    carrier: Held | None = max((held for held in carriers if carriers[held]), key=carriers.__getitem__, default=None)
    carrier = carrier or _carrier_in_any_look(part, culprit)
    first = min(each.tick for each in process.passes.like(culprit))
    # What the other passes add to the floor stays, as a student's training does beside a teacher.
    others = [each.top - each.floor for each in process.passes if each.tick > first and each.site != culprit.site]
    floor = min(each.floor for each in process.passes.like(culprit))
    size_left = size if evidence.failed or part.layout.small is None else part.live - floor - max(others, default=0)
    yield Finding(
        evidence.saving(part, min(size, max(0, size_left)), lambda each: each.tick < first),
        Figures(saved=size + working, batches=batches),
        where=_own_line(process, culprit),
        holder=Holder.of(carrier.holding) if carrier else None,
        certainty="measured" if culprit.backward is False or process.exit else "likely",
        explains=[held for held, own in kept.items() if own],
    )


def _was_skipped(process: Process, culprit: Pass) -> bool:
    """A training batch that was dropped, as for a loss that is not finite, stands alone among used ones."""
    neighbours = [each for each in process.passes.like(culprit) if abs(each.tick - culprit.tick) == 1]
    return bool(neighbours) and all(each.backward for each in neighbours)


def _own_line(process: Process, culprit: Pass) -> Place | None:
    """Not a line that training runs too, as in a helper that computes the loss for both."""
    shared = {place for each in process.passes if each.backward for place in process.sites.stack(each.site)}
    return next(
        (place for place in process.sites.places(culprit.site) if place not in shared),
        process.sites.place(culprit.site),
    )


def _carrier_in_any_look(part: Part, culprit: Pass) -> Held | None:
    """At the peak a lone batch's graph is still being built; a later look shows where it ends up."""
    ticks = {each.tick for each in part.process.passes.like(culprit)}
    holdings = [
        each
        for look in part.process.looks
        for each in look.holdings
        if each.role == "saved" and each.users and (look.stage != FORWARD or look.tick > each.last_tick)
    ]
    holding = max((each for each in holdings if each.last_tick in ticks), key=lambda each: each.size, default=None)
    return Held(part.process, holding) if holding else None


@CAUSE.given(Shows.INFERRED_OWNERS)
def by_lines(evidence: Evidence) -> Iterator[Finding]:
    return gathered(evidence, "unused graphs")
