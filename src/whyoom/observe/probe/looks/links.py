"""Puts one reference into words: `.name`, `[key]`, or a variable of a frame or a closure."""

from __future__ import annotations

import gc

from .. import guest
from ..discretion import may_be_secret
from ..objects import (
    FUNCTION,
    GENERATOR,
    ancestor_named,
    collection_type,
    fields,
    inline_fields,
    is_a,
    likely_fields,
    module_of_class,
    type_name,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ITEM = "[…]"
LONGEST_KEY = 32  # a longer key is more likely data than a name
_EXCEPTION_LINKS = ("__traceback__", "__context__", "__cause__", "args")
# Attributes in which the standard library's classes keep what they are given.
_INTERNAL = {
    ".queue": "Queue",
    "._queue": "Queue",
    "._result": "Future",
    "._work_queue": "ThreadPoolExecutor",
    "._pending_work_items": "ProcessPoolExecutor",
}
_STANDARD = ("queue", "asyncio.queues", "concurrent.futures.")


class Links:
    """Remembers what it has learnt of each parent, which must outlive it."""

    def __init__(self) -> None:
        self._names: dict[int, dict[int, Any]] = {}
        self._likely: dict[int, list[str]] = {}  # by class
        self._inline: dict[int, dict[int, str]] = {}  # by the parent, and then by the child
        self._entries: dict[str, str] = {}  # by the key

    def _inline_name(self, parent: object, child: object) -> str | None:
        if id(type(parent)) not in self._likely:
            self._likely[id(type(parent))] = likely_fields(type(parent))
        if id(parent) not in self._inline:
            named = inline_fields(parent, self._likely[id(type(parent))])
            self._inline[id(parent)] = {id(value): name for name, value in reversed(named)}
        return self._inline[id(parent)].get(id(child))

    def is_own_namespace(self, parent: object, child: object) -> bool:
        """Whether `child` is the dictionary that holds `parent`'s attributes."""
        if type(child) is not dict or is_a(parent, type):
            return type(child) is dict
        may_be_inline = len(gc.get_referents(parent)) > 2  # more than a dictionary and a class
        return not (may_be_inline and self._inline_name(parent, child)) and guest.attributes(parent) is child

    def attribute(self, parent: Any, child: object) -> str:
        """For a parent that is no collection. Empty where the user would write nothing."""
        kind = type_name(parent)
        if kind == "frame" or type(parent) is GENERATOR:
            frame = frame_of(parent)
            name = frame and guest.local_name(frame, child)
            return f" → {name} in {frame.f_code.co_name}()" if name else ""
        if kind in ("traceback", "cell") or (type(parent) is FUNCTION and child is parent.__closure__):
            return ""
        inline = id(parent) not in self._names and self._inline_name(parent, child)
        if inline:
            return f".{inline}"
        if id(parent) not in self._names:
            named = fields(parent)
            if is_a(parent, BaseException):
                named += [(name, BaseException.__dict__[name].__get__(parent)) for name in _EXCEPTION_LINKS]
            elif type(parent) is FUNCTION:
                named += [("__defaults__", parent.__defaults__), ("__kwdefaults__", parent.__kwdefaults__)]
            self._names[id(parent)] = {id(value): name for name, value in reversed(named)}
        name = self._names[id(parent)].get(id(child))
        return f".{name}" if name else ""

    def key(self, mapping: Any, child: object) -> object:
        if id(mapping) not in self._names:
            self._names[id(mapping)] = {id(value): key for key, value in list(dict.items(mapping))}
        return self._names[id(mapping)].get(id(child))

    def entry(self, namespace: Any, child: object) -> str:
        """For a dictionary whose entries the user reaches as attributes."""
        key = self.key(namespace, child)
        if type(key) is not str:
            return ITEM
        if key not in self._entries:
            self._entries[key] = ITEM if may_be_secret(key) else f"[{key}]" if key.isdigit() else f".{key}"
        return self._entries[key]

    def item(self, collection: Any, child: object) -> str:
        kind = collection_type(collection)
        if kind is dict:
            key = self.key(collection, child)
            if type(key) is str and len(key) <= LONGEST_KEY and key.replace(".", "_").replace("/", "_").isidentifier():
                return ITEM if may_be_secret(key) else f'["{key}"]'
        elif kind is tuple and tuple.__len__(collection) <= LONGEST_KEY:
            for index, value in enumerate(tuple.__iter__(collection)):
                if value is child:
                    return f"[{index}]"
        return ITEM


def frame_of(value: Any) -> Any:
    kind = type(value)
    if kind is GENERATOR:
        return value.gi_frame
    return value if type_name(value) == "frame" else None


def is_internal(owner: object, link: str) -> bool:
    """Whether the user knows what is behind this attribute by the name of its owner, as with a queue's items."""
    kind = ancestor_named(owner, (_INTERNAL[link],)) if link in _INTERNAL else None
    return kind is not None and module_of_class(kind).startswith(_STANDARD)


def closure_variable(function: Any, cell: object) -> str:
    for name, candidate in zip(function.__code__.co_freevars, function.__closure__):
        if candidate is cell:
            return f" → {name} in its closure"
    return ""
