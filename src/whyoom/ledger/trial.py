"""How far a trial on a virtual card can be trusted."""

from typing import NamedTuple

from whyoom.ledger.errors import is_the_virtual_cards
from whyoom.ledger.process import Process
from whyoom.ledger.settings import settings_of
from whyoom.ledger.sites import Place
from whyoom.libraries.paths import is_users
from whyoom.record.events import Doubt, Framework, KernelError, Steered, Stood, Weights

# Why the first and the last rank cannot speak for those that were left out.
DOUBTS: dict[Doubt, str] = {
    "backend": "the job has a group that is not NCCL's",
    "groups": "the job's groups cannot be made without them",
    "messages": "single ranks exchange messages",
    "failure": "the job failed or waited without them",
    "cards": "the two do not keep to one card each",
    "peaks": "the two have different peaks",
    "batches": "the two have batches of different shapes",
    "named": "the job's code singles out another rank",
}


class FailedOperator(NamedTuple):
    name: str
    place: Place | None


def failed_operators(processes: list[Process]) -> list[FailedOperator]:
    """Those that the card could not run, each once."""
    found: dict[str, Place | None] = {}
    for process in processes:
        for error in process.events.all(KernelError):
            if is_the_virtual_cards(error.raised):
                found.setdefault(error.operator, process.sites.place(error.site))
    return [FailedOperator(*each) for each in found.items()]


def read_lost_indices(processes: list[Process]) -> bool:
    """Whether the job may have taken a size from zeros that stood for its own ids."""
    if any(settings_of(process, "vllm") for process in processes):  # its sizes come from its settings
        return False
    return any(each.lost and not each.check for process in processes for each in process.events.all(Steered))


def never_trained(processes: list[Process]) -> bool:
    """Whether it made an optimizer and took no step. A script that is told only to evaluate may make one too."""
    exits = [process.exit for process in processes if process.exit]
    if not any(exit.has_optimizer for exit in exits) or any(exit.step for exit in exits):
        return False
    passes = [each for process in processes for each in process.passes if each.tick]
    return not passes or any(each.training and each.graph for each in passes)


def offloaded_weights(processes: list[Process]) -> int:
    """The bytes that one process kept off its cards, as `device_map="auto"` does when they are full."""
    by_process = [{each.model: each.absent for each in process.events.all(Weights)} for process in processes]
    return max((sum(sizes.values()) for sizes in by_process), default=0)


class Standing(NamedTuple):
    users: Place | None
    innermost: Place


def last_lines(answers: list[Stood], processes: list[Process], libraries: tuple[str, ...]) -> list[Standing]:
    """Each once. A launcher only waits for those that use a framework."""
    workers = {process.pid for process in processes if process.events.all(Framework)}
    found = []
    for stood in [each for each in answers if each.pid in workers] or answers:
        stack = [Place(*frame) for frame in stood.stack]
        if stack:
            found.append(Standing(next((each for each in stack if is_users(each.file, libraries)), None), stack[0]))
    return list(dict.fromkeys([each for each in found if each.users] or found))
