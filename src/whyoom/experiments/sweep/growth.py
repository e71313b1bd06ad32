"""Growth in a trial that was cut too short for a trend: every step after the first added about as much."""

from collections.abc import Sequence
from itertools import pairwise

from whyoom.base.units import KIB
from whyoom.ledger.process import Process
from whyoom.ledger.run import Run
from whyoom.ledger.trend import UNEVEN
from whyoom.report.model import Growth, Report

FEWEST_RISES = 2  # one may be a buffer that is made once
FEWEST_STEPS = FEWEST_RISES + 2  # a floor is read as its step begins, and the first step makes the optimizer's state
LEAST_PER_STEP = 64 * KIB  # a list of scalar losses adds less


def add_growth(run: Run, report: Report) -> None:
    if report.outcome.status != "stopped":
        return
    users: dict[str, Sequence[Process]] = {"host": run.processes, **{gpu.name: gpu.processes for gpu in run.gpus}}
    for pool in report.pools:
        starts = [process.passes.by_step() for process in users.get(pool.name, ())]
        rate = sum(per_step([(step, each.floor) for step, each in passes.items()]) for passes in starts)
        if rate and pool.growth is None:
            room = (pool.capacity_bytes or 0) - (pool.peak_bytes or 0)
            pool.growth = Growth(rate, None, (run.steps or 0) + room // rate if room > 0 else None, None)


def per_step(floors: Sequence[tuple[int, int]]) -> int:
    """From each step's number and floor; 0 unless the rise is even to the end."""
    rates = [(after - before) / (last - first) for (first, before), (last, after) in pairwise(floors[1:])]
    if len(rates) < FEWEST_RISES:
        return 0
    usual = sorted(rates)[(len(rates) - 1) // 2]
    is_even = all(usual / UNEVEN <= rate <= usual * UNEVEN for rate in rates)
    return int(usual) if is_even and usual >= LEAST_PER_STEP else 0
