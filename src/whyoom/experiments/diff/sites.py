"""Splits a pool's change among the lines that allocated, though they have moved or the checkout has."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product, takewhile

from whyoom.base.units import MIB
from whyoom.diagnose.evidence.culprits import filling_line
from whyoom.ledger.moment import Moment, Part
from whyoom.ledger.run import Run
from whyoom.ledger.sites import Place
from whyoom.report.model import Where
from whyoom.report.model.diff import SiteChange

LEAST_CHANGE, MOST_CHANGES = MIB // 2, 20  # less is lost in any peak, and more is not read
MOST_SITES = 300  # the largest of each run, since every pair is weighed
SAME_TEXT = 3  # lines with the same text count as this many that merely lie the same way

Scope = tuple[str, str]  # a file and a function


@dataclass(eq=False)
class _Site:
    place: Place
    source: str | None
    owners: Counter[str] = field(default_factory=Counter)
    holders: Counter[str] = field(default_factory=Counter)
    callees: set[str] = field(default_factory=set)  # the functions of libraries that it calls

    @property
    def size(self) -> int:
        return self.owners.total()

    @property
    def holder(self) -> str | None:
        return next((name for name, size in self.holders.most_common(1) if name and size > self.size / 2), None)


def site_changes(old_run: Run | None, old: Moment | None, new_run: Run | None, new: Moment | None) -> list[SiteChange]:
    first, second = _sites(old_run, old), _sites(new_run, new)
    successors = dict(_pairs(first, second, _lines(old), _lines(new)))
    pairs: list[tuple[_Site | None, _Site | None]] = [(site, successors.get(site)) for site in first]
    pairs += [(None, site) for site in second if site not in successors.values()]
    changes = [_change(*pair) for pair in pairs]
    changes.sort(key=lambda each: -abs(each.after_bytes - each.before_bytes))
    return [each for each in changes if abs(each.after_bytes - each.before_bytes) >= LEAST_CHANGE][:MOST_CHANGES]


def _change(old: _Site | None, new: _Site | None) -> SiteChange:
    """Its owner and holder are those of the difference."""
    both = [site for site in (new, old) if site]
    where = Where(both[0].place.file, both[0].place.line, both[0].source)
    excess, *smaller = sorted(both, key=lambda site: -site.size)
    for site in smaller:
        excess = _Site(excess.place, None, excess.owners - site.owners or excess.owners, excess.holders - site.holders)
    owner = excess.owners.most_common(1)[0][0]
    return SiteChange(where, owner, excess.holder, old.size if old else 0, new.size if new else 0)


def _sites(run: Run | None, moment: Moment | None) -> list[_Site]:
    if run is None or moment is None:
        return []
    sites: dict[Place, _Site] = {}
    workers = {pid for process in run.processes for loader in process.loaders for pid in loader.pids}
    for part in moment.parts:
        is_worker = moment.pool == "host" and part.process.pid in workers
        holders = {block.serial: held.holding.holder for held in part.held for block in held.blocks}
        stored = dict(_stored_at(part))
        for block in part.layout.blocks:
            stack = part.process.sites.stack(block.site)
            place = part.process.allocating_line(block.site) or stored.get(block.serial)
            if place and block.serial in part.owner_of:
                site = sites.get(place) or sites.setdefault(place, _Site(place, run.sources.get(place[:2])))
                site.owners["loader" if is_worker else part.owner_of[block.serial]] += block.resident
                site.holders[holders.get(block.serial, "")] += block.resident
                depth = stack.index(place) if place in stack else 0
                site.callees.add(stack[depth - 1].function if depth else "")
    return sorted(sites.values(), key=lambda site: -site.size)[:MOST_SITES]


def _stored_at(part: Part) -> Iterator[tuple[int, Place | None]]:
    """JAX and TensorFlow allocate on threads of their own. The statement that stored such a block stands in."""
    for held in part.held:
        if serials := [block.serial for block in held.blocks if not part.process.sites.place(block.site)]:
            yield from product(serials, [filling_line(held)])


def _lines(moment: Moment | None) -> dict[Scope, set[int]]:
    """Every line that is known to have run. Their pattern shows how far a function has moved."""
    lines = defaultdict(set)
    for part in moment.parts if moment else ():
        process = part.process
        sites = {block.site for layout in (part.layout, *process.layouts) for block in layout.blocks}
        sites |= {each.site for each in process.passes}
        sites |= {site for look in process.looks for holding in look.holdings for site in holding.sites}
        for place in {place for site in sites for place in process.sites.stack(site)}:
            lines[place.file, place.function].add(place.line)
    return lines


def _pairs(
    old: list[_Site], new: list[_Site], old_lines: dict[Scope, set[int]], new_lines: dict[Scope, set[int]]
) -> Iterator[tuple[_Site, _Site]]:
    """The likeliest first. Between files or functions, only the same text makes a pair."""
    files = _successors(
        {file for file, _ in old_lines} | {site.place.file for site in old},
        {file for file, _ in new_lines} | {site.place.file for site in new},
    )
    scopes: dict[tuple[Scope, Scope], list[tuple[_Site, _Site]]] = defaultdict(list)
    weighed: list[tuple[int, _Site, _Site]] = []
    for first, second in product(old, new):
        here, there = (first.place.file, first.place.function), (second.place.file, second.place.function)
        if (files.get(here[0]), here[1]) == there:
            scopes[here, there].append((first, second))
        elif _have_one_text(first, second):
            weighed.append((1, first, second))
    for (here, there), pairs in scopes.items():
        shifts = Counter(later - line for line, later in product(old_lines[here], new_lines[there]))
        for first, second in pairs:
            shifts[second.place.line - first.place.line] += SAME_TEXT if _have_one_text(first, second) else 0
        shift = max(shifts, key=lambda each: (shifts[each], -abs(each)))
        weighed += [(_likeness(*pair, shift, new_lines[there]), *pair) for pair in pairs]
    taken: set[_Site] = set()
    for likeness, first, second in sorted(weighed, key=lambda each: -each[0]):
        if likeness and taken.isdisjoint((first, second)):
            taken.update((first, second))
            yield first, second


def _have_one_text(old: _Site, new: _Site) -> bool:
    return bool(old.source) and old.source == new.source


def _likeness(old: _Site, new: _Site, shift: int, new_lines: set[int]) -> int:
    """Of two lines of one function; 0 if they are not the same. A recording has the text of few lines."""
    in_step, same_holder = old.place.line + shift == new.place.line, bool(old.holder) and old.holder == new.holder
    if _have_one_text(old, new):
        return 4 + in_step
    if old.source and new.source:
        return 3 if in_step and same_holder else 0  # it was edited
    same_call = not old.callees.isdisjoint(new.callees)
    if in_step:
        return 3 if same_call or same_holder or not shift else 0
    has_moved = same_call and (same_holder or old.size == new.size) and old.place.line + shift not in new_lines
    return 2 if has_moved else 0


def _successors(old: set[str], new: set[str]) -> dict[str, str]:
    """A file is the one whose path ends most like its own."""
    ends = {file: re.split(r"[/\\]", file)[::-1] for file in old | new}

    def in_common(pair: tuple[str, str]) -> int:
        return sum(takewhile(bool, map(str.__eq__, ends[pair[0]], ends[pair[1]])))

    namesakes = defaultdict(list)
    for file in sorted(new):
        namesakes[ends[file][0]].append(file)
    pairs = [(first, second) for first in sorted(old) for second in namesakes[ends[first][0]]]
    found: dict[str, str] = {}
    for first, second in sorted(pairs, key=in_common, reverse=True):
        if first not in found and second not in found.values():
            found[first] = second
    return found
