"""Watches a function that its callers reach through a module or a class."""

from __future__ import annotations

import sys

from . import guest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_replaced: list[tuple[Any, str, Any, Any]] = []  # the owner, the name, what it had, and what it has


def watch_attribute(
    owner: Any,
    name: str,
    before: Callable[[tuple[Any, ...]], None] | None,
    after: Callable[[Any, Any], None] | None,
    outermost_only: bool = True,
    notices_rises: bool = False,
) -> None:
    """As `guest.watch`. Python 3.11 would inline a plain call past it, so there the call is made to come from C."""
    function = getattr(owner, name)
    guest.watch(function, before, after, outermost_only, False, notices_rises)
    if sys.version_info[:2] == (3, 11):
        functools = sys.modules["functools"]
        from_c = functools.update_wrapper(functools.partial(function), function)
        own, stand_in = vars(owner).get(name), guest.as_method(from_c) if isinstance(owner, type) else from_c
        _replaced.append((owner, name, own, stand_in))
        setattr(owner, name, stand_in)


def restore() -> None:
    """Whatever the job has put there since stays."""
    while _replaced:
        owner, name, own, stand_in = _replaced.pop()
        if vars(owner).get(name) is stand_in:
            delattr(owner, name) if own is None else setattr(owner, name, own)
