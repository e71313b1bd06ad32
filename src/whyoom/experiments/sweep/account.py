"""Makes the sweep's report from its cells."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from whyoom.base.redaction import redact_command
from whyoom.base.units import counted, format_size, joined
from whyoom.experiments.sweep.curves import Reading, read_curve
from whyoom.experiments.sweep.growth import FEWEST_STEPS
from whyoom.experiments.sweep.largest import Hunt
from whyoom.experiments.sweep.template import Template
from whyoom.report.build.early_end import FULL_RUN
from whyoom.report.model import Finding
from whyoom.report.model.sweep import (
    Cell,
    Curve,
    Largest,
    Memory,
    Sweep,
    card_failed,
    crashed,
    fullest,
    growing,
    is_measured,
    label,
    ran_out,
)

_MOVES = {
    "flat": "hardly moves with {}",
    "rises": "rises with {}",
    "falls": "falls as {} rises",
    "u": "is U-shaped in {}: it falls, and then rises",
    "irregular": "goes up and down with {}",
}  # the more surprising, the later


def account(template: Template, cells: list[Cell], hunts: Sequence[Hunt], recording: str, notes: list[str]) -> Sweep:
    """The cells are in the order of their values."""
    memory: Memory = "gpu" if any(fullest(cell, "gpu") for cell in cells) else "host"
    for cell in cells:
        pool = fullest(cell, memory)
        cell.peak_bytes = pool.peak_bytes if pool and is_measured(cell) else None
    # A peak that was still rising is no peak.
    settled = [cell for cell in cells if cell.peak_bytes and not growing(cell)]
    if settled and len(cells) > 1 and not hunts:  # a search never looks for the lowest
        min(settled, key=lambda cell: cell.peak_bytes or 0).lowest = True
    readings = list(_readings(template, cells, memory, hunts))
    monotonic = {
        axis.name: _is_monotonic([each for each in readings if each.curve.name == axis.name]) for axis in template.axes
    }
    return Sweep(
        schema=1,
        command=redact_command(template.command),
        recording=recording,
        summary=_summary(template, cells, readings, memory, bool(hunts)),
        memory=memory,
        cells=cells,
        monotonic=monotonic,
        curves=[reading.curve for reading in readings],
        largest=[_largest(template, hunt, cells) for hunt in hunts],
        findings=_findings(cells, readings),
        notes=[*_notes(cells), *notes],
    )


def _readings(template: Template, cells: list[Cell], memory: Memory, hunts: Sequence[Hunt]) -> Iterator[Reading]:
    numeric = [axis.name for axis in template.axes if axis.is_numeric and len(axis.values) > 1]
    fitted = template.batch or (hunts[0].axis.name if hunts else numeric[0] if len(numeric) == 1 else None)
    for name in (axis.name for axis in template.axes):
        curves: dict[tuple[str, ...], Curve] = {}
        for index, cell in enumerate(cells):
            at = {other: value for other, value in cell.values.items() if other != name}
            curves.setdefault(tuple(at.values()), Curve(name, at, [], "unknown")).cells.append(index)
        for curve in curves.values():
            if len(curve.cells) > 1:
                yield read_curve(curve, cells, memory, name == template.batch, name == fitted)


def _is_monotonic(readings: list[Reading]) -> bool:
    shapes = {reading.curve.shape for reading in readings}
    return not shapes & {"u", "irregular"} and not any(reading.overtaken for reading in readings)


def _largest(template: Template, hunt: Hunt, cells: list[Cell]) -> Largest:
    index = next(
        (at for at, cell in enumerate(cells) if hunt.answer is not None and cell is hunt.cells[hunt.answer]), None
    )
    index = index if hunt.is_settled() else None
    value = None if index is None else cells[index].values[hunt.axis.name]
    too_large = None if index is None else hunt.too_large()
    return Largest(hunt.axis.name, template.shown(hunt.at), hunt.margin, value, index, hunt.summary(), too_large)


def _summary(template: Template, cells: list[Cell], readings: list[Reading], memory: Memory, searched: bool) -> str:
    moves = []
    for name in (axis.name for axis in template.axes if axis.is_numeric):
        curves = [each.curve for each in readings if each.curve.name == name and each.curve.shape in _MOVES]
        if curves:
            shape = max((curve.shape for curve in curves), key=list(_MOVES).index)
            such = [curve for curve in curves if curve.shape == shape]
            where = f" (at {label(such[0].at)})" if len(such) == 1 else f" (in {len(such)} of {len(curves)} rows)"
            moves.append(_MOVES[shape].format(name) + (where if len(such) < len(curves) else ""))
    subject = ("Over the values tried, the " if searched else "The ") + (
        "peak per card" if memory == "gpu" else "host's peak"
    )
    sentences = [f"{subject} {', and '.join(moves)}."] if moves else []
    if count := sum(bool(growing(cell)) for cell in cells):
        were = "was" if count == 1 else "were"
        sentences.append(f"{counted(count, 'cell')} {were} still growing when cut short, so a whole epoch needs more.")
    for cell in cells:
        if cell.lowest:
            of = " of the others" if count else ""
            sentences.append(f"The lowest{of} is {format_size(cell.peak_bytes or 0)}, at {label(cell.values)}.")
    counts = {"ran out of memory": sum(map(ran_out, cells)), "crashed": sum(map(crashed, cells))}
    if failures := " and ".join(f"{number:,} {how}" for how, number in counts.items() if number):
        sentences.append(f"Of {counted(len(cells), 'cell')}, {failures}.")
    return " ".join(sentences) or f"Measured {counted(len(cells), 'cell')}."


def _findings(cells: list[Cell], readings: list[Reading]) -> list[Finding]:
    """Each cause once, from the cell where it is worst. Those that explain a fall come first."""
    explaining = [finding for reading in readings for finding in reading.causes]
    kinds = ("waste", "environment", "need")
    every = sorted(
        ((finding, cell) for cell in cells for finding in cell.report.findings),
        key=lambda pair: (pair[0] not in explaining, kinds.index(pair[0].kind), -(pair[0].bytes or 0)),
    )
    worst: dict[tuple[str, str | None], Finding] = {}
    for finding, cell in every:
        if (key := (finding.cause, finding.holder)) not in worst:
            count = len({id(other) for each, other in every if (each.cause, each.holder) == key})
            seen = joined(f"at {label(cell.values)}", f"and in {counted(count - 1, 'other cell')}" if count > 1 else "")
            worst[key] = replace(finding, evidence=[seen, *finding.evidence])
    return list(worst.values())


def _notes(cells: list[Cell]) -> Iterator[str]:
    if stopped := [cell for cell in cells if cell.report.outcome.status == "stopped"]:
        words = f"Cut short: {counted(len(stopped), 'cell')}. A rare batch or an evaluation may yet raise a peak"
        if any((cell.report.outcome.steps or 0) < FEWEST_STEPS for cell in stopped):
            words += f", and under {FEWEST_STEPS} steps are too few to see what piles up over an epoch"
        yield f"{words}."
    if repeated := [cell for cell in cells if cell.report.outcome.stopped_by == "repetition"]:
        yield (
            f"Memory repeated in {counted(len(repeated), 'cell')}, which ended there, after any trainer had been told "
            f"to evaluate and save. {FULL_RUN}"
        )
    if predictions := [cell.report.prediction for cell in cells if cell.report.prediction]:
        if failed := next(filter(card_failed, cells), None):
            yield f"At {label(failed.values)}: {failed.report.outcome.summary}"
        elif not any(fullest(cell, "gpu") for cell in cells):
            yield "No cell used the virtual card."
        else:
            yield "These are predictions from virtual cards, which have no time per step."
            if any(each.steered for each in predictions):
                yield "Placeholders steered the job, so a real run may differ."
    if len({pool.node for cell in cells for pool in cell.report.pools if pool.node}) > 1:
        yield "The cells ran on several nodes, and compare only as far as those are alike."
