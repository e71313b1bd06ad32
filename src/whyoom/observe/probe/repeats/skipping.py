"""Has a trainer evaluate and save ahead of time, if its end is out of the trial's reach. It then trains on."""

from __future__ import annotations

import os
import time

from .. import guest
from ..guards.weights import FOLDER
from ..objects import FUNCTION, ancestors, namespace_of_class
from .agreement import is_agreed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..context import Context
    from .conditions import Survey
    from .watch import Watch

NEVER = float("inf")
LATE = 0.75  # of the trial's time: a job whose batches vary has then had most of its chances of a large one
SHARE_TO_SAVE = 0.25  # of the free memory and of the free disk, since saving is real, and holds a copy or two


class Schedule:
    """What a trainer is set to do. Distances are in steps from now."""

    library = ""
    rank, ranks = 0, 1
    to_the_end = to_the_epochs_end = to_the_next_save = NEVER  # the end is the earliest, as by stopping early
    seconds_to_the_end = NEVER
    evaluates = saves = evaluation_saves = False
    acts_between_epochs = False  # in some way of the job's own, which cannot be brought forward
    saved_bytes = 0
    hooks: tuple[object, ...] = ()  # the objects whose methods it calls


class Skipping:
    def __init__(self, context: Context, watch: Watch, skip_at: int) -> None:
        """With `skip_at`, it does so at that step, as an earlier trial of the job did."""
        self._context, self._watch, self._skip_at = context, watch, skip_at
        self._steps = self._rank = self._ranks = 0
        self._is_ready = self._has_skipped = self._evaluate = self._save = False
        self._unsaved_until = 0.0
        self._has_room: bool | None = None

    def after_a_step(self, read: Callable[[], Schedule]) -> tuple[bool, bool]:
        """Whether to evaluate now, and whether to save."""
        self._evaluate = self._save = False
        guest.quietly(self._after_a_step, read)
        return self._evaluate, self._save

    def at_the_end(self) -> None:
        self._watch.is_in_a_trainer = False
        guest.quietly(self._watch.begin_anew)

    def _after_a_step(self, read: Callable[[], Schedule]) -> None:
        self._steps, self._watch.is_in_a_trainer = self._steps + 1, True
        self._watch.when_due(lambda: self._check(read()))
        if self._ranks and not self._has_skipped:  # otherwise this version of the library could not be read
            guest.thoroughly(lambda: self._skip_if_due(read))

    def _check(self, schedule: Schedule) -> None:
        watch, self._rank, self._ranks = self._watch, schedule.rank, schedule.ranks
        reach, now = watch.reach("step"), time.monotonic()
        must_go_on = schedule.to_the_end <= reach or schedule.seconds_to_the_end <= watch.deadline - now
        must_go_on |= schedule.acts_between_epochs and schedule.to_the_epochs_end <= reach
        if schedule.saves and not self._can_save(schedule):
            must_go_on |= schedule.evaluates and schedule.evaluation_saves
            self._unsaved_until = self._unsaved_until or self._steps + schedule.to_the_next_save
        has_shown_all = not must_go_on and watch.has_shown_all(lambda survey: _is_clear(survey, schedule))
        if self._has_skipped or not (schedule.evaluates or schedule.saves):
            watch.declare(has_shown_all and not self._steps <= self._unsaved_until <= self._steps + reach)
        else:
            is_late = now > watch.began + (watch.deadline - watch.began) * LATE
            self._is_ready = has_shown_all or (is_late and not must_go_on and watch.is_level())

    def _can_save(self, schedule: Schedule) -> bool:
        """The first rank to ask decides for all."""
        if self._has_room is None:
            path = os.path.join(os.environ[FOLDER], "room-to-save")
            try:  # noqa: SIM105 (contextlib may not be loaded)
                os.symlink(str(int(_free_bytes() * SHARE_TO_SAVE >= schedule.saved_bytes)), path)
            except FileExistsError:
                pass
            self._has_room = os.readlink(path) == "1"
        return self._has_room

    def _skip_if_due(self, read: Callable[[], Schedule]) -> None:
        if self._skip_at:
            is_due = self._steps == self._skip_at
        else:
            is_due = is_agreed(self._rank, self._ranks, self._steps, self._is_ready)
        if not is_due:
            return
        schedule, self._has_skipped = read(), True
        self._evaluate, self._save = schedule.evaluates, schedule.saves and self._can_save(schedule)
        event = {"type": "skipped", "library": schedule.library, "step": self._steps}
        unsaved = schedule.saved_bytes if schedule.saves and not self._save else 0
        self._context.write({**event, "evaluates": self._evaluate, "saves": self._save, "unsaved": unsaved}, "head")
        if self._evaluate or self._save:
            self._watch.begin_anew()


def _is_clear(survey: Survey, schedule: Schedule) -> bool:
    """The job's own callbacks and modules may have conditions too."""
    for owner in schedule.hooks:
        for kind in ancestors(type(owner)):
            for name, member in list(namespace_of_class(kind).items()):
                if type(member) is FUNCTION and name != "__init__":
                    survey.enter(member.__get__(owner))
    return not survey.pending


def _free_bytes() -> int:
    with open("/proc/meminfo") as file:
        memory = next(int(line.split()[1]) << 10 for line in file if line.startswith("MemAvailable"))
    disk = os.statvfs(".")
    return min(memory, disk.f_bavail * disk.f_frsize)


def overrides(owner: object, names: tuple[str, ...], packages: tuple[str, ...]) -> bool:
    """Whether it has one of these methods from a class outside those packages."""
    own = [kind for kind in ancestors(type(owner)) if kind.__module__.partition(".")[0] not in packages]
    return any(name in namespace_of_class(kind) for kind in own for name in names)
