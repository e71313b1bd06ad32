"""How the job's numbers move from one check to the next."""

from __future__ import annotations


class Counter:
    def __init__(self, value: float, tick: int) -> None:
        self.value = self._first = value
        self._tick = self._first_tick = tick
        self.has_risen = self.has_fallen = False

    def note(self, value: float, tick: int) -> None:
        self.has_risen |= value > self.value
        self.has_fallen |= value < self.value
        self.value, self._tick = value, tick

    @property
    def is_steady(self) -> bool:
        """Whether it has moved, and in one direction only."""
        return self.has_risen != self.has_fallen

    @property
    def age(self) -> int:
        return self._tick - self._first_tick

    @property
    def moved(self) -> float:
        return abs(self.value - self._first)

    def passes_for(self, distance: float) -> float:
        """The fewest in which it can go that far. A whole number may have been about to move once more."""
        moved = self.moved + (type(self.value) is int)
        return distance * self.age / moved if moved else float("inf")


class Counters:
    def __init__(self) -> None:
        self._known: dict[object, Counter] = {}

    def note(self, key: object, value: float, tick: int) -> Counter:
        counter = self._known.setdefault(key, Counter(value, tick))
        counter.note(value, tick)
        return counter
