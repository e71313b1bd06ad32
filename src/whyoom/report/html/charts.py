"""A run's timelines as the page's script takes them."""

from typing import NamedTuple

from whyoom.base.units import joined
from whyoom.ledger.named_phases import named_phase
from whyoom.ledger.phases import Phases
from whyoom.ledger.points import Point
from whyoom.ledger.run import Run
from whyoom.ledger.timeline import Timeline, timelines
from whyoom.record.shows import Shows
from whyoom.record.terms import ON_THE_HOST
from whyoom.report.build.pools import STAGES
from whyoom.report.html.owners import OWNERS
from whyoom.report.model import Pool, Report
from whyoom.report.shown import harmless, shown_pools

MOST_MARKS = 2000  # of collections
_PARTS = {"floor": "at its start", "top": "at its highest"}


class Chart(NamedTuple):
    pool: Pool
    data: dict[str, object]


def charts_of(report: Report, run: Run) -> list[Chart]:
    """First the pool that ran out, then those with findings, and GPUs before the host."""
    pools, failure = {pool.name: pool for pool in shown_pools(report)}, report.outcome.failure
    troubled = [failure.pool] if failure else []
    troubled += [finding.pool for finding in report.findings]

    def interest(chart: Chart) -> tuple[int, bool, int]:
        name = chart.pool.name
        return [*troubled, name].index(name), name in ON_THE_HOST, -(chart.pool.peak_bytes or 0)

    drawable = (each for each in timelines(run) if each.pool in pools and len(each.points) > 1)
    return sorted((Chart(pools[each.pool], _data(run, each, pools[each.pool])) for each in drawable), key=interest)


def _data(run: Run, timeline: Timeline, pool: Pool) -> dict[str, object]:
    def since(time: float) -> float:
        return round(time - run.launch.time, 6)

    # The time before a pool is first used would only be blank.
    first = next((index for index, point in enumerate(timeline.points) if point.total), 0)
    points, phases = timeline.points[first:], timeline.phases
    ledgers = [point.ledger for point in points]
    owners = [owner for owner in OWNERS if any(ledger.get(owner) for ledger in ledgers)]
    passes = [
        [since(span.start), since(span.end), span.step, span.phase, each.floor, each.top]
        for each, span in phases.passes
    ]
    return {
        "clock": "events" if Shows.CLOCK not in run.shows else "trial" if run.launch.card else "seconds",
        "capacity": pool.capacity_bytes,
        "onDevice": pool.name not in ON_THE_HOST,
        "showsLive": pool.name == "host",
        "times": [since(point.time) for point in points],
        "totals": [point.total for point in points],
        "owners": {owner: [ledger.get(owner, 0) for ledger in ledgers] for owner in owners},
        "seen": [None if point.seen is None else since(point.seen) for point in points],
        "kinds": [point.kind for point in points],
        "whens": [_when(run, point, phases, pool) for point in points],
        "phases": [[since(span.start), since(span.end), span.phase] for span in phases.stretches()],
        "passes": passes,
        "collections": [*map(since, timeline.collections[:: len(timeline.collections) // MOST_MARKS + 1])],
        "refusals": [*map(since, timeline.refusals)],
    }


def _when(run: Run, point: Point, phases: Phases, pool: Pool) -> str:
    name = pool.named_phase if point.kind == "peak" else named_phase(run.processes, point.time)
    words = _in_which_pass(point, phases)
    if point.kind == "peak" and pool.phase == "train" and pool.stage:  # as the report has it, which knows its layout
        words = f"in step {(pool.step or 0) + 1:,}, {pool.stage}"
    return joined(name and f'in "{harmless(name)}"', words)


def _in_which_pass(point: Point, phases: Phases) -> str:
    span, _ = phases.at(point.time) or (None, None)
    if span is None:
        return ""
    if span.phase == "load":
        return "while loading"
    if point.time > span.end:
        return f"after step {span.step + 1:,}"
    part = _PARTS.get(point.kind) or STAGES.get(point.stage)
    if span.phase == "evaluate":
        return f"in evaluation, after step {span.step:,}" if span.step else "in evaluation"
    return joined(f"in step {span.step + 1:,}", part)
