"""Parameters, gradients and optimizer state do not fit, whatever the batch.

Adam in float32 takes 16 bytes for each parameter, and its default implementation 4 more while it steps.

Kind: need

Evidence: Parameters, gradients and optimizer state leave no room for a batch.

Cure: A fused optimizer, 8-bit state, bfloat16, sharding, adapters.
"""

from collections.abc import Iterator
from math import ceil

from whyoom.causes.demand import Demand, demand_of, in_float32, size_of
from whyoom.causes.evidence import Evidence
from whyoom.causes.finding import Finding, Option, need
from whyoom.record.terms import LOAD
from whyoom.units import format_size

LEAST_SHARE = 0.5  # of the demand without its batch; otherwise the card is full of something else
NEARLY_ALL = 0.9  # of the room leaves none for a batch worth running
SHARDED_SHARE = 0.7  # of each card, so that a batch and the gathered layers fit beside the shards
LEAST_STEPPING = 0.02  # of the state; an optimizer that takes less for its step is fused already
LEAST_TRAINED = 0.5  # gradients and optimizer state, over the weights; with less, most weights are frozen already
_ITEM_BYTES = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2}


def find(evidence: Evidence) -> Iterator[Finding]:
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
    facts = [", ".join(f"{owner} {format_size(each)}" for owner, each in state.items() if each)]
    facts += [f"the optimizer's step takes {format_size(stepping)} more for a moment"] * (
        stepping > size * LEAST_STEPPING
    )
    facts += [f"{format_size(waiting)} of the parameters had not reached the card"] * bool(waiting)
    if demand.whole and size <= demand.charged:
        facts.append(demand.adding_up(size, "more at the peak"))
    weights = max(demand.weights, key=lambda block: block.size, default=None)
    yield need(
        "model-state-too-large",
        f"The model's own state needs {'' if demand.whole else 'at least '}{format_size(size)}, "
        f"and the card has room for {format_size(demand.room)}.",
        facts,
        list(_options(demand, size, stepping, state["parameters"])),
        demand.tenant.place(weights.site) if weights else None,
    )


def _not_yet_moved(evidence: Evidence, demand: Demand) -> int:
    """`model.to(device)` stopped half way, and the rest of the weights are still on the host."""
    if demand.part.layout.stage != LOAD:
        return 0
    looks = [look for each in evidence.run.processes if each.pid == demand.tenant.pid for look in each.looks]
    return sum(each.size for each in looks[-1].holdings if each.role == "parameter") if looks else 0


def _options(demand: Demand, size: int, stepping: int, parameters: int) -> Iterator[Option]:
    """In the order of how little they change. What the job does already saves nothing, or is left out."""
    state, weights = demand.state, size_of(demand.weights) or 1
    if stepping > size * LEAST_STEPPING:
        yield demand.option("`fused=True` in the optimizer", demand.saving(0, stepping))
    if eight_bit := _wider_than_a_byte(demand):
        yield demand.option("8-bit optimizer state", demand.saving(eight_bit, eight_bit + stepping))
    share = in_float32(demand.weights) / weights / 2
    halved = int(max(size, demand.total) * share)
    yield demand.option("keeping the model in bfloat16", halved)
    if not _is_sharded(demand):
        cards = max(2, ceil(size / (max(1, demand.room) * SHARDED_SHARE)))
        kept = state["parameters"] + state["optimizer"]  # gradients may be absent when activations are at their most
        saving = demand.saving(kept - kept // cards, size - size // cards) if demand.whole else size - size // cards
        yield demand.option(f"sharding over {cards} such cards (FSDP or ZeRO-3)", saving, " on each")
    if state["gradients"] + state["optimizer"] > parameters * LEAST_TRAINED:
        yield demand.option("training only adapters (LoRA)", demand.saving(state["optimizer"], size - parameters))


def _wider_than_a_byte(demand: Demand) -> int:
    """What the optimizer's state would lose at one byte for each element."""
    blocks = [block for block in demand.part.layout.blocks if demand.part.owner_of[block.serial] == "optimizer"]
    largest = max(blocks or demand.weights, key=lambda block: block.size, default=None)
    item = _ITEM_BYTES.get(largest.dtype or "", 1) if largest else 1
    return demand.state["optimizer"] * (item - 1) // item


def _is_sharded(demand: Demand) -> bool:
    types = {module.type for model in demand.tenant.models for module in model.modules}
    return any(name.startswith(("FSDP", "FullySharded")) for name in types)
