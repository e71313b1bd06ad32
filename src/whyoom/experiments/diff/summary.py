"""The first line: what changed, and why."""

from whyoom.base.units import format_size, listed
from whyoom.experiments.diff.caveats import broken_off
from whyoom.experiments.diff.pools import Compared
from whyoom.experiments.diff.side import Side
from whyoom.report.model.diff import FindingChange
from whyoom.report.rows.diff import ratio
from whyoom.report.shown import short

# Shares of the change: for a finding to be its reason, for owners to be most of it, and for one line to be named.
REASON, MOST, ONE_LINE = 0.3, 0.6, 0.4
OFFSET = 1.5  # times the change; an owner that moved more is not a part of it, since others moved back
MOST_OWNERS = 3


def summarise(before: Side, after: Side, pools: list[Compared], findings: list[FindingChange]) -> str:
    ending = _ending(before, after)
    measured = [pool for pool in pools if pool.change.peak_delta_bytes is not None]
    if not measured:
        return f"{ending}No pool has a peak in both runs, so there are no sizes to compare."
    changed = [pool for pool in measured if not pool.change.noise]
    if not changed:
        told = next((each for each in findings if each.change != "stayed" and each.kind == "waste"), None)
        but = f", but {_finding(told)}" if told and _tells(before, after, told) else ""
        return f"{ending}No peak changed by more than noise{but}."
    pool = max(changed, key=lambda pool: (_is_watched(pool, before, after), abs(_size(pool))))
    size, names = _size(pool), {each.name for each in (pool.change.before, pool.change.after) if each}
    if size < 0 and broken_off(after, before):  # that is the reason
        return f"{ending}{_movement(pool)}, but AFTER did not get to its end."
    reasons = [
        each
        for each in findings
        if each.pool in names and each.kind != "need" and (each.delta_bytes or 0) / size >= REASON
        if _tells(before, after, each)
    ]
    why = _finding(max(reasons, key=lambda each: abs(each.delta_bytes or 0))) if reasons else _owners(pool, size)
    return f"{ending}{_movement(pool)}: {why}."


def _ending(before: Side, after: Side) -> str:
    old, new = before.report.outcome.status, after.report.outcome.status
    if new == "out_of_memory":
        return f"The job {'still' if old == new else 'now'} runs out of memory. "
    if new == "failed":
        return f"The job {'still' if old == new else 'now'} fails. "
    return "The job no longer runs out of memory. " if old == "out_of_memory" and new == "finished" else ""


def _tells(before: Side, after: Side, finding: FindingChange) -> bool:
    """A finding's absence means nothing in a run that was not looked into, or that ended before it could show."""
    if finding.change == "appeared":
        return before.was_looked_into
    return after.was_looked_into and not broken_off(after, before)


def _is_watched(pool: Compared, before: Side, after: Side) -> bool:
    """Whether it is the pool that ran out, or else a GPU that both used: those are the scarce ones."""
    failures = [side.report.outcome.failure for side in (after, before)]
    if failure := next(filter(None, failures), None):
        return failure.pool == pool.change.name
    return all(each and each.peak_allocated_bytes for each in (pool.change.before, pool.change.after))


def _is_within_the_cache(pool: Compared) -> bool:
    return abs(pool.own) < pool.noise_bytes


def _size(pool: Compared) -> int:
    return pool.allocated if _is_within_the_cache(pool) else pool.own


def _movement(pool: Compared) -> str:
    change = pool.change
    old, new = ((each.peak_bytes or 0) if each else 0 for each in (change.before, change.after))
    if not change.before or not change.after:
        return (
            f"{pool.label} is {'now' if change.after else 'no longer'} used, with a peak of {format_size(old or new)}"
        )
    moved = f"{'rose' if _size(pool) > 0 else 'fell'} by {format_size(abs(_size(pool)))}"
    if _is_within_the_cache(pool):
        return f"The {pool.peak} is as it was, but what is allocated in it {moved}"
    if pool.misleading or (new - old) * pool.own <= 0:
        return f"Leaving {pool.left_aside} aside, the {pool.peak} {moved}"
    verb, share = "rose" if new > old else "fell", f" ({ratio(old, new)})" if old else ""
    return f"The {pool.peak} {verb} from {format_size(old)} to {format_size(new)}{share}"


def _finding(finding: FindingChange) -> str:
    grew = "grew" if (finding.delta_bytes or 0) > 0 else "shrank"
    verb = {"gone": "went away", "appeared": "appeared", "stayed": grew}[finding.change]
    about = f"`{finding.holder}`" if finding.holder else finding.where and short(finding.where)
    return f"{finding.cause} {verb} ({about})" if about else f"{finding.cause} {verb}"


def _owners(pool: Compared, size: int) -> str:
    deltas = [each for each in pool.change.ledger_delta.items() if each[0] not in pool.aside and each[1] / size > 0]
    named, total = [], 0
    for owner, delta in deltas[:MOST_OWNERS]:
        if total / size < MOST:
            named.append(f"`{owner}`")
            total += delta
    if total / size < MOST:
        return "it is spread over many owners"
    if deltas[0][1] / size >= OFFSET:
        owner, delta = deltas[0]
        rose, fell = ("rose", "fell") if delta > 0 else ("fell", "rose")
        return f"`{owner}` {rose} by {format_size(abs(delta))}, while other owners {fell}"
    shares = [(each.after_bytes - each.before_bytes) / size for each in pool.change.sites]
    stands_out = shares and shares[0] >= ONE_LINE and all(abs(share) < shares[0] / 2 for share in shares[1:])
    return f"mostly {listed(named)}" + (f", from {short(pool.change.sites[0].where)}" if stands_out else "")
