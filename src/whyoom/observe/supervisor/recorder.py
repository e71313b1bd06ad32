"""Decides which samples and layouts are worth recording, and records them."""

import os
import socket
import time
from datetime import datetime, timezone
from pathlib import Path

import msgspec

from whyoom import __version__
from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import printable, redact_command, remember, secrets_in
from whyoom.base.units import MIB
from whyoom.observe.supervisor import procfs, shared, task
from whyoom.observe.supervisor.cgroup import Cgroup
from whyoom.observe.supervisor.folder import Folders
from whyoom.observe.supervisor.meter import Meter
from whyoom.observe.supervisor.pace import Pace
from whyoom.observe.supervisor.survey import survey
from whyoom.observe.supervisor.tree import Tree
from whyoom.record.events import Launch, Layout, Notice, Sample, Usage
from whyoom.record.settings import settings_in
from whyoom.record.terms import OUTLINE_SECONDS, OUTLINE_SHARE
from whyoom.record.writer import Writer

SAMPLE_INTERVAL = 1.0
CALM_SECONDS, SETTLED_SECONDS, STEADY_SECONDS = 2.0, 4.0, 10.0  # without a rise
HIGHER, RISE = 1.002, 1.02  # a loader's queue makes small new highs for minutes
NEAR_THE_PEAK = 0.97
NEAR_CAPACITY = 0.85

# A layout is out of date when its process has moved by this share of the total. A lone process
# with the tap writes its own layouts at its peaks, so it needs few from outside.
GAP, GAP_WHEN_TAPPED, LEAST_GAP = 0.02, 0.5, 4 * MIB
GREAT_RISE = 1.25  # is surveyed even if imports have used up the time for it: there can only be a few
FILE_GROWTH, LEAST_FILE_GROWTH = 1.5, 48 * MIB  # only a survey tells libraries from mapped data


class Recorder(Writer):
    def __init__(self, run: Path, tree: Tree, capacity: int) -> None:
        super().__init__(run)
        self.largest_shares: dict[int, int] = {}  # by pid
        self.spike = 0  # how far above the latest sample a process has been since the one before
        self._tree, self._capacity = tree, capacity
        self._meter = Meter(tree)
        self._surveying, self._surveying_in_danger = Pace(0.3, 0.002), Pace(1.0, 0.005)
        self._surveyed: dict[int, tuple[int, Layout]] = {}  # by pid: its share then, and its layout
        self._marks: dict[int, int] = {}
        self._highest, self._highest_shm, self._written_at = 0, 0, 0.0
        self._risen_at, self._risen_to, self._highest_surveyed = 0.0, 0, 0
        self._unwritten: Sample | None = None
        self._peak: Sample | None = None
        self._began = time.monotonic()
        self._outline_due = self._began + OUTLINE_SECONDS
        self._for_the_outline: Sample | None = None

    def observe(self, exact: bool = False) -> Sample:
        """With `exact`, everything is measured afresh; the tree should be standing still."""
        sample = self._meter.sample(exact, self._is_steady())
        if not sample.processes:
            return sample
        risen = [usage for usage in sample.processes if usage.mark > self._marks.get(usage.pid, 0) + MIB]
        self.spike = max((u.mark - u.anon - u.file - u.shared for u in risen if u.pid in self._marks), default=0)
        if any(usage.forked for usage in sample.processes):
            self.spike = 0  # what one process has freed may live on in a fork, and would count twice
        if self._unwritten and not self._marks.keys() <= {usage.pid for usage in sample.processes}:
            self.write(self._unwritten)  # the last with a process that has gone; among ranks, it tells who went first
        self._marks = {u.pid: u.mark if u in risen else self._marks.get(u.pid, 0) for u in sample.processes}
        for usage in sample.processes:
            self.largest_shares[usage.pid] = max(usage.share, self.largest_shares.get(usage.pid, 0))
        self._record(sample, exact or bool(risen))
        self._outline(sample)
        if exact:
            for usage in sample.processes:
                self._survey(usage)
        else:
            self._survey_if_due(sample)
        return sample

    def reclaimable(self, sample: Sample) -> int:
        """Mapped data files, which the kernel drops instead of killing."""
        layouts = [self._surveyed[usage.pid][1] for usage in sample.processes if usage.pid in self._surveyed]
        return min(sample.files, sum(layout.data_files or 0 for layout in layouts))

    def is_calm(self, sample: Sample) -> bool:
        """Whether few samples will do. For a lone process that is sooner: the kernel's mark catches its peaks."""
        if len(sample.processes) == 1:
            return sample.time > self._risen_at + CALM_SECONDS
        return self._is_steady(SETTLED_SECONDS)

    def _is_steady(self, seconds: float = STEADY_SECONDS) -> bool:
        """So it is for most of a long job, which then pays less for being watched."""
        has_room = self._highest < self._capacity * NEAR_CAPACITY
        return has_room and self._highest > 0 and time.monotonic() > self._risen_at + seconds

    def flush(self) -> None:
        """The last sample, and the highest once more: in a long run, nearly as high ones may have displaced it."""
        for sample in (self._unwritten, self._peak):
            if sample:
                self.write(sample, "peak")

    def _record(self, sample: Sample, notable: bool) -> None:
        high = sample.total > self._highest * HIGHER or sample.shm > self._highest_shm * HIGHER
        self._unwritten = None
        self._peak = sample if sample.total > self._highest else self._peak
        if sample.total > self._risen_to * RISE:
            self._risen_at, self._risen_to = sample.time, sample.total
        if high or notable or sample.time > self._written_at + SAMPLE_INTERVAL:
            self._highest, self._highest_shm = max(self._highest, sample.total), max(self._highest_shm, sample.shm)
            self._written_at = sample.time
            self.write(sample, "peak" if high or (notable and self._is_near_the_peak(sample)) else "tail")
        else:
            self._unwritten = sample

    def _outline(self, sample: Sample) -> None:
        """Keeps the highest sample of each stretch for good."""
        if self._for_the_outline is None or sample.total >= self._for_the_outline.total:
            self._for_the_outline = sample
        if sample.time > self._outline_due:
            self.write(self._for_the_outline, "head")
            self._for_the_outline = None
            self._outline_due = sample.time + max(OUTLINE_SECONDS, (sample.time - self._began) * OUTLINE_SHARE)

    def _is_near_the_peak(self, sample: Sample) -> bool:
        return sample.total + self.spike >= self._highest * NEAR_THE_PEAK

    def _survey_if_due(self, sample: Sample) -> None:
        self._surveyed = {pid: entry for pid, entry in self._surveyed.items() if pid in self._marks}
        in_danger = sample.total > self._capacity * NEAR_CAPACITY
        pace = self._surveying_in_danger if in_danger else self._surveying
        is_due = pace.is_due(self._is_steady()) or sample.total > self._highest_surveyed * GREAT_RISE
        widest = max(sample.processes, key=lambda usage: usage.file)
        known = self._surveyed.get(widest.pid)
        if widest.file > max(LEAST_FILE_GROWTH, known[1].file * FILE_GROWTH if known else 0):
            self._survey(widest)
        elif is_due and self._is_near_the_peak(sample):
            usage = max(sample.processes, key=self._gap)
            known = self._surveyed.get(usage.pid)
            alone = usage.share > (sample.total - sample.files) * (1 - GAP)
            writes_its_own = alone and known is not None and known[1].small is not None and not in_danger
            if self._gap(usage) > max(LEAST_GAP, sample.total * (GAP_WHEN_TAPPED if writes_its_own else GAP)):
                self._highest_surveyed = max(self._highest_surveyed, sample.total)
                with pace.spending():
                    self._survey(usage)

    def _gap(self, usage: Usage) -> int:
        return abs(usage.share - self._surveyed.get(usage.pid, (0,))[0])

    def _survey(self, usage: Usage) -> None:
        process = self._tree.processes.get(usage.pid)
        found = process and survey(process)
        if found:
            self._meter.other_shared[usage.pid] = found.other_shared
            self.write(found.layout, "peak")
            self._surveyed[usage.pid] = usage.share, msgspec.structs.replace(found.layout, regions=[], blocks=[])


def describe_launch(command: list[str], group: Cgroup) -> Launch:
    remember(secrets_in(command))
    return Launch(
        time=time.monotonic(),
        date=datetime.now(timezone.utc).isoformat(),
        version=__version__,
        command=redact_command(command),
        settings=settings_in(os.environ),
        folder=printable(os.getcwd()),
        node=socket.gethostname(),
        task=task.find(),
        machine_bytes=procfs.sizes("/proc/meminfo")["MemTotal"],
        cgroup_bytes=group.limit(),
        shm_bytes=shared.capacity(),
    )


def begin_recording(folders: Folders, tree: Tree, launch: Launch) -> Recorder:
    recorder = Recorder(folders.run, tree, launch.capacity)
    recorder.write(launch, "head")
    if error := recorder.journal.error:
        raise WhyoomError(f"cannot record into {folders.recording}: {error.strerror}; name another folder with --out")
    if "RssAnon" not in procfs.sizes("/proc/self/status"):
        notice = (
            "This kernel gives only totals, as gVisor does, so host memory has no owners and its waste goes unseen."
        )
        recorder.write(Notice(notice), "head")
    return recorder
