"""Buffers, such as a replay buffer, that are larger at their full size than the room there is."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from math import ceil
from typing import NamedTuple

from whyoom.diagnose.change import Change
from whyoom.diagnose.evidence.culprits import choose
from whyoom.diagnose.evidence.keepers import keeper_of
from whyoom.diagnose.evidence.pool import LEAST_WASTE, Evidence
from whyoom.diagnose.finding import Figures, Finding, Holder
from whyoom.ledger.claims import Held
from whyoom.ledger.process import Process
from whyoom.libraries.known import LIBRARIES
from whyoom.libraries.library import Library
from whyoom.record.events import Store

USABLE = 0.8  # of the room; the job needs some for its work
MOST_FILLED = 0.9
LEAST_SHARE = 0.25  # of the memory at the failure
LEAST_LATE_RISE = 0.2  # of what is filled, in the second half of the passes; steady filling gives a half


class Bounded(NamedTuple):
    """A deque with a `maxlen`, which takes memory item by item."""

    process: Process
    holder: Holder
    bound: int
    each: float  # bytes for an item
    filled: int
    stores: list[Store]
    held: list[Held]


def refused(evidence: Evidence) -> Iterator[Finding]:
    """The allocator would not even promise it."""
    run = evidence.run
    if run.ending.refusal is None or run.ending.refusal[1].pinned:
        return
    process, refusal = run.ending.refusal
    room = run.launch.capacity - evidence.moment.total
    if refusal.size >= room > 0:
        yield _one_array(process, refusal.site, refusal.size, room)


def being_written(evidence: Evidence) -> Iterator[Finding]:
    """It was promised, and the job ran out within the call that makes it, so that no look saw it."""
    for part in evidence.moment.parts:
        for block, _ in part.unclaimed:
            room = evidence.run.launch.capacity - (evidence.moment.total - block.resident)
            is_partial = evidence.moment.total * LEAST_SHARE <= block.resident < block.size * MOST_FILLED
            if is_partial and block.size > room > 0:
                yield _one_array(part.process, block.site, block.size, room)


def _one_array(process: Process, site: int, size: int, room: int) -> Finding:
    library, figures = _maker(process, site), Figures(size=size, room=room, copies=1)
    changes = [Change("check-the-line")]
    if library and library.buffer:
        figures.copies, figures.library = library.buffer.arrays, library.name
        times = ceil(size * library.buffer.arrays / room / USABLE)
        changes = [Change("smaller-buffer", figures=Figures(option=library.buffer.option, times=times))]
    elif not any(each.tick for each in process.passes):  # no model has run, so it is more likely a store than a result
        changes.insert(0, Change("smaller-buffer", figures=Figures(times=ceil(size / room / USABLE), is_a_guess=True)))
    return Finding(size * figures.copies - room, figures, changes, "refused", process.sites.place(site))


def filling(evidence: Evidence) -> Iterator[Finding]:
    """It was promised at its full size, and takes memory as it is written."""
    partly = [held for held in evidence.held if held.holding.shape and held.size < _promised(held) * MOST_FILLED]
    largest = max(partly, key=_promised, default=None)
    if largest is None:
        return
    shape = largest.holding.shape or ()
    alike = [held for held in partly if held.holding.shape and held.holding.shape[0] == shape[0]]
    size, filled = sum(map(_promised, alike)), sum(held.size for held in alike)
    room = _room(evidence, filled)
    if not size > room > 0 or not _is_filling_the_pool(evidence, largest.process, filled):
        return
    library = _maker(largest.process, largest.site)
    option = library.buffer.option if library and library.buffer else ""
    figures = Figures(size=size, room=room, filled=filled, shape=shape, dtype=largest.holding.dtype, copies=len(alike))
    changes, holder = [_shorter(option, shape[0], size, room)], Holder.of(largest.holding)
    yield _as_sure(evidence, Finding(size - room, figures, changes, "filling", largest.origin, holder, explains=alike))


def bounded(evidence: Evidence) -> Iterator[Finding]:
    """Its bound, at the size of its items so far, is more than there is room for."""
    buffer = max([*_of_arrays(evidence), *_of_objects(evidence)], key=lambda each: each.filled, default=None)
    if buffer is None:
        return
    size, room = int(buffer.each * buffer.bound), _room(evidence, buffer.filled)
    if not size > room > 0 or not _is_filling_the_pool(evidence, buffer.process, buffer.filled):
        return
    figures = Figures(size=size, room=room, bound=buffer.bound, each=int(buffer.each), filled=buffer.filled)
    figures.is_on_a_card = evidence.gpu is not None
    changes = [_shorter("maxlen", buffer.bound, size, room)]
    if evidence.gpu and size < evidence.run.launch.capacity * USABLE:
        changes.append(Change("keep-on-the-host"))
    where = choose(buffer.stores, ("binds", "fills"), buffer.process, {})
    finding = Finding(size - room, figures, changes, "bounded", where, buffer.holder, explains=buffer.held)
    yield _as_sure(evidence, finding)


def _of_arrays(evidence: Evidence) -> Iterator[Bounded]:
    for held in evidence.held:
        if held.holding.role != "array" or keeper_of(held).startswith("cached-"):  # its bound is another object's
            continue
        sightings = [holding for _, holding in held.history]
        latest = max(sightings, key=lambda holding: holding.length or 0, default=held.holding)
        is_ever_shorter = any((after.length or 0) < (before.length or 0) for before, after in pairwise(sightings))
        if latest.bound and latest.length and latest.length < latest.bound and not is_ever_shorter:
            stores = [store for holding in sightings for store in holding.stores]
            each = latest.size / latest.length
            yield Bounded(held.process, Holder.of(held.holding), latest.bound, each, held.size, stores, [held])


def _of_objects(evidence: Evidence) -> Iterator[Bounded]:
    for part in evidence.moment.parts if evidence.gpu is None else ():
        searches = [look.collections for look in part.process.looks if look.collections]
        for pile in searches[-1] if searches else ():
            if pile.bound and 0 < pile.length < pile.bound:
                holder, each = Holder(pile.holder, length=pile.length), pile.size / pile.length
                yield Bounded(part.process, holder, pile.bound, each, pile.size, pile.stores, [])


def _room(evidence: Evidence, filled: int) -> int:
    capacity = (evidence.gpu.capacity or 0) if evidence.gpu else evidence.run.launch.capacity
    return capacity - (evidence.moment.total - filled)


def _is_filling_the_pool(evidence: Evidence, process: Process, filled: int) -> bool:
    """It has done so, or it still grew when the job was cut short. A job that finished had room for all it stored."""
    run, moment = evidence.run, evidence.moment
    if evidence.failed:
        return filled >= moment.total * LEAST_SHARE
    passes = [each for each in process.passes if each.tick]
    if run.ending.status == "finished" or run.ending.ran_out_of or filled < LEAST_WASTE or not passes:
        return False
    halfway = (passes[0].time + moment.time) / 2
    if evidence.gpu:
        sizes = [each.floor for each in passes if each.time >= halfway]
    else:
        sizes = [each.total - each.files for each in run.samples if halfway <= each.time <= moment.time]
    return bool(sizes) and sizes[-1] - sizes[0] >= filled * LEAST_LATE_RISE


def _as_sure(evidence: Evidence, finding: Finding) -> Finding:
    """A job that was cut short might have ended before its buffer was full."""
    return finding if evidence.failed else replace(finding, certainty="likely")


def _shorter(option: str, before: int, size: int, room: int) -> Change:
    length = int(float(f"{before * room * USABLE / size:.2g}"))
    return Change("smaller-buffer", figures=Figures(option=option, before=before, length=max(1, length)))


def _promised(held: Held) -> int:
    return sum(block.size for block in held.blocks)


def _maker(process: Process, site: int) -> Library | None:
    files = [place.file for place in process.sites.stack(site)]
    makers = (each for each in LIBRARIES if each.buffer and any(file.endswith(each.buffer.file) for file in files))
    return next(makers, None)
