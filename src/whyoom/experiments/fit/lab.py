"""The trials of `whyoom fit`: the job as it is, traces of it, and tries of a plan."""

from dataclasses import replace

import msgspec

from whyoom.cures import plan
from whyoom.cures.choice import Step
from whyoom.experiments.fit import describe
from whyoom.experiments.fit.basis import Basis, Setup
from whyoom.experiments.fit.candidate import Candidate
from whyoom.experiments.fix.measured import Bounds, Measured, Treatment, Trials
from whyoom.experiments.fix.search import PATIENCE
from whyoom.ledger.run import Run
from whyoom.record import trace
from whyoom.record.plan import Change, Results
from whyoom.record.terms import ON_THE_HOST
from whyoom.report.build.prediction import is_representative
from whyoom.report.wording import of_a_plan
from whyoom.trial.runner import spare_host
from whyoom.trial.spec import SECONDS


class Lab:
    def __init__(self, trials: Trials, setup: Setup, is_real: bool) -> None:
        """With `is_real`, the setup's virtual card stands for the machine's own."""
        self.setup, self.is_real, self.folder = setup, is_real, trials.folder
        self.notes: list[str] = []
        self.considered: list[Candidate] = []
        self.best_so_far: Candidate | None = None  # one that fits, or else the one whose trial has begun
        self._trials, self._options = trials, trials.spec.options
        self._bounds = Bounds(self._options.steps, self._options.seconds or SECONDS)
        self._traced: dict[object, Basis | None] = {}
        self._tried: dict[object, Measured] = {}
        self._is_compiled = False
        self.before = self._measure("plain", "the job as it is", [], setup, traced=True)
        self.host = min(filter(None, (self._options.limit, spare_host(self.before.run))))

    def note(self, name: str, /, **figures: object) -> None:
        self.notes.append(of_a_plan("notes", name, **figures))

    def first_basis(self) -> Basis | None:
        """It also settles how far each later trial must go."""
        self._options, run = replace(self._options, limit=self.host), self.before.run.need
        if run is None:
            run = self._trace([], self.setup, "what it needs, on a card without a limit").run
        is_cut_by_time = run.end is not None and run.end.stopped_by in ("time", "stall", "repetition")
        steps = max(run.steps or 0, run.skipped.step + 1) if run.skipped else run.steps
        self._bounds = Bounds(steps if is_cut_by_time else self._bounds.steps, self._bounds.seconds * PATIENCE)
        traces = trace.read(run.folder)
        if any(each.job.is_compiled for each in traces):
            self._is_compiled = True
            run = self._trace([], self.setup, "without torch.compile, to see its modules").run
            traces = self._traces_of(run)
        return Basis(self.setup, (), self.before, run, traces) if run.gpus and not run.card_failed else None

    def trace_with(self, basis: Basis, changes: list[Change], results: Results) -> Basis | None:
        """The same job with more changes, which share one step's figures. None if it does not run with them."""
        every = [*(step.change for step in basis.steps), *changes]
        found = self.trace_on(basis.setup, every, describe.in_brief(changes, basis))
        if found is None:
            return None
        ratio = 1.0
        if basis.course and found.course and basis.course.seconds:
            ratio = found.course.seconds_per_window / basis.course.seconds_per_window
        if results != "changed":  # a library's own kernels are not in the trace, so they would seem to take no time
            ratio = max(ratio, 1.0)
        first = Step(changes[0], results, basis.least - found.least, ratio)
        others = [Step(change, results, 0, 1.0) for change in changes[1:]]
        return replace(found, steps=(*basis.steps, first, *others), earlier=basis)

    def trace_on(self, setup: Setup, changes: list[Change], doing: str) -> Basis | None:
        key = setup.name, tuple(changes)
        if key not in self._traced:
            trial, self._traced[key] = self._trace(changes, setup, f"measuring with this: {doing}"), None
            if obstacle := obstacle_in(trial):
                self.note("failed", what=doing, obstacle=obstacle)
            else:
                self._traced[key] = Basis(setup, (), trial, trial.run, self._traces_of(trial.run))
        return self._traced[key]

    def try_out(self, candidate: Candidate) -> Measured:
        setup = candidate.basis.setup
        doing = describe.in_brief(candidate.changes, candidate.basis)
        if candidate.has_the_margin:  # only a card that lacks those bytes shows that the allocator can do without them
            setup = setup._replace(card=msgspec.structs.replace(setup.card, total=candidate.basis.room))
        key = setup.name, setup.card.total, tuple(candidate.changes)
        if key not in self._tried:
            self._tried[key] = self._measure("plan", f"on {setup.name}: {doing}", candidate.changes, setup)
        trial = self._tried[key]
        if trial.report.prediction and trial.report.prediction.least_bytes and not trial.failed:
            candidate.needs = trial.report.prediction.least_bytes
        candidate.trial, candidate.fits = trial, self.has_fitted(trial)
        return trial

    def try_on_the_real_card(self, changes: list[Change]) -> Measured:
        options = replace(self._options, plan=tuple(plan.ready(changes)), limit=self._trials.spec.options.limit)
        spec = replace(self._trials.spec, options=options, card=None)
        return self._trials.measure("real", "the same on the real card", Treatment(), self._bounds, spec)

    def has_fitted(self, trial: Measured) -> bool:
        """A trial that time cut short must have got further than the job did without a plan."""
        if obstacle_in(trial) or trial.ran_out or is_filling_up(trial):
            return False
        if trial is not self.before and any(each.request.dtype for each in trial.run.survived):
            return False  # the job skipped something; a refusal without a type is only of a workspace
        return not trial.timed_out or not self.before.ran_out or trial.passes > self.before.passes

    def _traces_of(self, run: Run) -> list[trace.Trace]:
        traces = trace.read(run.folder)
        for each in traces:
            each.job.is_compiled = self._is_compiled
        return traces

    def _trace(self, changes: list[Change], setup: Setup, doing: str) -> Measured:
        return self._measure("trace", doing, changes, setup, traced=True, bottomless=True)

    def _measure(
        self, name: str, doing: str, changes: list[Change], setup: Setup, traced: bool = False, bottomless: bool = False
    ) -> Measured:
        spec = replace(
            self._trials.spec,
            command=setup.command,
            card=setup.card,
            options=replace(self._options, plan=tuple(plan.ready(changes))),
            traced=traced,
            bottomless=bottomless,
            eager=bottomless and self._is_compiled,
        )
        return self._trials.measure(name, doing, Treatment(), self._bounds, spec)


def obstacle_in(trial: Measured) -> str:
    """Why a trial says nothing of the GPU's memory. It is empty if it does."""
    run = trial.run
    if run.unapplied:
        return run.unapplied.reason
    if run.ending.ran_out_of in ON_THE_HOST:
        return "the host's memory ran out"
    if run.card_failed:
        return "the virtual card cannot run all of it"
    if run.serving and trial.ran_out:
        return "vLLM sizes its own memory; `whyoom run --gpu` names the settings with which it fits"
    if trial.failed:
        return f"the job failed ({''.join(trial.last_output[-1:]) or 'no message'})"
    if not run.gpus:
        return "the job used no GPU"
    if not trial.ran_out and not is_representative(run):
        return "the trial may not have done all that a real run does"
    return ""


def is_filling_up(trial: Measured) -> bool:
    pools = [pool for pool in trial.report.pools if pool.name not in ON_THE_HOST]
    return trial.report.outcome.status == "stopped" and any(pool.growth and pool.growth.full_at_step for pool in pools)
