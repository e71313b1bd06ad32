"""Each pool of a run over time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf

from whyoom.ledger.gpu import Gpu
from whyoom.ledger.gpu_timeline import points_of
from whyoom.ledger.moment import Moment, account
from whyoom.ledger.phases import Phases
from whyoom.ledger.points import Kind, Point, Sight, borrow, sight, thinned
from whyoom.ledger.process import Process
from whyoom.ledger.readings import Reading, Readings
from whyoom.ledger.run import Run
from whyoom.ledger.survivors import Survivors

MOST_POINTS = 3000  # in a pool; there are fewer where a node has many
MOST_POINTS_IN_ALL = 12_000
MOST_BLOCKS, LEAST_ACCOUNTS, MOST_ACCOUNTS = 300_000, 8, 120  # giving that many blocks their owners takes two seconds
ABOVE_THE_TOP = 1.05  # a look with more live bytes than a pass ever had is not like that pass


@dataclass
class Timeline:
    pool: str
    points: list[Point]
    phases: Phases
    collections: list[float] = field(default_factory=list)  # by Julia or R, in which finalizers freed blocks
    refusals: list[float] = field(default_factory=list)  # that the job outlived


def timelines(run: Run) -> Iterator[Timeline]:
    most = min(MOST_POINTS, MOST_POINTS_IN_ALL // (len(run.gpus) + 2))
    phases = _phases(run, run.processes)
    if run.peak:
        collections = sorted(each.time for process in run.processes for each in process.finalized)
        yield Timeline("host", _host(run, run.peak, phases, most), phases, collections)
    if run.shm_peak:
        yield Timeline("shm", _shm(run, most), phases)
    for gpu in run.gpus:
        yield _gpu(run, gpu, most)


def _phases(run: Run, processes: list[Process]) -> Phases:
    main = max(processes, key=lambda process: len(process.passes), default=None)
    on_gpus = [process for gpu in run.gpus for process in gpu.processes]
    traced = [process.course[-1].time if process.course else process.last_seen for process in on_gpus]
    return Phases(main, run.launch.time, max([run.last_time, *traced]))


def _host(run: Run, peak: Moment, phases: Phases, most: int) -> list[Point]:
    source = Readings(run.samples, run.processes)
    surveys = (each for process in run.processes for each in process.layouts[len(process.peak_layouts) :])
    readings = [each for each in (*source, *map(source.at_layout, surveys)) if 0 < each.total <= peak.total]
    readings.sort(key=lambda reading: (reading.time, reading.total))
    moments = [account(reading, run.processes) for reading in _worth_accounting(run, readings)]
    marked = [_point(peak, "peak")]
    if run.failure and run.ending.ran_out_of == "host":
        marked.append(_point(run.failure, "failure"))
    elif run.moment and run.moment is not peak and run.moment.time != peak.time:
        marked.append(_point(run.moment, "fullest"))
    survivors = Survivors()
    parts = [part for moment in (*moments, peak) for part in moment.parts if part.process is phases.process]
    for part in sorted(parts, key=lambda part: part.layout.time):
        survivors.add(part)
    sights, points = [_sight(moment, phases) for moment in (*moments, peak)], []
    for reading in thinned(readings, most, lambda reading: reading.total):
        data_files = next((each.data_files for each in reversed(moments) if each.time <= reading.time), 0)
        points.append(_borrowing(reading, max(0, reading.files - data_files), sights, survivors, phases))
    return _in_order([*points, *(_point(moment, "sample") for moment in moments)], marked)


def _worth_accounting(run: Run, readings: list[Reading]) -> list[Reading]:
    """Those with a layout of one of the large processes, as many as there is time for."""
    found = [each for each in readings if each.layout and each.shares[each.layout.pid] * 2 >= max(each.shares.values())]
    blocks = sum(max((len(each.blocks) for each in process.layouts), default=0) for process in run.processes)
    count = min(max(MOST_BLOCKS // (blocks + 1), LEAST_ACCOUNTS), MOST_ACCOUNTS)
    return thinned(found, count, lambda reading: reading.total)


def _sight(moment: Moment, phases: Phases) -> Sight:
    """Without mapped libraries, which every sample measures."""
    now, static = phases.at(moment.time), moment.ledger.get("code", 0) - moment.reading.files + moment.data_files
    owners = {**moment.ledger, "code": static}
    live = sum(part.live for part in moment.parts if part.process is phases.process)
    return sight(moment.time, now[0].phase if now else None, owners, live)


def _borrowing(reading: Reading, libraries: int, sights: list[Sight], survivors: Survivors, phases: Phases) -> Point:
    span, current = phases.at(reading.time) or (None, None)
    most_live = current.top * ABOVE_THE_TOP if current and current.top else inf
    found = borrow(sights, reading.time, reading.total - libraries, span.phase if span else None, most_live)
    owners = Counter(found.owners if found else {}) + Counter(code=libraries)
    raised = survivors.raised(owners, reading.total, reading.time, current.tick if current else 0)
    return Point(reading.time, reading.total, raised, found.time if found else None)


def _point(moment: Moment, kind: Kind) -> Point:
    layout, when = moment.main.layout if moment.main else None, moment.when
    seen = moment.time if moment.reading.layout else layout.time if layout else None
    return Point(moment.time, moment.total, moment.ledger, seen, kind, when.stage if when else None)


def _shm(run: Run, most: int) -> list[Point]:
    owner = "loader" if any(process.loaders for process in run.processes) else "held"
    samples = thinned(run.samples, most, lambda sample: sample.shm)
    points = [Point(sample.time, sample.shm, {owner: sample.shm}, sample.time) for sample in samples]
    max(points, key=lambda point: point.total).kind = "failure" if run.ending.ran_out_of == "shm" else "peak"
    return points


def _gpu(run: Run, gpu: Gpu, most: int) -> Timeline:
    phases, peak = _phases(run, [*gpu.processes] or run.processes), _point(gpu.peak, "peak")
    # The peak's owners are those of the fullest moment. If all had been reserved by then, that is when it was.
    if len(gpu.processes) == 1 and (fullest := gpu.processes[0].highest) and fullest.reserved == gpu.reserved:
        peak.time = peak.seen = fullest.time
    marked = [peak]
    if run.failure and gpu is run.ending.gpu:
        marked.append(_point(run.failure, "failure"))
    points = points_of(gpu, run.launch.time, run.last_time, most)
    refusals = [each.state.time for each in run.survived if each.gpu is gpu]
    return Timeline(gpu.name, _in_order(points, marked), phases, refusals=refusals)


def _in_order(points: list[Point], marked: list[Point]) -> list[Point]:
    """One for each time, and the last given wins; but a peak stays beside a failure that is lower."""
    by_time = {point.time: point for point in (*points, *marked)}
    displaced = [point for point in marked if point.total > by_time[point.time].total]
    return sorted([*displaced, *by_time.values()], key=lambda point: point.time)
