"""The search for the largest value that fits, at one combination of the other names, and its confirmation."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from whyoom.base.units import counted, format_size
from whyoom.experiments.sweep.grid import Axis, Values
from whyoom.experiments.sweep.search import MOST_CRASHES, TOLERANCE, Verdict, best, next_to_try
from whyoom.report.model.sweep import (
    Cell,
    card_failed,
    crashed,
    fullest,
    growing,
    growth_of,
    has_no_verdict,
    is_measured,
    ran_out,
    tightest,
)


class Step(NamedTuple):
    position: int
    whole: bool  # without --steps
    confirms: bool


def judge(cell: Cell, margin: float) -> Verdict:
    if crashed(cell):
        return Verdict.UNKNOWN
    if ran_out(cell) or cell.report.outcome.survived:
        return Verdict.TOO_LARGE
    if has_no_verdict(cell):
        return Verdict.UNKNOWN
    room = tightest(cell)
    return Verdict.TOO_LARGE if room and room[1] < margin else Verdict.FITS


def fullness(cell: Cell) -> float | None:
    """The share of its tightest pool that the job takes, or would if the pool had no limit."""
    if is_measured(cell) and not has_no_verdict(cell):
        room = tightest(cell)
        return 1 - room[1] if room else None
    prediction, card = cell.report.prediction, fullest(cell, "gpu")
    if not ran_out(cell) or prediction is None or prediction.ledger is None:  # which comes with the whole need
        return None
    return (prediction.needs_bytes or 0) / card.capacity_bytes if card and card.capacity_bytes else None


class Hunt:
    def __init__(self, axis: Axis, at: Values, margin: float) -> None:
        self.axis, self.at, self.margin = axis, at, margin
        self.cells: dict[int, Cell] = {}  # by position: the latest trial of each value
        self.answer: int | None = None
        self._numbers: Sequence[float] = axis.values if isinstance(axis.values, range) else [*map(float, axis.values)]
        self._verdicts: dict[int, Verdict] = {}
        self._loads: dict[int, float] = {}
        self._refuted: list[int] = []

    def next_step(self) -> Step | None:
        if self.answer is not None:
            return None
        if (position := next_to_try(self._numbers, self._verdicts, self._loads)) is not None:
            return Step(position, whole=bool(self._refuted), confirms=False)
        found = best(self._verdicts)
        return None if found is None else Step(found, whole=True, confirms=True)

    def learn(self, step: Step, cell: Cell) -> None:
        self.cells[step.position], self._verdicts[step.position] = cell, judge(cell, self.margin)
        self._note_load(step.position, cell)
        if step.confirms and self._verdicts[step.position] is Verdict.FITS:
            self.answer = step.position
        elif step.confirms:
            self._refuted.append(step.position)

    def _note_load(self, position: int, cell: Cell) -> None:
        """A job may run out far below the card's size, as under a cap of its own. Its need then tells nothing."""
        self._loads.pop(position, None)
        load = (fullness(cell) or 0) / (1 - self.margin)
        if load > 1 or (load and self._verdicts[position] is Verdict.FITS):
            self._loads[position] = load

    def too_large(self) -> str | None:
        """The nearest value above the answer that was seen not to fit."""
        position = self._next_too_large()
        return None if position is None else self.cells[position].values[self.axis.name]

    def _next_too_large(self) -> int | None:
        if self.answer is None:
            return None
        failed = (position for position, verdict in self._verdicts.items() if verdict is Verdict.TOO_LARGE)
        return min((position for position in failed if position > self.answer), default=None)

    def is_settled(self) -> bool:
        """Whether memory is what ends the values that fit. A few may crash between, as odd batches do in some jobs."""
        if self.answer is None:
            return False
        above = sorted(position for position in self._verdicts if position > self.answer)
        unjudged = list(takewhile(lambda position: self._verdicts[position] is Verdict.UNKNOWN, above))
        if not unjudged:
            return True
        if any(card_failed(self.cells[position]) for position in unjudged):
            return False
        return len(unjudged) < len(above) and len(unjudged) < MOST_CRASHES

    def summary(self) -> str:
        spare = f"with {self.margin * 100:g}% to spare"
        unknown = sum(
            verdict is Verdict.UNKNOWN
            for at, verdict in self._verdicts.items()
            if at > (-1 if self.answer is None else self.answer)
        )
        if self.answer is None:
            if Verdict.TOO_LARGE not in self._verdicts.values():
                return f"No largest {self.axis.name} was found: no trial said anything about memory."
            tried = f"{len(self.cells):,} of {len(self.axis.values):,}"
            some = f" that was tried ({tried})" if len(self.cells) < len(self.axis.values) else ""
            return f"No {self.axis.name}{some} fits {spare}."
        cell = self.cells[self.answer]
        if not self.is_settled():
            return (
                f"No largest {self.axis.name} was found: {cell.values[self.axis.name]} fits {spare}, and "
                f"{counted(unknown, 'larger value')} crashed or could not be judged."
            )
        words = f"The largest {self.axis.name} that fits {spare} is {cell.values[self.axis.name]}"
        if cell.report.outcome.status == "stopped":
            steps = cell.report.outcome.steps
            words += f", as far as a second run went ({counted(steps, 'step') if steps else 'no step was seen'})"
        else:
            words += ", confirmed by a second run"
        if room := tightest(cell):
            words += f": {format_size(room[0].peak_bytes or 0)} of {format_size(room[0].capacity_bytes or 0)}"
        words += "."
        above = self._next_too_large()
        if above is not None and above > self.answer + 1 and not unknown:
            words += f" That is to within {TOLERANCE:.0%}: {self.too_large()} is too large."
        for pool in growing(cell)[:1]:
            words += f" It was still growing by {format_size(growth_of(pool))} a step, so a longer run may not fit."
        if self.answer == len(self.axis.values) - 1:
            words += " No larger value was given."
        if unknown:
            words += f" {counted(unknown, 'larger value')} crashed or could not be judged."
        if self._refuted:
            words += f" {self.cells[self._refuted[0]].values[self.axis.name]} fitted at first, but not when run again."
        return words
