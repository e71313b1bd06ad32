"""Notes where the job reads a placeholder as a number or a truth."""

from __future__ import annotations

from ...placeholders import GUESSED
from ...placeholders.steering import Steering
from .internals import ArrayImpl
from .storage import TRUE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ...context import Context
    from ...steps.progress import Progress
    from .storage import Storage


def follow_reads(context: Context, progress: Progress, storage: Storage) -> None:
    steering = Steering(context, progress)

    def noting(read: Callable[[Any], object], kind: type) -> Callable[[Any], object]:
        def noted(array: Any) -> object:
            value = read(array)
            if storage.state_of(array) == TRUE:
                return value
            steering.note_read(GUESSED, kind, False)
            return steering.unless_awaited(GUESSED, value)

        return noted

    for name, kind in {"__bool__": bool, "__int__": int, "__index__": int, "__float__": float}.items():
        setattr(ArrayImpl, name, noting(getattr(ArrayImpl, name), kind))
