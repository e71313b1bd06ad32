"""A sweep from start to end: which cells to run, which to reuse, and a line of progress for each."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from whyoom.base.redaction import printable, redacted, remember
from whyoom.base.units import counted
from whyoom.experiments.sweep.account import account
from whyoom.experiments.sweep.grid import Axis, Values, combinations
from whyoom.experiments.sweep.growth import add_growth
from whyoom.experiments.sweep.largest import Hunt, Step
from whyoom.experiments.sweep.template import Template
from whyoom.ledger.run import Run
from whyoom.report.build.notes import NO_SANDBOX, NO_STEP_WAS_SEEN
from whyoom.report.build.run import build_and_quote
from whyoom.report.model.sweep import Cell, Sweep, crashed, label
from whyoom.report.rows.sweep import in_brief
from whyoom.trial.cache import Cache, inputs
from whyoom.trial.cache.fingerprint import fingerprint
from whyoom.trial.runner import Trial
from whyoom.trial.sandbox.choice import Mechanism
from whyoom.trial.worker import Order, Workers

_EDITED = "The job's files changed during the sweep, so its cells may not be of the same job."


@dataclass
class Conductor:
    template: Template
    order_for: Callable[[Values], Order]
    cache: Cache
    workers: Workers
    cluster: str | None
    tell: Callable[[str], None]
    tell_meanwhile: Callable[[str], None]  # what the next line may replace
    _trials: int = 0
    _reused: int = 0
    _notes: dict[str, None] = field(default_factory=dict)  # each once, in order

    def every_cell(self) -> Sweep:
        orders = [(values, self.order_for(values)) for values in combinations(self.template.axes)]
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

    def _order_of(self, hunt: Hunt, step: Step) -> tuple[Values, Order]:
        values = {**hunt.at, hunt.axis.name: hunt.axis.text(step.position)}
        order = self.order_for(values)
        options = replace(order.spec.options, steps=None) if step.whole else order.spec.options
        return values, replace(order, spec=replace(order.spec, options=options), guarded=True, confirms=step.confirms)

    def _measure(self, orders: Sequence[tuple[Values, Order]], of_all: str) -> list[Cell]:
        cells: dict[int, Cell] = {}
        for index, (values, order) in enumerate(orders):
            if trial := self.cache.load(fingerprint(order, self.cluster)):
                cells[index] = cell = self._cell(values, order, trial)
                self._trials, self._reused = self._trials + 1, self._reused + 1
                self.tell(f"[{self._trials}{of_all}] {label(cell.values)}: {in_brief(cell)}, as measured before")
        missing = [index for index in range(len(orders)) if index not in cells]
        started: dict[int, tuple[str, str, float]] = {}

        def starting(number: int) -> None:
            values, order = orders[missing[number]]
            self._trials += 1
            name = f"[{self._trials}{of_all}] {label(self.template.shown(values))}"
            started[number] = fingerprint(order, self.cluster), name, time.time()
            self.tell_meanwhile(name + (": running again, to confirm" if order.confirms else ": running"))

        tasks = [(orders[index][1], self.cache.new_recording()) for index in missing]
        with contextlib.closing(self.workers(tasks, starting)) as results:
            for number, trial in results:
                (values, order), (key, name, began) = orders[missing[number]], started[number]
                cells[missing[number]] = cell = self._cell(values, order, trial)
                if key != fingerprint(order, self.cluster):
                    self._notes[_EDITED] = None
                elif inputs.changed_since(inputs.sources_of(trial.read), began):
                    if order.spec.mechanism is not Mechanism.NONE:  # or the job itself wrote them
                        self._notes[_EDITED] = None
                elif _would_repeat(cell, order) and not any(
                    each in path for each in order.secrets for path in trial.read
                ):
                    self.cache.save(key, trial)
                self.tell(f"{name}: {in_brief(cell)}")
        return [cells[index] for index in range(len(orders))]

    def _cell(self, values: Values, order: Order, trial: Trial) -> Cell:
        remember(order.secrets)
        run = Run(trial.recording)
        report, status = build_and_quote(run, trial.job.folders.recording), run.ending.status
        add_growth(run, report)
        if run.launch.steps and not run.steps:
            self._notes[NO_STEP_WAS_SEEN] = None
        if not run.launch.sandboxed:
            self._notes[NO_SANDBOX] = None
        return Cell(
            self.template.shown(values),
            redacted(report),
            seconds_per_step=run.seconds_per_step if status in ("finished", "stopped") else None,
            last_output=trial.last_output if status in ("failed", "unknown") else [],
        )

    def _account(self, cells: list[Cell], hunts: Sequence[Hunt]) -> Sweep:
        folder, notes = printable(str(self.cache.folder)), list(self._notes)
        if self._reused:
            notes.insert(0, f"Reused from an earlier sweep in {folder}: {counted(self._reused, 'trial')}.")
        self.cache.finish()
        return account(self.template, cells, hunts, folder, notes)


def _would_repeat(cell: Cell, order: Order) -> bool:
    """A crash may not happen again, and nor may a failure that depended on what others had left free."""
    filled_the_machine = cell.report.outcome.ran_out_of == "host" and not order.spec.options.limit
    was_crowded = any(finding.cause == "other-process" for finding in cell.report.findings)
    return not (crashed(cell) or filled_the_machine or was_crowded)
