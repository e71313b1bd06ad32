"""Cures a job's waste as `fix` would, before any lever costs time."""

from collections.abc import Iterator
from dataclasses import replace

from whyoom.cures.levers.edit import edits_between, overlap
from whyoom.experiments.fit.basis import Basis
from whyoom.experiments.fit.lab import Lab, is_filling_up
from whyoom.experiments.fix.candidates import Cure, cures
from whyoom.experiments.fix.files import Files
from whyoom.record.plan import Change, Edit, Remedy
from whyoom.record.terms import ON_THE_HOST

ALLOCATOR = Remedy("expandable-segments")
MOST_CURES = 4  # each takes a trial
LEAST_GAIN = 0.01  # of the card
LESS_ARITHMETIC = 0.999  # in the backward pass, which shows that a cure has cut off some gradients


def without_waste(lab: Lab, basis: Basis, may_change_results: bool) -> Basis:
    files, tried = Files(), set[object]()
    while len(tried) < MOST_CURES and (basis.least > basis.room or is_filling_up(basis.trial)):
        cure, changes = next(((c, changes) for c, changes in _cures(basis, files) if c.key not in tried), (None, []))
        if cure is None:
            break
        tried.add(cure.key)
        cured = lab.trace_with(basis, changes, "same")
        if cured is None or not _has_helped(basis, cured):
            continue
        if cured.backward_operations >= basis.backward_operations * LESS_ARITHMETIC:
            basis = cured
        elif may_change_results:
            new = [replace(step, results="changed") for step in cured.steps[len(basis.steps) :]]
            basis = replace(cured, steps=(*basis.steps, *new))
        else:
            lab.note("cuts-gradients", change=cure.change)
    return basis


def _cures(basis: Basis, files: Files) -> Iterator[tuple[Cure, list[Change]]]:
    """A plan's edits keep the lines' numbers, so each is made on the file as it is."""
    earlier = [step.change for step in basis.steps]
    for cure in cures(basis.trial, files):
        edits = [
            edit
            for file, content in cure.treatment.edits.items()
            for edit in edits_between(file, files.original(file), content)
        ]
        changes: list[Change] = [*edits, *map(Remedy, cure.treatment.remedies)]
        collides = any(overlap(edit, other) for edit in edits for other in earlier if isinstance(other, Edit))
        if cure.finding.pool not in ON_THE_HOST and changes and ALLOCATOR not in changes and not collides:
            yield cure, changes


def _has_helped(before: Basis, after: Basis) -> bool:
    has_stopped_growing = is_filling_up(before.trial) and not is_filling_up(after.trial)
    return has_stopped_growing or after.least < before.least - before.setup.card.total * LEAST_GAIN
