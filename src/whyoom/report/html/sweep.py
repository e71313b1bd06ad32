"""The page of `whyoom sweep`: its peaks as heat maps and curves, and each cell's ledger."""

import math
from collections import defaultdict

from whyoom.base.units import format_size
from whyoom.report.html.document import render
from whyoom.report.model.sweep import Cell, Sweep, crashed, fullest, growing, label, ran, ran_out
from whyoom.report.rows import sweep_remarks
from whyoom.report.rows.sweep import in_brief, table
from whyoom.report.shown import harmless

MOST_MAPS, MOST_LINES = 12, 10  # the table has every cell


def sweep_to_html(sweep: Sweep) -> bytes:
    axes = {name: values for name in sweep.monotonic if len(values := _values(sweep, name)) > 1}
    maps = _heat_maps(sweep, axes)
    curves = [_curves(sweep, name, values) for name, values in axes.items()]
    curves = [each for each in curves if each["lines"]]
    data: dict[str, object] = {"maps": [*maps.values()], "curves": curves}
    pools = [None if crashed(cell) else fullest(cell, sweep.memory) for cell in sweep.cells]
    return render(
        "sweep.html",
        data if maps or curves else None,
        sweep=sweep,
        words=sweep_remarks,
        maps=maps,
        curves=curves,
        table=table(sweep),
        ledgers=[pool.ledger if pool else {} for pool in pools],
        whole=max((pool.peak_bytes or 0 for pool in pools if pool), default=0),
        failed=[not ran(cell) for cell in sweep.cells],
    )


def _values(sweep: Sweep, name: str) -> list[str]:
    """A search tries other values in each row, so their first appearance does not give their order."""
    values = [*dict.fromkeys(cell.values[name] for cell in sweep.cells)]
    return sorted(values, key=float) if _numbers(values) else values


def _numbers(values: list[str]) -> list[float] | None:
    try:
        numbers = [*map(float, values)]
    except ValueError:
        return None
    return numbers if all(map(math.isfinite, numbers)) else None


def _heat_maps(sweep: Sweep, axes: dict[str, list[str]]) -> dict[str, dict[str, object]]:
    """Over the two names with the most values, by what the other names are held at. All share one scale."""
    if len(axes) < 2:
        return {}
    across, down, *others = sorted(axes, key=lambda name: -len(axes[name]))
    grids: dict[str, dict[tuple[str, str], Cell]] = defaultdict(dict)
    for cell in sweep.cells:
        grids[label({name: cell.values[name] for name in others})][cell.values[across], cell.values[down]] = cell
    peaks = [cell.peak_bytes for cell in sweep.cells if cell.peak_bytes]
    maps: dict[str, dict[str, object]] = {}
    for held, grid in [*grids.items()][:MOST_MAPS]:
        rows = [[grid.get((x, y)) for x in axes[across]] for y in axes[down]]
        maps[held] = {
            "across": [across, [*map(harmless, axes[across])]],
            "down": [down, [*map(harmless, axes[down])]],
            "peaks": [[cell.peak_bytes if cell else None for cell in row] for row in rows],
            "words": [[_in_a_square(cell) if cell else "" for cell in row] for row in rows],
            "least": min(peaks, default=0),
            "most": max(peaks, default=0),
        }
    return maps


def _in_a_square(cell: Cell) -> str:
    if crashed(cell):
        return "crashed"
    if ran_out(cell) or cell.report.outcome.survived:
        return "ran out"
    if not cell.peak_bytes:
        return "?"
    size = f">{format_size(cell.peak_bytes)}" if growing(cell) else format_size(cell.peak_bytes)
    return f"{size}\nlowest" if cell.lowest else size


def _curves(sweep: Sweep, name: str, values: list[str]) -> dict[str, object]:
    def point(cell: Cell) -> dict[str, object]:
        pool = None if crashed(cell) else fullest(cell, sweep.memory)
        return {
            "index": values.index(cell.values[name]),
            "bytes": pool.peak_bytes if pool else None,
            "ran": cell.peak_bytes is not None,
            "words": harmless(f"{label(cell.values)}: {in_brief(cell)}"),
        }

    own = [curve for curve in sweep.curves if curve.name == name]
    capacities = {pool.capacity_bytes for cell in sweep.cells if (pool := fullest(cell, sweep.memory))}
    return {
        "name": name,
        "values": [*map(harmless, values)],
        "numbers": _numbers(values),
        "lines": [
            {"label": harmless(label(curve.at)), "points": [point(sweep.cells[index]) for index in curve.cells]}
            for curve in own[:MOST_LINES]
        ],
        "left_out": len(own[MOST_LINES:]),
        "capacity": capacities.pop() if len(capacities) == 1 else None,
    }
