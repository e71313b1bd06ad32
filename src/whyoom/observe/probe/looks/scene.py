"""All that a look draws on."""

from __future__ import annotations

from .stores import Stores
from .tracing import Tracing
from .uses import Uses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..context import Context
    from ..steps.progress import Progress
    from .arrays import Source


class Scene:
    def __init__(self, context: Context, progress: Progress) -> None:
        self.context, self.progress = context, progress
        self.sources: list[Source] = []  # one for each framework that is attached
        self.tracing = Tracing(context)
        self.stores, self.uses = Stores(context, self.tracing), Uses()
