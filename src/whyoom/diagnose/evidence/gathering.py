"""Growth in a snapshot, which has no holders: lines whose blocks stay alive, pass after pass.

A buffer that is not yet full looks the same, and so does a model unrolled over time before its backward pass. So it
is `likely` at best, and that only for what a model made.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

from whyoom.diagnose.evidence.pool import Evidence
from whyoom.diagnose.finding import Figures, Finding
from whyoom.ledger.moment import Part
from whyoom.ledger.process import Process
from whyoom.libraries.torch import MODULE_CALLS
from whyoom.record.events import Block
from whyoom.record.terms import FORWARD

LEAST_PASSES, LEAST_FOR_LIKELY = 4, 8
LEAST_KEPT = 0.8  # of a pile must show as a rise of the floor; in a full buffer each item takes an older one's place
LEAST_IN_A_GRAPH = 3  # blocks kept from each pass, from inside the model; fewer are its outputs
UNEVEN = 2  # between the least and the most
MOST_GAPS = 3  # the last addition is this many of its usual intervals ago, at most

Kept = Literal["outputs", "graphs of steps", "unused graphs"]


def gathered(evidence: Evidence, kept: Kept) -> Iterator[Finding]:
    for part in evidence.moment.parts:
        piles = [blocks for blocks in _by_site(part) if _keeps_coming(blocks, part)]
        blocks = [block for pile in piles for block in pile]
        if not blocks or (rise := _rise(blocks, part)) < _size(blocks) * LEAST_KEPT:
            continue
        inside = [block for block in blocks if block.stage == FORWARD and _is_in_a_model(part.process, block.site)]
        if _size(inside) * 2 > _size(blocks):
            if not _is_unrolled(inside, part.process):
                yield from _finding(evidence, part.process, blocks, inside, kept)
        elif _is_a_loops(max(piles, key=_size), part.process) and _size(blocks) >= rise * LEAST_KEPT:
            yield from _finding(evidence, part.process, blocks, [], kept)


def _size(blocks: list[Block]) -> int:
    return sum(block.size for block in blocks)


def _by_site(part: Part) -> list[list[Block]]:
    """A line's newest blocks pass for activations, as their backward pass might yet have come."""
    sites, holds = defaultdict(list), set()
    for block, owner in part.unclaimed:
        if owner in ("held", "activations") and block.site and 0 < block.tick < part.layout.tick:
            sites[block.site].append(block)
            if owner == "held":
                holds.add(block.site)
    return [blocks for site, blocks in sites.items() if site in holds]


def _is_unrolled(blocks: list[Block], process: Process) -> bool:
    """Whether it is all from one step, of a call whose earlier series have each ended in a backward pass."""
    oldest = process.passes.at(min(block.tick for block in blocks))
    if oldest is None or oldest.backward or len({block.step for block in blocks}) > 1:
        return False
    return any(each.backward for each in process.passes.like(oldest))


def _is_a_loops(blocks: list[Block], process: Process) -> bool:
    """Where no model marks the passes, it takes the same addition at the same interval, amid work that is freed.

    A list that is filled in one go, with a data set or a cache, has no such work.
    """
    sizes, ticks = [block.size for block in blocks], sorted({block.tick for block in blocks})
    gaps = [after - before for before, after in pairwise(ticks)]
    if len(ticks) < LEAST_FOR_LIKELY or max(gaps) > min(gaps) * UNEVEN or max(sizes) > min(sizes) * UNEVEN:
        return False
    passes = [each for each in process.passes if ticks[0] <= each.tick <= ticks[-1]]
    return sum(before.top > after.floor for before, after in pairwise(passes)) * 2 > len(passes)


def _keeps_coming(blocks: list[Block], part: Part) -> bool:
    ticks = sorted({block.tick for block in blocks})
    if len(ticks) < LEAST_PASSES:
        return False
    return part.layout.tick - ticks[-1] <= MOST_GAPS * (ticks[-1] - ticks[0]) / (len(ticks) - 1)


def _rise(blocks: list[Block], part: Part) -> int:
    """From before the oldest to after the newest."""
    first = part.process.passes.at(min(block.tick for block in blocks))
    newest = max(block.tick for block in blocks)
    later = [each.floor for each in part.process.passes if newest < each.tick <= part.layout.tick]
    return max(later, default=0) - (first.floor if first else 0)


def _finding(
    evidence: Evidence, process: Process, blocks: list[Block], inside: list[Block], wanted: Kept
) -> Iterator[Finding]:
    """`inside` are those that a model made, if they are the most of it."""
    size, lines = _size(blocks), defaultdict(list)
    for block in blocks:
        lines[process.sites.place(block.site)].append(block)
    place, main = max(lines.items(), key=lambda line: _size(line[1]))
    passes, steps = len({block.tick for block in main}), len({block.step for block in main})
    born_in = process.passes.at(main[-1].tick)
    trains = bool(born_in and born_in.backward)
    in_steps, is_graph = trains and steps >= LEAST_PASSES, len(inside) >= passes * LEAST_IN_A_GRAPH
    kept: Kept = "outputs"
    if is_graph:
        kept = "graphs of steps" if in_steps else "unused graphs"
        place = (born_in and process.sites.place(born_in.site)) or place
    count, has_trained = steps if in_steps else passes, any(each.backward for each in process.passes)
    # Before any backward pass, a graph may still be waiting for its own.
    is_telling = inside and count >= LEAST_FOR_LIKELY and (has_trained if is_graph else trains or evidence.failed)
    if kept == wanted:
        figures = Figures(each=size / count, count=count, in_steps=in_steps, is_inferred=True)
        yield Finding(size, figures, form="gathered", where=place, certainty="likely" if is_telling else "possible")


def _is_in_a_model(process: Process, site: int) -> bool:
    return any(place.function in MODULE_CALLS for place in process.sites.stack(site))
