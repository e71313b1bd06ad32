"""The order of the search: waste, the job's own options, the levers, and then the alternatives."""

from whyoom.experiments.fit import of_jax, other_cards
from whyoom.experiments.fit.basis import Basis
from whyoom.experiments.fit.candidate import Candidate
from whyoom.experiments.fit.lab import Lab, is_filling_up, obstacle_in
from whyoom.experiments.fit.own_options import OwnOptions
from whyoom.experiments.fit.planner import FASTER, Planner
from whyoom.experiments.fit.waste import without_waste
from whyoom.experiments.fix.measured import Measured


class Search:
    """Its fields hold the best so far, so it may be interrupted."""

    def __init__(self, lab: Lab, may_change_results: bool) -> None:
        self.lab, self.may_change_results = lab, may_change_results
        self.obstacle = obstacle_in(lab.before)
        self.as_it_is: Measured | None = None  # the trial in which it fitted without a plan
        self.first_basis: Basis | None = None
        self.answer: Candidate | None = None
        self.alternatives: list[Candidate] = []
        self.is_settled = False  # only alternatives are left

    def run(self) -> None:
        if self.obstacle or self._fits_as_it_is():
            return
        self.first_basis = self.lab.first_basis()
        if self.first_basis is None:
            self.obstacle = "the virtual card cannot run all of it"
            return
        basis = without_waste(self.lab, self.first_basis, self.may_change_results)
        if of_jax.part_of(basis):
            self.answer, elsewhere = of_jax.find(self.lab, basis)
            self.is_settled = True
            self._keep(elsewhere)
            return
        by_levers = Planner(self.lab, basis, self.may_change_results)
        options = OwnOptions(self.lab, by_levers, self.may_change_results)
        planner = options.best
        self.answer = planner.find() or (by_levers.find() if planner is not by_levers else None)
        self.is_settled = True
        if self.answer:
            self._find_faster(self.answer, by_levers)
            self._keep(options.slower.find() if options.slower else None)
        elif not any(each.trial and is_filling_up(each.trial) for each in self.lab.considered):
            self._find_others(planner.basis)

    def _fits_as_it_is(self) -> bool:
        trial, prediction = self.lab.before, self.lab.before.report.prediction
        if not self.lab.has_fitted(trial) or (prediction and prediction.fits is False):
            return False
        if self.lab.is_real:
            trial = self.lab.try_on_the_real_card([])
            self.obstacle = obstacle_in(trial)
        self.as_it_is = trial if self.lab.has_fitted(trial) else None
        return bool(self.as_it_is or self.obstacle)

    def _find_faster(self, answer: Candidate, by_levers: Planner) -> None:
        planners = [by_levers] if answer.basis is not by_levers.basis else []
        if not self.may_change_results:
            planners.append(by_levers.allowing_other_results())
        bar = answer.time_ratio - FASTER
        for planner in planners:
            expected = planner.predict()
            found = planner.find() if expected and expected.time_ratio < bar else None
            if found and found.time_ratio < bar:
                self.alternatives.append(found)
                bar = found.time_ratio - FASTER

    def _find_others(self, basis: Basis) -> None:
        if not self.may_change_results:
            cured = without_waste(self.lab, basis, may_change_results=True)
            self._keep(OwnOptions(self.lab, Planner(self.lab, cured, True), may_change_results=True).best.find())
        self._keep(other_cards.on_more_cards(self.lab, basis, self.may_change_results))
        self._keep(other_cards.on_a_larger_card(self.lab, basis, self.may_change_results))

    def _keep(self, found: Candidate | None) -> None:
        self.alternatives += [found] if found else []
