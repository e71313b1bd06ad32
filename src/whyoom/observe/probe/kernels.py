"""Who wants to hear of each kernel that has run on a virtual card."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Each gets the kernel's name, its arguments by name, the tensors that it wrote, and the kernel that called it.
watchers: list[Callable[[str, dict[str, Any], list[Any], str | None], None]] = []
