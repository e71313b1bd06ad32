"""One GPU over time: its processes' layouts and counters, and the driver's samples where those say nothing."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from math import inf

from whyoom.ledger.claims import OWNERS
from whyoom.ledger.driver import LAG, Driver
from whyoom.ledger.gpu import Gpu
from whyoom.ledger.gpu_process import GpuProcess
from whyoom.ledger.phases import Phases
from whyoom.ledger.points import Kind, Point, Sight, borrow, sight, thinned
from whyoom.ledger.survivors import Survivors
from whyoom.record.events import Look

MOST_BLOCKS, LEAST_STATES, MOST_STATES = 200_000, 4, 200


def points_of(gpu: Gpu, began: float, ended: float, most: int) -> list[Point]:
    """At a point of one process, each other counts as it was last seen."""
    own = {process: _of_process(gpu, process, began, ended, most // len(gpu.processes)) for process in gpu.processes}
    points = [_on_the_card(gpu, point, process, own) for process in own for point in own[process]]
    tracked = [(each[0].time, each[-1].time + LAG) for each in own.values() if each]
    last_tracked = max((last for _, last in tracked), default=inf)
    for point in thinned(list(_of_driver(gpu.driver, began, ended)), most // 4, lambda point: point.total):
        has_left = point.time > last_tracked and not gpu.driver.own(point.time).keys() - {each.pid for each in own}
        if not has_left and not any(first <= point.time <= last for first, last in tracked):
            points.append(point)
    return points


def _of_driver(driver: Driver, began: float, ended: float) -> Iterator[Point]:
    """A sample is written only on a change, so it stood until just before the next."""
    for time, following in pairwise([*driver.times, ended + LAG]):
        others = driver.others(time)
        for then in (time, max(time, following - LAG)):
            yield Point(max(then, began), others + sum(driver.own(time).values()), {"other_processes": others})


def _on_the_card(gpu: Gpu, point: Point, whose: GpuProcess, own: dict[GpuProcess, list[Point]]) -> Point:
    owners = Counter({"other_processes": gpu.driver.others(point.time)})
    tracked = {process.pid for process in own}
    total = owners.total() + sum(used for pid, used in gpu.driver.own(point.time).items() if pid not in tracked)
    for process, points in own.items():
        index = bisect_right(points, point.time, key=lambda each: each.time)
        if process is whose or (index and point.time <= process.last_seen):
            part = point if process is whose else points[index - 1]
            context = gpu.context(process) - process.outside_the_allocator()
            beside = process.outside_the_allocator(point.time if point.kind == "sample" else inf)
            owners.update({**part.owners, "context": context})
            owners.update({"other_frameworks": beside} if beside else {})
            total += part.total + context + beside
    return Point(point.time, total, dict(owners), point.seen, point.kind, point.stage)


def _of_process(gpu: Gpu, process: GpuProcess, began: float, ended: float, most: int) -> list[Point]:
    """Their totals are what its allocator had reserved."""
    if process.course:
        return [
            Point(
                each.time,
                each.reserved,
                {**each.owners, "cached": each.reserved - sum(each.owners.values())},
                each.time,
                stage=each.stage,
            )
            for each in process.course
        ]
    phases, states = Phases(process, began, ended), process.states
    count = min(max(MOST_BLOCKS // max([1, *(len(each.blocks) for each in states)]), LEAST_STATES), MOST_STATES)
    points: list[Point] = []
    highs: list[Sight] = []
    survivors = Survivors()
    for state in thinned(states, count, lambda state: state.allocated):
        part = process.part(state, state.reserved)
        survivors.add(part)
        points.append(Point(state.time, state.reserved, dict(part.owners), part.layout.time, stage=state.stage))
        highs.append(sight(state.time, process.passes.phase(state.tick), {**part.owners, "cached": 0}))
    looks = [sight(each.time, process.passes.phase(each.tick), _owners(each, highs)) for each in process.looks]
    # A layout is from the thick of a pass, so it says nothing about the start of one, however alike in size.
    sights = {"floor": looks or highs, "top": looks + highs}
    # An allocator with figures of its own keeps a pool, and the counters see only that pool.
    counts = [] if process.allocator else thinned(list(_counts(process, phases)), most, lambda count: count[1])
    points += [_borrowing(gpu, process, sights[each[2]], survivors, phases, *each) for each in counts]
    return sorted(points, key=lambda point: point.time)


def _owners(look: Look, highs: list[Sight]) -> Counter[str]:
    """No look sees a library's workspace, which stays once it has been taken."""
    owners = Counter(
        workspace=next((each.owners.get("workspace", 0) for each in highs[::-1] if each.time <= look.time), 0)
    )
    for holding in look.holdings:
        is_fresh = holding.role == "array" and holding.first_tick == look.tick > 0
        owners["temporaries" if is_fresh else OWNERS[holding.role]] += holding.size
    return owners


def _counts(process: GpuProcess, phases: Phases) -> Iterator[tuple[float, int, Kind]]:
    """A top that is also a layout is left to that, which knows its time."""
    laid_out = {state.tick: state.allocated for state in sorted(process.states, key=lambda state: state.allocated)}
    for each, span in phases.passes:
        if each.floor or each.top:
            yield span.start, each.floor, "floor"
        if each.top > laid_out.get(each.tick, each.floor) and span.end > span.start:
            yield (span.start + span.end) / 2, each.top, "top"


def _borrowing(
    gpu: Gpu,
    process: GpuProcess,
    sights: list[Sight],
    survivors: Survivors,
    phases: Phases,
    time: float,
    allocated: int,
    kind: Kind,
) -> Point:
    now = phases.at(time)
    found = borrow(sights, time, allocated, now[0].phase if now else None, inf)
    reserved = max(allocated, _reserved(gpu, process, time))
    owners = survivors.raised(found.owners if found else {}, allocated, time, now[1].tick if now and now[1] else 0)
    owners["cached"] = reserved - allocated
    return Point(time, reserved, owners, found.time if found else None, kind)


def _reserved(gpu: Gpu, process: GpuProcess, time: float) -> int:
    """The allocator tells only of new highs. That it gave some back shows in the driver's figure."""
    index = bisect_right(process.states, time, key=lambda state: state.time)
    most = process.reserved_by(time) or (process.states[index - 1].reserved if index else 0)
    charged = max(gpu.driver.own(then).get(process.pid, 0) for then in (time, time + LAG))
    is_later = bool(process.reserves) and bool(gpu.driver.times) and gpu.driver.times[-1] > process.reserves[-1].time
    return min(most, charged - gpu.context(process)) if charged and is_later else most
