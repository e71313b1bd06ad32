"""A stored exception keeps a failed step's tensors.

An exception owns its traceback, the traceback owns every frame that it passed through, and each
frame owns its variables, with their autograd graphs.

Evidence: The holder's chain passes through a traceback.

Cure: Keep the message only.
"""

from collections.abc import Iterator

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows
from whyoom.diagnose.evidence.culprits import kept_by

CAUSE = Cause(__name__, "waste", [Change("keep-the-message")], is_a_leak=True)


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    for held in evidence.held:
        holding = held.holding
        if holding.traceback and holding.role in ("saved", "array") and held.carried:
            yield kept_by(held, held.carried, Figures(path=holding.path))
