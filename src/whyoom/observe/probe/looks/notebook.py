"""What IPython keeps alive behind the user's back, under the names that the user knows."""

from __future__ import annotations

import sys

from ....record.terms import LAST_TRACEBACK
from .. import guest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def shell() -> Any:
    return getattr(
        getattr(sys.modules.get("IPython.core.interactiveshell"), "InteractiveShell", None), "_instance", None
    )


def cells() -> dict[str, int]:
    """The number of each cell, by the file name that its code was compiled under."""
    return dict(getattr(getattr(shell(), "compile", None), "_filename_map", {}))


class Notebook:
    """All is empty outside IPython."""

    def __init__(self) -> None:
        self.kept: list[tuple[str, object]] = []
        self.internals: list[dict[Any, Any]] = []  # other ways to the same objects, which a walk must not take
        self._hidden: dict[str, object] = {}
        found = shell()
        hook, outputs = getattr(found, "displayhook", None), getattr(found, "user_ns", {}).get("_oh")
        if hook is None or type(outputs) is not dict:
            return
        self._hidden = getattr(found, "user_ns_hidden", {})
        self.kept = [(f"Out[{number}]", value) for number, value in list(outputs.items()) if type(number) is int]
        self.kept += [(name, getattr(hook, name, None)) for name in ("_", "__", "___")]
        self.kept += [(LAST_TRACEBACK, sys.__dict__.get(name)) for name in ("last_traceback", "last_value")]
        self.internals = [outputs, guest.attributes(found) or {}, guest.attributes(hook) or {}]

    def has_made(self, name: str, value: object) -> bool:
        """Whether a variable is IPython's own, as `_3` is, and `_` until the user binds it."""
        return self._hidden.get(name, self) is value
