"""Keeps costly measurements to a share of the time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from whyoom.base.units import GIB


class Pace:
    """Work may be eager until it has used its allowance, which it earns back at `share` of the time."""

    EAGER_SHARE = 0.2
    WHEN_STEADY = 0.2  # of the share

    def __init__(self, allowance: float, share: float) -> None:
        self._allowance = self._left = allowance
        self._share = share
        self._last, self._next, self._next_when_steady = time.monotonic(), 0.0, 0.0

    def is_due(self, steady: bool = False) -> bool:
        return time.monotonic() >= (self._next_when_steady if steady else self._next)

    @contextmanager
    def spending(self) -> Iterator[None]:
        began = time.process_time()
        yield
        cost, now = time.process_time() - began, time.monotonic()
        self._left = max(0, min(self._allowance, self._left + (now - self._last) * self._share) - cost)
        self._last, self._next = now, now + cost / (self.EAGER_SHARE if self._left else self._share)
        self._next_when_steady = now + cost / (self._share * self.WHEN_STEADY)


class Cadence:
    """How long to wait for the next sample: longer in a large or calm tree, shorter near a limit."""

    LEAST, WHEN_CALM, MOST = 0.03, 0.15, 0.5
    SHARE, EAGER_SECONDS = 0.004, 15.0  # a short job is sampled closely, whatever that costs
    LEAST_NEAR_LIMIT, FASTEST_GROWTH = 0.005, 4 * GIB

    def __init__(self) -> None:
        self._cost, self._eager_until = 0.0, time.monotonic() + self.EAGER_SECONDS

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Follows the cheapest samples: weighings and surveys have a pace of their own."""
        began = time.process_time()
        yield
        self._cost = min(time.process_time() - began, self._cost * 1.2 + 1e-5)

    def interval(self, calm: bool, headroom: int | None) -> float:
        if time.monotonic() < self._eager_until:
            interval = self.WHEN_CALM if calm else self.LEAST
        else:
            interval = self.MOST if calm else min(max(self._cost / self.SHARE, self.LEAST), self.MOST)
        if headroom is None:
            return interval
        return min(interval, max(headroom / self.FASTEST_GROWTH, self.LEAST_NEAR_LIMIT))
