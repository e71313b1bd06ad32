"""A sweep from start to end: which cells to run, which to reuse, and a line of progress for each."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from whyoom.experiments.sweep import inputs
from whyoom.experiments.sweep.account import account
from whyoom.experiments.sweep.fingerprint import fingerprint
from whyoom.experiments.sweep.grid import Axis, Values, combinations
from whyoom.experiments.sweep.largest import Hunt, Step
from whyoom.experiments.sweep.order import Order, Runner
from whyoom.experiments.sweep.store import Store
from whyoom.experiments.sweep.template import Template
from whyoom.redaction import printable
from whyoom.report.sweep_model import Cell, Sweep, label
from whyoom.report.sweep_table import in_brief
from whyoom.supervisor.trial.sandbox import Mechanism
from whyoom.units import counted


@dataclass
class Conductor:
    template: Template
    order_for: Callable[[Values], Order]
    store: Store
    runner: Runner
    cluster: str | None
    tell: Callable[[str], None]
    tell_meanwhile: Callable[[str], None]  # what the next line may replace
    _trials: int = 0
    _reused: int = 0
    _was_edited: bool = False
    _had_no_sandbox: bool = False

    def every_cell(self) -> Sweep:
        orders = [self.order_for(values) for values in combinations(self.template.axes)]
        return self._account(self._measure(orders, f"/{len(orders)}"), [])

    def largest(self, axis: Axis, margin: float) -> Sweep:
        """The searches advance together, so that a cluster has a trial from each to run."""
        axes = self.template.axes
        hunts = [Hunt(axis, at, margin) for at in combinations([other for other in axes if other is not axis])]
        while steps := [(hunt, step) for hunt in hunts if (step := hunt.next_step())]:
            cells = self._measure([self._order_of(hunt, step) for hunt, step in steps], "")
            for (hunt, step), cell in zip(steps, cells, strict=True):
                hunt.learn(step, cell)
        placed = {
            tuple(position if each is axis else each.position(hunt.at[each.name]) for each in axes): cell
            for hunt in hunts
            for position, cell in hunt.cells.items()
        }
        return self._account([placed[place] for place in sorted(placed)], hunts)

    def _order_of(self, hunt: Hunt, step: Step) -> Order:
        order = self.order_for({**hunt.at, hunt.axis.name: hunt.axis.text(step.position)})
        bounds = replace(order.bounds, steps=None) if step.whole else order.bounds
        return replace(order, bounds=bounds, guarded=True, confirms=step.confirms)

    def _measure(self, orders: Sequence[Order], of_all: str) -> list[Cell]:
        cells: dict[int, Cell] = {}
        for index, order in enumerate(orders):
            self._had_no_sandbox |= order.plan.mechanism is Mechanism.NONE
            if cell := self.store.load(fingerprint(order, self.cluster)):
                cells[index] = cell
                self._trials, self._reused = self._trials + 1, self._reused + 1
                self.tell(f"[{self._trials}{of_all}] {label(order.values)}: {in_brief(cell)}, as measured before")
        missing = [index for index in range(len(orders)) if index not in cells]
        started: dict[int, tuple[str, str, float]] = {}

        def starting(number: int) -> None:
            order = orders[missing[number]]
            self._trials += 1
            name = f"[{self._trials}{of_all}] {label(order.values)}"
            started[number] = fingerprint(order, self.cluster), name, time.time()
            self.tell_meanwhile(name + (": running again, to confirm" if order.confirms else ": running"))

        tasks = [(orders[index], self.store.new_recording()) for index in missing]
        with contextlib.closing(self.runner(tasks, starting)) as results:
            for number, cell in results:
                cells[missing[number]], (key, name, began) = cell, started[number]
                order, recording = tasks[number]
                read = inputs.take_over(recording)
                if key != fingerprint(order, self.cluster):
                    self._was_edited = True
                elif inputs.changed_since(read, began):
                    self._was_edited |= order.plan.mechanism is not Mechanism.NONE  # or the job itself wrote them
                elif not any(secret in path for secret in order.secrets for path in read):
                    self.store.save(key, cell, read, has_limit=order.options.limit is not None)
                self.tell(f"{name}: {in_brief(cell)}")
        return [cells[index] for index in range(len(orders))]

    def _account(self, cells: list[Cell], hunts: Sequence[Hunt]) -> Sweep:
        folder, notes = printable(str(self.store.folder)), []
        if self._reused:
            notes.append(f"Reused from an earlier sweep in {folder}: {counted(self._reused, 'trial')}.")
        if self._was_edited:
            notes.append("The job's files changed during the sweep, so its cells may not be of the same job.")
        if self._had_no_sandbox:
            notes.append("There was no sandbox, so each trial may have written to your files.")
        self.store.finish()
        return account(self.template, cells, hunts, folder, notes)
