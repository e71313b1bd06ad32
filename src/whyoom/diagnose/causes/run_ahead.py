"""The loop queues steps faster than an asynchronous engine finishes them.

Each queued step keeps its inputs, though no variable does. Only reading a result makes the loop wait.

Evidence: In MXNet, arrays of six or more batches are alive that no variable holds.

Cure: Wait in each step; or `--remedy bound-queue`.
"""

from collections import defaultdict
from collections.abc import Iterator

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, remedy
from whyoom.libraries.known import BY_PACKAGE
from whyoom.record.events import Block

LEAST_PASSES, WORKING_PASSES = 6, 2
MOST_LEFT = 0.5  # of the queue, for a later moment to show that it has drained
CAUSE = Cause(__name__, "waste", [Change("wait-in-each-step"), remedy("bound-queue")])


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    if not any(BY_PACKAGE[each.name].is_asynchronous for each in evidence.run.frameworks if each.name in BY_PACKAGE):
        return
    for part in evidence.moment.parts:
        by_site: dict[int, list[Block]] = defaultdict(list)
        for block, owner in part.unclaimed:
            if block.tick and owner != "loader":
                by_site[block.site].append(block)
        queues = [blocks for blocks in by_site.values() if len({block.tick for block in blocks}) >= LEAST_PASSES]
        if not queues:
            continue
        largest = max(queues, key=lambda blocks: sum(block.resident for block in blocks))
        passes = len({block.tick for block in largest})
        size = sum(each.resident for blocks in queues for each in blocks)
        later = [each.floor for each in part.process.passes if each.time > part.layout.time]
        later += [
            look.live for look in part.process.looks if look.time > part.layout.time and not part.process.on_device
        ]
        drained = any(live < part.live - size * MOST_LEFT for live in later)
        sites = part.process.sites
        yield Finding(
            size * (passes - WORKING_PASSES) // passes,
            Figures(batches=passes, each=size / passes, drained=drained),
            where=sites.place(largest[0].site) or (sites.place(part.current.site) if part.current else None),
            certainty="measured" if drained else "likely",
        )
