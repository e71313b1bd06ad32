"""The ledger at one moment. It sums to what the kernel or the driver saw, and the remainder is `unexplained`."""

from collections import Counter
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import NamedTuple

from whyoom.ledger.claims import Claims, Held
from whyoom.ledger.passes import Phase
from whyoom.ledger.process import Process
from whyoom.ledger.readings import Reading, own_share
from whyoom.ledger.regions import outside_blocks, pinned_bytes, private_blocks
from whyoom.record.events import Block, Layout, Pass, Program, Queue
from whyoom.record.shows import Shows
from whyoom.record.terms import MALLOC, OBJECTS

CANDIDATES = 4
SAME_TIME = 0.05
MOST_ABOVE_SHARE = 1.1  # a layout much larger than the process was then would explain bytes that were not there


class When(NamedTuple):
    phase: Phase
    step: int
    stage: int | None


@dataclass
class Part:
    """One process at the moment, by the layout that matches it best."""

    process: Process
    layout: Layout
    owners: Counter[str]
    held: list[Held]
    unclaimed: list[tuple[Block, str]]
    owner_of: dict[int, str]  # by a block's serial
    queued: list[tuple[Queue, list[Block]]] = field(default_factory=list)
    program: Program | None = None  # of JAX's, that was running

    @property
    def live(self) -> int:
        """On the scale of a pass's floor and top."""
        blocks = sum(block.size for block in self.layout.blocks if block.kind in (MALLOC, OBJECTS))
        return blocks + (self.layout.small or 0)

    @property
    def current(self) -> Pass | None:
        return self.process.passes.at(self.layout.tick)


@dataclass
class Moment:
    pool: str
    reading: Reading  # on a GPU it has only the time
    parts: list[Part] = field(default_factory=list)  # the largest first
    ledger: dict[str, int] = field(default_factory=dict)
    total: int = 0
    data_files: int = 0

    def close(self, ledger: Counter[str], total: int) -> None:
        self.total = total
        self.ledger = {owner: size for owner, size in (+ledger).most_common() if owner != "unexplained"}
        self.ledger["unexplained"] = total - sum(self.ledger.values())

    @property
    def time(self) -> float:
        return self.reading.time

    @property
    def held(self) -> list[Held]:
        return sorted((held for part in self.parts for held in part.held), key=lambda held: -held.size)

    @property
    def when(self) -> When | None:
        """A layout may be from another time that looked the same; only the tap's own is certain to be from this one."""
        main = self.main
        if main is None:
            return None
        current = main.process.passes.during(self.time if Shows.CLOCK in main.process.shows else main.layout.time)
        if current is None or (Shows.ENDING not in main.process.shows and not current.backward):
            return None  # in a snapshot, evaluation looks like a forward pass that the trace has cut off
        if main.process.on_device or abs(main.layout.time - self.time) < SAME_TIME or main.layout.tick == current.tick:
            return When(main.process.passes.phase(main.layout.tick), main.layout.step, main.layout.stage)
        return When(main.process.passes.phase(current.tick), current.step, None)

    @property
    def main(self) -> Part | None:
        """The largest process that runs a model, or else the largest."""
        return next(
            (part for part in self.parts if len(part.process.passes) > 1), self.parts[0] if self.parts else None
        )


def account(reading: Reading, processes: list[Process]) -> Moment:
    workers = {pid for process in processes for loader in process.loaders for pid in loader.pids}
    moment = Moment("host", reading, data_files=_data_files(reading, processes))
    ledger = Counter({"code": reading.files - moment.data_files})
    data_files, shared = moment.data_files, reading.shared
    for pid, share in sorted(reading.shares.items(), key=lambda entry: -entry[1]):
        owners: Counter[str] = Counter()
        if match := _best_layout(reading, pid, processes):
            claims, owners = Claims(*match), outside_blocks(match[1])
            shared -= 0 if pid in workers else min(shared, pinned_bytes(match[1]))  # they get owners as blocks
            # Without the tap, large arrays are outside blocks too, in regions that nothing else explains.
            spare = max(0, share - owners.total()) if match[1].small is None else 0
            changed_pages = owners["held"]  # of mapped files, as when weights are trained where they were loaded
            mappable = 0 if pid in workers else changed_pages + data_files + shared
            small, mapped = claims.take_loose(owners["native"] + spare, mappable)
            owners["native"] -= max(0, small - spare)
            owners["held"], mapped = max(0, changed_pages - mapped), max(0, mapped - changed_pages)
            data_files, shared = max(0, data_files - mapped), shared - max(0, mapped - data_files)
            owners.update(claims.owners)
            moment.parts.append(Part(*match, owners, claims.held, claims.unclaimed, claims.owner_of, claims.queued))
        ledger.update({"loader": share} if pid in workers else owners)
    ledger["held"] += data_files
    ledger["loader" if workers else "held"] += shared
    moment.close(ledger, reading.total)
    return moment


def _best_layout(reading: Reading, pid: int, processes: list[Process]) -> tuple[Process, Layout] | None:
    share = reading.shares[pid]
    matches = [(process, layout) for process in processes if process.pid == pid for layout in process.layouts]
    for match in matches:
        if match[1] is reading.layout:
            return match

    most_pinned = max((pinned_bytes(layout) for _, layout in matches if layout.pinned), default=0)

    def distance(layout: Layout, size: int) -> tuple[int, bool, float]:
        """In whole per cent of the total, so that among the close ones the latest before then wins."""
        gap, later = abs(size - share), layout.time - reading.time
        gap += abs(min(reading.shared, most_pinned) - pinned_bytes(layout)) if most_pinned else 0
        return gap * 100 // (reading.total or 1), later > SAME_TIME, abs(later)

    plausible = [match for match in matches if own_share(match[1]) <= share * MOST_ABOVE_SHARE]
    plausible = [match for match in plausible if not match[0].is_tearing_down(match[1])] or plausible
    closest = nsmallest(CANDIDATES, plausible, key=lambda match: distance(match[1], own_share(match[1])))
    # A survey of a running process may have read its regions before a release and its blocks after.
    return min(closest, key=lambda match: distance(match[1], _explained(match[1])), default=None)


def _explained(layout: Layout) -> int:
    if layout.small is None:
        return own_share(layout)
    in_blocks = sum(block.resident for block in private_blocks(layout) if block.kind == MALLOC)
    return outside_blocks(layout).total() + in_blocks


def _data_files(reading: Reading, processes: list[Process]) -> int:
    """The mapped files that are not libraries, by each process's last survey before then."""
    libraries = data = 0
    for process in processes:
        surveys = [layout for layout in process.layouts if layout.libraries is not None]
        if surveys and process.pid in reading.shares:
            survey = min(surveys, key=lambda layout: (layout.time > reading.time, abs(layout.time - reading.time)))
            libraries, data = libraries + (survey.libraries or 0), data + (survey.data_files or 0)
    # What has been touched since is taken to be of the kind that there is more of.
    return max(0, reading.files - libraries) if data > libraries else min(data, reading.files)
