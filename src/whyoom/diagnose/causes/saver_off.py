"""Gradient checkpointing is switched on, and does nothing.

Transformers checkpoints only in training mode, and `from_pretrained` returns a model in evaluation mode, which
Lightning leaves as it is. In a hand-written model the flag may never reach the blocks.

Evidence: A module has its checkpointing flag set, and no backward pass calls any module again.

Cure: `model.train()`; pass the flag on.
"""

from collections import defaultdict
from collections.abc import Iterator

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows
from whyoom.ledger.moment import Part
from whyoom.record.events import Checkpointing
from whyoom.record.terms import FORWARD

_AMBIGUOUS = ("use_checkpoint", "use_checkpointing")  # these may mean a file of weights
LEAST_LAYERS = 3
KEPT_LAYERS = 2  # the one being recomputed, and about as much again for the inputs of all
CAUSE = Cause(__name__, "waste", [Change("pass-the-flag-on")])


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    for part in evidence.moment.parts:
        process = part.process
        current = part.current
        flags = [each for each in process.events.all(Checkpointing) if each.tick <= part.layout.tick]
        flags = [each for each in flags if (at := process.passes.at(each.tick)) and current and at.site == current.site]
        if not flags or current is None or process.passes.is_never_used(current):
            continue
        setting, passes = flags[-1], process.passes.like(current)
        steps = {each.step for each in passes}  # a forgotten `train()` shows only after the first evaluation
        recomputes = any(each.recomputed for each in process.passes if each.step in steps)
        if recomputes or any(look.programs for look in process.looks):  # compiled, it does so without calling a module
            continue
        confirmed = any(each.backward and each.step < process.passes[-1].step for each in passes)
        if setting.training and (not confirmed or setting.flag in _AMBIGUOUS):
            continue
        yield Finding(
            _recomputable(part),
            Figures(flag=setting.flag, is_training=setting.training, is_confirmed=confirmed),
            [] if setting.training else [Change("training-mode")],
            where=process.sites.place(current.site),
            certainty="measured" if confirmed and not setting.training else "likely",
        )


def _recomputable(part: Part) -> int:
    """Layers in a loop allocate at the same sites."""
    sizes: dict[int, list[int]] = defaultdict(list)
    for block in part.layout.blocks:
        if block.stage == FORWARD and part.owner_of.get(block.serial) == "activations":
            sizes[block.site].append(block.resident)
    repeated = [each for each in sizes.values() if len(each) >= LEAST_LAYERS]
    if not repeated:
        return 0
    layers = min(len(each) for each in repeated if sum(each) * len(repeated) * 2 >= sum(map(sum, repeated)))
    return sum(map(sum, repeated)) * (layers - KEPT_LAYERS) // layers
