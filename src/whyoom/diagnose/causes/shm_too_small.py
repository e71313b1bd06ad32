"""/dev/shm is full while the machine has room.

Loader workers hand over batches through it, and a container gets 64 MiB of it unless it asks.

Evidence: The kernel refused shared memory, or a bus error came while `/dev/shm` was filling.

Cure: Enlarge it.
"""

from collections.abc import Iterator

from whyoom.base.units import GIB
from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, TextEvidence, remedy

MARGIN = 1.5
CAUSE = Cause(__name__, "environment", [Change("larger-shm")])


@CAUSE.given(Shows.HOST)
def find(evidence: Evidence) -> Iterator[Finding]:
    run = evidence.run
    if run.ending.ran_out_of != "shm" or not evidence.failed or not run.launch.shm_bytes:
        return
    loaders = [(process, loader) for process in run.processes for loader in process.loaders[-1:]]
    needed = sum((len(loader.pids) * loader.depth + 2) * (loader.batch_bytes or 0) for _, loader in loaders)
    others = max((sample.shm_used - sample.shm for sample in run.samples[:1]), default=0)
    capacity = run.launch.shm_bytes
    figures = Figures(capacity=capacity, needed=needed, others=others if others > capacity / 10 else 0)
    figures.was_refused, figures.host, figures.machine = (
        run.ending.proof == "error",
        evidence.moment.total,
        run.launch.capacity,
    )
    figures.gibibytes = int(max(needed * MARGIN, capacity * 2) // GIB) + 1
    yield Finding(
        None,
        figures,
        [*CAUSE.cure, Change("fewer-workers"), remedy("loader-budget")] if loaders else [],
        where=next((process.sites.place(loader.site) for process, loader in loaders), None),
        certainty=run.ending.certainty,
        pool="shm",
    )


@CAUSE.given(Shows.HOST_MESSAGE)
def in_a_message(evidence: TextEvidence) -> Iterator[Finding]:
    message = evidence.message
    if message.pool == "shm":
        changes = [] if message.speaker == "NCCL" else [*CAUSE.cure, Change("fewer-workers")]
        yield Finding(None, changes=changes, form="message", certainty=message.certainty)
