"""A moment's blocks by the line of the user's that allocated them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from whyoom.ledger.moment import Moment
from whyoom.ledger.run import Run
from whyoom.ledger.sites import Place
from whyoom.record.events import Holding

MOST_LINES, MOST_CARDS = 12, 2  # the cards of one job are mostly alike

Shape = tuple[tuple[int, ...] | None, str, int]  # with its dtype and, where the shape is unknown, the block's size
Lack = Literal["older", "no stack", "library"]  # the first is than a snapshot's trace, or than a recorded block


@dataclass
class Line:
    place: Place | None
    lacks: Lack | None = None  # why it has no place
    owners: Counter[str] = field(default_factory=Counter)
    holders: Counter[str] = field(default_factory=Counter)
    counts: Counter[Shape] = field(default_factory=Counter)
    sizes: Counter[Shape] = field(default_factory=Counter)
    example: Holding | None = None  # on the host, blocks have no shape; but a look knows its holder's largest


def lines_of(moment: Moment, began_late: bool = False) -> list[Line]:
    """The largest first."""
    lines: dict[tuple[str, int] | Lack | None, Line] = {}
    for part in moment.parts:
        process = part.process
        holders = {
            block.serial: held.holding.holder for held in part.held if held.holding.users for block in held.blocks
        }
        for block in part.layout.blocks:
            if not block.resident or block.serial not in part.owner_of:
                continue
            place = process.allocating_line(block.site)
            lacks = None if place else _lack(process.sites.stack(block.site), began_late and not block.tick)
            line = lines.setdefault(place[:2] if place else lacks, Line(place, lacks))
            shape = (None, "", block.size) if block.shape is None else (block.shape, block.dtype or "", 0)
            line.owners[part.owner_of[block.serial]] += block.resident
            line.counts[shape] += 1
            line.sizes[shape] += block.resident
            if holder := holders.get(block.serial):
                line.holders[holder] += block.resident
        for held in sorted(part.held, key=lambda held: held.size):
            if not process.on_device and held.holding.shape and (origin := held.origin) and origin[:2] in lines:
                lines[origin[:2]].example = held.holding
    return sorted(lines.values(), key=lambda line: -line.owners.total())


def _lack(stack: list[Place], may_be_older: bool) -> Lack:
    if stack:
        return "library"
    return "older" if may_be_older else "no stack"


def chief_moments(run: Run) -> list[Moment]:
    """The host's and the fullest cards', with the one that needs explaining first."""
    cards = sorted(map(run.moment_of, run.gpus), key=lambda moment: (moment is not run.focus, -moment.total))
    return sorted(filter(None, (*cards[:MOST_CARDS], run.moment)), key=lambda moment: moment is not run.focus)


def whole_need_of(run: Run, moment: Moment) -> Moment | None:
    """A failure shows only the part of a job that had fitted so far. This is the same card's peak, given room."""
    need = run.whole_need
    if need is None or moment is not run.failure:
        return None
    whole = next((gpu.peak for gpu in need.gpus if gpu.name == moment.pool), None)
    return whole if whole and whole.main and moment.main and whole.main.live > moment.main.live else None


def chief_places(run: Run) -> set[tuple[str, int]]:
    """The files and lines that allocated most at those moments."""
    moments = [whole_need_of(run, moment) or moment for moment in chief_moments(run)]
    return {line.place[:2] for moment in moments for line in lines_of(moment)[:MOST_LINES] if line.place}
