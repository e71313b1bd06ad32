"""Finds the large collections of Python objects in a data set, and estimates their size."""

from __future__ import annotations

import gc
import sys

from ..objects import FUNCTION, MODULE, collection_type, fields, is_a, length, type_name
from .stores import as_recorded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .roots import Roots
    from .stores import Store, Stores

LEAST_ITEMS = 1000
MOST_SEARCHED = 500
MOST_REPORTED = 3
SAMPLES = 16
MOST_PER_SAMPLE = 2000
MOST_DIRTIED = 4096  # reading an object dirties the page of its header, not its whole buffer

OPAQUE = (type, MODULE, FUNCTION)
_SIZED = (str, bytes, bytearray, int, float, list, tuple, dict, set)


def large_collections(dataset: object, name: str, roots: Roots, stores: Stores) -> list[dict[str, object]]:
    """As `record.events.Collection`, largest first."""
    found: list[tuple[int, dict[str, object]]] = []
    queue: list[tuple[object, str, list[tuple[object, str]]]] = [(dataset, name, [])]
    seen = {id(dataset)}
    for value, chain, attributes in queue:
        count, items = some_items(value)
        if count >= LEAST_ITEMS and items:
            size, flat = (count * total // len(items) for total in _weigh(items))
            lines: list[Store] = []
            for owner, attribute in reversed(attributes):
                lines = lines or stores.find(roots.users_code([type(owner)]), attribute, True)
            facts = {"holder": chain, "type": type_name(value), "length": count, "size": size, "flat": flat}
            found.append((size, {**facts, "stores": as_recorded(lines)}))
            continue
        children = [(item, f"{chain}[…]", attributes) for item in items]
        if not count and not is_a(value, OPAQUE):
            children = [(item, f"{chain}.{field}", [*attributes, (value, field)]) for field, item in fields(value)]
        for child in children:
            if id(child[0]) not in seen and len(queue) < MOST_SEARCHED:
                seen.add(id(child[0]))
                queue.append(child)
    return [facts for _, facts in sorted(found, key=lambda entry: -entry[0])[:MOST_REPORTED]]


def some_items(value: Any) -> tuple[int, list[object]]:
    """How many Python objects a collection or an array of objects has, and a few of them."""
    numpy, kind = sys.modules.get("numpy"), collection_type(value)
    if numpy and type(value) is numpy.ndarray and value.dtype.kind == "O":
        return value.size, [value.flat[index] for index in _spread(value.size)]
    count = length(value) or 0
    if kind in (list, tuple):
        return count, [kind.__getitem__(value, index) for index in _spread(count)]
    items = () if kind is None else dict.values(value) if kind is dict else kind.__iter__(value)
    return count, [item for _, item in zip(range(SAMPLES), items)]


def _spread(count: int) -> range:
    return range(0, count, count // SAMPLES + 1)


def _weigh(items: list[object]) -> tuple[int, int]:
    """What they take, and would take in an array. What the samples share, such as small integers, counts once."""
    seen: set[int] = set()
    total = flat = 0
    for item in items:
        queue = [item]
        for value in queue:
            flat += _flat_size(value)
            if id(value) in seen or is_a(value, OPAQUE):
                continue
            seen.add(id(value))
            total += min(own_size(value), MOST_DIRTIED)
            queue += gc.get_referents(value)[: max(0, MOST_PER_SAMPLE - len(queue))]
    return total, flat


def own_size(value: object) -> int:
    return sys.getsizeof(value) if type(value) in _SIZED else object.__sizeof__(value)


def _flat_size(value: Any) -> int:
    if type(value) in (str, bytes):
        return min(len(value), MOST_DIRTIED)
    return 8 if type(value) in (int, float) else 0
