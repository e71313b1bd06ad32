"""Puts the reports of a job's nodes together, and folds its ranks into those that are alike."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from whyoom.base.units import MIB, counted, format_ranks, joined
from whyoom.diagnose.engine import importance
from whyoom.ledger.ranks import RankState, first_to_fail
from whyoom.record.terms import ON_THE_HOST
from whyoom.report.model import Finding, Pool, Ranks, Report

ALIKE, ALIKE_BYTES = 0.1, 64 * MIB  # peaks of one program differ by this much from rank to rank
MOST_LISTED = 1 << 20  # a damaged recording may claim any number of ranks
_WORST_FIRST = ("out_of_memory", "failed", "unknown", "stopped", "finished")


class Part(NamedTuple):
    """One run's share of a job. It is small, so that hundreds can be kept while their recordings are let go."""

    report: Report
    ranks: list[RankState]


def merge(parts: list[Part]) -> Report:
    states = sorted((state for part in parts for state in part.ranks), key=lambda state: state.rank)
    if not states:
        return parts[0].report
    first, findings = first_to_fail(states), _findings(parts)
    shown = min(parts, key=lambda part: _interest(part, first, findings))
    ordered = [shown, *sorted((part for part in parts if part is not shown), key=_lowest_rank)]
    on_the_shown = {state.rank for state in shown.ranks}
    if shown.report.outcome.ran_out_of:  # what filled that pool comes first, as in its own report
        order = [_key(finding) for finding in shown.report.findings]
        findings.sort(key=lambda finding: order.index(_key(finding)) if _key(finding) in order else len(order))
    world = max(state.world for state in states)
    status = shown.report.outcome.status
    if status == "unknown" and first:  # its node went silent, and the others failed for that
        status = "failed"
    outcome = replace(
        shown.report.outcome,
        status=status,
        summary=_summary(shown, first, states, world),
        first_failed_rank=first.rank if first else None,
        survived=[refusal for part in ordered for refusal in part.report.outcome.survived],
    )
    return replace(
        shown.report,
        outcome=outcome,
        pools=[pool for part in ordered for pool in _pools(part)],
        findings=findings,
        notes=[*_notes(ordered, states, world, on_the_shown)],
        ranks=_folded(states, findings, first),
    )


def _lowest_rank(part: Part) -> int:
    return min((state.rank for state in part.ranks), default=0)


def _interest(part: Part, first: RankState | None, findings: list[Finding]) -> tuple[object, ...]:
    """Least for the run whose ledger is shown: where it failed, or else where the worst is, or else the fullest."""
    pools = [pool for pool in part.report.pools if pool.name not in ON_THE_HOST] or part.report.pools
    is_worst = bool(findings) and any(finding.bytes == findings[0].bytes for finding in part.report.findings)
    return (
        first not in part.ranks,
        _WORST_FIRST.index(part.report.outcome.status),
        not is_worst,
        -max((pool.peak_bytes or 0 for pool in pools), default=0),
    )


def _pools(part: Part) -> Iterator[Pool]:
    for pool in part.report.pools:
        yield replace(pool, ranks=[state.rank for state in part.ranks if pool.name in ("host", "shm", state.gpu)])


def _key(finding: Finding) -> object:
    """Nodes may have the code in different folders."""
    place = (finding.where.file.rpartition("/")[2], finding.where.line) if finding.where else finding.holder
    return finding.cause, place, finding.pool in ON_THE_HOST


def _findings(parts: list[Part]) -> list[Finding]:
    """A fault on every node is one finding, with the figures of the node where it is largest."""
    if len(parts) == 1:
        return list(parts[0].report.findings)
    alike: dict[object, list[Finding]] = {}
    for finding in (finding for part in parts for finding in part.report.findings):
        alike.setdefault(_key(finding), []).append(finding)
    merged = []
    for group in alike.values():
        largest = max(group, key=lambda finding: finding.bytes or 0)
        where = next((each.where for each in (largest, *group) if each.where and each.where.source), largest.where)
        merged.append(replace(largest, where=where, ranks=sorted({rank for each in group for rank in each.ranks})))
    return sorted(merged, key=lambda each: importance(each.kind, each.bytes))


def _summary(shown: Part, first: RankState | None, states: list[RankState], world: int) -> str:
    said = shown.report.outcome.summary
    if first is None:
        return said
    node = first.node if len({state.node for state in states}) > 1 else ""
    if first.fate == "unknown":
        silent = format_ranks(state.rank for state in shown.ranks)
        return (
            f"The node of {silent} went silent{f': {node}' if node else ''}, and the others failed after it. "
            "Its recording has no end, so it died, or whyoom was killed there, or its files were copied too soon."
        )
    if len(states) < world and first.fate == "killed":
        return said  # its launcher may have ended it for a rank that is not here
    start = f"Rank {first.rank} of {world} failed first"
    if len(states) < world:
        start += " among those here"
    if first.fate == "failed" and first.error:
        start += f" with {first.error}"
    start = joined(start, "by a signal" if first.fate == "killed" else "", node and f"on {node}")
    if shown.report.outcome.status == "failed":  # the rest would only be the launcher's exit status
        after = f", after {counted(first.steps, 'step')}" if first.steps else ""
        return f"{start}{after}. There is no sign that memory ran out."
    return f"{start}. {said}"


def _notes(parts: list[Part], states: list[RankState], world: int, on_the_shown: set[int]) -> Iterator[str]:
    here = {state.rank for state in states}
    if missing := [rank for rank in range(min(world, MOST_LISTED)) if rank not in here]:
        yield (
            f"This report lacks {format_ranks(missing)} of {world}. "
            "`whyoom explain` merges the nodes' recordings that are in one folder."
        )
    yield from parts[0].report.notes
    unended = [state for state in states if state.fate == "unknown" and state.rank not in on_the_shown]
    if unended:
        nodes = counted(len({state.node for state in unended}), "node")
        yield f"The recording has no end for {format_ranks(state.rank for state in unended)}, on {nodes}."


def _folded(states: list[RankState], findings: list[Finding], first: RankState | None) -> list[Ranks]:
    """Those that differ come first, and the most usual kind last."""
    causes: dict[int, list[str]] = {}
    for finding in findings:
        for rank in finding.ranks:
            causes.setdefault(rank, []).append(finding.cause)
    groups: list[list[RankState]] = []
    for state in sorted(states, key=_size):
        group = next(
            (each for each in groups if _is_alike(each[0], state, causes) and first not in (each[0], state)), None
        )
        if group is None:
            groups.append(group := [])
        group.append(state)
    groups.sort(key=lambda group: (group[0] is not first, len(group), group[0].rank not in causes, -_size(group[0])))
    return [
        Ranks(
            sorted(state.rank for state in group),
            sorted({state.node for state in group}),
            group[0].fate,
            Counter(state.error for state in group).most_common(1)[0][0],
            max(state.steps or 0 for state in group) or None,
            max(state.host_bytes or 0 for state in group) or None,
            max(state.gpu_bytes or 0 for state in group) or None,
            list(dict.fromkeys(causes.get(group[0].rank, ()))),
        )
        for group in groups
    ]


def _size(state: RankState) -> int:
    return (state.gpu_bytes or 0) + (state.host_bytes or 0)


def _is_alike(one: RankState, other: RankState, causes: dict[int, list[str]]) -> bool:
    sizes = ((one.host_bytes or 0, other.host_bytes or 0), (one.gpu_bytes or 0, other.gpu_bytes or 0))
    return (one.fate, causes.get(one.rank)) == (other.fate, causes.get(other.rank)) and all(
        abs(ours - theirs) <= max(ALIKE_BYTES, ours * ALIKE) for ours, theirs in sizes
    )
