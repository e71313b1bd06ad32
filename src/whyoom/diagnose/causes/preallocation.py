"""JAX or TensorFlow reserves most of the card at its start, whatever the job needs.

`nvidia-smi` then shows the reservation and not the job. It is harmless unless something else needs the room.

Evidence: JAX or TensorFlow took 30% of the card or more in one request, and used under half of that.

Cure: `--remedy grow-on-demand`.
"""

from collections.abc import Iterator

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, TextEvidence, remedy, setting
from whyoom.diagnose.evidence.table import jobs_on
from whyoom.ledger.gpu_process import GpuProcess
from whyoom.libraries.known import BY_NAME, BY_PACKAGE, JAX, LIBRARIES
from whyoom.libraries.library import Library
from whyoom.record.messages import Certainty

LEAST_RESERVED = 0.3  # of the card, in the allocator's very first request
MOST_USED = 0.5
CAUSE = Cause(__name__, "waste", [remedy("grow-on-demand")])


@CAUSE.given(Shows.DRIVER)
def find(evidence: Evidence) -> Iterator[Finding]:
    has_failed = evidence.failed or evidence.run.ending.status == "failed"  # JAX had then yet to use what it needs
    for part in evidence.moment.parts:
        process = part.process
        if not isinstance(process, GpuProcess) or (process.is_of_xla and has_failed):
            continue
        for library, reserved, used in _pools(process):
            if (
                library.no_preallocation
                and reserved >= process.device.total * LEAST_RESERVED
                and used <= reserved * MOST_USED
            ):
                ledger = evidence.moment.ledger
                is_shared = (
                    ledger.get("other_processes") or ledger.get("other_frameworks") or len(evidence.moment.parts) > 1
                )
                figures = Figures(library=library.name, reserved=reserved, used=used, capacity=process.device.total)
                figures.matters = bool(evidence.failed or is_shared)
                yield Finding(reserved - used, figures, _cure(library))


def _pools(process: GpuProcess) -> Iterator[tuple[Library, int, int]]:
    """Each framework that has told how much of its pool it used: with the pool's size, and that."""
    if process.allocator and process.allocator.name in BY_PACKAGE:
        yield BY_PACKAGE[process.allocator.name], process.largest_request, process.allocator.peak
    elif process.is_of_xla and process.reserves:
        yield JAX, process.reserves[0].size, process.highest.allocated if process.highest else 0
    for name, reserved in process.other_frameworks().items():
        if name in process.allocators:
            yield BY_NAME[name], reserved, process.allocators[name].peak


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
