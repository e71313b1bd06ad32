"""Growth that is still small, and where it leads."""

from whyoom.base.units import MIB
from whyoom.diagnose.finding import Forecast
from whyoom.ledger.run import Run
from whyoom.ledger.trend import Trend

HORIZON = 1_000_000  # steps; few jobs take more
LEAST_SIZE, LEAST_STEPS = 8 * MIB, 40
# A job that finished had room for all that it meant to keep, so its growth needs more behind it.
LEAST_SIZE_WHEN_FINISHED, LEAST_STEPS_WHEN_FINISHED = 32 * MIB, 100
# A warning cannot be taken back, and a buffer may yet level off. So it waits until a tenth of the room has gone.
FURTHEST = 10


def is_imminent(trend: Trend) -> bool:
    return trend.rise.steps >= LEAST_STEPS and 0 < trend.room <= trend.rise.size * FURTHEST


def heads_for_the_limit(run: Run, trend: Trend) -> bool:
    finished = run.ending.status == "finished"
    size, steps = (LEAST_SIZE_WHEN_FINISHED, LEAST_STEPS_WHEN_FINISHED) if finished else (LEAST_SIZE, LEAST_STEPS)
    return _is_in_sight(run, trend) and trend.rise.size >= size and trend.rise.steps >= steps


def forecast(run: Run, trend: Trend) -> Forecast | None:
    if run.ending.ran_out_of or not _is_in_sight(run, trend):
        return None
    seconds = None if run.launch.card else trend.seconds_left  # a virtual card's seconds are not the job's
    return Forecast(trend.pool, trend.per_step, _rounded(trend.full_at_step), seconds)


def _is_in_sight(run: Run, trend: Trend) -> bool:
    """Training can always be made longer, but inference that has finished has seen all of its data."""
    is_over = run.ending.status == "finished" and "train" not in run.phases
    return not is_over and 0 < trend.room <= trend.per_step * HORIZON


def _rounded(step: int) -> int:
    return round(step, min(0, 3 - len(str(step))))
