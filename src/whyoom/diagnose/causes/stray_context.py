"""Ranks that work on other cards also take memory on this one.

A process pays for a context on every card that it touches. `cuda` means the first card until
`set_device` is called, and `torch.load` puts tensors back on the card that they were saved from.

Evidence: A process holds memory on the card that a sibling works on, while its own passes use only another card.

Cure: Call `torch.cuda.set_device` before anything else on CUDA; pass `map_location` to `torch.load`.
"""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, TextEvidence
from whyoom.diagnose.evidence.balance import LARGEST_CONTEXT, LEAST_CONTEXT, LISTED_OTHERS
from whyoom.diagnose.evidence.table import LOPSIDED, jobs_on
from whyoom.ledger.driver import LAG
from whyoom.ledger.gpu import Gpu
from whyoom.ledger.gpu_process import GpuProcess
from whyoom.record.messages import Certainty

CAUSE = Cause(__name__, "waste", [Change("set-the-device")])


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    gpu = evidence.gpu
    if gpu is None or not any(map(_works, gpu.processes)):
        return
    elsewhere = {process.pid for other in evidence.run.gpus for process in other.processes if _works(process)}
    elsewhere -= {process.pid for process in gpu.processes if _works(process)}
    parts = [part for part in evidence.moment.parts if part.process.pid in elsewhere]
    contexts = _contexts(gpu, evidence.moment.time, elsewhere, {part.process.pid for part in parts})
    if not contexts:
        return
    reserved = sum(part.owners.total() for part in parts)
    blocks = [(block.size, part.process.sites.place(block.site)) for part in parts for block in part.layout.blocks]
    seen_here = {*gpu.driver.own(evidence.moment.time + LAG), *(part.process.pid for part in parts)}
    yield Finding(
        sum(contexts) + reserved,
        Figures(contexts=contexts, tensors=reserved),
        where=max(blocks, key=lambda each: each[0])[1] if blocks else None,
        explains=[held for part in parts for held in evidence.held_in(part)],
        pids=frozenset(elsewhere & seen_here),
    )


@CAUSE.given(Shows.GPU_MESSAGE | Shows.FULL_POOL)
def in_a_message(evidence: TextEvidence) -> Iterator[Finding]:
    if strays := evidence.balance.stray_contexts:
        certainty: Certainty = "likely" if evidence.balance.share(sum(strays)) > LISTED_OTHERS / 2 else "possible"
        yield Finding(sum(strays), Figures(contexts=strays), form="message", certainty=certainty)


@CAUSE.given(Shows.TABLE)
def in_a_table(evidence: TextEvidence) -> Iterator[Finding]:
    largest: Counter[int] = Counter()
    for card in evidence.table:
        largest |= Counter(jobs_on(card))
    for card in evidence.table:
        small = {pid: size for pid, size in jobs_on(card).items() if LEAST_CONTEXT <= size <= LARGEST_CONTEXT}
        strays = [size for pid, size in small.items() if largest[pid] > size * LOPSIDED]
        if 0 < len(strays) < len(jobs_on(card)):
            figures, certainty = Figures(count=len(strays), each=median(strays)), evidence.certainty_of_the_table
            yield Finding(sum(strays), figures, form="table", certainty=certainty, pool=card.name)


def _works(process: GpuProcess) -> bool:
    """Whether most of its passes allocate on this card. A load between two of them does so once."""
    passes = [each for each in process.passes if each.tick]
    return sum(each.top > each.floor for each in passes) * 2 > len(passes)


def _contexts(gpu: Gpu, time: float, pids: set[int], tracked: set[int]) -> list[int]:
    """A process that allocated nothing here is known only to the driver."""
    untracked = [used for pid, used in gpu.driver.own(time + LAG).items() if pid in pids - tracked]
    return untracked + [gpu.context(process) for process in gpu.processes if process.pid in tracked]
