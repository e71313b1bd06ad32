"""A run: what the causes and the reports know of a recording."""

from collections import defaultdict

from whyoom.ledger import ending
from whyoom.ledger.moment import Moment, account
from whyoom.ledger.process import Process
from whyoom.ledger.readings import Reading, Readings
from whyoom.record.events import End, Framework, Layout, Notice, Sample, Source
from whyoom.record.reader import Events, Recording


class Run:
    def __init__(self, recording: Recording) -> None:
        supervisor = recording.supervisor
        self.launch, self.end, self.samples = recording.launch, supervisor.last(End), supervisor.all(Sample)
        self.damaged_lines = recording.damaged_lines
        self.sources = {(source.file, source.line): source.text for source in supervisor.all(Source)}
        self.notices = [notice.text for events in (supervisor, *recording.images) for notice in events.all(Notice)]
        self.frameworks = [framework for events in recording.images for framework in events.all(Framework)]
        self.processes = _processes(recording, tuple({framework.folder for framework in self.frameworks}))

        self._readings = Readings(self.samples, self.processes)
        readings = list(self._readings)
        self.last_time = max([self.launch.time, *(reading.time for reading in readings)])
        highest = max(readings, key=lambda reading: reading.total, default=None)
        final = [reading for reading in readings if reading.time > self.last_time - ending.LAST_SECONDS]
        highest_at_the_end = max(final, key=lambda reading: reading.total, default=None)
        last_total = highest_at_the_end.total if highest_at_the_end else 0
        self.ending = ending.judge(self.launch, self.end, self.samples, self.processes, last_total)
        self.peak = account(highest, self.processes) if highest else None
        self.failure: Moment | None = None
        if self.ending.ran_out_of and (reading := self._refused() or highest_at_the_end):
            self.failure = self.peak if reading is highest else account(reading, self.processes)

    @property
    def moment(self) -> Moment | None:
        """The one that needs explaining."""
        return self.failure or self.peak

    @property
    def shm_peak(self) -> int:
        return max((sample.shm for sample in self.samples), default=0)

    @property
    def steps(self) -> int | None:
        """Training steps; in a job that takes none, batches."""
        counts = [process.passes[-1].step for process in self.processes if process.passes]
        counts += [process.exit.step or process.exit.batches for process in self.processes if process.exit]
        return max(counts, default=0) or None

    def _refused(self) -> Reading | None:
        if self.ending.refusal is None:
            return None
        process, refusal = self.ending.refusal
        crests = [crest for crest in process.crests if crest.time <= refusal.time]
        return self._readings.of_crest(crests[-1]) if crests else None


def _processes(recording: Recording, libraries: tuple[str, ...]) -> list[Process]:
    images = {(events.pid, events.image): events for events in recording.images}
    surveys = defaultdict(list)
    for layout in recording.supervisor.all(Layout):
        key = layout.pid, layout.image or 0
        surveys[key].append(layout)
        images.setdefault(key, Events(*key))
    return [Process(events, surveys[key], libraries) for key, events in images.items()]
