"""Enough is free, but not in one piece.

The allocator cannot return a segment while any block in it is alive, nor join free blocks of two
segments. PyTorch prints its hint about this at every failure, so the hint itself is no evidence.

Evidence: Free and cached together cover the request, and cached is a tenth of the card or more. In a
snapshot without a failure, much of the reserve is free between live blocks.

Cure: `--remedy expandable-segments`.
"""

from collections.abc import Iterator
from dataclasses import replace

from whyoom.base.units import MIB
from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, TextEvidence, remedy, setting
from whyoom.diagnose.evidence.balance import SOME_CACHE
from whyoom.diagnose.evidence.programs import need_of
from whyoom.libraries.torch import PYTORCH

LEAST_SHARE = 0.1  # of the card; a few per cent are cached in any full allocator
LEAST_STRANDED, LEAST_STRANDED_SHARE = 256 * MIB, 0.25  # of what is reserved, in a job that did not run out
LEAST_WITHOUT_A_TRACE = 0.4  # between two steps, a healthy job has gaps where its activations were
MUCH_CACHE = 0.2  # of the card, for a message alone to make it likely
_EXPANDABLE = "expandable_segments:True"
CAUSE = Cause(__name__, "waste", [setting(f"PYTORCH_CUDA_ALLOC_CONF={_EXPANDABLE}"), remedy("expandable-segments")])


@CAUSE.given(Shows.BLOCKS)
def find(evidence: Evidence) -> Iterator[Finding]:
    refused, need = evidence.refused, evidence.run.whole_need
    if refused is None and not evidence.run.failure:
        yield from _at_the_peak(evidence)
    if refused is None or refused.shortage is None or refused.shortage.expandable:
        return
    shortage, request = refused.shortage, refused.request.size
    free = min(shortage.free, max(0, shortage.allowed - refused.state.reserved))
    if free + refused.cached < request or refused.cached < shortage.allowed * LEAST_SHARE:
        return
    whole = next((gpu for gpu in need.gpus if gpu.name == refused.gpu.name), None) if need else None
    if whole and (whole.allocated or 0) - whole.optional > refused.state.reserved + free:
        return  # it would have failed a little later in any case
    idle = free + refused.cached
    yield Finding(refused.cached, Figures(idle=idle, request=request, largest=shortage.largest_free))


@CAUSE.given(Shows.DRIVER)
def in_jax(evidence: Evidence) -> Iterator[Finding]:
    """A pool that grows takes pieces from the card, and can join none of them."""
    need, refused = need_of(evidence), evidence.refused
    if need and refused and need.whole and need.total <= need.limit and len(refused.process.reserves) > 1:
        figures = Figures(idle=need.limit - refused.state.allocated, request=refused.request.size, largest=None)
        yield Finding(refused.cached, figures, [setting("XLA_PYTHON_CLIENT_PREALLOCATE=true")])


def _at_the_peak(evidence: Evidence) -> Iterator[Finding]:
    """Without a failure it has done no harm yet, and a fuller card might have been packed more tightly."""
    for process in evidence.gpu.processes if evidence.gpu else ():
        stranded = process.reserves[-1].stranded if process.reserves else 0
        reserved, allocated = process.most_reserved, process.highest.allocated if process.highest else 0
        size = min(stranded, reserved - allocated)
        is_traced = bool(process.reserves and process.reserves[-1].time)
        if size >= max(LEAST_STRANDED, reserved * (LEAST_STRANDED_SHARE if is_traced else LEAST_WITHOUT_A_TRACE)):
            figures = Figures(reserved=reserved, allocated=allocated, stranded=stranded, is_traced=is_traced)
            yield Finding(
                size, figures, [replace(CAUSE.cure[0], saves=size), CAUSE.cure[1]], "peak", certainty="possible"
            )


@CAUSE.given(Shows.GPU_MESSAGE | Shows.FULL_POOL)
def in_a_message(evidence: TextEvidence) -> Iterator[Finding]:
    message, balance = evidence.message, evidence.balance
    request, largest, free = message.requested, message.largest_free, message.free
    if request is None:
        return
    if largest is not None and free is not None and largest < request <= free:
        yield Finding(None, changes=[Change("donate-buffers")], form="pieces")
    elif message.trait == "pool" and message.capacity and message.allocated is not None:
        idle, cure = message.capacity - message.allocated, [setting("TF_GPU_ALLOCATOR=cuda_malloc_async")]
        if idle >= request and balance.share(idle) >= MUCH_CACHE:
            yield Finding(None, Figures(idle=idle), cure, "pool", certainty="possible")
    elif message.speaker == PYTORCH.name and balance.cached and balance.share(balance.cached) >= SOME_CACHE:
        idle, in_graphs = balance.cached + (balance.room or 0), (message.private or 0) > balance.cached / 2
        is_sure = balance.share(balance.cached) >= MUCH_CACHE and balance.room is not None and not balance.had_room
        is_set = evidence.context.count(_EXPANDABLE) > evidence.context.count(f"{_EXPANDABLE} to avoid")
        lever = "check-expandable-segments" if is_set else "expandable-segments"
        if in_graphs:
            is_sure, lever = False, "fewer-graphs"
        if idle >= request:
            yield Finding(
                balance.cached if is_sure else None,
                Figures(idle=idle, in_graphs=in_graphs),
                [Change(lever)],
                "message",
                certainty="likely" if is_sure else "possible",
            )
