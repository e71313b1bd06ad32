"""Whether a pool was still growing steadily when the recording ended, and when it would be full."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import NamedTuple

from whyoom.base.units import MIB
from whyoom.ledger.gpu import Gpu
from whyoom.ledger.process import Process
from whyoom.ledger.run import Run
from whyoom.record.shows import Shows

SPANS = (0.9, 0.5, 0.25)  # the last part of a run: the first steps warm up, and a leak may begin late
WINDOWS, LEAST_POINTS, EVEN_POINTS = 6, 18, 200
FEWEST_STEPS = 3  # that each added, in a snapshot
UNEVEN = 3  # how far one window's rate may be from that of all
LEAST_IN_FLOORS = 4 * MIB
LEAST_IN_SAMPLES, LEAST_SECONDS = 64 * MIB, 20.0  # resident memory creeps for a while as malloc settles


class Point(NamedTuple):
    position: float  # a tick or a time, whichever the points are spread evenly over
    time: float
    step: int
    size: int


class Rise(NamedTuple):
    size: int
    steps: int
    seconds: float


@dataclass(frozen=True)
class Trend:
    pool: str
    rise: Rise
    step: int  # the latest
    room: int  # above the peak so far; 0 if there is none, or the capacity is unknown

    @property
    def per_step(self) -> float | None:
        """Julia and R have no steps."""
        return self.rise.size / self.rise.steps if self.rise.steps else None

    @property
    def per_second(self) -> float:
        return self.rise.size / self.rise.seconds

    @property
    def full_at_step(self) -> int | None:
        return self.step + int(self.room / self.per_step) if self.per_step else None

    @property
    def seconds_left(self) -> float:
        return self.room / self.per_second


def trends(run: Run) -> dict[str, Trend]:
    """By pool. The kernel's figure has what workers and malloc keep, but only floors show a small leak."""
    found = []
    if run.peak:
        rise = _in_samples(run) or _together(run.processes)
        rise = rise or _without_steps(run.processes, [(each.time, each.total - each.files) for each in run.samples])
        found.append(("host", rise, run.launch.capacity - run.peak.total + run.peak.data_files))
    for gpu in run.gpus:
        allocated = sum(max((each.top for each in process.passes), default=0) for process in gpu.processes)
        cached = max(0, sum(process.most_reserved for process in gpu.processes) - allocated)
        room = gpu.capacity - gpu.peak.total + cached if gpu.capacity else 0
        if rise := _without_steps(gpu.processes, _reserves(gpu, run.last_time)):
            found.append((gpu.name, rise, room - cached))
        else:
            found.append((gpu.name, _together(gpu.processes), room))
    return {pool: Trend(pool, rise, run.steps or 0, max(0, room)) for pool, rise, room in found if rise}


def in_floors(process: Process) -> Rise | None:
    """Where no step is ever taken, the batches of the busiest call stand for steps."""
    passes = [each for each in process.passes if each.tick]
    if not passes:
        return None
    trains = passes[-1].step > 0
    share = 1 if trains else max(len(process.passes.like(each)) for each in passes) / len(passes)
    points = [
        Point(each.tick, each.time, each.step if trains else int(each.tick * share), each.floor) for each in passes
    ]
    return steady(points, LEAST_IN_FLOORS) or (_in_few_steps(points) if Shows.CLOCK not in process.shows else None)


def _in_few_steps(points: list[Point]) -> Rise | None:
    """Most snapshots are too short for windows. Then every step after the first must have added about as much."""
    starts = list({point.step: point for point in reversed(points)}.values())[::-1][1:]
    if not FEWEST_STEPS < len(starts) <= LEAST_POINTS:
        return None
    first, last = starts[0], starts[-1]
    rate = (last.size - first.size) / (len(starts) - 1)
    is_even = all(rate / UNEVEN <= after.size - before.size <= rate * UNEVEN for before, after in pairwise(starts))
    rise = Rise(last.size - first.size, last.step - first.step, last.time - first.time)
    return rise if is_even and rise.size >= LEAST_IN_FLOORS and rise.steps > 0 else None


def _together(processes: Sequence[Process]) -> Rise | None:
    """The ranks of a job add up, and the processes that ran before them do not."""
    running = [process for process in processes if process.passes]
    began = max((process.passes[0].time for process in running), default=0)
    rises = [rise for process in running if process.passes[-1].time >= began and (rise := in_floors(process))]
    if not rises:
        return None
    longest = max(rises, key=lambda rise: rise.steps)
    return longest._replace(size=sum(rise.size * longest.steps // rise.steps for rise in rises))


def _in_samples(run: Run) -> Rise | None:
    """From the first pass, since loading comes to an end by itself."""
    main = max(run.processes, key=lambda process: len(process.passes), default=None)
    if main is None or len(main.passes) < 2:
        return None
    points, passes = [], iter(main.passes[1:])
    current, following = None, next(passes, None)
    for sample in run.samples:
        while following and following.time <= sample.time:
            current, following = following, next(passes, None)
        if current and following:
            points.append(Point(sample.time, sample.time, current.step or 0, sample.total - sample.files))
    rise = steady(points, LEAST_IN_SAMPLES)
    return rise if rise and rise.seconds >= LEAST_SECONDS else None


def _reserves(gpu: Gpu, ended: float) -> list[tuple[float, int]]:
    """They are recorded only as they rise, so they are read off at even times, which shows a plateau too."""
    began = min((process.first_seen for process in gpu.processes), default=ended)
    ended = min(ended, _last_allocation(gpu.processes))
    times = [began + (ended - began) * number / EVEN_POINTS for number in range(EVEN_POINTS + 1)]
    return [(time, sum(process.reserved_by(time) or 0 for process in gpu.processes)) for time in times]


def _last_allocation(processes: Sequence[Process]) -> float:
    """In a job that has ended. What follows is its exit, and whyoom's own collection."""
    last = (process.finalized[-1] for process in processes if process.finalized)
    return max((each.last_allocation for each in last if each.is_last), default=inf)


def _without_steps(processes: Sequence[Process], sizes: list[tuple[float, int]]) -> Rise | None:
    """By the clock alone, in Julia and R."""
    if not any(process.runtime for process in processes):
        return None
    ended = _last_allocation(processes)
    points = [Point(time, time, 0, size) for time, size in sizes if time <= ended]
    return steady(points, LEAST_IN_SAMPLES, least_steps=0)


def steady(points: list[Point], least: int, least_steps: int = 1) -> Rise | None:
    for span in SPANS if points else ():
        start = points[-1].position - (points[-1].position - points[0].position) * span
        rise = _over([point for point in points if point.position >= start])
        if rise and rise.steps >= least_steps and rise.size >= least:
            return rise
    return None


def _over(points: list[Point]) -> Rise | None:
    """Each window's lowest point is what was kept through it. The last is halved, to show a recent plateau."""
    if len(points) < LEAST_POINTS:
        return None
    start, width = points[0].position, (points[-1].position - points[0].position) / WINDOWS
    edges = [start + width * number for number in (*range(WINDOWS), WINDOWS - 0.5, WINDOWS + 1)]
    windows = [[point for point in points if low <= point.position < high] for low, high in pairwise(edges)]
    lows = [min(window, key=lambda point: point.size) for window in windows if window]
    first, last = lows[0], lows[-1]
    if len(lows) < WINDOWS - 1 or last.size <= first.size or last.time <= first.time:
        return None
    rate = (last.size - first.size) / (last.position - first.position)
    rates = [(after.size - before.size) / (after.position - before.position) for before, after in pairwise(lows)]
    if not all(rate / UNEVEN <= each <= rate * UNEVEN for each in rates):
        return None
    return Rise(last.size - first.size, last.step - first.step, last.time - first.time)
