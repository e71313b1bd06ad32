"""`--fail-over`: whether a peak rose by more than was allowed."""

from collections.abc import Iterator
from typing import NamedTuple

from whyoom.base.errors import WhyoomError
from whyoom.base.units import counted, format_size
from whyoom.experiments.diff.caveats import broken_off
from whyoom.experiments.diff.pools import Compared
from whyoom.experiments.diff.side import Side
from whyoom.report.model.diff import Gate

LEAST_STEPS = 0.5  # of BEFORE's, where both were stopped; a slow machine alone seldom halves them


class Allowance(NamedTuple):
    pool: str | None
    text: str
    size: int = 0
    share: float = 0.0


def judge(before: Side, after: Side, pools: list[Compared], allowances: list[Allowance]) -> Gate:
    if ending := broken_off(after, before) or _stopped_sooner(before, after):
        return Gate(False, f"Failed --fail-over: AFTER {ending}, so its peak proves nothing.")
    measured = [pool for pool in pools if pool.change.peak_delta_bytes is not None]
    for allowance in allowances:
        if not any(allowance.pool in (None, pool.change.name) for pool in measured):
            what = f"a peak for {allowance.pool}" if allowance.pool else "a pool in common"
            raise WhyoomError(f"--fail-over has nothing to compare: the two runs do not have {what}")
    if excesses := [words for pool in measured for words in _excesses(pool, allowances)]:
        return Gate(False, f"Failed --fail-over: {'; '.join(excesses)}.")
    allowed = ", ".join(f"{each.pool}={each.text}" if each.pool else each.text for each in allowances)
    return Gate(True, f"Passed --fail-over {allowed}.")


def _stopped_sooner(before: Side, after: Side) -> str | None:
    old, new = (side.report.outcome.steps or 0 for side in (before, after))
    is_sooner = after.report.outcome.status == "stopped" and new < old * LEAST_STEPS
    return f"was stopped after {counted(new, 'step')}, against {old:,}" if is_sooner else None


def _excesses(pool: Compared, allowances: list[Allowance]) -> Iterator[str]:
    """A pool's own allowance replaces the general one. A few pages of shm are any percentage of none."""
    own = [each for each in allowances if each.pool == pool.change.name]
    is_trifle = pool.change.name == "shm" and pool.change.noise
    for allowance in own or [each for each in allowances if each.pool is None and not is_trifle]:
        if pool.own > allowance.size + allowance.share * pool.base:
            share = f" ({pool.own / pool.base:.1%})" if pool.base else ""
            share += f" without {pool.left_aside}" if pool.aside else ""
            noise = ", though that may be noise" if pool.change.noise else ""
            yield f"{pool.label} rose by {format_size(pool.own)}{share}, which is over {allowance.text}{noise}"
            return
