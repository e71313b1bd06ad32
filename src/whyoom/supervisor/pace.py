"""Keeps costly measurements to a share of the time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Pace:
    """Work may be eager until it has used its allowance, which it earns back at `share` of the time."""

    EAGER_SHARE = 0.2

    def __init__(self, allowance: float, share: float) -> None:
        self._allowance = self._left = allowance
        self._share = share
        self._last, self._next = time.monotonic(), 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def spending(self) -> Iterator[None]:
        began = time.process_time()
        yield
        cost, now = time.process_time() - began, time.monotonic()
        self._left = max(0, min(self._allowance, self._left + (now - self._last) * self._share) - cost)
        self._last, self._next = now, now + cost / (self.EAGER_SHARE if self._left else self._share)
