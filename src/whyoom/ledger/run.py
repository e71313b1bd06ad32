"""A run: what the causes and the reports know of a recording."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from statistics import median

from whyoom.ledger import ending
from whyoom.ledger.gpu import Gpu, Refused, gpus_of
from whyoom.ledger.moment import Moment, account
from whyoom.ledger.named_phases import named_phase
from whyoom.ledger.planned import unapplied
from whyoom.ledger.process import Process
from whyoom.ledger.readings import Reading, Readings, in_use
from whyoom.ledger.serving import serving_in
from whyoom.ledger.trial import failed_operators, last_lines, offloaded_weights
from whyoom.libraries.paths import GENERATED
from whyoom.record.events import (
    End,
    Framework,
    Layout,
    LeftOut,
    Notice,
    Said,
    Sample,
    Skipped,
    Source,
    Stood,
    Unmodelled,
)
from whyoom.record.reader import Events, Recording
from whyoom.record.terms import ALLOCATOR, ON_THE_HOST

# As shares of the peak. A moment that is as high stands for the peak, with the difference unexplained.
AS_HIGH, NEARLY_AS_HIGH, FULLER = 0.025, 0.75, 0.1


class Run:
    def __init__(self, recording: Recording) -> None:
        supervisor = recording.supervisor
        self.launch, self.end, self.samples = recording.launch, supervisor.last(End), supervisor.all(Sample)
        self.folder, self.shows = recording.path, recording.launch.shows
        self.damaged_lines, self.cut_off_by = recording.damaged_lines, recording.cut_off_by
        self.sources = {(source.file, source.line): source.text for source in supervisor.all(Source)}
        notices = [notice for events in (supervisor, *recording.images) for notice in events.all(Notice)]
        self.notices, self.unseen = [notice.text for notice in notices], {notice.unseen for notice in notices}
        self.frameworks = [framework for events in recording.images for framework in events.all(Framework)]
        libraries = {framework.folder for framework in self.frameworks if framework.folder}
        if "-c" not in self.launch.command[1:3]:
            libraries.add(GENERATED)
        self.processes = _processes(recording, tuple(libraries))
        self.serving = serving_in(self.processes, self.launch.command)
        self.gpus = gpus_of(recording, tuple(libraries))
        for gpu in self.gpus if self.serving and self.serving.has_started else ():
            gpu.served_cache = self.serving.cache if self.serving else 0
        self.unmodelled = supervisor.last(Unmodelled) or Unmodelled()
        self.left_out = supervisor.last(LeftOut)
        self.failed_operators = failed_operators(self.processes)
        self.crash = self.unmodelled.crash if self.end and self.end.exit_code != 0 else None
        has_crashed = self.crash is not None and self.crash.is_ours
        self.card_failed = bool(self.unmodelled.unanswered or self.failed_operators or has_crashed)
        self.stood = last_lines(supervisor.all(Stood), self.processes, tuple(libraries))
        self.skipped = next((each for events in recording.images for each in events.all(Skipped)), None)
        self.need = Run(recording.need) if recording.need else None
        self.lean = Run(recording.lean) if recording.lean else None
        self.shorter = {limit: Run(each) for limit, each in recording.shorter.items()}

        self._readings = Readings(self.samples, self.processes, self.launch.block)
        readings = list(self._readings)
        self.last_time = max([self.launch.time, *(reading.time for reading in readings)])
        final = [reading for reading in readings if reading.time > self.last_time - ending.LAST_SECONDS]
        last_total = max((reading.total for reading in final), default=0)
        self.ending = ending.judge(self.launch, self.end, self.samples, self.processes, self.gpus, last_total)
        if self.serving and self.serving.lacks_room and self.ending.status == "failed":
            self.ending = ending.on_the_fullest(self.gpus)
        elif said := supervisor.last(Said):
            self.ending = ending.with_the_jobs_word(self.ending, said.message, self.processes, self.gpus)
        self.unapplied = unapplied(recording, self.ending.status == "finished" and not self.cut_off_by)

        self.peak: Moment | None = None
        self.failure: Moment | None = None
        self.moment: Moment | None = None  # the host's that needs explaining
        if readings:
            self.peak, self.moment = self._climax(readings)
        if self.ending.gpu:
            self.failure = self.ending.refused.moment if self.ending.refused else self.ending.gpu.peak
        elif self.ending.ran_out_of in ON_THE_HOST and final:
            if refused := self._refused():
                self.failure = self.moment = account(refused, self.processes)
            else:
                self.failure, self.moment = self._climax(final)

    def _climax(self, readings: list[Reading]) -> tuple[Moment, Moment]:
        """The highest moment, and the one that explains it.

        malloc keeps much of what is freed, so the total may creep a little higher long after the
        arrays that drove it up have gone. The cause is then to be found when they were alive.
        """
        highest = max(readings, key=lambda reading: reading.total)
        peak = account(highest, self.processes)
        if self.launch.block and (own := _of_its_own_work(readings, highest)):
            return peak, account(own, self.processes)
        cached = peak.ledger.get("cached", 0)
        if cached < highest.total * FULLER:
            return self._best_seen(peak, readings)
        high = [reading for reading in readings if reading.total >= highest.total * NEARLY_AS_HIGH]
        fullest = max(high, key=in_use)
        if fullest.layout is None or in_use(fullest) < highest.total - cached + highest.total * FULLER:
            # What a pool keeps, nothing outside it can use. Then the peak stands on what first filled the pool.
            pooled = sum(
                block.resident for part in peak.parts for block in part.layout.blocks if block.kind == ALLOCATOR
            )
            as_full = [
                each for each in high if each.layout and in_use(each) > in_use(fullest) - highest.total * AS_HIGH
            ]
            first = min(as_full, key=lambda reading: reading.time, default=highest)
            is_left_over = pooled > cached / 2 and first.total < highest.total * (1 - FULLER)
            return peak, account(first, self.processes) if is_left_over else peak
        return self._explained_by(peak, fullest)

    def _best_seen(self, peak: Moment, readings: list[Reading]) -> tuple[Moment, Moment]:
        """A look needs a rise. So a second climb to the same height has none, though it may end a page higher."""
        bar = peak.total * FULLER
        candidates = [
            each for each in readings if each.layout and each.time < peak.time and each.total > peak.total - bar
        ]
        if _unseen(peak) > bar and candidates:
            earlier = max(candidates, key=lambda reading: reading.total - reading.files)
            for candidate in (earlier, candidates[0]):
                if _unseen(account(candidate, self.processes)) < _unseen(peak) - bar:
                    return self._explained_by(peak, candidate)
        return peak, peak

    def _explained_by(self, peak: Moment, other: Reading) -> tuple[Moment, Moment]:
        level = replace(other, files=peak.reading.files)
        if other.layout and 0 <= peak.total - level.total < peak.total * AS_HIGH:
            peak = account(level.raised(other.layout.pid, peak.total - level.total), self.processes)
            return peak, peak
        return peak, account(other, self.processes)

    def named_phase(self, moment: Moment | None) -> str | None:
        """At a refusal, the job's phase then. Otherwise the one in which it first came as high."""
        if moment is None or not any(process.phase_changes for process in self.processes):
            return None
        if moment.pool != "host":
            time = moment.main.layout.time if moment.main else moment.time
        elif moment is self.failure:
            time = moment.time
        else:  # without mapped files, since its share of those moves with whatever else runs
            height = moment.total - moment.reading.files - moment.total * AS_HIGH
            time = min((each.time for each in self._readings if each.total - each.files >= height), default=moment.time)
        return named_phase([part.process for part in moment.parts], time)

    def moment_of(self, gpu: Gpu) -> Moment:
        """The one that needs explaining."""
        if self.failure and gpu is self.ending.gpu:
            return self.failure
        return gpu.own_climb if self.launch.block else gpu.peak

    @property
    def focus(self) -> Moment | None:
        """What a reader wants first: the pool that ran out, or else the fullest GPU, or else the host."""
        if self.ending.ran_out_of in ON_THE_HOST or not self.gpus:
            return self.moment
        return self.moment_of(self.ending.gpu or max(self.gpus, key=lambda gpu: gpu.peak.total))

    @property
    def survived(self) -> list[Refused]:
        """For each process and GPU, the last refusal that did not end the job."""
        found = []
        for *earlier, last in (each for gpu in self.gpus for each in gpu.refusals):
            fatal = self.ending.ran_out_of == "gpu" and last.is_final
            found += [each for each in earlier if not last.retries(each)][-1:] if fatal else [last]
        return found

    @property
    def whole_need(self) -> "Run | None":
        """The second run, if it was sound and got past the pass in which this one ran out."""
        need, refused = self.need, self.ending.refused
        if need is None or need.card_failed or not need.gpus:
            return None
        if need.ending.status != "stopped":
            return need if need.ending.status == "finished" else None
        if need.end and need.end.stopped_by == "steps":
            return need
        last_tick = max((each.tick for process in need.processes for each in process.passes), default=0)
        return need if refused and last_tick > refused.state.tick else None

    @property
    def failed_by_workspaces(self) -> bool:
        """Whether it ran out only in the gaps that convolutions' workspaces left, since it did not without them."""
        lean = self.lean
        if lean is None or lean.card_failed or not lean.gpus:
            return False
        return lean.ending.status in ("finished", "stopped")

    @property
    def fits_by_offloading(self) -> int:
        """The bytes of weights that were kept off the cards, if those had no room for them."""
        size, room = offloaded_weights(self.processes), sum((gpu.capacity or 0) - gpu.least for gpu in self.gpus)
        return size if self.gpus and size > room else 0

    @property
    def is_serving(self) -> bool:
        """Whether a server was stopped as it waited for requests. It has then tried its largest batch itself."""
        return self.serving is not None and self.serving.has_started and self.ending.status == "stopped"

    @property
    def fits_by_paging(self) -> int:
        """The bytes of managed memory, such as a paged optimizer's state, for which a card had no room."""
        room = min(((gpu.capacity or 0) - gpu.least for gpu in self.gpus), default=0)
        return max(0, self.unmodelled.managed - max(0, room))

    @property
    def phases(self) -> set[str]:
        return {process.passes.phase(each.tick) for process in self.processes for each in process.passes}

    @property
    def shm_peak(self) -> int:
        return max((sample.shm for sample in self.samples), default=0)

    @property
    def steps(self) -> int | None:
        """Training steps; in a job that takes none, batches."""
        counts = [process.passes[-1].step for process in self.processes if process.passes]
        counts += [process.exit.step or process.exit.batches for process in self.processes if process.exit]
        return max(counts, default=0) or None

    @property
    def seconds_per_step(self) -> float | None:
        """The median, which leaves out warming up, evaluation and the probe's looks. A virtual card has none."""
        busiest = max(self.processes, key=lambda process: len(process.passes), default=None)
        starts = busiest.passes.by_step().items() if busiest and not self.launch.card else ()
        gaps = [(end.time - start.time) / (last - first) for (first, start), (last, end) in pairwise(starts)]
        return median(gaps) if gaps else None

    def _refused(self) -> Reading | None:
        if self.ending.refusal is None:
            return None
        process, refusal = self.ending.refusal
        layouts = [layout for layout in process.peak_layouts if layout.time <= refusal.time]
        return self._readings.at_layout(layouts[-1]) if layouts else None


def _unseen(moment: Moment) -> int:
    return sum(block.resident for part in moment.parts for block, owner in part.unclaimed if owner == "native")


def _of_its_own_work(readings: list[Reading], highest: Reading) -> Reading | None:
    """A block may begin at its highest, with what an earlier run of it has left. Its own climb then tells more."""
    own = [each for each in readings if each.layout and each.layout.tick]
    if not own or highest.time >= min(each.time for each in own):
        return None
    fullest = max(own, key=in_use)
    return fullest if fullest.total > highest.total * NEARLY_AS_HIGH else None


def _processes(recording: Recording, libraries: tuple[str, ...]) -> list[Process]:
    images = {(events.pid, events.image): events for events in recording.images}
    surveys = defaultdict(list)
    visited = {events.pid for events in recording.images if recording.launch.block and events.by_type.get(Layout)}
    for layout in recording.supervisor.all(Layout):
        if layout.pid in visited and layout.small is None:
            continue  # from before the tap came; or a child may not read its parent's memory
        key = layout.pid, layout.image or 0
        surveys[key].append(layout)
        images.setdefault(key, Events(*key))
    return [Process(events, surveys[key], libraries, recording.launch.shows) for key, events in images.items()]
