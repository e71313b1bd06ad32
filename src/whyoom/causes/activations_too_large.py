"""The batch is too large for the card, and nothing is wasted.

A forward pass keeps every layer's input for the backward pass, so the peak is a fixed part and a part
that grows with the batch. Each cure shrinks the second.

Kind: need

Evidence: What the batch drives is what overflows.

Cure: The batch that fits, checkpointing of named modules, mixed precision.
"""

from collections import defaultdict
from collections.abc import Iterator
from math import ceil

from whyoom.causes import autocast
from whyoom.causes.demand import USABLE, Demand, demand_of, size_of
from whyoom.causes.evidence import Evidence
from whyoom.causes.finding import Finding, Option, need, shape_of
from whyoom.ledger.modules import Module, models_of
from whyoom.record.events import Pass
from whyoom.record.terms import FORWARD
from whyoom.units import format_size

LEAST_SHARE = 0.15  # of the demand
LEAST_SAVING = 0.1  # of the batch's part, for an option to be named
LEAST_OUTPUT = 0.05  # of a block's largest activation; what is smaller is a statistic, and not its output
MOST_NAMED, LEAST_PASSES, LEAST_PAIRED = 4, 3, 1024
MOST_TRIED = 1 << 20  # as divisors of a batch; one that is flattened may have billions of rows
MOST_SHAPES = 2  # of a job with a fixed batch: the usual one, and an epoch's last
FRAGMENTS = 1.15  # a job that reserves this much more than it allocates cannot be trusted to do with less


def find(evidence: Evidence) -> Iterator[Finding]:
    demand = demand_of(evidence)
    current = demand.current if demand else None
    if demand is None or current is None or not current.tick or demand.batch_bytes < demand.total * LEAST_SHARE:
        return
    if demand.tenant.is_imported and any(each.cause == "giant-tensor" for each in evidence.found):
        return
    least = "" if demand.whole else "at least "
    batch = f"A batch of {shape_of(current.input_shape)}" if current.input_shape else "One batch"
    pairs = size_of([block for block in demand.of_the_batch if demand.is_quadratic(block.shape)])
    if pairs > demand.batch_bytes / 2 and demand.batch >= LEAST_PAIRED:
        return  # not in proportion to the batch, and a giant tensor's finding says why
    passes = _passes_alive(demand, current)
    if passes > 1:
        shape = "" if current.input_shape is None else f" of {shape_of(current.input_shape)}"
        batch = f"{passes} passes{shape}, all alive until one backward pass,"
    fixed = f"{least}{format_size(demand.fixed)} does not depend on the batch"
    if demand.whole:
        fixed = demand.adding_up(demand.batch_bytes, "that does not depend on the batch")
    if demand.tenant.is_imported:  # the rest may hold the batch itself
        fixed = f"{format_size(demand.total - demand.batch_bytes)} was allocated besides"
    options = [
        *_backward_sooner(demand, passes),
        *_smaller_batch(demand),
        *_checkpointing(demand),
        *_mixed_precision(demand),
        *_smaller_samples(demand),
    ]
    in_passing = [block for block in demand.of_the_batch if demand.part.owner_of.get(block.serial) == "temporaries"]
    what = "activations and temporaries" if size_of(in_passing) > demand.batch_bytes * LEAST_SAVING else "activations"
    yield need(
        "activations-too-large",
        f"{batch} need{'s' * (passes == 1)} {least}{format_size(demand.batch_bytes)} for {what}.",
        [f"{fixed}; the card has room for {format_size(demand.room)}"],
        [option for option in options if option.bytes > demand.batch_bytes * LEAST_SAVING or option is options[0]],
        demand.tenant.place(current.site),
    )


def _passes_alive(demand: Demand, current: Pass) -> int:
    born_in = map(demand.tenant.pass_at, {block.tick for block in demand.of_the_batch if block.stage == FORWARD})
    count = sum(each is not None and each.site == current.site and each.step == current.step for each in born_in)
    return count if count >= LEAST_PASSES and current.graph else 1


def _backward_sooner(demand: Demand, passes: int) -> Iterator[Option]:
    if passes > 1:
        saving = demand.batch_bytes - demand.batch_bytes // passes
        yield demand.option("if they are micro-batches, a `backward()` after each", demand.saving(saving, 0))


def _smaller_batch(demand: Demand) -> Iterator[Option]:
    current, size, room = demand.current, demand.batch, demand.room
    if demand.tenant.is_imported:
        half = demand.batch_bytes // 2
        yield demand.option("half the batch", half)
    if demand.whole and (overhead := _overhead(demand)) >= FRAGMENTS:
        room = int(room / USABLE / overhead)
    most = min(int(size * USABLE), size * (room - demand.fixed) // demand.batch_bytes)
    if current is None or most < 1 or demand.in_update > demand.room:
        return
    smaller = most if most < 16 else most // 8 * 8  # tensor cores like multiples of 8
    saving = demand.batch_bytes * (size - smaller) // size
    if not demand.whole:
        yield Option(f"a batch of {smaller} at most, and maybe far less: the pass had not reached its peak", saving)
        return
    divisor = next((each for each in range(most, 0, -1)[:MOST_TRIED] if size % each == 0), 1)
    words = f"batch {smaller} should fit, in place of {size}"
    if current.backward:
        words += (
            f" ({size // divisor} accumulated batches of {divisor} keep the samples in a step, "
            f"though batch norm and in-batch negatives would see only {divisor})"
        )
    yield Option(words, saving, enough=True)


def _smaller_samples(demand: Demand) -> Iterator[Option]:
    """Where even a batch of one is too large."""
    room = demand.room - demand.fixed
    one = demand.batch_bytes // max(1, demand.batch)
    if demand.whole and demand.batch and one > room > demand.room * LEAST_SHARE:
        parts = ceil(one / room * FRAGMENTS)
        change = f"one sample at a time, in {parts} or more parts (patches, tiles or shorter sequences),"
        yield demand.option(change, demand.batch_bytes - one // parts)


def _overhead(demand: Demand) -> float:
    """Reserved over allocated. Given room, each new shape adds to a cache that a full card would have emptied."""
    overhead, state = demand.tenant.most_reserved / demand.total, demand.refused.state
    sizes = {each.input_bytes for each in demand.tenant.like(demand.current)} if demand.current else set()
    if len(sizes) > MOST_SHAPES:
        return min(overhead, max(FRAGMENTS, state.reserved / max(1, state.allocated)))
    return overhead


def _checkpointing(demand: Demand) -> Iterator[Option]:
    """Of repeated blocks, each then keeps only its output, and one at a time is recomputed."""
    alike: dict[str, list[Module]] = defaultdict(list)
    for model in models_of(demand.part):
        for module in model.descendants():
            siblings = [each for each in module.parent.children if each.type == module.type] if module.parent else []
            if module.children and len(siblings) > 1:
                alike[module.type].append(module)
    savings = {kind: _recomputable(_outermost(modules)) for kind, modules in alike.items()}
    kind = max(savings, key=savings.__getitem__, default=None)
    if kind is None or not (demand.current and demand.current.graph) or _recomputes(demand):
        return
    parents = list(dict.fromkeys(f"`{each.parent.name}`" for each in _outermost(alike[kind]) if each.parent))
    named = ", ".join(parents[:MOST_NAMED]) + " and others" * (len(parents) > MOST_NAMED)
    saving = min(savings[kind], demand.total - max(demand.fixed, demand.in_update))
    yield demand.option(f"checkpointing each {kind} in {named}", saving)


def _recomputes(demand: Demand) -> bool:
    """A job that ran out in its first forward pass has yet to recompute anything, and shows it by its stacks."""
    if any(each.recomputed for each in demand.tenant.passes):
        return True
    sites = {block.site for block in demand.of_the_batch}
    return any(
        place.file.endswith("torch/utils/checkpoint.py") for site in sites for place in demand.tenant.stack(site)
    )


def _outermost(modules: list[Module]) -> list[Module]:
    inner = {each for module in modules for each in module.descendants()}
    return [module for module in modules if module not in inner]


def _recomputable(modules: list[Module]) -> int:
    insides = []
    for module in modules:
        blocks = [block for block, owner in module.blocks if owner == "activations"]
        least = max((block.size for block in blocks), default=0) * LEAST_OUTPUT
        output = max((block for block in blocks if block.size > least), key=lambda block: block.serial, default=None)
        insides.append(size_of(blocks) - (output.size if output else 0))
    return sum(insides) - max(insides)


def _mixed_precision(demand: Demand) -> Iterator[Option]:
    if saving := autocast.saving(demand):
        yield demand.option("mixed precision (`torch.autocast`)", demand.saving(saving, 0))
