"""When to look. Counters are read all the time; a look takes milliseconds, so it has a budget."""

from __future__ import annotations

import sys
import time

from ....record.terms import BETWEEN, FORWARD, LOAD
from .. import guest
from ..inventory import Inventory
from ..steps.progress import Listener
from .census import Census
from .heap import Heap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import TracebackType
    from typing import Any

    from .scene import Scene

# Memory that has risen this much is worth another look; blocks in between are known by their site.
RISE, LEAST_RISE = 1.12, 16 << 20
GREAT_RISE = 1.5  # is looked at whatever the budget says: there can only be a few
LATER = 1.5  # each routine look comes this many times further into the job
FIRST_OCCURRENCES = 2  # of a new kind of pass, a backward pass or a step
LEAST_LARGE = 16 << 20  # before the first pass, less than this in blocks is just imports

# Searching the whole heap costs ten times a look, so it needs this much that no root explains.
UNCLAIMED_SHARE, LEAST_UNCLAIMED = 0.05, 16 << 20


class Budget:
    """Seconds that may be spent: some at the start, and then a share of the time that has passed."""

    def __init__(self, allowance: float, share: float) -> None:
        self._left, self._share, self._since = allowance, share, time.monotonic()

    def allows(self) -> bool:
        return self._left + (time.monotonic() - self._since) * self._share > 0

    def charge(self, began: float) -> None:
        self._left -= time.monotonic() - began


class Gauge:
    """The live bytes of the host, or of all devices. A rise in one must not be lost in the size of the other."""

    def __init__(self, live: Callable[[], int], on_devices: bool) -> None:
        self.live, self.on_devices = live, on_devices
        self.highest = self.floor = self.floor_bar = self._unclaimed_in_vain = 0

    def bar(self) -> int:
        return _bar_above(max(self.live(), self.highest))

    def has_risen(self) -> bool:
        return self.live() >= _bar_above(self.highest)

    def has_risen_greatly(self) -> bool:
        return self.live() > self.highest * GREAT_RISE

    def wants_a_search(self, census: Census) -> bool:
        unclaimed = census.unclaimed(self.on_devices)
        self._unclaimed_in_vain = min(self._unclaimed_in_vain, unclaimed)
        return unclaimed > self._unclaimed_in_vain + max(self.live() * UNCLAIMED_SHARE, LEAST_UNCLAIMED)

    def note_search(self, census: Census) -> None:
        self._unclaimed_in_vain = census.unclaimed(self.on_devices)


class Looks(Listener):
    def __init__(self, scene: Scene) -> None:
        self.inventory = Inventory(scene.context)
        self._scene, self._heap = scene, Heap(scene.stores, scene.uses)
        self._routine, self._rising, self._refused = Budget(0.2, 0.002), Budget(0.8, 0.005), Budget(1.0, 0.005)
        self._host, self._devices = self._gauges = Gauge(guest.live, False), Gauge(guest.device_live, True)
        self._next_tick = 4.0
        self._follow_up = self._is_at_pass = False

    def arm(self) -> None:
        guest.on_rise(self._on_rise)
        guest.set_rise_bars(self._host.bar(), self._devices.bar())

    def _on_rise(self) -> None:
        progress = self._scene.progress
        gauge = self._devices if self._devices.has_risen() else self._host
        live, risen, great = gauge.live(), gauge.has_risen(), gauge.has_risen_greatly()
        worth_it = progress.tick or guest.large() + guest.device_live() > LEAST_LARGE
        if worth_it and (great or self._rising.allows()):
            self._within(self._rising)
        great_pass = progress.stage == FORWARD and live > gauge.floor * GREAT_RISE
        self._follow_up |= risen and live <= gauge.highest and (great or great_pass or progress.stage == LOAD)
        guest.set_rise_bars(self._host.bar(), self._devices.bar())
        if self._follow_up and progress.stage == LOAD and guest.thoroughly(self._scene.tracing.await_next_statement):
            self._follow_up = False
        elif progress.stage in (LOAD, BETWEEN):
            self.at_rest()

    def at_rest(self) -> None:
        """What caused a rise has no name yet, and no other look may come. So one follows the next allocation."""
        if self._follow_up:
            self._follow_up = False
            guest.set_rise_bars(0, 0)

    def at_pass(self, calls: int) -> None:
        progress, host, devices = self._scene.progress, self._host, self._devices
        self._scene.tracing.collect()
        host.floor, devices.floor, self._is_at_pass = progress.current.floor, devices.live(), True
        if (host.floor > host.floor_bar or devices.floor > devices.floor_bar) and self._rising.allows():
            for gauge in self._gauges:
                gauge.floor_bar = max(gauge.floor_bar, _bar_above(gauge.floor))
            self._within(self._rising)
        elif calls <= FIRST_OCCURRENCES or progress.tick >= self._next_tick:
            self._next_tick = max(self._next_tick, progress.tick * LATER)
            if self._routine.allows():
                self._within(self._routine)
        self._is_at_pass = False

    def bars(self) -> tuple[int, int, int] | None:
        """No pass before this tick needs a look, while the floors of the host and of the devices stay below these."""
        if self._follow_up or self._scene.tracing.is_watching:
            return None
        return int(self._next_tick), self._host.floor_bar, self._devices.floor_bar

    def at_refusal(self) -> None:
        if self._refused.allows():
            self._within(self._refused)

    def at_stage(self, occurrence: int) -> None:
        if occurrence == 1 or (occurrence <= FIRST_OCCURRENCES and self._routine.allows()):
            self._within(self._routine)

    def _within(self, budget: Budget) -> None:
        began = time.monotonic()
        self.take()
        budget.charge(began)

    def take(self, failure: TracebackType | None = None, final: bool = False) -> None:
        """`failure` is the traceback of an error that ended the job; its frames count as running."""
        sources = self._scene.sources
        if not sources or any(source.is_busy() for source in sources) or sys.is_finalizing():
            return
        guest.thoroughly(lambda: self._look(failure, final))

    def _look(self, failure: TracebackType | None, final: bool) -> None:
        self._scene.tracing.collect()
        self._scene.context.identify()
        self._scene.progress.flush()
        guest.flush_devices()
        live, on_devices, position = guest.live(), guest.device_live(), self._scene.progress.position()
        census = Census(self._scene, failure, everything=False)
        if not final and any(gauge.wants_a_search(census) for gauge in self._gauges):
            census = Census(self._scene, failure, everything=True)
            for gauge in self._gauges:
                gauge.note_search(census)
        self._host.highest, self._devices.highest = (
            max(self._host.highest, live),
            max(self._devices.highest, on_devices),
        )
        high = on_devices * RISE > self._devices.highest or live * RISE > self._host.highest
        holdings: list[Any] = census.holdings(live, on_devices)
        look = {"type": "look", **position, "live": live, "holdings": holdings, "pinned": census.pinned}
        look["programs"] = sum([source.programs() for source in self._scene.sources])
        if self._is_at_pass:
            arrays = sum([each["size"] - each["mapped"] for each in holdings if "device" not in each])
            look.update(heap=live - arrays, collections=self._heap.search(live - arrays, census.roots, census.datasets))
        self._scene.context.write(look, "peak" if high else "tail")
        for source in self._scene.sources if guest.device_counts(False) else ():
            for device, in_use, peak, limit in source.allocators():
                facts = {"name": source.name, "device": device, "in_use": in_use, "peak": peak, "limit": limit}
                self._scene.context.write({"type": "allocator", "time": position["time"], **facts}, "peak")
        self.inventory.update()


def _bar_above(live: int) -> int:
    return int(max(live * RISE, live + LEAST_RISE))
