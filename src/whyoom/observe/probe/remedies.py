"""Which remedies were asked for, and a tally of what each has done."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .context import Context

LEAST_ITEMS = 2  # one in use and one in the making, however large they are


class Remedy:
    """False unless it was asked for."""

    def __init__(self, context: Context, name: str) -> None:
        self._context, self._name = context, name
        asked = [each.split(":") for each in os.environ.get("WHYOOM_REMEDIES", "").split(",")]
        own = [assignments for its_name, *assignments in asked if its_name == name]
        self._is_wanted = bool(own)
        self.parameters = {key: int(size) for key, _, size in [each.partition("=") for each in own[0]]} if own else {}
        self._count = self._size = self._written = 0
        self._change = ""
        context.at_the_end.append(self.write)

    def __bool__(self) -> bool:
        return self._is_wanted

    def items_within_budget(self, item_bytes: int) -> int:
        return max(LEAST_ITEMS, self.parameters["budget"] // max(1, item_bytes))

    def note(self, size: int = 0, change: str = "") -> None:
        """It has acted once more. `change` is the job's own setting that it overrode."""
        self._count, self._size, self._change = self._count + 1, self._size + size, change or self._change
        if self._count >= 2 * self._written:  # the job may never reach its exit
            self.write()

    def write(self) -> None:
        if self._count > self._written:
            self._written = self._count
            facts = {"name": self._name, "count": self._count, "size": self._size, "change": self._change}
            self._context.write({"type": "remedied", **facts}, "head")
