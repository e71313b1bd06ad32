"""A sweep's table: in words for the terminal and Markdown, and in numbers as CSV."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from whyoom.base.units import counted, format_size, joined
from whyoom.record.terms import ON_THE_HOST
from whyoom.report.model import Pool
from whyoom.report.model.sweep import (
    Cell,
    Sweep,
    card_failed,
    crashed,
    fullest,
    growing,
    growth_of,
    has_no_verdict,
    is_measured,
    pools_of,
    ran,
    ran_out,
    tightest,
)
from whyoom.report.shown import harmless

MOST_CARDS = 4  # columns; more would not fit a line
_PLAIN_NUMBER = re.compile(r"-?[0-9.]+(e-?[0-9]+)?")


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]  # one for each cell. The last column is a remark


def in_brief(cell: Cell) -> str:
    pool = fullest(cell, "gpu") or fullest(cell, "host")
    peak = format_size(pool.peak_bytes or 0) if pool else "too brief to measure"
    return joined(peak, ending(cell)) if ran(cell) else ending(cell)


def ending(cell: Cell) -> str:
    outcome, prediction = cell.report.outcome, cell.report.prediction
    if ran_out(cell):
        pool = outcome.failure.pool if outcome.failure else outcome.ran_out_of
        if prediction and prediction.verdict == "fits_with_caveat":
            return "fits only without cuDNN's workspaces"
        needs = prediction.needs_bytes if prediction and prediction.complete else None
        words = joined(f"out of memory ({pool})", f"needs {format_size(needs)}" if needs else "")
        return words if outcome.certainty == "measured" else f"probably {words}"
    if card_failed(cell):
        return "the virtual card failed"
    if crashed(cell):
        return f"crashed ({outcome.signal or f'exit {outcome.exit_code}'})"
    if outcome.survived:
        return "ran out and went on"
    if pools := growing(cell):
        return f"still growing: {format_size(growth_of(pools[0]))} a step on {pools[0].name}"
    if outcome.status == "stopped":
        return "cut short" + (f" after {counted(outcome.steps, 'step')}" if outcome.steps else "")
    return "no verdict" if has_no_verdict(cell) else ""


def table(sweep: Sweep) -> Table:
    cards = [name for name in _pool_names(sweep) if name not in ON_THE_HOST]
    is_timed, is_wide = any(cell.seconds_per_step for cell in sweep.cells), len(cards) > MOST_CARDS
    answers, rows = {each.cell for each in sweep.largest}, []
    for index, cell in enumerate(sweep.cells):
        own = sorted(pools_of(cell, "gpu"), key=lambda pool: -(pool.peak_bytes or 0))
        shown = [fullest(cell, "gpu"), own[-1] if own else None] if is_wide else [_pool(cell, name) for name in cards]
        room = tightest(cell) if ran(cell) and sweep.largest else None
        remark = joined(
            "largest that fits" if index in answers else "",
            f"only {room[1]:.1%} to spare" if room and room[1] < sweep.largest[0].margin else "",
            "lowest" if cell.lowest else "",
            ending(cell),
        )
        peaks = [_peak(cell, pool) for pool in (*shown, _pool(cell, "host"))]
        rows.append([*cell.values.values(), *peaks, *([_time(cell.seconds_per_step)] if is_timed else []), remark])
    columns = ["fullest card", "emptiest card"] if is_wide else cards
    return Table([*sweep.monotonic, *columns, "host", *(["per step"] if is_timed else []), ""], rows)


def _pool_names(sweep: Sweep) -> list[str]:
    return sorted({pool.name for cell in sweep.cells for pool in cell.report.pools}, key=lambda name: (len(name), name))


def _pool(cell: Cell, name: str) -> Pool | None:
    return next((pool for pool in cell.report.pools if pool.name == name), None)


def _peak(cell: Cell, pool: Pool | None) -> str:
    """A job that ran out or was still growing had not reached its peak."""
    if pool is None or not pool.peak_bytes or crashed(cell):
        return ""
    is_a_bound = not is_measured(cell) or pool in growing(cell)
    return f">{format_size(pool.peak_bytes)}" if is_a_bound else format_size(pool.peak_bytes)


def _time(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def to_csv(sweep: Sweep) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([_inert(field) for field in row] for row in _csv_rows(sweep))
    return text.getvalue().encode(errors="replace")


def _csv_rows(sweep: Sweep) -> Iterator[list[object]]:
    pools = _pool_names(sweep)
    facts = ["status", "ran_out_of", "peak_bytes", "lowest", "steps", "seconds_per_step", "growth_bytes_per_step"]
    facts += ["causes", *(f"{name}_peak_bytes" for name in pools)]
    yield [*(f"{{{name}}}" if name in facts else name for name in sweep.monotonic), *facts]
    for cell in sweep.cells:
        outcome = cell.report.outcome
        yield [
            *cell.values.values(),
            *(outcome.status, outcome.ran_out_of, cell.peak_bytes, str(cell.lowest).lower(), outcome.steps),
            None if cell.seconds_per_step is None else f"{cell.seconds_per_step:.6f}",
            next(map(growth_of, growing(cell)), None),
            " ".join(dict.fromkeys(finding.cause for finding in cell.report.findings)),
            *(pool.peak_bytes if (pool := _pool(cell, name)) else None for name in pools),
        ]


def _inert(field: object) -> str:
    """A spreadsheet runs what begins with one of these signs, and in some countries starts a cell at a semicolon."""
    text = "" if field is None else harmless(str(field))
    return text if _PLAIN_NUMBER.fullmatch(text) else re.sub(r"""(^|;)(?=[\s"]*[-=+@])""", r"\1'", text)
