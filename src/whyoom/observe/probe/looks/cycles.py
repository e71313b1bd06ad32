"""Names the reference cycle that keeps an unreachable array from being freed."""

from __future__ import annotations

import gc

from ..objects import FUNCTION, collection_type, type_name
from .links import ITEM, Links
from .strays import CONTEXT, is_a_context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_GARBAGE = 200_000
MOST_SEARCHED = 2000


class Cycle:
    """`holder` is like `Clip.frames`, and `path` like `Clip.views[…] → View.clip → Clip`."""

    def __init__(self, holder: str, path: str, attributes: list[str], classes: list[type]) -> None:
        self.holder, self.path, self.classes = holder, path, classes
        self.attributes = attributes  # on the cycle; the one that closes it comes first
        self.is_through_a_context = False


class Garbage:
    def __init__(self, objects: list[Any], targets: tuple[type, ...]) -> None:
        self._links = Links()
        self._referrers: dict[int, list[Any]] = {}
        self._objects = objects[:MOST_GARBAGE]
        self.arrays: list[Any] = []
        unreachable = set(map(id, objects))
        # The collector does not list arrays that hold no references, nor containers of only those.
        for parent in self._objects:
            for child in gc.get_referents(parent):
                listed = id(child) in unreachable
                if listed or (not gc.is_tracked(child) and issubclass(type(child), (dict, tuple, *targets))):
                    if id(child) not in self._referrers:
                        if issubclass(type(child), targets):
                            self.arrays.append(child)
                        elif not listed and len(self._objects) < MOST_GARBAGE:
                            self._objects.append(child)
                    self._referrers.setdefault(id(child), []).append(parent)

    def cycle_holding(self, array: object) -> Cycle:
        way_down = [array]
        while len(way_down) < MOST_SEARCHED and id(way_down[0]) in self._referrers:
            way_down.insert(0, self._referrers[id(way_down[0])][0])
            ring = self._ring_through(way_down[0]) if self._has_a_name(way_down[0]) else None
            if ring:
                words, attributes = self._spell(ring)
                holder = self._spell(way_down)[0]
                path = f"{words} → {self._name(ring[0])}"
                cycle = Cycle(holder, path, attributes[::-1], [type(item) for item in ring])
                cycle.is_through_a_context = any(map(is_a_context, ring))
                return cycle
            if any(way_down[0] is earlier for earlier in way_down[1:]):
                break
        return Cycle(type_name(way_down[min(1, len(way_down) - 1)]), "", [], [])

    def _has_a_name(self, value: object) -> bool:
        if type(value) is dict:
            return not any(self._links.is_own_namespace(parent, value) for parent in self._referrers.get(id(value), ()))
        return type_name(value) not in ("cell", "tuple")

    def _ring_through(self, start: object) -> list[Any] | None:
        """The shortest way from `start` back to itself, found by going up through referrers."""
        below: dict[int, Any] = {}
        queue = [start]
        for child in queue:
            for parent in self._referrers.get(id(child), ()):
                if parent is start:
                    ring = [start, child]
                    while ring[-1] is not start:
                        ring.append(below[id(ring[-1])])
                    return ring
                if id(parent) not in below and len(queue) < MOST_SEARCHED:
                    below[id(parent)] = child
                    queue.append(parent)
        return None

    def _name(self, value: Any) -> str:
        if is_a_context(value):
            return CONTEXT
        if type(value) is FUNCTION:
            return f"{value.__code__.co_name}()"
        return f"{value.f_code.co_name}()" if type_name(value) == "frame" else type_name(value)

    def _spell(self, chain: list[Any]) -> tuple[str, list[str]]:
        words, attributes, in_namespace = "", [], False
        for parent, child in zip(chain, chain[1:]):
            if in_namespace:
                link = self._links.entry(parent, child)
            elif collection_type(parent) and words:
                link = ITEM if type_name(child) != "cell" else ""
            else:
                if type_name(parent) != "cell":
                    words = f"{words} → {self._name(parent)}" if words else self._name(parent)
                link = (
                    self._links.item(parent, child) if collection_type(parent) else self._links.attribute(parent, child)
                )
            in_namespace = not in_namespace and self._links.is_own_namespace(parent, child)
            words += link
            if link.startswith("."):
                attributes.append(link[1:])
        return words, attributes
