"""Where to look at the work of other threads, while the main one only waits for them.

Futures, queues, events and pools all hand a result on by notifying a condition.
"""

from __future__ import annotations

import sys

from . import guest
from .watching import watch_attribute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .context import Context


def follow(context: Context) -> None:
    context.when_imported("threading", _follow_threads)
    context.when_imported("multiprocessing.pool", _follow_pools)


def _follow_threads() -> None:
    threading = sys.modules["threading"]
    for owner, name in (("Condition", "notify"), ("Thread", "_delete")):  # the second is a thread's last act
        _watch(getattr(threading, owner, None), name)


def _follow_pools() -> None:
    """`map` notifies only once all its chunks are done. These are pickled by name, so they must stay in place."""
    for name in ("mapstar", "starmapstar"):
        function = getattr(sys.modules["multiprocessing.pool"], name, None)
        if type(function) is type(follow):
            guest.watch(function, None, None, False, False, True)


def _watch(owner: object, name: str) -> None:
    if type(getattr(owner, name, None)) is type(follow):  # gevent, for one, puts its own there
        watch_attribute(owner, name, None, None, False, notices_rises=True)
