"""Makes the report's model from a run."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from whyoom.base.redaction import printable
from whyoom.base.units import format_size
from whyoom.diagnose import engine
from whyoom.diagnose import finding as diagnosed
from whyoom.diagnose.evidence.leaks import forecast, heads_for_the_limit
from whyoom.ledger.claims import OWNERS
from whyoom.ledger.ending import signal_name
from whyoom.ledger.moment import Moment
from whyoom.ledger.ranks import ranks_of
from whyoom.ledger.run import Run
from whyoom.ledger.sites import Place
from whyoom.ledger.trend import trends
from whyoom.record.shows import Shows
from whyoom.report.build.margin import closeness
from whyoom.report.build.notes import notes
from whyoom.report.build.outcome import clean_bill, summarise
from whyoom.report.build.pools import failure, pools, refusal, where_of
from whyoom.report.build.prediction import predict, shortfall
from whyoom.report.build.programs import programs
from whyoom.report.build.quoting import quote
from whyoom.report.build.ranks import Part, merge
from whyoom.report.build.remedies import remedies
from whyoom.report.build.text import supplement
from whyoom.report.model import Holder, Outcome, Prediction, Report, Serving
from whyoom.report.wording import phrase, worded

MOST_HOLDERS, LEAST_HOLDER_SHARE = 10, 0.01
_NAMELESS = {"activations": "the current graph", "temporaries": "the work in progress"}


def build(run: Run, recording: Path) -> Report:
    return merge([part_of(run, recording)])


def build_and_quote(run: Run, recording: Path, edits: Mapping[Path, bytes] | None = None) -> Report:
    """For a run that has just ended here, so that its files are still as it saw them."""
    report = build(run, recording)
    quote(report, run, edits)
    return report


def part_of(run: Run, recording: Path) -> Part:
    ranks, found = ranks_of(run), engine.of_a_run(run)
    findings = [
        worded(
            each, where_of(run, each.where), [rank.rank for rank in ranks if len(ranks) == 1 or rank.pids & each.pids]
        )
        for each in found
    ]
    prediction, holders = predict(run), []
    for moment in (run.focus, run.moment) if run.focus is not run.moment else (run.moment,):
        holders += sorted(_holders(run, moment), key=lambda holder: -holder.bytes)[:MOST_HOLDERS] if moment else []
    report = Report(
        1,
        run.launch.command or None,
        printable(str(recording)),
        _outcome(run, prediction),
        pools(run),
        findings,
        holders,
        [*_unclaimed_growth(run, found), *notes(run)],
        prediction,
        list(remedies(run)),
    )
    report.programs = list(programs(run))
    if (serving := run.serving) and (serving.has_started or serving.lacks_room):
        at_once = round(serving.tokens / max(1, serving.length), 2)
        report.serving = Serving(serving.length, max(0, serving.cache), serving.tokens, at_once)
        if serving.has_started:
            report.outcome.summary += f" {phrase('serving', serving=report.serving)}"
    if run.ending.said:
        supplement(report, run.ending.said)
    if not report.findings:
        report.outcome.summary += clean_bill(run)
    if prediction:
        report.outcome.summary += closeness(prediction)
    return Part(report, ranks)


def _unclaimed_growth(run: Run, findings: list[diagnosed.Finding]) -> Iterator[str]:
    for trend in trends(run).values():
        expected = forecast(run, trend) if heads_for_the_limit(run, trend) else None
        if expected and not any(each.forecast == expected for each in findings):
            yield f"Unless it levels off: {phrase('forecast', forecast=expected)}."
        elif (
            trend.per_step
            and Shows.DRIVER not in run.shows
            and not any(each.pool == trend.pool and each.where for each in findings)
        ):
            yield f"{trend.pool} grew by {format_size(trend.per_step)} a step, over {trend.rise.steps:,} steps."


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
        stopped_by=end.stopped_by if end and end.stopped_by != "limit" else None,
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
            named[holding.holder, phrase("holder", holder=diagnosed.Holder.of(holding)), owner, held.origin] += (
                held.size
            )
    for (holder, held_by, owner, place), size in named.items():
        if size > least:
            yield Holder(holder, held_by, owner, moment.pool, size, where_of(run, place))
    for part in moment.parts:
        for block, owner in part.unclaimed:
            if not (part.program and block.module):  # a program's temporaries are listed with it
                unnamed[owner, part.process.allocating_line(block.site)] += block.resident
    for (owner, place), size in unnamed.items():
        if size > least and place:
            nameless = _NAMELESS.get(owner, "no variable that was found")
            held_by = nameless if Shows.HOLDERS in run.shows else _function(place)
            yield Holder(None, held_by, owner, moment.pool, size, where_of(run, place))


def _function(place: Place) -> str:
    if place.function in ("", "<module>"):
        return "at the top level"
    return "in an expression" if place.function.startswith("<") else f"in {place.function}()"
