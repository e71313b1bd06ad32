"""The allocator refused at a cap of its own, while the card had room.

Evidence: The allocator's limit is below the card's size, and the card had room for the request. Or JAX
needs more than its share of the card, and less than the card.

Cure: Raise the fraction.
"""

from collections.abc import Iterator
from math import ceil

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, TextEvidence, setting
from whyoom.diagnose.evidence.programs import USABLE, need_of
from whyoom.libraries.known import BY_NAME, JAX
from whyoom.libraries.torch import PYTORCH
from whyoom.record.events import Setup
from whyoom.record.messages import Certainty

_NEWER_VARIABLE = "XLA_CLIENT_MEM_FRACTION"  # to set both is an error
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


@CAUSE.given(Shows.DRIVER)
def in_jax(evidence: Evidence) -> Iterator[Finding]:
    need = need_of(evidence)
    if need is None or not need.limit < need.total <= need.largest_limit:
        return
    share = min(ceil(100 * need.total / USABLE / need.capacity) / 100, need.largest_limit / need.capacity)
    share = share if need.whole else need.largest_limit / need.capacity
    names = {name for setup in need.process.events.all(Setup) for name in setup.settings}
    variable = _NEWER_VARIABLE if _NEWER_VARIABLE in names else JAX.share_variable
    figures = Figures(cap=need.limit, capacity=need.capacity, need=need.total, is_whole=need.whole)
    certainty: Certainty = "measured" if need.whole else "likely"
    yield Finding(None, figures, [setting(f"{variable}={share:.2f}")], "share", certainty=certainty)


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
