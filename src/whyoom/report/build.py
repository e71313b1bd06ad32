"""Makes the report's model from a run."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from whyoom import causes
from whyoom.causes.finding import describe
from whyoom.ledger.claims import OWNERS
from whyoom.ledger.ending import signal_name
from whyoom.ledger.moment import Moment
from whyoom.ledger.process import Place
from whyoom.ledger.run import Run
from whyoom.record.terms import BACKWARD, FORWARD, LOSS, OPTIMIZER
from whyoom.report.model import Failure, Finding, Holder, Outcome, Pool, Report, Where
from whyoom.report.notes import notes
from whyoom.report.outcome import summarise, verdict

MOST_HOLDERS, LEAST_HOLDER_SHARE = 10, 0.01
_NAMELESS = {"activations": "the current graph", "temporaries": "the work in progress"}
_STAGES: dict[int | None, Literal["forward", "backward", "optimizer"]] = {
    FORWARD: "forward",
    LOSS: "forward",
    BACKWARD: "backward",
    OPTIMIZER: "optimizer",
}


def build(run: Run, recording: str) -> Report:
    findings = [
        Finding(
            f.cause,
            f.kind,
            f.certainty,
            f.pool,
            f.bytes,
            _where(run, f.where),
            f.holder,
            f.held_by,
            f.summary,
            f.evidence,
            f.fix,
        )
        for f in causes.diagnose(run)
    ]
    holders = sorted(_holders(run, run.moment), key=lambda holder: -holder.bytes)[:MOST_HOLDERS] if run.moment else []
    return Report(
        1,
        run.launch.command,
        recording,
        _outcome(run, bool(findings)),
        list(_pools(run)),
        findings,
        holders,
        list(notes(run)),
    )


def places(report: Report) -> list[Where]:
    """Every line of code that a report points to."""
    items = (*report.findings, *report.holders, report.outcome.failure)
    return [item.where for item in items if item and item.where]


def _where(run: Run, place: Place | None) -> Where | None:
    return Where(place.file, place.line, run.sources.get(place[:2])) if place else None


def _outcome(run: Run, has_findings: bool) -> Outcome:
    end, ending = run.end, run.ending
    own_end = end if ending.status != "stopped" else None  # otherwise the signal was whyoom's, and says nothing
    return Outcome(
        status=ending.status,
        exit_code=None if own_end is None else 128 + own_end.signal if own_end.signal else own_end.exit_code,
        signal=signal_name(own_end.signal) if own_end and own_end.signal else None,
        ran_out_of=ending.ran_out_of,
        certainty=ending.certainty,
        failure=_failure(run) if ending.ran_out_of else None,
        steps=run.steps,
        seconds=round(end.time - run.launch.time, 2) if end else None,
        summary=summarise(run) + ("" if has_findings else verdict(run)),
    )


def _failure(run: Run) -> Failure:
    if run.ending.ran_out_of == "shm":
        return Failure("shm", None, run.launch.shm_bytes, None, None, None, _shm_ledger(run), None)
    moment, refusal = run.failure, run.ending.refusal
    cached = moment.ledger.get("cached", 0) if moment and moment.main and moment.main.layout.small is not None else None
    return Failure(
        pool="host",
        requested_bytes=refusal[1].size if refusal else None,
        capacity_bytes=run.launch.capacity,
        free_bytes=max(0, run.launch.capacity - moment.total) if moment and run.ending.proof == "limit" else None,
        allocated_bytes=moment.total - cached if moment and cached is not None else None,
        cached_bytes=cached,
        ledger=moment.ledger if moment else None,
        where=_where(run, refusal[0].place(refusal[1].site)) if refusal else None,
    )


def _shm_ledger(run: Run) -> dict[str, int]:
    return {"loader" if any(process.loaders for process in run.processes) else "held": run.shm_peak}


def _pools(run: Run) -> Iterator[Pool]:
    peak, launch = run.peak, run.launch
    host = Pool(
        "host", launch.node, launch.capacity, peak.total if peak else None, None, None, peak.ledger if peak else {}
    )
    if peak and (when := peak.when):
        host.phase, host.stage, host.step = when.phase, _STAGES.get(when.stage), when.step
    yield host
    if run.shm_peak or run.ending.ran_out_of == "shm":
        yield Pool("shm", launch.node, launch.shm_bytes, run.shm_peak, None, None, _shm_ledger(run))


def _holders(run: Run, moment: Moment) -> Iterator[Holder]:
    least = moment.total * LEAST_HOLDER_SHARE
    unnamed: Counter[tuple[str, Place | None]] = Counter()
    for held in moment.held:
        holding = held.holding
        owner = "temporaries" if holding.role == "array" and not held.carried else OWNERS[holding.role]
        if not holding.holder or (owner in _NAMELESS and not holding.users and not held.carried):
            unnamed[owner, held.origin] += held.size
        elif held.size > least:
            yield Holder(holding.holder, describe(holding), owner, "host", held.size, _where(run, held.origin))
    for part in moment.parts:
        for block, owner in part.unclaimed:
            unnamed[owner, part.process.place(block.site)] += block.resident
    for (owner, place), size in unnamed.items():
        if size > least and place:
            yield Holder(
                None, _NAMELESS.get(owner, "no variable that was found"), owner, "host", size, _where(run, place)
            )
