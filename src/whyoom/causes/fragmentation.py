"""Enough is free, but not in one piece.

The allocator cannot return a segment while any block in it is alive, nor join free blocks of two
segments. PyTorch prints its hint about this at every failure, so the hint itself is no evidence.

Kind: waste

Evidence: Free and cached together cover the request, and cached is a tenth of the card or more. In a
snapshot without a failure, much of the reserve is free between live blocks.

Cure: `--remedy expandable-segments`.
"""

from collections.abc import Iterator

from whyoom.causes.evidence import Evidence
from whyoom.causes.finding import Finding, Option
from whyoom.units import MIB, format_size

LEAST_SHARE = 0.1  # of the card; a few per cent are cached in any full allocator
LEAST_STRANDED, LEAST_STRANDED_SHARE = 256 * MIB, 0.25  # of what is reserved, in a job that did not run out
LEAST_WITHOUT_A_TRACE = 0.4  # between two steps, a healthy job has gaps where its activations were
_FIX = "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or run with `--remedy expandable-segments`"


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
    largest = shortage.largest_free
    yield Finding(
        "fragmentation",
        f"{format_size(free + refused.cached)} was free, but no {format_size(request)} of it in one piece.",
        refused.cached,
        [
            f"{format_size(refused.cached)} was cached between live blocks"
            + ("" if largest is None else f"; the largest free block was {format_size(largest)}")
        ],
        _FIX,
    )


def _at_the_peak(evidence: Evidence) -> Iterator[Finding]:
    """Without a failure it has done no harm yet, and a fuller card might have been packed more tightly."""
    for tenant in evidence.gpu.tenants if evidence.gpu else ():
        stranded = tenant.reserves[-1].stranded if tenant.reserves else 0
        reserved, allocated = tenant.most_reserved, tenant.highest.allocated if tenant.highest else 0
        size = min(stranded, reserved - allocated)
        is_traced = bool(tenant.reserves and tenant.reserves[-1].time)
        if size >= max(LEAST_STRANDED, reserved * (LEAST_STRANDED_SHARE if is_traced else LEAST_WITHOUT_A_TRACE)):
            used = f"for a peak of {format_size(allocated)}" if is_traced else f"and {format_size(allocated)} is in use"
            facts = [f"{format_size(stranded)} was free between live blocks, where it cannot be returned or joined"]
            facts += ["it does no harm if the job fills those gaps again, which only a trace shows"] * (not is_traced)
            yield Finding(
                "fragmentation",
                f"The allocator took {format_size(reserved)}{',' * (not is_traced)} {used}.",
                size,
                facts,
                _FIX,
                certainty="possible",
                options=[Option(f"{_FIX}; that returns up to {format_size(size)}", size)],
            )
