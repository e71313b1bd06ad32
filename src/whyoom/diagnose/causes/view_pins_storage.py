"""A small slice keeps its whole buffer alive.

Slicing shares memory, so storing `hidden[:, 0]` stores all of `hidden`. Store a copy.

Evidence: Live views reach less than half of the buffers that they keep.

Cure: `.clone()`, `.copy()`.
"""

from collections.abc import Iterator
from dataclasses import replace

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows
from whyoom.diagnose.evidence.culprits import kept_by
from whyoom.libraries.torch import PYTORCH

MOST_VIEWED = 0.5
CAUSE = Cause(__name__, "waste", [Change("copy-views", method="clone")], is_a_leak=True)


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    for held in evidence.held:
        holding = held.holding
        if holding.role != "array" or holding.compiled or not holding.size:
            continue
        if (viewed := holding.viewed / holding.size) <= MOST_VIEWED:
            figures = Figures(shape=holding.shape, viewed=held.size * viewed, size=held.size, origin=held.origin)
            change = Change("copy-views", method="clone" if holding.library == PYTORCH.package else "copy")
            yield replace(kept_by(held, int(held.carried * (1 - viewed)), figures), changes=[change])
