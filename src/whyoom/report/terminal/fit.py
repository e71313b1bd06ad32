"""What `whyoom fit` found, on a terminal: the verdict, the plan, two ways to take it, and the alternatives."""

import os
from collections.abc import Iterator
from typing import TextIO

from rich.text import Text

from whyoom.base.units import format_size
from whyoom.report.model.fit import Alternative, Fit
from whyoom.report.rows import fit as rows
from whyoom.report.shown import harmless, short
from whyoom.report.terminal import display, parted
from whyoom.report.terminal.page import Page

FIGURES_WIDTH = 18


def show(fit: Fit, stream: TextIO) -> None:
    display(lambda width: _FitPage(fit, width).lines(), stream)


class _FitPage(Page):
    def __init__(self, fit: Fit, width: int) -> None:
        super().__init__(width)
        self._fit = fit

    def lines(self) -> Iterator[Text]:
        alternatives = map(self._alternative, self._fit.alternatives)
        return parted(self._verdict(), self._changes(), self._ways(), *alternatives, self._notes())

    def _verdict(self) -> Iterator[Text]:
        for number, line in enumerate(self._fit.summary):
            yield from self.wrapped(line, style="" if number else "bold" if self._fit.fits else "bold red")
        for line in self._fit.last_output:
            yield Text(f"  | {harmless(line)}", "dim")

    def _changes(self) -> Iterator[Text]:
        places = [
            harmless(os.path.basename(short(change.where))) if change.where else "" for change in self._fit.changes
        ]
        width = max(map(len, places), default=0)
        for change, place in zip(self._fit.changes, places, strict=True):
            yield from self._row(change.summary, rows.saving(change), change.time_ratio, place.ljust(width))

    def _row(self, words: str, size: str, time_ratio: float, place: str = "") -> Iterator[Text]:
        figures = f"{size:>11}{rows.more_time(time_ratio):>7}"
        room = FIGURES_WIDTH + (len(place) + 2 if place else 0)
        first, *rest = self.wrapped(words, "  ", room=room)
        line = Text.assemble(
            first, " " * (self._width - room - len(first)), (figures, "yellow"), (f"  {place}", "cyan")
        )
        line.rstrip()
        yield from (line, *rest)

    def _ways(self) -> Iterator[Text]:
        if self._fit.run_with:
            yield Text("Run it as it is:", "bold")
            yield Text(f"  {self._fit.run_with}")
            yield Text("Or do the same by hand:", "bold")
            yield from (Text(f"  {harmless(line)}") for line in rows.by_hand(self._fit))

    def _alternative(self, alternative: Alternative) -> Iterator[Text]:
        yield Text(f"{rows.heading(alternative, self._fit)} (tried):", "bold")
        yield from self._row(alternative.summary, format_size(alternative.needs_bytes), alternative.time_ratio)
        yield Text(f"  {alternative.run_with}", "dim")

    def _notes(self) -> Iterator[Text]:
        for note in self._fit.notes:
            yield from self.wrapped(note, style="dim")
