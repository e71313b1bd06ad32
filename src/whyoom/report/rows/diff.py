"""The part of a comparison that is worth a reader's time, for the terminal and for Markdown alike."""

from collections.abc import Iterator
from typing import NamedTuple

from whyoom.base.units import format_size
from whyoom.report.model import Pool, Report
from whyoom.report.model.diff import Diff, Difference, FindingChange, PoolChange, SiteChange

LEAST_SHARE = 0.05  # of a pool's largest movement; smaller owners share a row, and smaller lines are left out
MOST_OWNERS, MOST_SITES, MOST_NAMES = 6, 4, 8
MOST_EXPLAINED = 2  # pools; the cards of one job mostly change alike
MOST_FINDINGS, MOST_DIFFERENCES = 4, 10
TIMES = 2.0  # from here on a factor reads better than a percentage
_CHANGES = {"gone": "went away", "appeared": "appeared", "stayed": "stayed"}


class Row(NamedTuple):
    name: str
    before: str
    after: str
    change: str
    remark: str = ""


class Table(NamedTuple):
    peak: Row
    owners: list[Row]
    sites: list[SiteChange]


def signed(size: int) -> str:
    return ("+" if size > 0 else "-") + format_size(abs(size)) if size else "0"


def ratio(old: int, new: int) -> str:
    return f"{new / old:,.1f}×" if new >= old * TIMES else f"{new / old - 1:+.0%}"


def whereabouts(pool: Pool, *reports: Report) -> str:
    """What tells it from its namesakes. Each task of a launcher has a host pool of its own, even on one node."""
    nodes = [[each.node for each in report.pools if each.name == pool.name] for report in reports]
    if pool.ranks and any(each.count(pool.node) > 1 for each in nodes):
        return f" of rank {min(pool.ranks)}"
    return f" on {pool.node}" if any(len(set(each)) > 1 for each in nodes) else ""


def tables(diff: Diff) -> Iterator[Table]:
    changed = [pool for pool in diff.pools if pool.peak_delta_bytes is not None and not pool.noise]
    explained = sorted((pool for pool in changed if pool.name != "shm"), key=lambda pool: -_movement(pool))
    for pool in diff.pools:
        if pool.name == "shm" and pool.noise:
            continue
        is_explained = any(pool is each for each in explained[:MOST_EXPLAINED])
        owners, sites = (list(_owners(pool)), _sites(pool)) if is_explained else ([], [])
        yield Table(_peak(pool, diff), owners, sites)


def _movement(pool: PoolChange) -> int:
    return max(map(abs, (pool.peak_delta_bytes or 0, *pool.ledger_delta.values())))


def _peak(pool: PoolChange, diff: Diff) -> Row:
    sides, delta = [each for each in (pool.before, pool.after) if each], pool.peak_delta_bytes
    name = (
        " → ".join(dict.fromkeys(each.name for each in sides))
        + " peak"
        + whereabouts(sides[-1], diff.before, diff.after)
    )
    old, new = (each.peak_bytes if each else None for each in (pool.before, pool.after))
    absent = "unknown" if delta is None else "unused"
    sizes = [absent if size is None else format_size(size) for size in (old, new)]
    remark = "noise" if pool.noise and delta else ratio(old, old + delta) if old and delta else ""
    return Row(name, sizes[0], sizes[1], "" if delta is None else signed(delta), remark)


def _owners(pool: PoolChange) -> Iterator[Row]:
    least = _movement(pool) * LEAST_SHARE
    shown = [owner for owner, delta in pool.ledger_delta.items() if abs(delta) >= least][:MOST_OWNERS]
    rest = [owner for owner in pool.ledger_delta if owner not in shown]
    for name, owners in (*((owner, [owner]) for owner in shown), ("the rest", rest)):
        old, new = (sum(each.ledger.get(o, 0) for o in owners) if each else 0 for each in (pool.before, pool.after))
        if old or new:
            yield Row(name, _size(old), _size(new), signed(sum(pool.ledger_delta[owner] for owner in owners)))


def _size(size: int) -> str:
    return format_size(size) if size else "0"


def _sites(pool: PoolChange) -> list[SiteChange]:
    least = _movement(pool) * LEAST_SHARE
    return [site for site in pool.sites if abs(site.after_bytes - site.before_bytes) >= least][:MOST_SITES]


def about(site: SiteChange) -> str:
    return f"{site.owner} in `{site.holder}`" if site.holder else site.owner


def fate(diff: Diff, finding: FindingChange) -> str:
    """A run that broke off may not have got as far as the waste."""
    is_in_doubt = diff.after.outcome.status in ("failed", "out_of_memory") or diff.after.reading
    return "not seen" if finding.change == "gone" and is_in_doubt else _CHANGES[finding.change]


def amount(finding: FindingChange) -> str:
    if finding.change != "stayed":
        return signed(finding.delta_bytes) if finding.delta_bytes else ""
    if not finding.bytes:
        return ""
    has_moved = abs(finding.delta_bytes or 0) >= finding.bytes * LEAST_SHARE
    before, after = format_size(finding.bytes - (finding.delta_bytes or 0)), format_size(finding.bytes)
    return f"{before} → {after}" if has_moved else after


def differed(diff: Diff) -> list[tuple[str, str]]:
    """Labels and words. Packages that only one run imported share a row, as a framework brings dozens."""
    rows: list[tuple[str, str]] = []
    lone = [each for each in diff.differences if each.kind == "package" and not (each.before and each.after)]
    for each in diff.differences:
        if each not in lone:
            rows.append((each.kind, _difference(each)))
    rows.sort(key=lambda row: row[0] == "package")
    if (hidden := len(rows) - MOST_DIFFERENCES) > 1:
        rows[MOST_DIFFERENCES:] = [("", f"and {hidden} more, which --json lists")]
    for label, names in (
        ("only before", [f"{each.name} {each.before}" for each in lone if each.before]),
        ("only after", [f"{each.name} {each.after}" for each in lone if each.after]),
    ):
        more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
        if names:
            rows.append((label, ", ".join(names[:MOST_NAMES]) + more))
    return rows


def _difference(difference: Difference) -> str:
    name, old, new = "" if difference.name == "command" else difference.name, difference.before, difference.after
    if old is None or new is None:
        return f"{name} {old or new or ''}".strip() + (" (only after)" if old is None else " (only before)")
    return f"{name} {old or '(empty)'} → {new or '(empty)'}".strip()
