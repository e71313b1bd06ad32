"""Arrays that nothing can reach wait for the collector.

Python frees an object when its last reference goes, unless it is part of a reference cycle. A cycle
waits for the collector, which counts objects and knows nothing of the buffers behind them. In Julia and R
every object waits for the collector, which sees a small handle where a library keeps a large buffer.

Evidence: Arrays are unreachable, in a reference cycle; or finalizers free them in the next collection.

Cure: Break the cycle; or `--remedy paced-gc`.
"""

from collections import Counter
from collections.abc import Iterator

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Holder, Shows, remedy
from whyoom.diagnose.evidence.culprits import binding_line
from whyoom.diagnose.evidence.keepers import with_its_keeper
from whyoom.ledger.claims import Held
from whyoom.ledger.sites import Place
from whyoom.libraries.known import BY_NAME
from whyoom.record.events import Finalized
from whyoom.record.messages import Certainty

LEAST_REPEATS = 8
CAUSE = Cause(__name__, "waste", [remedy("paced-gc")])


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    for held in evidence.held:
        holding = held.holding
        if holding.role != "garbage":
            continue
        if held.collection:
            yield _behind_finalizers(held, held.collection)
            continue
        finding = Finding(
            held.size,
            Figures(arrays=len(held.blocks) or holding.arrays, origin=held.origin, cycle=holding.path),
            [Change("break-the-cycle"), *CAUSE.cure],
            where=binding_line(held),
            holder=Holder(holding.holder),
            explains=[held],
        )
        yield with_its_keeper(finding, held, "context")


def _behind_finalizers(held: Held, collection: Finalized) -> Finding:
    runtime, sizes = held.holding.library, Counter(block.size for block in held.blocks)
    repeats = sizes[max(sizes, key=lambda size: size * sizes[size])]
    per_step = held.size // repeats if repeats >= LEAST_REPEATS else 0
    figures = Figures(runtime=runtime, size=held.size, buffers=len(held.blocks), per_step=per_step, steps=repeats)
    figures.were_pooled = bool(collection.pooled)
    places = list(dict.fromkeys(place[:2] for place in held.process.sites.places(held.site)))
    figures.caller = Place(*places[1]) if len(places) > 1 else None
    changes = [*CAUSE.cure, Change("collect", method=BY_NAME[runtime].collect if runtime in BY_NAME else "")]
    certainty: Certainty = "measured" if collection.with_stack else "likely"
    return Finding(
        held.size - per_step,
        figures,
        changes,
        "finalizers",
        held.origin,
        certainty=certainty,
        explains=[held],
        is_a_leak=True,
    )
