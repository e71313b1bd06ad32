"""Plans for a JAX job: donating a step's state, and a larger share of the card."""

from collections.abc import Iterator
from math import ceil

from whyoom.base.cards import SUGGESTED
from whyoom.cures.choice import Step
from whyoom.diagnose.evidence.programs import recomputable
from whyoom.experiments.fit.basis import Basis
from whyoom.experiments.fit.candidate import Candidate
from whyoom.experiments.fit.lab import Lab
from whyoom.ledger.gpu_process import GpuProcess
from whyoom.ledger.moment import Part
from whyoom.ledger.xla import donatable, largest_share, part_in
from whyoom.record.events import VirtualCard
from whyoom.record.plan import Donate, MemoryShare

SPARE = 1.02  # beyond the pool that was measured, since a pool of another size may leave other gaps
LEAST_GAIN = 0.01  # of the pool
MOST_CARDS_TRIED = 2


def part_of(basis: Basis) -> Part | None:
    """JAX's, on the fullest card."""
    return part_in(max(basis.run.gpus, key=lambda gpu: gpu.peak.total).peak)


def find(lab: Lab, basis: Basis) -> tuple[Candidate | None, Candidate | None]:
    """A plan for this card, or else one for a larger."""
    donating = _donating(lab, basis)
    bases = [donating, basis] if donating else [basis]
    if answer := _first_that_fits(lab, bases):
        return answer, None
    _name_the_checkpoint(lab, bases[0])
    own = basis.setup.card
    cards = [VirtualCard(name, card.total, card.context, own.count) for name, card in SUGGESTED.items()]
    larger = [
        card for card in cards if card.total > own.total and card.kind.capability >= min(own.kind.capability, (8, 0))
    ]
    promising = [card for card in larger if any(_candidates(bases[0].on(card)))]
    for card in promising[:MOST_CARDS_TRIED]:
        if found := _first_that_fits(lab, [each.on(card) for each in bases]):
            return None, found
    return None, None


def _first_that_fits(lab: Lab, bases: list[Basis]) -> Candidate | None:
    """The one with the fewest changes, among those that leave the margin."""
    for candidate in sorted(
        (each for basis in bases for each in _candidates(basis)),
        key=lambda each: (not each.has_the_margin, len(each.steps)),
    ):
        lab.considered.append(candidate)
        lab.try_out(candidate)
        if candidate.fits:
            lab.best_so_far = candidate
            return candidate
    return None


def _donating(lab: Lab, basis: Basis) -> Basis | None:
    part = part_of(basis)
    if part is None or part.program is None or not isinstance(part.process, GpuProcess):
        return None
    arguments, _ = donatable(part.process, part.program)
    change = Donate(part.program.name, tuple(arguments))
    found = lab.trace_with(basis, [change], "same") if arguments else None
    if found and _pool(found) > _pool(basis) * (1 - LEAST_GAIN):
        lab.note("no-gain", what=f"donating {change.target}")
        return None
    return found


def _pool(basis: Basis) -> int:
    return max(process.most_reserved for gpu in basis.run.gpus for process in gpu.processes)


def _candidates(basis: Basis) -> Iterator[Candidate]:
    """With the job's own share, and with the least that should do."""
    gpu, card = max(basis.run.gpus, key=lambda gpu: gpu.peak.total), basis.setup.card
    own_share = max(process.pool_limit or 0 for process in gpu.processes) / (gpu.capacity or card.total)
    percent = ceil(100 * _pool(basis) * SPARE / basis.room)
    if _pool(basis) <= own_share * basis.room:
        yield Candidate(basis, basis.steps, basis.least)
    most = round(100 * largest_share(card.total, card.context))
    if percent > most and _pool(basis) <= card.total * most / 100:
        steps = (*basis.steps, Step(MemoryShare(most), "same", 0, 1.0))
        yield Candidate(basis, steps, basis.least, has_the_margin=False)
    if percent <= most:
        share = MemoryShare(max(percent, round(100 * own_share)))
        yield Candidate(basis, (*basis.steps, Step(share, "same", 0, 1.0)), basis.least)


def _name_the_checkpoint(lab: Lab, basis: Basis) -> None:
    part = part_of(basis)
    if found := recomputable(part.program) if part and part.program else None:
        lab.note("checkpoint", found=found)
