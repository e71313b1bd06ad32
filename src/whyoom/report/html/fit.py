"""The page of `whyoom fit`: the plan, and memory against time for the plans that were considered."""

from whyoom.base.units import format_size
from whyoom.report.html.document import render
from whyoom.report.model.fit import Fit
from whyoom.report.rows import fit as rows
from whyoom.report.shown import harmless


def fit_to_html(fit: Fit) -> bytes:
    points = [
        {
            "bytes": each.needs_bytes,
            "more": 100 * (each.time_ratio - 1),
            "status": each.status,
            "changed": each.results == "changed",
            "words": [*map(harmless, each.summary.split("; ")), format_size(each.needs_bytes)],
        }
        for each in fit.considered
    ]
    data: dict[str, object] = {"plans": {"points": points, "capacity": fit.capacity_bytes}}
    return render("fit.html", data if points else None, fit=fit, rows=rows)
