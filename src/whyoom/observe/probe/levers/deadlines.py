"""Stops a job as soon as it is clear that it lacks one of the plan's targets."""

from __future__ import annotations

from ..internals import updates
from . import modules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .change import Change


def watch(changes: list[Change]) -> None:
    def check(moment: str) -> None:
        for change in changes:
            if change.due == moment and not change.is_applied and not change.settings.get("late"):
                change.refuse(f"the job has no {change.target}", is_missing=True)

    modules.watch(lambda: check("call"))
    updates.around_updates(lambda optimizer: check("update"), lambda optimizer: None)
