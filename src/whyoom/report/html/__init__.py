"""The report as one HTML file that makes no request. `changes` and `sweep` make the other verbs' pages."""

from whyoom.ledger.run import Run
from whyoom.report.html.breakdown import breakdowns, processes, sources_in
from whyoom.report.html.charts import charts_of
from whyoom.report.html.document import render
from whyoom.report.model import Report
from whyoom.report.shown import owner_names, shown_pools


def to_html(report: Report, run: Run | None = None) -> bytes:
    """Without its run, as for a log, there is no timeline. Of many nodes, `run` is that of the first pools."""
    charts = charts_of(report, run) if run else []
    drawn = {chart.pool.name for chart in charts}
    own = shown_pools(report) if run else report.pools
    return render(
        "run.html",
        data={"timelines": [chart.data for chart in charts]} if charts else None,
        report=report,
        tone=_tone(report),
        owner_names=owner_names,
        charts=charts,
        undrawn=[pool for pool in own if pool.name not in drawn],
        breakdowns=breakdowns(run, sources_in(report, run)) if run else [],
        processes=processes(run) if run else [],
        has_many_runs=len(shown_pools(report)) < len(report.pools),
    )


def _tone(report: Report) -> str:
    """Green is only for a job that is known to be well."""
    outcome, verdict = report.outcome, report.prediction.verdict if report.prediction else None
    if verdict == "unknown":
        return "warn" if report.findings else ""
    if outcome.status in ("failed", "out_of_memory") and verdict != "fits_with_caveat":
        return "bad"
    if report.findings or outcome.survived or verdict == "fits_with_caveat":
        return "warn"
    return "good" if outcome.status == "finished" else ""
