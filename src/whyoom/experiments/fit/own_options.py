"""Weighs the changes whose effect only a trace shows: the job's own options, and lower precision."""

import math

from whyoom.cures.choice import PRICE_OF_OTHER_RESULTS
from whyoom.cures.levers import flag, precision
from whyoom.experiments.fit import describe
from whyoom.experiments.fit.candidate import Candidate
from whyoom.experiments.fit.lab import Lab
from whyoom.experiments.fit.planner import Planner
from whyoom.experiments.fit.waste import LEAST_GAIN
from whyoom.record.plan import Change, Results

CHEAP = 1.02  # beside a plan that is this fast, a further trial is not worth the wait
WORTH_OF_AN_OPTION = 0.1  # of a step's time: it needs no plan, and the job's authors have tested it
MOST_OPTIONS = 6


def best_planner(lab: Lab, planner: Planner, may_change_results: bool) -> Planner:
    """Each change is traced on top of those that were kept."""
    course, setup = planner.basis.course, planner.basis.setup
    if course is None:
        return planner
    is_lowered = False
    nominees = flag.nominees(course.job, setup.has_bfloat16)
    for nominee in [each for each in nominees if may_change_results or each.results != "changed"][:MOST_OPTIONS]:
        is_a_rival = nominee.recomputes and _recomputes(planner.predict())
        if (is_a_rival or _is_dear(planner)) and not (nominee.lowers_precision and is_lowered):
            worth = WORTH_OF_AN_OPTION if is_a_rival else 0.0
            better = _with(lab, planner, [nominee.flag], nominee.results, worth, may_change_results)
            is_lowered |= nominee.lowers_precision and better is not planner
            planner = better
    if not may_change_results:
        return planner
    start = planner
    for with_weights in (False, True):
        is_needed = planner.predict() is None if with_weights else _is_dear(planner) and not is_lowered
        if is_needed and (changes := list(precision.changes(course, setup.has_bfloat16, with_weights))):
            better = _with(lab, start, [*changes], "changed", 0.0, may_change_results)
            planner = planner if better is start else better
    return planner


def _with(
    lab: Lab, planner: Planner, changes: list[Change], results: Results, worth: float, may_change: bool
) -> Planner:
    """The better of the two."""
    basis = lab.trace_with(planner.basis, changes, results)
    if basis is None:
        return planner
    what, step = describe.in_brief(changes, basis), basis.steps[len(planner.basis.steps)]
    if step.saves < basis.setup.card.total * LEAST_GAIN:
        lab.note("no-gain", what=what)
        return planner
    other = Planner(lab, basis, may_change)
    if _price(other.predict()) - worth <= _price(planner.predict()):
        return other
    lab.note("slower", what=what, saves=step.saves, more=step.time_ratio - 1)
    return planner


def _price(candidate: Candidate | None) -> float:
    if candidate is None:
        return math.inf
    return candidate.time_ratio + (candidate.results == "changed") * PRICE_OF_OTHER_RESULTS


def _is_dear(planner: Planner) -> bool:
    candidate = planner.predict()
    return candidate is None or candidate.time_ratio > CHEAP


def _recomputes(candidate: Candidate | None) -> bool:
    return candidate is not None and any(change.lever == "recompute" for change in candidate.changes)
