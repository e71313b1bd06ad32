"""The batch is too large for the card, and nothing is wasted.

A forward pass keeps every layer's input for the backward pass, so the peak is a fixed part and a part
that grows with the batch. Each cure shrinks the second.

Evidence: What the batch drives is what overflows.

Cure: The batch that fits, checkpointing of named modules, mixed precision.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from math import ceil, prod

from whyoom.base.cards import has_bfloat16
from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, TextEvidence, need
from whyoom.diagnose.evidence import autocast, pipeline, programs, trainer
from whyoom.diagnose.evidence.demand import USABLE, Demand, demand_of, size_of
from whyoom.ledger.modules import Module, models_of
from whyoom.ledger.sites import Place
from whyoom.libraries.torch import RECOMPUTING
from whyoom.record.events import Pass, Setup, VirtualCard
from whyoom.record.messages import Certainty
from whyoom.record.terms import FORWARD

LEAST_SHARE = 0.15  # of the demand
LEAST_SAVING = 0.1  # of the batch's part, for an option to be named
LEAST_OUTPUT = 0.05  # of a block's largest activation; what is smaller is a statistic, and not its output
LEAST_PASSES, LEAST_PAIRED = 3, 1024
MOST_TRIED = 1 << 20  # as divisors of a batch; one that is flattened may have billions of rows
LEAST_OF_AN_IMAGE, LEAST_WINDOWS, FLOAT_BYTES = 4, 4, 4  # dimensions; windows in the whole; one element
MOST_SHAPES = 2  # of a job with a fixed batch: the usual one, and an epoch's last
FRAGMENTS = 1.15  # a job that reserves this much more than it allocates cannot be trusted to do with less
CAUSE = Cause(__name__, "need", [Change("halve-the-batch")])


@CAUSE.given(Shows.BLOCKS)
def find(evidence: Evidence) -> Iterator[Finding]:
    demand = demand_of(evidence)
    current = demand.current if demand else None
    if demand is None or current is None or not current.tick or demand.batch_bytes < demand.total * LEAST_SHARE:
        return
    if evidence.run.serving or any(each.cause == "context-too-long" for each in evidence.found):
        return
    has_shapes = Shows.SHAPES in evidence.shows
    if not has_shapes and any(each.cause == "giant-tensor" for each in evidence.found):
        return
    pairs = size_of([block for block in demand.of_the_batch if demand.is_quadratic(block.shape)])
    if pairs > demand.batch_bytes / 2 and demand.batch >= LEAST_PAIRED:
        return  # not in proportion to the batch, and a giant tensor's finding says why
    passes, least = _passes_alive(demand, current), demand.batch_bytes * LEAST_SAVING
    options = [
        *_backward_sooner(demand, passes),
        *([] if has_shapes else [demand.option("half-the-batch", demand.batch_bytes // 2)]),
        *trainer.cached_loss(demand),
        *_windows(demand),
        *pipeline.of_the_decoder(demand),
        *pipeline.offloading(demand),
        *_smaller_batch(demand),
        *_checkpointing(demand),
        *_mixed_precision(demand, evidence.run.launch.card),
        *_smaller_samples(demand),
    ]
    in_passing = [block for block in demand.of_the_batch if demand.part.owner_of.get(block.serial) == "temporaries"]
    figures = Figures(
        shape=current.input_shape,
        passes=passes,
        size=demand.batch_bytes,
        is_whole=demand.whole,
        has_temporaries=size_of(in_passing) > least,
        fixed=demand.fixed,
        sum=demand.adding_up(demand.batch_bytes),
        besides=None if has_shapes else demand.total - demand.batch_bytes,  # which may hold the batch itself
        room=demand.room,
        ignored=trainer.ignored_switch(demand),
    )
    worthwhile = options[:1] + [option for option in options[1:] if (option.saves or 0) > least]
    yield need(figures, worthwhile, demand.process.sites.place(current.site))


@CAUSE.given(Shows.DRIVER)
def in_jax(evidence: Evidence) -> Iterator[Finding]:
    asked = programs.need_of(evidence)
    if (
        asked is None
        or asked.program is None
        or asked.total <= asked.limit
        or asked.working < asked.total * LEAST_SHARE
    ):
        return
    program, options = asked.program, []
    if found := programs.recomputable(program):
        options.append(asked.option("jax-checkpoint", min(found.saving, asked.working), found=found))
    if scores := programs.attention_scores(program):
        options.append(asked.option("jax-attention", min(scores, asked.working)))
    options.append(asked.option("half-the-batch", asked.working // 2))
    figures = Figures(function=program.name, size=asked.working, rest=asked.total - asked.working, room=asked.limit)
    yield need(figures, options, asked.process.sites.place(program.site), "compiled")


@CAUSE.given(Shows.GPU_MESSAGE | Shows.FULL_POOL)
def in_a_compiled_program(evidence: TextEvidence) -> Iterator[Finding]:
    message = evidence.message
    if evidence.is_a_programs_request and (message.arguments or 0) <= (message.scratch or 0):
        certainty: Certainty = "likely" if message.scratch else "possible"
        yield Finding(None, changes=[Change("smaller-program")], form="program", certainty=certainty)


def _passes_alive(demand: Demand, current: Pass) -> int:
    born_in = map(demand.process.passes.at, {block.tick for block in demand.of_the_batch if block.stage == FORWARD})
    count = sum(each is not None and each.site == current.site and each.step == current.step for each in born_in)
    return count if count >= LEAST_PASSES and current.graph else 1


def _backward_sooner(demand: Demand, passes: int) -> Iterator[Change]:
    if passes > 1:
        saving = demand.batch_bytes - demand.batch_bytes // passes
        yield demand.option("backward-after-each", demand.saving(saving, 0))


def _smaller_batch(demand: Demand) -> Iterator[Change]:
    current, size, room = demand.current, demand.batch, demand.room
    if demand.whole and (overhead := _overhead(demand)) >= FRAGMENTS:
        room = int(room / USABLE / overhead)
    most = min(int(size * USABLE), size * (room - demand.fixed) // demand.batch_bytes)
    if current is None or most < 1 or demand.in_update > demand.room:
        return
    smaller = most if most < 16 else most // 8 * 8  # tensor cores like multiples of 8
    saving = demand.batch_bytes * (size - smaller) // size
    if not demand.whole:
        yield Change("batch-at-most", figures=Figures(batch=smaller), saves=saving)
        return
    divisor = next((each for each in range(most, 0, -1)[:MOST_TRIED] if size % each == 0), 1)
    figures = Figures(batch=smaller, before=size, accumulated=divisor if current.backward else None)
    if settings := trainer.trainers_settings(demand):
        figures.settings, figures.has_negatives = settings, bool(trainer.in_batch_loss(settings))
        figures.values = trainer.for_a_batch_of(settings, most, size, bool(current.backward))
    yield Change("smaller-batch", figures=figures, saves=saving, outlook="enough")


def _trained_window(demand: Demand) -> tuple[int, ...]:
    """The sides of the images or volumes that the model trains on, if it is now evaluating a much larger one."""
    current = demand.current
    if current is None or current.graph or len(current.input_shape or ()) < LEAST_OF_AN_IMAGE:
        return ()
    whole = (current.input_shape or ())[2:]
    for each in demand.process.passes:
        sides = (each.input_shape or ())[2:]
        is_alike = each.backward and each.model == current.model and len(sides) == len(whole)
        if is_alike and prod(sides) * LEAST_WINDOWS <= prod(whole):
            return sides
    return ()


def _windows(demand: Demand) -> Iterator[Change]:
    """The input stays whole, and so does the output, with a tensor of its size that weighs the overlaps."""
    if demand.current and (window := _trained_window(demand)):
        share = prod(window) / prod((demand.current.input_shape or ())[2:])
        output = prod(demand.current.output_shape or ()) * FLOAT_BYTES
        kept = 2 * demand.current.input_bytes + output + int(demand.batch_bytes * share)
        has_monai = any("monai" in each.packages for each in demand.process.events.all(Setup))
        yield demand.option("windows", demand.batch_bytes - kept, window=window, has_monai=has_monai)


def _smaller_samples(demand: Demand) -> Iterator[Change]:
    """Where even a batch of one is too large."""
    if _trained_window(demand) or pipeline.is_in_a_pipeline(demand):
        return
    room = demand.room - demand.fixed
    one = demand.batch_bytes // max(1, demand.batch)
    if demand.whole and demand.batch and one > room > demand.room * LEAST_SHARE:
        parts = ceil(one / room * FRAGMENTS)
        yield demand.option("samples-in-parts", demand.batch_bytes - one // parts, parts=parts)


def _overhead(demand: Demand) -> float:
    """Reserved over allocated. Given room, each new shape adds to a cache that a full card would have emptied."""
    overhead, state = demand.process.most_reserved / demand.total, demand.refused.state
    sizes = {each.input_bytes for each in demand.process.passes.like(demand.current)} if demand.current else set()
    if len(sizes) > MOST_SHAPES:
        return min(overhead, max(FRAGMENTS, state.reserved / max(1, state.allocated)))
    return overhead


def _checkpointing(demand: Demand) -> Iterator[Change]:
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
    parents = tuple(dict.fromkeys(each.parent.name for each in _outermost(alike[kind]) if each.parent))
    saving = min(savings[kind], demand.total - max(demand.fixed, demand.in_update))
    settings = trainer.trainers_settings(demand)
    if settings and settings.values.get("can_checkpoint"):
        switch = trainer.checkpointing_switch(settings)
        if not settings.values.get(switch):
            yield demand.option("library-setting", saving, settings=settings, values={switch: True})
    else:
        yield replace(demand.option("recompute", saving, block=kind), targets=parents)


def _stacks_of_the_batch(demand: Demand) -> Iterator[Place]:
    for site in {block.site for block in demand.of_the_batch}:
        yield from demand.process.sites.stack(site)


def _recomputes(demand: Demand) -> bool:
    """A job that ran out in its first forward pass has yet to recompute anything, and shows it by its stacks."""
    if any(each.recomputed for each in demand.process.passes):
        return True
    return any(place.file.endswith(RECOMPUTING) for place in _stacks_of_the_batch(demand))


def _outermost(modules: list[Module]) -> list[Module]:
    inner = {each for module in modules for each in module.descendants()}
    return [module for module in modules if module not in inner]


def _recomputable(modules: list[Module]) -> int:
    insides = []
    for module in modules:
        blocks = [block for block, owner in module.blocks if owner == "activations"]
        least = max((block.size for block in blocks), default=0) * LEAST_OUTPUT
        large = sorted((block for block in blocks if block.size > least), key=lambda block: block.serial)
        # An output is as wide as the input. Where it is not kept itself, the last that is kept may be far wider.
        as_wide = [block for block in large if (block.shape or ())[-1:] == (large[0].shape or ())[-1:]]
        output = as_wide[-1] if as_wide else None
        insides.append(size_of(blocks) - (output.size if output else 0))
    return sum(insides) - max(insides)


def _mixed_precision(demand: Demand, card: VirtualCard | None) -> Iterator[Change]:
    saving, settings = autocast.saving(demand), trainer.trainers_settings(demand)
    if saving and settings and not (settings.values.get("bf16") or settings.values.get("fp16")):
        is_recent = card.kind.capability >= (8, 0) if card else has_bfloat16(demand.process.device.name)
        values = {"bf16" if is_recent else "fp16": True}
        yield demand.option("library-setting", demand.saving(saving, 0), settings=settings, values=values)
    elif saving and not settings:
        yield demand.option("autocast", demand.saving(saving, 0))
