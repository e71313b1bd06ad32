"""Arrays that nothing can reach wait for the collector.

Python frees an object when its last reference goes, unless it is part of a reference cycle. A cycle
waits for the collector, which counts objects and knows nothing of the buffers behind them.
"""

from collections.abc import Iterator

from whyoom.causes.evidence import Evidence
from whyoom.causes.finding import Finding, binding_line, made_at
from whyoom.units import counted


def find(evidence: Evidence) -> Iterator[Finding]:
    for held in evidence.held:
        holding = held.holding
        if holding.role != "garbage":
            continue
        arrays = counted(len(held.blocks) or holding.arrays, "array")
        yield Finding(
            "uncollected-garbage",
            f"A reference cycle keeps `{holding.holder}` in memory long after it is unreachable.",
            held.size,
            [f"{arrays} that nothing could reach were waiting for the collector{made_at(held)}"],
            "break the cycle: make one of its links a weakref, or clear it once the object is done with",
            where=binding_line(held),
            holder=holding.holder,
            held_by=f"{holding.holder}, through the cycle {holding.path}" if holding.path else holding.holder,
            explains=[held],
        )
