"""One tensor takes a large share of the card.

Its shape usually says why: a score for every pair of tokens, a logit for every token and word, or two
dimensions that broadcasting has multiplied.

Evidence: One tensor takes a fifth of the card, and with its copies most of the working memory. Or a replay
buffer, as an array or a `deque` with a `maxlen`, is larger at its full size than the room there is.

Cure: By its shape: fused attention, a chunked loss, a broadcast to check, or a shorter buffer.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import ceil, prod

from whyoom.base.units import GIB, MIB
from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, TextEvidence, need
from whyoom.diagnose.evidence import buffers
from whyoom.diagnose.evidence.demand import Demand, demand_of, size_of
from whyoom.ledger.sites import Place
from whyoom.libraries import transformers
from whyoom.libraries.torch import ATTENTION
from whyoom.record.events import Block
from whyoom.record.messages import Certainty
from whyoom.record.terms import OPTIMIZER

LEAST_SHARE = 0.2  # of the room
DOMINANT = 0.6  # of the working memory must be it and its copies; otherwise every layer is large, and the batch is why
MOST_PADDING = MIB  # that an allocator leaves attached to a block
LEAST_VOCABULARY, LEAST_POSITIONS = 1000, 128
MOST_COPIES_OF_LOGITS = 10  # with more, every block has such a layer
# For a request in a message.
LARGE, GIANT = 0.1, 0.2  # shares of the pool
LARGE_ANYWHERE, GIANT_ANYWHERE = 2 * GIB, 8 * GIB  # where the pool's size is not printed
MISTAKE = 10  # times the pool; a smaller batch will not cure that
LONG_SIDE, MUCH_PADDING = 1000, 0.5
CAUSE = Cause(__name__, "need", [Change("smaller-tensor")])


@CAUSE.given(Shows.SHAPES)
def find(evidence: Evidence) -> Iterator[Finding]:
    demand = demand_of(evidence)
    if demand is None:
        return
    shaped = {block.serial: block.shape for block in _working(demand) if block.shape}
    blocks = [block for block in _working(demand) if block.serial in shaped]
    largest = max(blocks, key=lambda block: block.size, default=None)
    if largest is None or largest.size < demand.room * LEAST_SHARE or largest.shape in demand.state_shapes:
        return
    copies = [block for block in blocks if prod(shaped[block.serial]) == prod(shaped[largest.serial])]
    size, shape = size_of(copies), max((shaped[block.serial] for block in copies), key=len)
    if size >= demand.batch_bytes * DOMINANT and (option := _option(demand, shape, size, copies)):
        figures = Figures(
            shape=shape, dtype=largest.dtype, size=largest.size, copies=len(copies), rows=prod(shape[:-1])
        )
        figures.lever = option.lever  # which says what the shape most likely is
        yield need(figures, [option], _first_line(demand, copies))


@CAUSE.given(Shows.HOST)
def on_the_host(evidence: Evidence) -> Iterator[Finding]:
    if evidence.failed and not evidence.gpu:
        yield from buffers.refused(evidence)
        yield from buffers.being_written(evidence)
    if not evidence.gpu:
        yield from buffers.filling(evidence)


@CAUSE.given(Shows.HOLDERS)
def with_a_bound(evidence: Evidence) -> Iterator[Finding]:
    return buffers.bounded(evidence)


@CAUSE.given(Shows.INFERRED_OWNERS)
def by_size(evidence: Evidence) -> Iterator[Finding]:
    demand = demand_of(evidence)
    if demand is None:
        return
    blocks = _working(demand)
    largest = max(blocks, key=lambda block: block.size)
    copies = [block for block in blocks if largest.size - block.size <= MOST_PADDING]
    if largest.size < demand.room * LEAST_SHARE or size_of(copies) < size_of(blocks) * DOMINANT:
        return
    if largest.stage == OPTIMIZER or any(abs(each.size - largest.size) <= MOST_PADDING for each in demand.weights):
        return
    figures, option = Figures(size=largest.size, room=demand.room, copies=len(copies)), Change("check-the-line")
    yield need(figures, [replace(option, saves=size_of(copies) // 2)], _first_line(demand, copies), "size")


@CAUSE.given(Shows.FULL_POOL)
def in_a_message(evidence: TextEvidence) -> Iterator[Finding]:
    """The line that failed is the line to change only here, where its own request is the trouble."""
    message, size, where = evidence.message, evidence.message.requested or 0, evidence.place
    if evidence.is_a_programs_request and message.largest and (message.padding or 0) > message.largest * MUCH_PADDING:
        certainty: Certainty = "likely" if message.largest > size / 10 else "possible"
        yield Finding(message.padding, changes=[Change("reshape")], form="padded", where=where, certainty=certainty)
    share = evidence.balance.share(size)
    is_large = share >= LARGE if message.capacity else size >= LARGE_ANYWHERE
    if not is_large or message.trait in ("program", "commit", "pinned") or message.pool == "shm":
        return
    is_giant = share >= GIANT if message.capacity else size >= GIANT_ANYWHERE
    certainty = "measured" if share > 1 else "likely" if is_giant else "possible"
    if message.speaker == "XLA" and message.shape is None and size < GIANT_ANYWHERE:
        certainty = "possible"  # it asks in one piece for all the temporaries of a program
    sides = [side for side, count in Counter(message.shape or ()).items() if count > 1 and side >= LONG_SIDE]
    is_a_mistake = share > MISTAKE or (not message.capacity and size > 4 * GIANT_ANYWHERE)
    changes = [Change("check-the-line")] if sides or is_a_mistake else []
    yield Finding(None, Figures(share=share, sides=sides), changes, "message", where, certainty=certainty)


def _working(demand: Demand) -> list[Block]:
    owner_of, blocks = demand.part.owner_of, demand.part.layout.blocks
    return [each for each in blocks if owner_of[each.serial] in ("activations", "temporaries")] + demand.pending


def _first_line(demand: Demand, copies: list[Block]) -> Place | None:
    return demand.process.sites.place(min(copies, key=lambda block: block.serial).site)


def _option(demand: Demand, shape: tuple[int, ...], size: int, copies: list[Block]) -> Change | None:
    """The cure for what the shape most likely is. A layer's ordinary output is the batch's doing."""
    chunks = max(2, ceil(size / max(demand.room - (demand.total - size), demand.room * LEAST_SHARE / 2)))
    saving = demand.saving(size - size // chunks, 0)
    layers = {module.id for model in demand.process.models for module in model.modules if module.weights}
    parents = {module.parent for model in demand.process.models for module in model.modules}
    first = min(copies, key=lambda block: block.serial)
    stack = demand.process.sites.stack(first.site)
    # A module of the user's own may have weights and no children, and still compute anything.
    from_a_layer = first.module in layers - parents and demand.process.sites.place(first.site) not in stack[:1]
    is_a_layers_width = any(weight.shape and weight.shape[0] == shape[-1] for weight in demand.weights)
    if shape[-1] >= LEAST_VOCABULARY and is_a_layers_width and len(copies) <= MOST_COPIES_OF_LOGITS:
        return demand.option("loss-in-chunks" if demand.trains else "fewer-logits", saving, chunks=chunks)
    of_the_input = (demand.current.input_shape if demand.current else None) or ()
    takes_images = len(of_the_input) > 3
    is_square = len(shape) > 2 and shape[-1] == shape[-2] >= LEAST_POSITIONS
    if is_square and not (takes_images and (from_a_layer or of_the_input[-1] % shape[-1] == 0)):
        return demand.option(_fused_attention(stack), demand.saving(size, 0))
    if from_a_layer or (takes_images and not demand.is_quadratic(shape)):
        return None
    return demand.option("in-chunks", saving, chunks=chunks)


def _fused_attention(stack: list[Place]) -> str:
    """Given a type or a mask that no fused kernel of this card takes, PyTorch's function stores the scores too."""
    caller = next((each.file for each in stack if "/torch/" not in each.file), "")
    if caller.endswith(transformers.FUSED_ATTENTION) or any(each.function == ATTENTION for each in stack):
        return "fusable-attention"
    return "sdpa-option" if transformers.FOLDER in caller else "fused-attention"
