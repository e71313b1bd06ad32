"""The allocator refused at a cap of its own, while the card had room.

Evidence: The allocator's limit is below the card's size, and the card had room for the request.

Cure: Raise the fraction.
"""

from collections.abc import Iterator

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, TextEvidence
from whyoom.libraries.known import BY_NAME
from whyoom.libraries.torch import PYTORCH

_IN_SETTINGS = "`per_process_memory_fraction` in the allocator's settings"
CAUSE = Cause(__name__, "environment", [Change("raise-the-cap", (PYTORCH.pool_limit,))])


@CAUSE.given(Shows.BLOCKS)
def find(evidence: Evidence) -> Iterator[Finding]:
    refused = evidence.refused
    if refused is None or refused.shortage is None or not refused.is_capped:
        return
    shortage, capacity = refused.shortage, refused.gpu.capacity
    yield Finding(
        shortage.free,
        Figures(cap=shortage.allowed, capacity=capacity, request=refused.request.size, gain=shortage.free),
        [Change("raise-the-cap", (_IN_SETTINGS,))] if "per_process_memory_fraction" in shortage.settings else [],
        where=refused.process.sites.place(shortage.cap_site),
        certainty="measured" if capacity else "likely",
    )


@CAUSE.given(Shows.GPU_MESSAGE)
def in_a_message(evidence: TextEvidence) -> Iterator[Finding]:
    message, balance = evidence.message, evidence.balance
    if balance.is_capped:
        limit = BY_NAME.get(message.speaker, PYTORCH).pool_limit
        yield Finding(None, changes=[Change("raise-the-cap", (limit,))], form="message")
    elif balance.is_over_block_limit:
        yield Finding(None, changes=[Change("split-the-tensor")], form="block", certainty="likely")
    elif message.trait == "watermark":
        yield Finding(None, changes=[Change("raise-the-watermark")], form="watermark", certainty="possible")
