"""Whether a cure helped, from the trials before and after it."""

from typing import NamedTuple

from whyoom.base.units import MIB, counted, format_size, joined
from whyoom.experiments.fix.measured import Measured
from whyoom.report.model import Finding, Pool, Report

# Below these a fall is within what the host's peak moves by itself from run to run.
LEAST_GAIN, LEAST_SHARE = 24 * MIB, 0.04
FURTHER = 1.25  # times as many passes, for a job that still runs out to count as having got further
MOST_LEFT = 0.5  # of a finding's bytes, for it to count as cured


class Gain(NamedTuple):
    helped: bool
    text: str


def judge(before: Measured, after: Measured, finding: Finding) -> Gain:
    if before.ran_out:
        return _against_a_failure(before, after)
    if after.ran_out:
        return Gain(False, "the job ran out of memory with it")
    if after.timed_out and not before.timed_out:
        return Gain(False, f"it had not got as far after {after.bounds.seconds:.0f} s")
    falls = _falls(before.report, after.report)
    name = finding.pool if finding.pool in falls else "host"
    fall, peak = falls.get(name, 0), next(pool.peak_bytes or 0 for pool in before.report.pools if pool.name == name)
    if fall < max(LEAST_GAIN, peak * LEAST_SHARE):
        return Gain(False, f"the {name} peak did not fall")
    if not is_cured(finding, before, after) and fall < (finding.bytes or 0) * (1 - MOST_LEFT):
        return Gain(False, f"the waste was still there, and the {name} peak fell by only {format_size(fall)}")
    # The bytes of shm are among the host's, and the host is a fair place for what a GPU has no room for.
    worst = min(falls, key=falls.__getitem__)
    if -falls[worst] > fall and worst != "host":
        return Gain(False, f"it moved the problem: {worst} rose by {format_size(-falls[worst])}")
    return Gain(
        True, joined(f"{format_size(fall)} off the {name} peak", "mapped libraries aside" if name == "host" else "")
    )


def is_cured(finding: Finding, before: Measured, after: Measured) -> bool:
    def size(trial: Measured) -> int:
        alike = (finding.cause, finding.holder, finding.pool)
        return sum(each.bytes or 1 for each in trial.report.findings if (each.cause, each.holder, each.pool) == alike)

    return size(after) <= size(before) * MOST_LEFT


def _against_a_failure(before: Measured, after: Measured) -> Gain:
    if not after.ran_out:
        if after.timed_out and before.passes and after.passes <= before.passes:
            return Gain(False, "its time was up before the place where the job ran out")
        return Gain(True, "the job no longer runs out of memory")
    if after.passes > before.passes * FURTHER + 1:
        return Gain(True, f"the job runs out later, after {counted(after.report.outcome.steps or 0, 'step')}")
    return Gain(False, "the job still ran out of memory")


def _falls(before: Report, after: Report) -> dict[str, int]:
    old, new = ({pool.name: pool for pool in report.pools} for report in (before, after))
    falls = {name: _own(old.get(name)) - _own(new.get(name)) for name in {**old, **new}}
    for name in old.keys() & new.keys():  # an allocator's cache can hide room that the job now has
        first, second = old[name].peak_allocated_bytes, new[name].peak_allocated_bytes
        if first and second and first > second:
            falls[name] = max(falls[name], first - second)
    return falls


def _own(pool: Pool | None) -> int:
    """Without what moves with the rest of the machine: its share of libraries, and its neighbours on a GPU."""
    if pool is None:
        return 0
    return (pool.peak_bytes or 0) - pool.ledger.get("code", 0) - pool.ledger.get("other_processes", 0)
