"""What a sweep says beside its table, in every format."""

from whyoom.report.model.sweep import Cell, Curve, Sweep, crashed, label


def at(values: dict[str, str], words: str) -> str:
    return f"{label(values)}: {words}" if values else words


def answers(sweep: Sweep) -> list[str]:
    return [at(each.at, each.summary) for each in sweep.largest]


def reasons(curves: list[Curve]) -> list[str]:
    """A curve that turns is more of a riddle than one that falls."""
    curves = sorted(curves, key=lambda curve: curve.shape not in ("u", "irregular"))
    return [at(curve.at, words) for curve in curves for words in curve.explanation]


def fits(sweep: Sweep) -> list[str]:
    return [at(curve.at, curve.fit.summary) for curve in sweep.curves if curve.fit]


def first_crash(sweep: Sweep) -> Cell | None:
    return next(filter(crashed, sweep.cells), None)
