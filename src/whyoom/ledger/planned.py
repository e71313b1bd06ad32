"""What became of a run's plan."""

from typing import NamedTuple

from whyoom.record.events import Planned
from whyoom.record.reader import Recording


class Unapplied(NamedTuple):
    change: int  # its index among those that the probe was given
    name: str
    reason: str
    is_missing: bool

    def __str__(self) -> str:
        return f"`{self.name}`: {self.reason}"


def unapplied(recording: Recording, has_finished: bool) -> Unapplied | None:
    """The change that stopped the job, or one whose target a whole run never came upon."""
    plan = recording.launch.plan
    events = [event for image in recording.images for event in image.all(Planned) if event.change < len(plan)]
    for event in events:
        if event.refusal:
            return Unapplied(event.change, plan[event.change], event.refusal, event.is_missing)
    for number, name in enumerate(plan):
        if has_finished and all(event.change != number for event in events):
            return Unapplied(number, name, "the job ended, and had nothing of that name", True)
    return None
