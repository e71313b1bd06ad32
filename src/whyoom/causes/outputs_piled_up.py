"""Predictions, hook outputs or a metric's state collect, batch after batch.

The look-alikes are buffers with a bound, caches that the model reads back, collected inputs, and features
that another model is then trained on. Where the Hugging Face Trainer, torchmetrics, Lightning or Keras does the
collecting, the finding points at the call and names that library's own option.

Kind: waste

Evidence: A collection, or an array joined anew each batch, grows with model outputs and never levels off.

Cure: Reduce before storing; or the library's own option.
"""

from collections.abc import Iterator
from heapq import nlargest

from msgspec.structs import replace

from whyoom.causes.evidence import Evidence, growth
from whyoom.causes.finding import Finding, describe, filling_line, made_at, shape_of, unless_bounded
from whyoom.causes.piles import LEAST_PASSES, Pile, piles_in
from whyoom.ledger.moment import Part
from whyoom.record.events import Block, Holding
from whyoom.units import counted, format_size

COPY_TOLERANCE = 0.2  # of a pile's size; it may have grown by a batch since it was joined


def find(evidence: Evidence) -> Iterator[Finding]:
    for part in evidence.moment.parts:
        piles = piles_in(evidence, part)
        taken = [held for held in part.held if held not in evidence.held] + [pile.held for pile in piles]
        serials = {block.serial for held in taken for block in held.blocks}
        spare = [block for block in part.layout.blocks if block.serial not in serials and _may_be_a_copy(part, block)]
        for pile in piles:
            copies = _copies(pile, spare)
            spare = [block for block in spare if block not in copies]
            bounded_at = [line for _, holding in pile.history for line in holding.bounded_at if not pile.keeper]
            yield from unless_bounded(_finding(pile, copies, part), bounded_at, evidence.failed)


def _finding(pile: Pile, copies: list[Block], part: Part) -> Finding:
    held, keeper, extra = pile.held, pile.keeper, sum(block.resident for block in copies)
    holding = _plainest(pile)
    facts = [f"{_growth(pile)}, and was not seen to level off"]
    facts += [f"it holds {holding.dtype} of {shape_of(holding.shape)}{made_at(held)}"] * bool(holding.dtype)
    if extra > held.size * COPY_TOLERANCE:
        facts.append(
            f"working on them takes {format_size(extra)} more" if keeper else "joining them makes a second copy"
        )
    subject = f"`{holding.holder}`" if holding.holder else "An unnamed list"
    what = "outputs from" if pile.certainty == "measured" else "arrays in"  # they may not be the model's
    return Finding(
        "outputs-piled-up",
        keeper.summary if keeper else f"{subject} collects {what} every batch.",
        held.size + extra,
        facts,
        "; or ".join(keeper.cures(held, keeper.callers(held)))
        if keeper
        else "reduce each batch to what you need (a sum, an argmax) before you store it, or write it to disk",
        where=keeper.users_call(held) if keeper else filling_line(held),
        holder=holding.holder or None,
        held_by=describe(holding) if holding.holder else None,
        certainty=pile.certainty,
        explains=[held, *(other for other in part.held if other.blocks and other.blocks[0] in copies)],
    )


def _plainest(pile: Pile) -> Holding:
    """Inside a library it is a helper's argument for a moment, and an object's attribute for good."""
    own = pile.held.holding
    lasting = [each for _, each in pile.history if any(store.verb == "fills" for store in each.stores)]
    if own.users or not lasting or "." in own.holder:
        return own
    return replace(own, holder=lasting[-1].holder, scope=lasting[-1].scope)


def _growth(pile: Pile) -> str:
    if len({block.tick for block in pile.held.blocks}) >= LEAST_PASSES:
        return growth(pile.held)
    (first, earliest), (last, latest) = pile.history[0], max(pile.history, key=lambda each: each[1].size)
    if last.tick == first.tick:
        return "it has a row for every sample"
    span = counted(last.tick - first.tick, "batch", "batches")
    return f"grew from {format_size(earliest.size)} to {format_size(latest.size)} in {span}"


def _may_be_a_copy(part: Part, block: Block) -> bool:
    return part.owner_of.get(block.serial) in ("temporaries", "held", "native", "activations", "inputs")


def _copies(pile: Pile, spare: list[Block]) -> list[Block]:
    """What goes with the pile: a block of its own size, which is its concatenation or the array that it was made from.

    A library's work on it, such as sorting a metric's scores, goes too.
    """
    held, keeper = pile.held, pile.keeper
    if keeper and (made := [block for block in spare if block.tick and keeper.made(held.process, block.site)]):
        return made
    size, newest = sum(block.size for block in held.blocks), max((block.serial for block in held.blocks), default=0)
    site = held.site
    copies = [
        block
        for block in spare
        if abs(block.size - size) < size * COPY_TOLERANCE and (block.serial > newest or block.site == site)
    ]
    return nlargest(1, copies, key=lambda block: block.resident)
