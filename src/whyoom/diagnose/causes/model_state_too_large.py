"""Parameters, gradients and optimizer state do not fit, whatever the batch.

Adam in float32 takes 16 bytes for each parameter, and its default implementation 4 more while it steps.

Evidence: Parameters, gradients and optimizer state leave no room for a batch.

Cure: A fused optimizer, 8-bit state, bfloat16, sharding, adapters.
"""

from collections.abc import Iterator
from math import ceil

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, TextEvidence, need
from whyoom.diagnose.evidence import pipeline, programs, serving, trainer
from whyoom.diagnose.evidence.demand import Demand, demand_of, in_float32, size_of
from whyoom.ledger.settings import Settings, settings_of
from whyoom.libraries.torch import SHARDED_MODULES
from whyoom.record.terms import LOAD

LEAST_SHARE = 0.5  # of the demand without its batch; otherwise the card is full of something else
NEARLY_ALL = 0.9  # of the room leaves none for a batch worth running
SHARDED_SHARE = 0.7  # of each card, so that a batch and the gathered layers fit beside the shards
LEAST_STEPPING = 0.02  # of the state; an optimizer that takes less for its step is fused already
LEAST_TRAINED = 0.5  # gradients and optimizer state, over the weights; with less, most weights are frozen already
SAVED_BY_4_BITS = 0.6  # of weights in 16; embeddings and the output layer stay as they are
MOSTLY_LIVE = 0.7  # of the card, in a message
_AT_REST = ("parameters", "optimizer", "inputs", "held")
_ITEM_BYTES = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2}
CAUSE = Cause(__name__, "need", [Change("smaller-state")])


@CAUSE.given(Shows.BLOCKS)
def find(evidence: Evidence) -> Iterator[Finding]:
    if evidence.run.serving:
        yield from serving.too_large(evidence)
        return
    demand = demand_of(evidence)
    if demand is None:
        return
    state, fixed = demand.state, max(demand.fixed, demand.in_update)
    if fixed < demand.room * NEARLY_ALL or state.total() < min(fixed, demand.room) * LEAST_SHARE:
        return
    waiting = 0 if demand.whole else _not_yet_moved(evidence, demand)
    state["parameters"] += waiting
    stepping = max(0, demand.in_update - state.total() - demand.part.owners["workspace"] - demand.part.owners["held"])
    size = state.total() + stepping
    figures = Figures(size=size, room=demand.room, is_whole=demand.whole, owners=+state, waiting=waiting)
    figures.stepping = stepping if stepping > size * LEAST_STEPPING else 0
    figures.sum = demand.adding_up(size) if demand.whole and size <= demand.charged else None
    weights = max(demand.weights, key=lambda block: block.size, default=None)
    where = demand.process.sites.place(weights.site) if weights else None
    if not demand.trains:
        yield need(figures, list(_for_inference(demand, size)), where, "weights")
        return
    yield need(figures, list(_options(demand, size, stepping, state["parameters"])), where)


@CAUSE.given(Shows.DRIVER)
def in_jax(evidence: Evidence) -> Iterator[Finding]:
    asked = programs.need_of(evidence)
    size = asked.total - asked.working - evidence.wasted if asked else 0
    if asked is None or size < asked.limit * NEARLY_ALL or asked.total <= asked.largest_limit:
        return
    cards = max(2, ceil(size / (asked.limit * SHARDED_SHARE)))
    blocks = [each for each in asked.part.layout.blocks if each.shape]
    options = [
        asked.option("bfloat16", in_float32(blocks) // 2),
        asked.option("jax-shard", size - size // cards, cards=cards),
    ]
    owners = {owner: each for owner, each in asked.part.owners.items() if owner in _AT_REST and each}
    figures = Figures(size=size, room=asked.limit, is_whole=asked.whole, owners=owners)
    largest = max(blocks, key=lambda block: block.size, default=None)
    yield need(figures, options, asked.process.sites.place(largest.site) if largest else None, "arrays")


@CAUSE.given(Shows.MESSAGE)
def in_a_message(evidence: TextEvidence) -> Iterator[Finding]:
    message, doing = evidence.message, evidence.context.doing
    if evidence.is_a_programs_request and (message.arguments or 0) > (message.scratch or 0):
        yield Finding(None, changes=[Change("smaller-arguments")], form="program", certainty="likely")
    live = evidence.balance.share(message.allocated)
    if doing in ("optimizer", "model") and live >= MOSTLY_LIVE and not evidence.has_trained:
        yield Finding(None, Figures(doing=doing, live=live), form="message", certainty="likely")


def _not_yet_moved(evidence: Evidence, demand: Demand) -> int:
    """`model.to(device)` stopped half way, and the rest of the weights are still on the host."""
    if demand.part.layout.stage != LOAD:
        return 0
    looks = [look for each in evidence.run.processes if each.pid == demand.process.pid for look in each.looks]
    return sum(each.size for each in looks[-1].holdings if each.role == "parameter") if looks else 0


def _options(demand: Demand, size: int, stepping: int, parameters: int) -> Iterator[Change]:
    """In the order of how little they change. What the job does already saves nothing, or is left out."""
    state, weights = demand.state, size_of(demand.weights) or 1
    zero, settings = settings_of(demand.process, "deepspeed"), trainer.trainers_settings(demand)
    if zero:  # it runs the optimizer itself
        yield from trainer.of_zero(demand, zero)
    else:
        yield from _of_the_optimizer(demand, settings, size, stepping)
    share = in_float32(demand.weights) / weights / 2
    halved = int(max(size, demand.total) * share)
    yield demand.option("bfloat16", halved)
    if not zero and not _is_sharded(demand):
        cards = max(2, ceil(size / (max(1, demand.room) * SHARDED_SHARE)))
        kept = state["parameters"] + state["optimizer"]  # gradients may be absent when activations are at their most
        saving = demand.saving(kept - kept // cards, size - size // cards) if demand.whole else size - size // cards
        yield demand.option("shard", saving, cards=cards)
    if state["gradients"] + state["optimizer"] > parameters * LEAST_TRAINED:
        yield demand.option("adapters", demand.saving(state["optimizer"], size - parameters))


def _for_inference(demand: Demand, size: int) -> Iterator[Change]:
    yield demand.option("bfloat16", int(size * in_float32(demand.weights) / (size_of(demand.weights) or 1) / 2))
    yield from pipeline.offloading(demand)
    floats = size_of([block for block in demand.weights if block.dtype in _ITEM_BYTES])
    yield demand.option("quantize", int(floats * SAVED_BY_4_BITS))
    cards = max(2, ceil(size / (max(1, demand.room) * SHARDED_SHARE)))
    yield demand.option("spread", size - size // cards, cards=cards)


def _of_the_optimizer(demand: Demand, settings: Settings | None, size: int, stepping: int) -> Iterator[Change]:
    eight_bit = _wider_than_a_byte(demand)
    savings = {
        ("fused-optimizer", "adamw_torch_fused"): demand.saving(0, stepping) * (stepping > size * LEAST_STEPPING),
        ("8-bit-state", "adamw_bnb_8bit"): demand.saving(eight_bit, eight_bit + stepping) if eight_bit else 0,
    }
    for (lever, optim), saving in savings.items():
        if saving and settings and settings.values.get("makes_its_adamw"):
            yield demand.option("library-setting", saving, settings=settings, values={"optim": optim})
        elif saving:
            yield demand.option(lever, saving)


def _wider_than_a_byte(demand: Demand) -> int:
    """What the optimizer's state would lose at one byte for each element."""
    blocks = [block for block in demand.part.layout.blocks if demand.part.owner_of[block.serial] == "optimizer"]
    largest = max(blocks or demand.weights, key=lambda block: block.size, default=None)
    item = _ITEM_BYTES.get(largest.dtype or "", 1) if largest else 1
    return demand.state["optimizer"] * (item - 1) // item


def _is_sharded(demand: Demand) -> bool:
    types = {module.type for model in demand.process.models for module in model.modules}
    return any(name.startswith(SHARDED_MODULES) for name in types)
