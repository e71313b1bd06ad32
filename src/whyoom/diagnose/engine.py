"""Runs each cause's tests on whatever shows enough for them: a recording, a snapshot, a profile or a text."""

from collections.abc import Iterator
from dataclasses import replace

from whyoom.diagnose import situations, suspects
from whyoom.diagnose.cause import Cause
from whyoom.diagnose.causes import CAUSES
from whyoom.diagnose.evidence.leaks import forecast, heads_for_the_limit
from whyoom.diagnose.evidence.pool import Evidence
from whyoom.diagnose.evidence.text import TextEvidence
from whyoom.diagnose.finding import Finding, Kind
from whyoom.ledger.run import Run
from whyoom.ledger.trend import Trend, trends
from whyoom.record.shows import Shows
from whyoom.record.terms import ON_THE_HOST

LEAST_OF_A_RISE = 0.3  # for a cause to be taken for what drives it
LEAST_PART = 0.1  # of a cause's waste, for one of its several lines to get a finding of its own
MOST_CLAIMS, MOST_IN_A_TEXT = 2, 4  # a text's few figures support no more
_LIMIT = "host-limit"  # tells what ended the job, but not what filled it


def of_a_run(run: Run) -> list[Finding]:
    """The findings, most important first: at a limit, the waste that filled it before the limit itself."""
    moments = [*filter(None, [run.moment]), *map(run.moment_of, run.gpus)]
    moments.sort(key=lambda moment: moment is not run.focus)
    rising = trends(run)
    findings = _fold_cards(
        [each for moment in moments for each in _in_pool(Evidence(run, moment, moment.held), rising.get(moment.pool))]
    )
    failed = run.failure.pool if run.failure and run.gpus else None
    findings.sort(
        key=lambda each: (failed is not None and each.pool not in (failed, "shm"), *importance(each.kind, each.bytes))
    )
    return _with_the_need_left(run, findings)


def of_a_text(evidence: TextEvidence) -> list[Finding]:
    """One of each cause: first what the figures support, and then what is only suspected."""
    found = [each for cause in CAUSES.values() for each in _examine(cause, evidence)]
    found.sort(key=lambda finding: ("environment", "waste", "need").index(finding.kind))
    situation = situations.find(evidence)
    if situation and not situation.may_train:  # such a program asks for whole buffers, which are no tensors
        found = [each for each in found if each.cause != "giant-tensor" or each.certainty == "measured"]
    if situation:
        found = _with_the_situation(found, _of_cause(CAUSES[situation.cause], situation.finding))
    if Shows.MESSAGE in evidence.shows and evidence.message.certainty == "possible":  # no cause is surer than that
        found = [replace(finding, certainty="possible") for finding in found]
    is_open = all(each.certainty == "possible" or each.cause == _LIMIT for each in found)
    if situation is None or situation.may_train:  # the usual suspects are those of training
        found += [_of_cause(CAUSES[name], each) for name, each in suspects.find(evidence, is_open)]
    first: dict[str, Finding] = {}
    for finding in sorted(found, key=lambda finding: finding.certainty == "possible"):
        first.setdefault(finding.cause, finding if len(first) < MOST_CLAIMS else replace(finding, certainty="possible"))
    return list(first.values())[:MOST_IN_A_TEXT]


def _with_the_situation(found: list[Finding], own: Finding) -> list[Finding]:
    """It speaks in the program's terms, so it stands for a finding of the same cause, and is as sure as that."""
    others = [each for each in found if each.cause != own.cause]
    if own.certainty == "measured":
        return [own, *others]
    alike = next((each for each in found if each.cause == own.cause and each.certainty != "possible"), None)
    place = sum(each.certainty != "possible" and each.kind != "need" for each in others)
    own = replace(own, certainty=alike.certainty) if alike else own
    return sorted([*others[:place], own, *others[place:]], key=lambda each: each.certainty == "possible")


def is_settled(findings: list[Finding]) -> bool:
    return any(finding.certainty == "measured" and finding.cause != _LIMIT for finding in findings)


def importance(kind: Kind, size: int | None) -> tuple[bool, int]:
    """Least for the largest waste. The rest stay in their order."""
    return (False, -(size or 0)) if kind == "waste" else (True, 0)


def _examine(cause: Cause, evidence: Evidence | TextEvidence) -> list[Finding]:
    tests = [test for needs, test in cause.tests if needs in evidence.shows]
    return [_of_cause(cause, finding) for test in tests for finding in test(evidence)]


def _of_cause(cause: Cause, finding: Finding) -> Finding:
    return replace(finding, cause=cause.name, kind=cause.kind, changes=finding.changes or cause.cure)


def _in_pool(evidence: Evidence, trend: Trend | None) -> Iterator[Finding]:
    run, is_inferred = evidence.run, Shows.INFERRED_OWNERS in evidence.shows
    for cause in CAUSES.values():
        found = _merge(_examine(cause, evidence))
        if is_inferred and cause.kind == "need":  # a need is worked out from owners
            found = [replace(each, certainty="likely") for each in found]
        waste = sum(finding.bytes or 0 for finding in found) if cause.kind == "waste" else 0
        leaks = False
        is_a_leak = cause.is_a_leak or any(finding.is_a_leak for finding in found)
        if trend and found and is_a_leak and waste >= trend.rise.size * LEAST_OF_A_RISE:
            leaks = Shows.DRIVER not in evidence.shows or heads_for_the_limit(run, trend)  # or the limit is unknown
            found[0] = replace(found[0], forecast=forecast(run, trend))
        if not (cause.kind != "waste" or evidence.matters(waste) or leaks):
            continue
        evidence.found += found
        for finding in found:
            if (finding.bytes or 0) >= waste * LEAST_PART:
                yield replace(finding, pool=finding.pool or evidence.moment.pool, pids=_pids(finding, evidence))
        if not is_inferred or any(each.certainty != "possible" for each in found):
            evidence.wasted += waste
        evidence.held = [held for held in evidence.held if not any(held in finding.explains for finding in found)]


def _pids(finding: Finding, evidence: Evidence) -> frozenset[int]:
    """A finding that names no process is of all that are in its pool."""
    named = finding.pids | {held.process.pid for held in finding.explains}
    return named or frozenset(part.process.pid for part in evidence.moment.parts)


def _name(finding: Finding) -> str:
    return finding.holder.name if finding.holder else ""


def _merge(findings: list[Finding]) -> list[Finding]:
    """One fault shows in every rank, and in every holder that its line feeds."""
    merged: dict[object, Finding] = {}
    for finding in sorted(findings, key=lambda finding: -(finding.bytes or 0)):
        key = finding.where[:2] if finding.where else _name(finding)
        if first := merged.get(key):
            size, explains = (first.bytes or 0) + (finding.bytes or 0), first.explains + finding.explains
            finding = replace(first, bytes=size, explains=explains, pids=first.pids | finding.pids)
        merged[key] = finding
    return list(merged.values())


def _fold_cards(findings: list[Finding]) -> list[Finding]:
    """A fault in every rank is one finding. Its size stays that of one card, which is what must fit."""
    folded: dict[object, Finding] = {}
    for finding in findings:
        key = finding.cause, finding.where or _name(finding), finding.pool in ON_THE_HOST
        if first := folded.get(key):
            finding = replace(first, also_on=[*first.also_on, finding.pool], pids=first.pids | finding.pids)
        folded[key] = finding
    return list(folded.values())


def _with_the_need_left(run: Run, findings: list[Finding]) -> list[Finding]:
    """Curing the waste on the card that ran out may not be enough. A leak is larger in the second run."""
    need, failed = run.whole_need, run.ending.gpu
    whole = next((gpu for gpu in need.gpus if failed and gpu.name == failed.name), None) if need else None
    waste = [each for each in findings if whole and each.kind == "waste" and each.pool == whole.name]
    if need is None or whole is None or whole.room is None or not waste:
        return findings
    given_room = [each for each in of_a_run(need) if each.kind == "waste" and each.pool == whole.name]
    left = whole.least - max(sum(each.bytes or 0 for each in found) for found in (waste, given_room))
    if left <= whole.room:
        return findings
    return [replace(each, need_left=left) if each is waste[0] else each for each in findings]
