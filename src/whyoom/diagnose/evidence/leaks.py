"""Growth that is still small, and where it leads."""

from whyoom.base.units import MIB
from whyoom.diagnose.finding import Forecast
from whyoom.ledger.run import Run
from whyoom.ledger.trend import Trend

HORIZON = 1_000_000  # steps; few jobs take more
LEAST_SIZE, LEAST_STEPS = 8 * MIB, 40
# A job that finished had room for all that it meant to keep, so its growth needs more behind it.
LEAST_SIZE_WHEN_FINISHED, LEAST_STEPS_WHEN_FINISHED = 32 * MIB, 100
# Without steps, only time tells growth from loading, and the horizon is a week.
LEAST_SECONDS, HORIZON_SECONDS = 20.0, 7 * 24 * 3600
# A warning cannot be taken back, and a buffer may yet level off. So it waits until a tenth of the room has gone.
FURTHEST = 10


def is_imminent(trend: Trend) -> bool:
    return _has_lasted(trend, LEAST_STEPS) and 0 < trend.room <= trend.rise.size * FURTHEST


def heads_for_the_limit(run: Run, trend: Trend) -> bool:
    finished = run.ending.status == "finished"
    size, steps = (LEAST_SIZE_WHEN_FINISHED, LEAST_STEPS_WHEN_FINISHED) if finished else (LEAST_SIZE, LEAST_STEPS)
    return _is_in_sight(run, trend) and trend.rise.size >= size and _has_lasted(trend, steps)


def _has_lasted(trend: Trend, steps: int) -> bool:
    return trend.rise.steps >= steps if trend.per_step else trend.rise.seconds >= LEAST_SECONDS


def forecast(run: Run, trend: Trend) -> Forecast | None:
    if run.ending.ran_out_of or not _is_in_sight(run, trend):
        return None
    seconds = None if run.launch.card else trend.seconds_left  # a virtual card's seconds are not the job's
    if trend.full_at_step is None:
        return None if seconds is None else Forecast(trend.pool, None, None, trend.per_second, seconds)
    return Forecast(trend.pool, trend.per_step, _rounded(trend.full_at_step), trend.per_second, seconds)


def _is_in_sight(run: Run, trend: Trend) -> bool:
    """Training can always be made longer, but inference that has finished has seen all of its data."""
    if trend.per_step is None:
        return 0 < trend.room <= trend.per_second * HORIZON_SECONDS
    is_over = run.ending.status == "finished" and "train" not in run.phases
    return not is_over and 0 < trend.room <= trend.per_step * HORIZON


def _rounded(step: int) -> int:
    return round(step, min(0, 3 - len(str(step))))
