"""Two runs beside each other: the pages of `whyoom diff` and `whyoom fix`."""

from whyoom.ledger.run import Run
from whyoom.report.html.charts import charts_of
from whyoom.report.html.document import render
from whyoom.report.model import Pool
from whyoom.report.model.diff import Diff
from whyoom.report.model.fix import Fix
from whyoom.report.rows import diff as diff_rows

_LINES = {"+": "added", "-": "removed", "@": "muted"}


def diff_to_html(diff: Diff, before: Run | None, after: Run | None) -> bytes:
    """The pool that moved most gets its two timelines, on one scale."""
    pairs = sorted(zip(diff.pools, _peaks(diff), strict=True), key=lambda each: -abs(each[0].peak_delta_bytes or 0))
    pools = (pairs[0][0].before, pairs[0][0].after) if pairs else (None, None)
    sides = zip(("Before", "After"), (diff.before, diff.after), (before, after), pools, strict=True)
    charts = [
        (side, chart)
        for side, report, run, pool in sides
        for chart in (charts_of(report, run) if run and pool else ())
        if chart.pool == pool
    ]
    highest = max((chart.pool.peak_bytes or 0 for _, chart in charts), default=0)
    data: dict[str, object] = {"timelines": [{**chart.data, "highest": highest} for _, chart in charts]}
    return render("diff.html", data if charts else None, diff=diff, rows=diff_rows, pairs=pairs, charts=charts)


def _peaks(diff: Diff) -> list[str]:
    def name(before: Pool | None, after: Pool | None) -> str:
        sides = [each for each in (before, after) if each]
        where = diff_rows.whereabouts(sides[-1], diff.before, diff.after)
        return " → ".join(dict.fromkeys(each.name for each in sides)) + where

    return [name(pool.before, pool.after) for pool in diff.pools]


def fix_to_html(fix: Fix, patch: str) -> bytes:
    before, after = ({pool.name: pool for pool in report.pools} for report in (fix.before, fix.after))
    lines = patch.split("\n")[:-1]
    return render(
        "fix.html",
        None,
        fix=fix,
        rows=diff_rows,
        pairs=[(name, before.get(name), after.get(name)) for name in before | after],
        patch=[(line.removesuffix("\r").expandtabs(4), _LINES.get(line[:1], "")) for line in lines],
    )
