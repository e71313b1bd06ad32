"""Every moment at which the tree's total is known: the supervisor's samples, and the tap's layouts."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from whyoom.ledger.process import Process
from whyoom.ledger.regions import outside_blocks
from whyoom.record.events import Layout, Sample, Usage

NEARBY_SECONDS = 2.0  # a sample further from a layout says nothing about the other processes then

# The tap writes a layout only after a rise of up to 3%. The kernel's mark gives the rest.
MOST_ABOVE_LAYOUT = 0.04


@dataclass(frozen=True)
class Reading:
    time: float
    shares: dict[int, int]  # anonymous memory by pid
    files: int
    shared: int
    copied: dict[int, int] = field(default_factory=dict)
    layout: Layout | None = None

    @property
    def total(self) -> int:
        return self.files + self.shared + sum(self.shares.values())

    def raised(self, pid: int, by: int) -> "Reading":
        return replace(self, shares={**self.shares, pid: self.shares.get(pid, 0) + by})


def in_use(reading: Reading) -> int:
    """The total, less what is known to be free inside malloc."""
    layout = reading.layout
    return reading.total - outside_blocks(layout)["cached"] if layout else 0


def own_share(layout: Layout) -> int:
    return sum(region.resident for region in layout.regions) if layout.forked else layout.anon


class Readings:
    def __init__(self, samples: list[Sample], processes: list[Process], joined_late: bool = False) -> None:
        self._samples, self._processes, self._joined_late = samples, processes, joined_late
        self._sightings: dict[int, list[tuple[Sample, Usage]]] = defaultdict(list)
        for sample in samples:
            for usage in sample.processes:
                self._sightings[usage.pid].append((sample, usage))

    def __iter__(self) -> Iterator[Reading]:
        yield from map(_of_sample, self._samples)
        tapped = set()
        for process in self._processes:
            if process.peak_layouts:
                tapped.add(process.pid)
                yield from map(self.at_layout, process.peak_layouts)
                yield self._topped_up(max(process.peak_layouts, key=_resident))
        for pid in self._sightings.keys() - tapped:
            yield from self._of_marks(pid)

    def at_layout(self, layout: Layout) -> Reading:
        sightings = self._sightings[layout.pid]
        index = bisect_left(sightings, layout.time, key=lambda sighting: sighting[0].time)
        nearby = [
            each
            for each in sightings[max(0, index - 1) : index + 1]
            if abs(each[0].time - layout.time) < NEARBY_SECONDS
        ]
        if not nearby:
            return Reading(layout.time, {layout.pid: own_share(layout)}, layout.file, layout.shared, layout=layout)
        if any(other.forked for other in nearby[-1][0].processes):
            nearby = nearby[:1]  # afterwards, the pages that it released may count as its forks'
        sample, usage = min(nearby, key=lambda sighting: abs(sighting[0].time - layout.time))
        reading = _of_sample(sample).raised(layout.pid, own_share(layout) - usage.share)
        maps_most = usage.file == max(other.file for other in sample.processes)
        files = max(0, sample.files + layout.file - usage.file) if maps_most else sample.files
        return replace(reading, time=layout.time, files=files, shared=max(sample.shared, layout.shared), layout=layout)

    def _topped_up(self, highest: Layout) -> Reading:
        """The mark as it first stood after the layout; a later one may belong to another moment."""
        reading = self.at_layout(highest)
        mark = next((usage.mark for sample, usage in self._sightings[highest.pid] if sample.time > highest.time), 0)
        if self._joined_late and mark and mark <= self._sightings[highest.pid][0][1].mark:
            return reading  # that was set before the recording
        above = mark - _resident(highest)
        return reading.raised(highest.pid, above) if 0 < above < reading.total * MOST_ABOVE_LAYOUT else reading

    def _of_marks(self, pid: int) -> Iterator[Reading]:
        """Without the tap, the kernel's mark still tells how high a process went between two samples."""
        sightings = self._sightings[pid]
        for (_, before), (sample, usage) in pairwise(sightings):
            mapped = max(before.file + before.shared, usage.file + usage.shared)
            if usage.mark > max(before.mark, usage.anon + mapped) and not usage.forked:
                yield _of_sample(sample).raised(pid, usage.mark - mapped - usage.anon)


def _of_sample(sample: Sample) -> Reading:
    shares, copied = ({usage.pid: getattr(usage, name) for usage in sample.processes} for name in ("share", "copied"))
    return Reading(sample.time, shares, sample.files, sample.shared, copied)


def _resident(layout: Layout) -> int:
    return layout.anon + layout.file + layout.shared
