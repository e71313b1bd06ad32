"""DataParallel gathers every card's output on the first.

The loss and its gradient are then computed there for the whole batch, so the first card fills while
the others have room. Its optimizer state is no waste: under DDP every card would have that.

Evidence: One process runs a `DataParallel` model, and its working memory on this card is far above that on the others.

Cure: Compute the loss inside the module; or use `DistributedDataParallel`.
"""

from collections.abc import Iterator

from whyoom.base.units import GIB
from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, TextEvidence
from whyoom.diagnose.evidence.balance import LARGEST_CONTEXT
from whyoom.diagnose.evidence.table import LOPSIDED, jobs_on
from whyoom.ledger.gpu_process import GpuProcess
from whyoom.record.terms import OPTIMIZER

_WORKING = ("activations", "temporaries", "inputs")
COPIES_TO_ADD_GRADIENTS = 2  # of the parameters, on the first card, wherever the loss is computed
CAUSE = Cause(__name__, "waste", [Change("loss-in-the-module")])


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    for part in evidence.moment.parts:
        process, weights = part.process, part.owners["parameters"]
        if not isinstance(process, GpuProcess) or part.layout.stage == OPTIMIZER or not weights:
            continue
        if not any(module.type == "DataParallel" for model in process.models for module in model.modules):
            continue
        others = [
            each.highest.allocated
            for gpu in evidence.run.gpus
            for each in gpu.processes
            if each.pid == process.pid and each is not process and each.highest
        ]
        current = part.current
        if not others or current is None:
            continue
        working = sum(part.owners[owner] for owner in _WORKING) - evidence.wasted
        working += evidence.refused.request.size if evidence.refused else 0
        excess = working - (max(others) - weights) - (COPIES_TO_ADD_GRADIENTS * weights if current.graph else 0)
        saving = excess * len(others) // (len(others) + 1)  # this card keeps its share
        if saving > 0:
            figures = Figures(here=part.live, others=max(others))
            yield Finding(saving, figures, where=process.sites.place(current.site), certainty="likely")


@CAUSE.given(Shows.TABLE)
def in_a_table(evidence: TextEvidence) -> Iterator[Finding]:
    jobs = [(jobs_on(card), card) for card in evidence.table]
    for pid in jobs[0][0] if len(jobs) > 1 else ():
        (most, card), *rest = sorted(((sizes.get(pid, 0), each) for sizes, each in jobs), key=lambda each: -each[0])
        others = max((size for size, _ in rest if size > LARGEST_CONTEXT / 2), default=0)
        if others and most > others * LOPSIDED and most - others > GIB:
            yield Finding(None, Figures(here=most, others=others), form="table", certainty="possible", pool=card.name)
