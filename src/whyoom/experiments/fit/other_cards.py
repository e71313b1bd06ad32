"""Plans for a larger card, and for more cards."""

import re
from dataclasses import replace

from msgspec import structs

from whyoom.base.cards import SUGGESTED
from whyoom.experiments.fit.basis import Basis, Setup
from whyoom.experiments.fit.candidate import Candidate
from whyoom.experiments.fit.lab import Lab
from whyoom.experiments.fit.planner import Planner
from whyoom.record.events import VirtualCard
from whyoom.record.terms import MOST_IN_ONE_MACHINE

MOST_TRIED = 2
LARGER = 1.1
SHARED_OUT = 0.9  # with twice the cards, a job that needs more than this share on each only makes copies

_PROCESSES = re.compile(r"(--(?:nproc[-_]per[-_]node|num[-_]processes|num[-_]gpus)=?)([0-9]*)")


def on_a_larger_card(lab: Lab, basis: Basis, may_change_results: bool) -> Candidate | None:
    """The smallest that will do, among those of the same generation or a later one."""
    own, tried = basis.setup.card, 0
    too_small = own.total
    for name, card in SUGGESTED.items():
        if card.total < too_small * LARGER or card.capability < min(own.kind.capability, (8, 0)):
            continue
        planner = Planner(lab, basis.on(VirtualCard(name, card.total, card.context, own.count)), may_change_results)
        too_small = card.total
        if planner.predict():
            found, tried = planner.find(), tried + 1
            if found or tried == MOST_TRIED:
                return found
    return None


def on_more_cards(lab: Lab, basis: Basis, may_change_results: bool) -> Candidate | None:
    """For a job that already uses several. One that uses a single card would have to be rewritten."""
    card, command = basis.setup
    least = basis.least
    while card.count > 1 and len(basis.run.gpus) > 1 and 2 * card.count <= MOST_IN_ONE_MACHINE:
        card, command = structs.replace(card, count=2 * card.count), _for_twice_the_cards(command)
        spread = lab.trace_on(Setup(card, command), [step.change for step in basis.steps], f"{card.count} cards")
        if spread is None or spread.least > least * SHARED_OUT:
            return None
        spread = replace(spread, steps=basis.steps)
        if found := Planner(lab, spread, may_change_results).find():
            return found
        least = spread.least
    return None


def _for_twice_the_cards(command: list[str]) -> list[str]:
    """Where a launcher is told how many processes to start."""
    words = list(command)
    for place, word in enumerate(command):
        found = _PROCESSES.fullmatch(word)
        if found and found[2]:
            words[place] = f"{found[1]}{2 * int(found[2])}"
        elif found and "".join(command[place + 1 : place + 2]).isdecimal():
            words[place + 1] = str(2 * int(command[place + 1]))
    return words
