"""Finds the plan that should fit at the least cost in time, from a trace alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import msgspec

from whyoom.cures.estimate.course import Course
from whyoom.cures.estimate.cover import cover
from whyoom.cures.estimate.move import Move, applied
from whyoom.cures.estimate.smaller_batch import with_a_smaller_batch
from whyoom.cures.levers import moves_for
from whyoom.cures.levers.accumulate import smaller_batches
from whyoom.record import module_paths
from whyoom.record.plan import Change, OnModules, Results

# Prices are shares of a step's time. These are added to it, so that of plans that are about as fast the plainest wins.
PRICE_OF_A_MOVE, PRICE_OF_A_LINE, PRICE_OF_OTHER_RESULTS = 0.0002, 0.005, 0.02
MOST_DEPTHS = 8

Key = tuple[str, str]  # a lever and one target


@dataclass(frozen=True)
class Step:
    """One change of a plan. `saves` is how much higher the peak would be without it."""

    change: Change
    results: Results
    saves: int
    time_ratio: float
    keys: tuple[Key, ...] = ()


class Limits(NamedTuple):
    ceiling: int  # for the live bytes
    host: int
    may_change_results: bool
    banned: frozenset[Key] = frozenset()


@dataclass(frozen=True)
class Choice:
    course: Course
    moves: list[Move]
    first: tuple[Step, ...] = ()  # which made the batch smaller, and so led to that course

    @cached_property
    def peak(self) -> int:
        return self._peak_with(self.moves)

    @property
    def time_ratio(self) -> float:
        return 1 + sum(step.time_ratio - 1 for step in self.first) + self._share(self.moves)

    @cached_property
    def price(self) -> float:
        lines = len(self.first) + sum(max(1, len(getattr(change, "modules", ()))) for change in self._merged)
        has_other_results = "changed" in [step.results for step in self.first] + [move.results for move in self.moves]
        return self.time_ratio + lines * PRICE_OF_A_LINE + has_other_results * PRICE_OF_OTHER_RESULTS

    @cached_property
    def steps(self) -> list[Step]:
        steps = list(self.first)
        for change, moves in self._merged.items():
            saves = self._peak_with([move for move in self.moves if move not in moves]) - self.peak
            keys = tuple(key_of(move.change) for move in moves)
            steps.append(Step(change, moves[0].results, saves, 1 + self._share(moves), keys))
        return steps

    @cached_property
    def _merged(self) -> dict[Change, list[Move]]:
        """Moves that differ only in their module become one change."""
        order = {(module.model, module.in_a_plan): place for place, module in enumerate(self.course.modules)}
        alike, merged = defaultdict(list), {}
        for move in self.moves:
            if isinstance(move.change, OnModules) and move.change.modules:
                place = order[move.change.model, move.change.modules]
                alike[msgspec.structs.replace(move.change, modules=())].append((place, move))
            else:
                merged[move.change] = [move]
        for change, placed in alike.items():
            paths = [self.course.modules[place].path for place in sorted(place for place, _ in placed)]
            modules = tuple(map(str, module_paths.shortened(paths)))
            merged[msgspec.structs.replace(change, modules=modules)] = [move for _, move in placed]
        return merged

    def _peak_with(self, moves: list[Move]) -> int:
        return max(applied(self.course.live, (span for move in moves for span in move.spans)), default=0)

    def _share(self, moves: Iterable[Move]) -> float:
        return _share(self.course, sum(move.seconds for move in moves))


class Chooser:
    def __init__(self, course: Course) -> None:
        self.course = course
        self._moves: dict[Course, list[Move]] = {}
        self._smaller: dict[int, tuple[Course, float]] = {}

    def choices(self, limits: Limits) -> list[Choice]:
        """Those that should fit, the cheapest first."""
        found = list(self._on(Choice(self.course, []), limits))
        for start in self._with_smaller_batches(limits):
            if found and start.price >= min(choice.price for choice in found):
                break
            found += self._on(start, limits)
        distinct = {(frozenset(choice.moves), choice.first): choice for choice in found}
        return sorted(distinct.values(), key=lambda choice: choice.price)

    def peak_under(self, other: Choice) -> int:
        """If this course had the moves that were chosen for another, where it has such moves."""
        course = self.course
        if other.course.repeats > 1:
            course = with_a_smaller_batch(course, other.course.repeats, accumulates=True)[0]
        wanted = {move.change for move in other.moves}
        return Choice(course, [move for move in self._moves_on(course) if move.change in wanted]).peak

    def _moves_on(self, course: Course) -> list[Move]:
        if course not in self._moves:
            self._moves[course] = moves_for(course)
        return self._moves[course]

    def _with_smaller_batches(self, limits: Limits) -> Iterator[Choice]:
        for changes, results, pieces, accumulates in smaller_batches(self.course.job):
            if _is_allowed(changes[0], results, limits):
                if pieces not in self._smaller:
                    self._smaller[pieces] = with_a_smaller_batch(self.course, pieces, accumulates)
                course, seconds = self._smaller[pieces]
                saves = max(self.course.live) - max(course.live)
                first = Step(changes[0], results, saves, 1 + _share(course, seconds), (key_of(changes[0]),))
                yield Choice(course, [], (first, *(Step(change, results, 0, 1.0) for change in changes[1:])))

    def _on(self, start: Choice, limits: Limits) -> Iterator[Choice]:
        """A choice for each level of the tree of modules, one for all levels together, and some without a lever."""
        course, live = start.course, start.course.live
        if max(live, default=0) <= limits.ceiling:
            yield start
            return
        allowed = [move for move in self._moves_on(course) if _is_allowed(move.change, move.results, limits)]

        def price(move: Move) -> float:
            return _share(course, move.seconds) + PRICE_OF_A_MOVE + (move.results == "changed") * PRICE_OF_OTHER_RESULTS

        def solved(moves: list[Move]) -> Iterator[tuple[Choice, list[Move]]]:
            if (chosen := cover(live, moves, limits.ceiling, limits.host, price)) is not None:
                yield replace(start, moves=chosen), moves

        depths = sorted({move.depths.start for move in allowed})[:MOST_DEPTHS]
        levels = [[move for move in allowed if depth in move.depths] for depth in depths]
        found = [each for moves in (*levels, allowed) for each in solved(moves)]
        if found:
            best, offered = min(found, key=lambda each: each[0].price)
            for lever in dict.fromkeys(move.change.lever for move in best.moves):
                found += solved([move for move in offered if move.change.lever != lever])
        yield from (choice for choice, _ in found)


def key_of(change: Change) -> Key:
    return change.lever, change.target


def _is_allowed(change: Change, results: Results, limits: Limits) -> bool:
    return key_of(change) not in limits.banned and (results != "changed" or limits.may_change_results)


def _share(course: Course, seconds: float) -> float:
    return seconds / course.seconds if course.seconds else 0.0
