"""Why two runs may not be comparable."""

from collections.abc import Iterator

from whyoom.base.units import counted, format_size
from whyoom.experiments.diff.pools import Compared
from whyoom.experiments.diff.side import Side
from whyoom.observe.remedies import MMAP_THRESHOLD
from whyoom.record.terms import ON_THE_HOST

ALIKE_STEPS = 0.9  # of the other run's; a limit on time never stops two runs at the same step
MOSTLY_CACHED = 0.5  # of the change
_THRESHOLD = "MALLOC_MMAP_THRESHOLD_"
_ASIDE = {
    "code": "the same libraries, whose pages other programs may share",
    "other_processes": "outside the job",
    "context": "which only a recording has",
}


def caveats(before: Side, after: Side, pools: list[Compared]) -> Iterator[str]:
    if before.report.recording and before.report.recording == after.report.recording:
        yield "BEFORE and AFTER are the same run."
    for name, side, other in (("BEFORE", before, after), ("AFTER", after, before)):
        if ending := broken_off(side, other):
            yield f"{name} {ending}, so its peak is only as far as it got."
        yield from (f"{name} {words}." for words in _blind_spots(side, other))
    steps = [side.report.outcome.steps or 0 for side in (before, after)]
    if 0 < min(steps) < max(steps) * ALIKE_STEPS and not (broken_off(before, after) or broken_off(after, before)):
        yield f"BEFORE took {counted(steps[0], 'step')} and AFTER {steps[1]:,}, and memory may grow with them."
    if before.launch and after.launch and before.has_all_packages != after.has_all_packages:
        yield f"{'AFTER' if before.has_all_packages else 'BEFORE'} has no list of packages, so few are compared."
    for pool in pools:
        yield from _of_a_pool(before, after, pool)


def broken_off(side: Side, other: Side) -> str | None:
    """How a run failed to get as far as it should have. Two that were stopped alike got equally far."""
    outcome, launch = side.report.outcome, side.launch
    after = f" after {counted(outcome.steps, 'step')}" if outcome.steps else ""
    if outcome.status == "out_of_memory":
        return f"{'ran' if outcome.certainty == 'measured' else 'probably ran'} out of memory{after}"
    if outcome.status == "failed":
        return f"failed{after}"
    theirs = other.report.outcome
    is_short_of_a_failure = theirs.status == "out_of_memory" and (outcome.steps or 0) <= (theirs.steps or 0)
    if outcome.status == "stopped" and (theirs.status == "finished" or is_short_of_a_failure):
        return f"was cut short{after}"
    if outcome.status == "unknown" and launch and not launch.watched:
        return "has no recorded end"
    return None


def _blind_spots(side: Side, other: Side) -> Iterator[str]:
    if side.imported == "snapshot" and other.imported != "snapshot":
        yield "is a snapshot, which has no context, host memory or holders"
    elif side.imported == "profile" and other.imported != "profile":
        yield "is a profile, which has the live arrays of one moment and no peak"
    elif side.report.reading:
        yield "is a text, which has no ledger or lines"
    elif not side.was_looked_into and other.was_looked_into:
        yield "shows no arrays that whyoom could look into, so it may have waste that was not found"
    is_real = not other.report.prediction and any(pool.name not in ON_THE_HOST for pool in other.report.pools)
    if side.report.prediction and is_real:
        yield "ran on a virtual card, so its GPU figures are a prediction and its host figures not a real run's"


def _of_a_pool(before: Side, after: Side, pool: Compared) -> Iterator[str]:
    old, new = pool.change.before, pool.change.after
    if old and new and old.card and new.card and old.card != new.card:
        yield f"{pool.label} was {old.card} and is {new.card}; context and workspaces differ between cards."
    for owner, size in pool.misleading.items():
        if owner != "code" or not pool.change.noise:  # that is noise too
            yield f"{format_size(abs(size))} of the change in {pool.label} is `{owner}`, {_ASIDE[owner]}."
    cached = pool.change.ledger_delta.get("cached", 0)
    is_pinned = all(_THRESHOLD in (side.settings or {}) for side in (before, after))
    has_changed = pool.change.name == "host" and pool.own and not pool.change.noise
    if has_changed and not is_pinned and cached / pool.own > MOSTLY_CACHED:
        yield (
            "Most of the host's change is what malloc keeps, which varies from run to run. "
            f"To compare without it, set {_THRESHOLD}={MMAP_THRESHOLD} for both."
        )
