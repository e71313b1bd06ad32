"""Predicts the cheapest plan from one basis, and tries it. A miss corrects the next prediction."""

import copy
import os
from dataclasses import replace

import msgspec

from whyoom.base.units import MIB
from whyoom.cures.choice import Choice, Key, Limits, Step
from whyoom.experiments.fit import describe
from whyoom.experiments.fit.basis import Basis
from whyoom.experiments.fit.candidate import Candidate
from whyoom.experiments.fit.lab import Lab, is_filling_up, obstacle_in
from whyoom.experiments.fit.waste import ALLOCATOR
from whyoom.experiments.fix.measured import Measured
from whyoom.observe.remedies import settings
from whyoom.record.plan import Remedy
from whyoom.record.terms import ON_THE_HOST

MOST_TRIES = 4
FASTER = 0.05  # of a step's time, for another plan to be worth a further trial
# As shares of the card: what a plan leaves for the allocator's gaps, for convolutions' workspaces, and for more gaps
# once a trial has run out.
GAPS, WORKSPACES, MORE_GAPS = 0.005, 0.02, 0.03
LEAST_GAPS = 64 * MIB  # a few of the allocator's pages
# A job that fails with a plan most likely fails by the first of these.
_RISKIEST_FIRST = (
    *("offload-weights", "batch-in-pieces", "loss-in-pieces", "step-in-backward", "offload-optimizer", "8-bit-state"),
    *("offload-activations", "recompute", "lean-optimizer", "accumulate", "flag"),
)


class Planner:
    def __init__(self, lab: Lab, basis: Basis, may_change_results: bool) -> None:
        self.basis, self._lab = basis, lab
        total = basis.setup.card.total
        self._slack = max(LEAST_GAPS, int(total * GAPS)) + int(total * WORKSPACES) * basis.run.unmodelled.convolved
        own, left_out = basis.run.peak.total if basis.run.peak else 0, basis.run.left_out
        host = max(0, lab.host - own) // max(1, len(basis.traces), left_out.world if left_out else 0)
        self._limits = Limits(basis.room - self._slack - basis.untraced, host, may_change_results)
        self._late: set[Key] = set()
        self._cheapest: dict[Limits, Choice | None] = {}

    def predict(self, more_room: int = 0) -> Candidate | None:
        """The cheapest that should fit."""
        basis, limits = self.basis, self._limits._replace(ceiling=self._limits.ceiling + more_room)
        if basis.chooser is None:
            return self._candidate([], basis.least) if basis.untraced + limits.ceiling >= basis.least else None
        if limits not in self._cheapest:
            choices = basis.chooser.choices(limits)
            self._lab.considered += [self._candidate(each.steps, basis.untraced + each.peak) for each in choices]
            self._cheapest[limits] = next(iter(choices), None)
        choice = self._cheapest[limits]
        return self._with_traced_saving(choice) if choice else None

    def allowing_other_results(self) -> "Planner":
        """It knows what this one's trials have shown."""
        planner = copy.copy(self)
        planner._limits = self._limits._replace(may_change_results=True)
        return planner

    def find(self) -> Candidate | None:
        """One that was seen to fit: with the margin, if any was."""
        for _ in range(MOST_TRIES):
            candidate = self.predict()
            if candidate is None:
                return self._without_the_margin()
            expected = candidate.needs
            trial = self._try(candidate)
            if candidate.fits:
                return self._relaxed(candidate, expected - candidate.needs)
            if not self._learn(candidate, trial, expected):
                break
        return None

    def _try(self, candidate: Candidate) -> Measured:
        lab = self._lab
        lab.considered.append(candidate)
        lab.best_so_far = lab.best_so_far if lab.best_so_far and lab.best_so_far.fits else candidate
        trial = lab.try_out(candidate)
        if candidate.fits and lab.is_real and self.basis.setup == lab.setup:
            candidate.fits = False
            trial = candidate.trial = lab.try_on_the_real_card(candidate.changes)
            candidate.fits = lab.has_fitted(trial)
        if lab.best_so_far is candidate and not candidate.fits:
            lab.best_so_far = None
        return trial

    def _relaxed(self, fitting: Candidate, spare: int) -> Candidate:
        """A plan that needed less than was predicted may have cost more time than it had to."""
        if spare <= 0 or fitting.time_ratio < 1 + FASTER:
            return fitting
        faster = self.predict(spare)
        if faster is None or faster.time_ratio > fitting.time_ratio - FASTER:
            return fitting
        self._try(faster)
        return faster if faster.fits else fitting

    def _without_the_margin(self) -> Candidate | None:
        margin = self.basis.setup.card.total - self.basis.room
        candidate = self.predict(margin) or self.predict(margin + self._slack)
        if candidate is None:
            return None
        candidate.has_the_margin = False
        self._try(candidate)
        return candidate if candidate.fits else None

    def _learn(self, candidate: Candidate, trial: Measured, expected: int) -> bool:
        """Whether another plan may do better."""
        limits, total = self._limits, self.basis.setup.card.total
        if trial.run.ending.ran_out_of in ON_THE_HOST:
            self._limits = limits._replace(host=limits.host // 2)
            self._lab.note("failed", what=describe.in_brief(candidate.changes, self.basis), obstacle=obstacle_in(trial))
            return True
        if obstacle := obstacle_in(trial):
            return self._rule_out(candidate, trial, obstacle)
        if is_filling_up(trial):
            self._lab.note("grows")
            return False
        if candidate.needs > self.basis.room - self._slack:
            ceiling = limits.ceiling - max(self._slack, candidate.needs - expected)
        else:
            ceiling = limits.ceiling - max(self._slack, int(total * MORE_GAPS))
        self._limits = limits._replace(ceiling=min(ceiling, expected - self.basis.untraced - 1))
        return True

    def _rule_out(self, candidate: Candidate, trial: Measured, obstacle: str) -> bool:
        suspects, unapplied = [step for step in candidate.steps if step.keys], trial.run.unapplied
        if unapplied:
            step = [step for step in candidate.steps if not isinstance(step.change, Remedy)][unapplied.change]
            if unapplied.is_missing and step.keys and not step.change.late:
                self._late.update(step.keys)
                return True
            suspects = [step] if step.keys else []
        suspect = min(suspects, key=lambda step: _RISKIEST_FIRST.index(step.change.lever), default=None)
        changes = [suspect.change] if suspect and unapplied else candidate.changes
        elsewhere = "" if self.basis.setup == self._lab.setup else f", on {self.basis.setup.name}"
        self._lab.note("failed", what=describe.in_brief(changes, self.basis) + elsewhere, obstacle=obstacle)
        if suspect:
            self._limits = self._limits._replace(banned=self._limits.banned.union(suspect.keys))
        return suspect is not None

    def _with_traced_saving(self, choice: Choice) -> Candidate:
        """A change may lower the peak only once the plan's others have removed a higher one."""
        candidate, earlier = self._candidate(choice.steps, self.basis.untraced + choice.peak), self.basis.earlier
        if earlier and earlier.chooser and choice.moves:
            steps, last = list(candidate.steps), len(earlier.steps)
            steps[last] = replace(steps[last], saves=earlier.chooser.peak_under(choice) - choice.peak)
            candidate.steps = tuple(steps)
        return candidate

    def _candidate(self, steps: list[Step], needs: int) -> Candidate:
        basis = self.basis
        steps = [self._in_time(step) for step in steps]
        is_tight = bool(steps) or basis.least + basis.cached > basis.room
        if is_tight and basis.traces and not _has_expandable_segments(basis):
            steps.append(Step(ALLOCATOR, "same", basis.cached, 1.0))
        return Candidate(basis, (*basis.steps, *steps), needs)

    def _in_time(self, step: Step) -> Step:
        if self._late.isdisjoint(step.keys):
            return step
        return replace(step, change=msgspec.structs.replace(step.change, late=True))


def _has_expandable_segments(basis: Basis) -> bool:
    is_set = all(os.environ.get(each.variable) == each.value for each in settings(ALLOCATOR.name, {}, os.environ))
    return is_set or ALLOCATOR.name in basis.run.launch.remedies
