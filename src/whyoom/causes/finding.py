"""A finding, and the words that all causes use for a holder."""

import os
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from whyoom.ledger.claims import Held
from whyoom.ledger.process import Place, Process
from whyoom.record.events import Holding, Store
from whyoom.record.signs import Certainty
from whyoom.record.terms import at_line, is_users
from whyoom.units import MIB

LEAST_OPTION = 16 * MIB


class Option(NamedTuple):
    """One way to need less. It has not been tried, so what it takes off the peak is an estimate."""

    text: str
    bytes: int
    enough: bool | None = None


@dataclass(frozen=True)
class Finding:
    cause: str
    summary: str
    bytes: int | None  # what the fix would take off the peak
    evidence: list[str]
    fix: str
    where: Place | None = None
    holder: str | None = None
    held_by: str | None = None  # the holder, with what it is and where
    certainty: Certainty = "measured"
    kind: Literal["waste", "need", "environment"] = "waste"
    pool: str | None = None  # where it is not the one that was examined
    options: list[Option] = field(default_factory=list)
    explains: list[Held] = field(default_factory=list)
    pids: frozenset[int] = frozenset()  # the processes that have it, besides those of `explains`


def need(cause: str, summary: str, facts: list[str], options: list[Option], where: Place | None) -> Finding:
    """Nothing is wasted, so there is no one fix. Those that should be enough come first, in their given order."""
    worthwhile = [option for option in options if option.bytes >= LEAST_OPTION]
    worthwhile.sort(key=lambda option: (True, None, False).index(option.enough))
    fix = "; or ".join(option.text for option in worthwhile) or "use a larger card"
    size = worthwhile[0].bytes if worthwhile else None
    return Finding(cause, summary, size, facts, fix, where, kind="need", options=worthwhile)


def unless_bounded(finding: Finding, bounded_at: list[tuple[str, int]], ran_out: bool) -> list[Finding]:
    """A buffer that the job's code will bound is no leak. If memory ended first, its bound may still be too high."""
    if not bounded_at:
        return [finding]
    if not ran_out:
        return []
    place = Place(*bounded_at[0])
    fact = "this line takes items out, but memory ran out before that stopped the growth"
    summary = f"`{finding.holder}` looks like a buffer whose bound is too high."
    fix = "lower that bound, or store less for each item"
    return [
        replace(finding, summary=summary, evidence=[*finding.evidence, fact], fix=fix, where=place, certainty="likely")
    ]


def made_at(held: Held) -> str:
    place = held.origin
    return f" (made at {at_line(os.path.basename(place.file), place.line)})" if place else ""


def shape_of(shape: tuple[int, ...] | None) -> str:
    return "×".join(map(str, shape)) if shape else "scalar"


def name_of(holding: Holding) -> str:
    return holding.holder or "something unnamed"


def describe(holding: Holding) -> str:
    """Like `losses, a list of 37, in validate()`."""
    parts = [name_of(holding)]
    if holding.length is not None:
        parts.append(f"{'an' if holding.type[:1] in 'AEIOUaeiou' else 'a'} {holding.type} of {holding.length:,}")
    if holding.scope:
        parts.append(f"in {holding.scope}")
    return ", ".join(parts)


def anchor_of(held: Held) -> str:
    """The name to delete, as the look that named the holder best had it."""
    named = (each for _, each in held.process.history(held.holding) if each.holder == held.holding.holder)
    return next(named, held.holding).anchor


def filling_line(held: Held) -> Place | None:
    """The statement that adds to a holder, or else the one that made what it holds."""
    stores = [store for _, holding in held.process.history(held.holding) for store in holding.stores]
    return choose(stores, ("fills", "updates", "binds"), held.process, _lines_of(held)) or held.origin


def binding_line(held: Held) -> Place | None:
    """The statement that gave a holder its present value."""
    lines = _lines_of(held)
    return choose(
        [store for store in held.holding.stores if (store.file, store.line) in lines],
        ("binds", "updates"),
        held.process,
        lines,
    ) or filling_line(held)


def choose(
    stores: list[Store], verbs: tuple[str, ...], process: Process, allocating: dict[tuple[str, int], int]
) -> Place | None:
    """Among several candidates, one that was seen to run or to allocate. It never guesses."""
    own = list(filter(is_users_own, stores))
    for verb in verbs:
        lines = list(dict.fromkeys((store.file, store.line) for store in own if store.verb == verb))
        if len(lines) > 1:
            lines = [line for line in lines if line in process.traced] or [line for line in lines if line in allocating]
            return Place(*max(lines, key=lambda line: allocating.get(line, 0))) if lines else None
        if lines:
            return Place(*lines[0])
    return None


def is_users_own(store: Store) -> bool:
    """A library's statement tells who keeps the memory, but is not the line to change."""
    return is_users(store.file, ())


def _lines_of(held: Held) -> dict[tuple[str, int], int]:
    return held.process.lines_behind(held.blocks)
