"""Makes the report's model from a run."""

from collections import Counter
from collections.abc import Iterator

from whyoom import causes
from whyoom.causes.finding import describe
from whyoom.causes.leaks import forecast, heads_for_the_limit
from whyoom.ledger.claims import OWNERS
from whyoom.ledger.ending import signal_name
from whyoom.ledger.moment import Moment
from whyoom.ledger.process import Place
from whyoom.ledger.ranks import ranks_of
from whyoom.ledger.run import Run
from whyoom.ledger.trend import trends
from whyoom.record.events import Source
from whyoom.report.model import Finding, Holder, Option, Outcome, Prediction, Report, Where
from whyoom.report.notes import notes
from whyoom.report.outcome import summarise, verdict
from whyoom.report.pools import failure, pools, refusal, where_of
from whyoom.report.prediction import need_without_waste, predict, shortfall
from whyoom.report.ranks import Part, merge
from whyoom.report.remedies import remedies
from whyoom.units import format_size

MOST_HOLDERS, LEAST_HOLDER_SHARE = 10, 0.01
_NAMELESS = {"activations": "the current graph", "temporaries": "the work in progress"}


def build(run: Run, recording: str) -> Report:
    return merge([part_of(run, recording)])


def part_of(run: Run, recording: str) -> Part:
    ranks = ranks_of(run)
    findings = [
        Finding(
            f.cause,
            f.kind,
            f.certainty,
            f.pool or "host",
            f.bytes,
            where_of(run, f.where),
            f.holder,
            f.held_by,
            f.summary,
            f.evidence,
            f.fix,
            [Option(*option) for option in f.options],
            [rank.rank for rank in ranks if len(ranks) == 1 or rank.pids & f.pids],
        )
        for f in causes.diagnose(run)
    ]
    _say_if_too_small(run, findings)
    prediction, holders = predict(run), []
    for moment in (run.focus, run.moment) if run.focus is not run.moment else (run.moment,):
        holders += sorted(_holders(run, moment), key=lambda holder: -holder.bytes)[:MOST_HOLDERS] if moment else []
    report = Report(
        1,
        None if run.launch.imported else run.launch.command,
        recording,
        _outcome(run, prediction),
        pools(run),
        findings,
        holders,
        [*_unclaimed_growth(run, findings), *notes(run)],
        prediction,
        list(remedies(run)),
    )
    if run.ending.said:
        from whyoom.report.text import supplement  # no other run waits for the readers

        supplement(report, run.ending.said)
    report.outcome.summary += "" if report.findings else verdict(run)
    return Part(report, ranks)


def _say_if_too_small(run: Run, findings: list[Finding]) -> None:
    failed = run.ending.gpu.name if run.ending.gpu else None
    waste = [each for each in findings if each.kind == "waste" and each.pool == failed]
    if waste and (left := need_without_waste(run, sum(each.bytes or 0 for each in waste))):
        waste[0].evidence.append(
            f"curing this is probably not enough: the job would still need about {format_size(left)}"
        )


def _unclaimed_growth(run: Run, findings: list[Finding]) -> Iterator[str]:
    told = {fact for finding in findings for fact in finding.evidence}
    for trend in trends(run).values():
        if heads_for_the_limit(run, trend) and (words := forecast(run, trend)) and words not in told:
            yield f"Unless it levels off: {words}."
        elif run.launch.imported and not any(each.pool == trend.pool and each.where for each in findings):
            yield f"{trend.pool} grew by {format_size(trend.per_step)} a step, over {trend.rise.steps:,} steps."


def places(report: Report) -> list[Where]:
    """Every line of code that a report points to."""
    steered = report.prediction.steered if report.prediction else []
    failed = report.prediction.failed_operators if report.prediction else []
    items = (*report.findings, *report.holders, report.outcome.failure, *report.outcome.survived, *steered, *failed)
    return [item.where for item in items if item and item.where]


def quote(report: Report, sources: list[Source]) -> None:
    lines = {(source.file, source.line): source.text for source in sources}
    for where in places(report):
        where.source = lines.get((where.file, where.line), where.source)


def _outcome(run: Run, prediction: Prediction | None) -> Outcome:
    end, ending = run.end, run.ending
    # The signal that stops a job is whyoom's, and says nothing. A block has no exit status at all.
    own_end = end if ending.status != "stopped" and not run.launch.block else None
    return Outcome(
        status=ending.status,
        exit_code=None if own_end is None else 128 + own_end.signal if own_end.signal else own_end.exit_code,
        signal=signal_name(own_end.signal) if own_end and own_end.signal else None,
        ran_out_of=ending.ran_out_of,
        certainty=ending.certainty,
        failure=failure(run) if ending.ran_out_of else None,
        steps=run.steps,
        seconds=round(end.time - run.launch.time, 2) if end else None,
        summary=summarise(run, prediction) + (shortfall(run, prediction) if prediction else ""),
        survived=[refusal(run, refused) for refused in run.survived],
    )


def _holders(run: Run, moment: Moment) -> Iterator[Holder]:
    least = moment.total * LEAST_HOLDER_SHARE
    unnamed: Counter[tuple[str, Place | None]] = Counter()
    named: Counter[tuple[str, str, str, Place | None]] = Counter()  # the ranks on a host have the same ones
    for held in moment.held:
        holding = held.holding
        owner = "temporaries" if holding.role == "array" and not held.carried else OWNERS[holding.role]
        if not holding.holder or (owner in _NAMELESS and not holding.users and held.carried < held.size / 2):
            unnamed[owner, held.origin] += held.size
        else:
            named[holding.holder, describe(holding), owner, held.origin] += held.size
    for (holder, held_by, owner, place), size in named.items():
        if size > least:
            yield Holder(holder, held_by, owner, moment.pool, size, where_of(run, place))
    for part in moment.parts:
        for block, owner in part.unclaimed:
            innermost = part.process.stack(block.site)[:1] if run.launch.imported else []
            unnamed[owner, part.process.place(block.site) or next(iter(innermost), None)] += block.resident
    for (owner, place), size in unnamed.items():
        if size > least and place:
            nameless = _NAMELESS.get(owner, "no variable that was found")
            held_by = _function(place) if run.launch.imported else nameless
            yield Holder(None, held_by, owner, moment.pool, size, where_of(run, place))


def _function(place: Place) -> str:
    if place.function in ("", "<module>"):
        return "at the top level"
    return "in an expression" if place.function.startswith("<") else f"in {place.function}()"
