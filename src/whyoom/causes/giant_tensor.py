"""One tensor takes a large share of the card.

Its shape usually says why: a score for every pair of tokens, a logit for every token and word, or two
dimensions that broadcasting has multiplied.

Kind: need

Evidence: One tensor takes a fifth of the card, and with its copies most of the working memory.

Cure: By its shape: fused attention, a chunked loss, or a broadcast to check.
"""

from collections.abc import Iterator
from math import ceil, prod

from whyoom.causes.demand import Demand, demand_of, size_of
from whyoom.causes.evidence import Evidence
from whyoom.causes.finding import Finding, Option, need, shape_of
from whyoom.ledger.process import Place
from whyoom.record.events import Block
from whyoom.record.terms import OPTIMIZER
from whyoom.units import MIB, format_size

LEAST_SHARE = 0.2  # of the room
DOMINANT = 0.6  # of the working memory must be it and its copies; otherwise every layer is large, and the batch is why
MOST_PADDING = MIB  # that an allocator leaves attached to a block
LEAST_VOCABULARY, LEAST_POSITIONS = 1000, 128


def find(evidence: Evidence) -> Iterator[Finding]:
    demand = demand_of(evidence)
    if demand is None:
        return
    owner_of = demand.part.owner_of
    working = [each for each in demand.part.layout.blocks if owner_of[each.serial] in ("activations", "temporaries")]
    if demand.tenant.is_imported:
        yield from _by_size(demand, working)
    shaped = {block.serial: block.shape for block in (*working, *demand.pending) if block.shape}
    blocks = [block for block in (*working, *demand.pending) if block.serial in shaped]
    largest = max(blocks, key=lambda block: block.size, default=None)
    if largest is None or largest.size < demand.room * LEAST_SHARE or _is_a_weight(demand, largest):
        return
    copies = [block for block in blocks if prod(shaped[block.serial]) == prod(shaped[largest.serial])]
    size, shape = size_of(copies), max((shaped[block.serial] for block in copies), key=len)
    found = _read(demand, shape, size, copies) if size >= demand.batch_bytes * DOMINANT else None
    if found:
        yield need(
            "giant-tensor",
            f"One tensor of {shape_of(shape)} {largest.dtype} takes {format_size(largest.size)}.",
            [found[0]] + [f"{len(copies)} tensors of that size are alive together"] * (len(copies) > 1),
            [found[1]],
            demand.tenant.place(min(copies, key=lambda block: block.serial).site),
        )


def _by_size(demand: Demand, working: list[Block]) -> Iterator[Finding]:
    """A snapshot has no shapes."""
    blocks = [*working, *demand.pending]
    largest = max(blocks, key=lambda block: block.size)
    copies = [block for block in blocks if largest.size - block.size <= MOST_PADDING]
    if largest.size < demand.room * LEAST_SHARE or size_of(copies) < size_of(blocks) * DOMINANT:
        return
    if largest.stage == OPTIMIZER or any(abs(each.size - largest.size) <= MOST_PADDING for each in demand.weights):
        return
    facts = [f"the card had room for {format_size(demand.room)} in all"]
    facts += [f"{len(copies)} tensors of that size are needed together"] * (len(copies) > 1)
    advice = "check that line's shapes for attention scores, logits or a broadcast; or compute it in chunks"
    yield need(
        "giant-tensor",
        f"One tensor takes {format_size(largest.size)}.",
        facts,
        [Option(advice, size_of(copies) // 2)],
        demand.tenant.place(min(copies, key=lambda block: block.serial).site),
    )


def _is_a_weight(demand: Demand, block: Block) -> bool:
    return any(weight.shape == block.shape for weight in demand.weights)


def _read(demand: Demand, shape: tuple[int, ...], size: int, copies: list[Block]) -> tuple[str, Option] | None:
    """What the shape most likely is, and the cure for that. A layer's ordinary output is the batch's doing."""
    chunks = max(2, ceil(size / max(demand.room - (demand.total - size), demand.room * LEAST_SHARE / 2)))
    saving = demand.saving(size - size // chunks, 0)
    layers = {module.id for model in demand.tenant.models for module in model.modules if module.weights}
    parents = {module.parent for model in demand.tenant.models for module in model.modules}
    first = min(copies, key=lambda block: block.serial)
    stack = demand.tenant.stack(first.site)
    # A module of the user's own may have weights and no children, and still compute anything.
    from_a_layer = first.module in layers - parents and demand.tenant.place(first.site) not in stack[:1]
    if shape[-1] >= LEAST_VOCABULARY and any(
        weight.shape and weight.shape[0] == shape[-1] for weight in demand.weights
    ):
        reading = f"it has {shape[-1]:,} outputs of one layer for each of {prod(shape[:-1]):,} rows, as logits do"
        return reading, demand.option(f"computing that layer and the loss in {chunks} chunks", saving)
    of_the_input = (demand.current.input_shape if demand.current else None) or ()
    takes_images = len(of_the_input) > 3
    is_square = len(shape) > 2 and shape[-1] == shape[-2] >= LEAST_POSITIONS
    if is_square and not (takes_images and (from_a_layer or of_the_input[-1] % shape[-1] == 0)):
        reading = f"it has an entry for every pair of {shape[-1]:,} positions, as attention does"
        return reading, demand.option(_fused_attention(stack), demand.saving(size, 0))
    if from_a_layer or (takes_images and not demand.is_quadratic(shape)):
        return None
    reading = "if no such shape was meant, broadcasting has multiplied two dimensions that should have matched"
    return reading, demand.option(
        f"check the operands' shapes; if they are right, computing it in {chunks} chunks", saving
    )


def _fused_attention(stack: list[Place]) -> str:
    """Given a type or a mask that no fused kernel of this card takes, PyTorch's function stores the scores too."""
    caller = next((each.file for each in stack if "/torch/" not in each.file), "")
    if caller.endswith("/sdpa_attention.py") or any(each.function == "multi_head_attention_forward" for each in stack):
        return (
            "a dtype and mask that this card's fused attention takes (float16 before Ampere), with no weights returned,"
        )
    if "/transformers/" in caller:
        return 'fused attention (`attn_implementation="sdpa"`)'
    return "fused attention (`F.scaled_dot_product_attention`, in a dtype that this card's fused kernels take)"
