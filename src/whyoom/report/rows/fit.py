"""The figures and headings of `whyoom fit`, as the terminal and the page both show them."""

from whyoom.base.units import format_size
from whyoom.report.model.fit import Alternative, Change, Fit


def saving(change: Change) -> str:
    return f"-{format_size(change.saves_bytes)}" if change.saves_bytes else ""


def more_time(ratio: float) -> str:
    return f"{round(100 * (ratio - 1)):+}%"


def by_hand(fit: Fit) -> list[str]:
    lines: list[str] = []
    for change in fit.changes:
        lines += [line for line in change.by_hand if not (line.startswith("from ") and line in lines)]
    return lines


def heading(alternative: Alternative, fit: Fit) -> str:
    if alternative.card != fit.card:
        return f"On {alternative.card}{', with other results' if alternative.results == 'changed' else ''}"
    if alternative.results == "changed" and fit.results != "changed":
        return "If the results may change"
    is_faster = alternative.time_ratio < (fit.time_ratio or 0)
    return "Faster, with a longer plan" if is_faster else "With the job's own option"
