"""Forked workers copy the data set by reading it.

Reading a Python object writes to its reference count, so every page of objects that a worker
touches becomes that worker's own. Resident sizes do not show it; the pages were resident before.

Evidence: Forked workers have copied inherited pages, and the data set holds many Python objects.

Cure: One flat array.
"""

from collections.abc import Iterator

from whyoom.base.units import MIB
from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Holder, Shows
from whyoom.diagnose.evidence.culprits import choose

COPIED_ANYWAY = 8 * MIB  # by any forked Python: the interpreter's and the libraries' own objects
SLACK = 1.5  # a page is copied whole, with whatever lies between the objects
CAUSE = Cause(__name__, "waste", [Change("flat-array")])


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    for process, loader, pids in evidence.loaders():
        if not loader.collections:
            continue
        objects, size = loader.collections[0], sum(each.size for each in loader.collections)
        copied = [evidence.moment.reading.copied.get(pid, 0) for pid in pids]
        waste = sum(min(max(0, each - COPIED_ANYWAY), int(size * SLACK)) for each in copied)
        shrinks = max(0, objects.size - objects.flat)  # the parent's own copy
        if not evidence.matters(waste + min(waste, shrinks)):  # the workers' copies must be half of it at least
            continue
        blocks = [block for part in evidence.moment.parts if part.process is process for block in part.layout.blocks]
        allocating = process.sites.lines_behind(blocks)
        stores = [store for store in objects.stores if (store.file, store.line) in allocating] or objects.stores
        where = choose(stores, ("fills", "binds", "updates"), process, allocating)
        yield Finding(
            waste + shrinks,
            Figures(workers=len(pids), copied=sum(copied) / len(pids), size=objects.size),
            where=where or process.sites.place(loader.site),
            holder=Holder(objects.holder, type=objects.type, length=objects.length),
        )
