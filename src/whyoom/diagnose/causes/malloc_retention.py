"""malloc keeps memory that the job has freed.

glibc returns only the end of a heap, so one small live object pins all that was freed below it, and each thread
has a heap of its own. Any other cure changes that pattern, so this is reported only when it is the host's one fault.

Evidence: The peak is far above the most that was ever in use, and the difference is free inside malloc.

Cure: `--remedy malloc-tuning`.
"""

from collections.abc import Iterator

from whyoom.base.units import MIB
from whyoom.diagnose.cause import Cause, Evidence, Figures, Finding, Shows, remedy

# A third of the peak is usual for a healthy job on the CPU, and returning it costs speed.
LEAST_SIZE, LEAST_SHARE, LEAST_SHARE_WHEN_IT_RAN_OUT = 512 * MIB, 0.5, 0.25
CAUSE = Cause(__name__, "waste", [remedy("malloc-tuning")])


@CAUSE.given(Shows.HOST)
def find(evidence: Evidence) -> Iterator[Finding]:
    moment = evidence.run.failure if evidence.failed else evidence.run.peak
    if evidence.gpu or evidence.wasted or moment is None:
        return
    kept = 0
    for part in (part for part in moment.parts if part.layout.small is not None):
        # What is free now may have been needed at another time. But a job that ran out did survive that time.
        most_live = max([part.live, *(each.top for each in part.process.passes if not evidence.failed)])
        kept += max(0, part.owners["cached"] - (most_live - part.live))
    kept = min(kept, moment.ledger.get("cached", 0))
    least = (
        moment.total * LEAST_SHARE_WHEN_IT_RAN_OUT if evidence.failed else max(LEAST_SIZE, moment.total * LEAST_SHARE)
    )
    if kept and kept >= least:
        yield Finding(kept, Figures(cached=moment.ledger["cached"], enough=moment.total - kept))
