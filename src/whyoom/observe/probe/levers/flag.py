"""Sets one of the job's own options."""

from __future__ import annotations

from ..internals import options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .change import Change


def apply(change: Change) -> None:
    words = change.settings["words"]
    change.due, change.target = "call", f"option {words[0].partition('=')[0]}"
    options.add(words, change.applied)
