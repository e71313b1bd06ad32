"""When the heap keeps growing and the arrays do not: which of the job's collections are long, and how heavy."""

from __future__ import annotations

import gc
import sys

from ....record.terms import FIGURES
from ..objects import bound, collection_type, is_a, length, type_name
from .chains import Chains
from .datasets import OPAQUE, own_size, some_items
from .holdings import bounding
from .statements import stores_into
from .stores import as_recorded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .roots import Roots
    from .stores import Stores
    from .uses import Uses

RISE, RISES = 2 << 20, 2  # of the heap from one look to another, before the first search
MOST_SEARCHED, MOST_KEYS, MOST_WEIGHED, MOST_REPORTED = 3000, 64, 24, 4
LEAST_ITEMS = 8
LEAST_WEIGHT, MANY_ITEMS = 1 << 20, 64  # either will do: an object that wraps a native buffer looks light
DEEPEST, MOST_FIELDS = 4, 16


class Heap:
    def __init__(self, stores: Stores, uses: Uses) -> None:
        self._stores, self._uses = stores, uses
        self._size = self._rises = 0

    def search(self, size: int, roots: Roots, datasets: tuple[type, ...]) -> list[dict[str, object]]:
        """As `record.events.Collection`. `size` is what is live outside arrays as a pass begins."""
        has_risen = size > self._size + RISE
        if has_risen:
            self._rises, self._size = self._rises + bool(self._size), size
        if not has_risen or self._rises < RISES:
            return []
        try:
            return _figures() + self._heaviest(roots, datasets)
        except (IndexError, RuntimeError):  # another thread has changed a collection meanwhile
            return []

    def _heaviest(self, roots: Roots, datasets: tuple[type, ...]) -> list[dict[str, object]]:
        objects, parents = _near(roots)
        counts = sorted([(length(value) or 0, index) for index, value in enumerate(objects)])[-MOST_WEIGHED:]
        weighed = [(_weight(objects[at], set(), DEEPEST), count, at) for count, at in counts if count >= LEAST_ITEMS]
        found: list[dict[str, object]] = []
        for weight, count, index in sorted(weighed, reverse=True)[:MOST_REPORTED]:
            if weight >= LEAST_WEIGHT or count >= MANY_ITEMS:
                chains = _chain_to(index, roots, objects, parents)
                node = chains.nodes[-1]
                found.append(
                    {
                        **_facts(chains.text(node), node.value, weight),
                        "in_dataset": any(is_a(each.value, datasets) for each in chains.nodes),
                        "stores": as_recorded(stores_into(node, roots, self._stores)),
                        "bounded_at": bounding(node, roots, self._uses),
                    }
                )
        return found


def _facts(holder: str, value: object, weight: int) -> dict[str, object]:
    sizes = {"length": length(value), "bound": bound(value), "size": weight, "flat": 0}
    return {"holder": holder, "type": type_name(value), **sizes}


def _figures() -> list[dict[str, object]]:
    figures = getattr(getattr(sys.modules.get("matplotlib._pylab_helpers"), "Gcf", None), "figs", None)
    return [_facts(FIGURES, figures, 0)] if (length(figures) or 0) >= LEAST_ITEMS else []


def _near(roots: Roots) -> tuple[list[object], list[int]]:
    """What is a few steps from the user's variables, with parents as `guest.walk` gives them.

    No attribute is asked for by name, which would give its object a dictionary and move the job's next collection.
    """
    objects: list[object] = []
    parents: list[int] = []
    queue, seen = [(value, -1 - number) for number, value in enumerate(roots.values[: roots.users_end])], set()
    for value, parent in queue:
        if id(value) in seen or is_a(value, OPAQUE) or not (gc.is_tracked(value) or collection_type(value)):
            continue
        seen.add(id(value))
        if len(queue) < MOST_SEARCHED and (length(value) or 0) <= MOST_KEYS:
            queue += [(child, len(objects)) for child in gc.get_referents(value)[: 2 * MOST_KEYS]]
        objects.append(value)
        parents.append(parent)
    return objects, parents


def _chain_to(index: int, roots: Roots, objects: list[object], parents: list[int]) -> Chains:
    lineage = []
    while index >= 0:
        lineage.append(objects[index])
        index = parents[index]
    return Chains(roots, lineage[::-1], [index, *range(len(lineage) - 1)])


def _weight(value: object, seen: set[int], depth: int) -> int:
    """The median of three items stands for the rest of a collection. What they share counts once."""
    if id(value) in seen or is_a(value, OPAQUE):
        return 0
    seen.add(id(value))
    count, items = some_items(value) if depth else (0, [])
    if count >= LEAST_ITEMS:
        return own_size(value) + count * sorted([_weight(each, seen, depth - 1) for each in items[:3]])[1]
    children = gc.get_referents(value)[:MOST_FIELDS] if depth else []
    return own_size(value) + sum([_weight(each, seen, depth - 1) for each in children])
