"""A whole plan, with what is expected of it and what a trial showed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from whyoom.cures.choice import Step
from whyoom.experiments.fit.basis import Basis
from whyoom.experiments.fix.measured import Measured
from whyoom.record.plan import Change, Results

_WORST_FIRST: tuple[Results, ...] = ("changed", "rounding", "same")


@dataclass(eq=False)
class Candidate:
    basis: Basis
    steps: tuple[Step, ...]
    needs: int  # measured, once it has been tried
    trial: Measured | None = None
    fits: bool = False
    has_the_margin: bool = True

    @property
    def changes(self) -> list[Change]:
        return [step.change for step in self.steps]

    @property
    def results(self) -> Results:
        return worst(step.results for step in self.steps)

    @property
    def time_ratio(self) -> float:
        """What was traced compounds. The rest are shares of the last trace's time."""
        traced, predicted = self.steps[: len(self.basis.steps)], self.steps[len(self.basis.steps) :]
        return math.prod(step.time_ratio for step in traced) * (1 + sum(step.time_ratio - 1 for step in predicted))


def worst(results: Iterable[Results]) -> Results:
    return min(results, key=_WORST_FIRST.index, default="same")
