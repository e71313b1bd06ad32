"""JAX or TensorFlow reserves most of the card at its start, whatever the job needs.

`nvidia-smi` then shows the reservation and not the job. It is harmless unless something else needs the room.

Evidence: JAX or TensorFlow took 30% of the card or more in one request, and used under half of that.

Cure: `--remedy grow-on-demand`.
"""

from collections.abc import Iterator

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, TextEvidence, remedy, setting
from whyoom.diagnose.evidence.table import jobs_on
from whyoom.ledger.gpu_process import GpuProcess
from whyoom.libraries.known import BY_PACKAGE, LIBRARIES
from whyoom.libraries.library import Library
from whyoom.record.messages import Certainty

LEAST_RESERVED = 0.3  # of the card, in the allocator's very first request
MOST_USED = 0.5
CAUSE = Cause(__name__, "waste", [remedy("grow-on-demand")])


@CAUSE.given(Shows.DRIVER)
def find(evidence: Evidence) -> Iterator[Finding]:
    for part in evidence.moment.parts:
        process = part.process
        if not isinstance(process, GpuProcess) or process.allocator is None:
            continue
        reserved, used, library = (
            process.largest_request,
            process.allocator.peak,
            BY_PACKAGE.get(process.allocator.name),
        )
        if library and reserved >= process.device.total * LEAST_RESERVED and used <= reserved * MOST_USED:
            is_shared = evidence.moment.ledger.get("other_processes") or len(evidence.moment.parts) > 1
            figures = Figures(library=library.name, reserved=reserved, used=used, capacity=process.device.total)
            figures.matters = bool(evidence.failed or is_shared)
            yield Finding(reserved - used, figures, _cure(library))


@CAUSE.given(Shows.GPU_MESSAGE)
def in_a_message(evidence: TextEvidence) -> Iterator[Finding]:
    balance = evidence.balance
    is_off = evidence.context.says("preallocate=false", "allow_growth=true", "set_memory_growth")
    for library in evidence.preallocators:
        if balance.unnamed and Shows.FULL_POOL in evidence.shows:
            certainty: Certainty = "likely" if balance.is_much_unnamed and balance.context else "possible"
            yield Finding(None, Figures(library=library.name), _cure(library), "unnamed", certainty=certainty)
        elif evidence.message.trait == "outside" and not is_off:
            yield Finding(None, Figures(library=library.name), _cure(library), "message", certainty="possible")


@CAUSE.given(Shows.TABLE)
def in_a_table(evidence: TextEvidence) -> Iterator[Finding]:
    for card in evidence.table:
        size = max(jobs_on(card).values(), default=0 if card.processes else card.used or 0)
        is_anyones = jobs_on(card) and not evidence.context.libraries
        for library in LIBRARIES if is_anyones else evidence.preallocators:
            least, most = library.preallocates
            if card.total and library.no_preallocation and least <= size / card.total <= most:
                figures = Figures(library=library.name, size=size)
                yield Finding(None, figures, _cure(library), "table", certainty="possible", pool=card.name)


def _cure(library: Library) -> list[Change]:
    smaller = [Change("smaller-share", (library.share_variable,))] if library.share_variable else []
    return [setting(library.no_preallocation), *smaller, *CAUSE.cure]
