"""Puts one reference into words: `.name`, `[key]`, or a variable of a frame or a closure."""

from __future__ import annotations

from . import guest
from .objects import FUNCTION, GENERATOR, collection_type, fields, is_a, type_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ITEM = "[…]"
LONGEST_KEY = 32  # a longer key is more likely data than a name
_EXCEPTION_LINKS = ("__traceback__", "__context__", "__cause__", "args")


class Links:
    """Remembers what it has learnt of each parent, which must outlive it."""

    def __init__(self) -> None:
        self._names: dict[int, dict[int, Any]] = {}

    def attribute(self, parent: Any, child: object) -> str:
        """For a parent that is no collection. Empty where the user would write nothing."""
        kind = type_name(parent)
        if kind == "frame" or type(parent) is GENERATOR:
            frame = parent if kind == "frame" else parent.gi_frame
            name = frame and guest.local_name(frame, child)
            return f" → {name} in {frame.f_code.co_name}()" if name else ""
        if kind in ("traceback", "cell") or (type(parent) is FUNCTION and child is parent.__closure__):
            return ""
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
        return f"[{key}]" if key.isdigit() else f".{key}"

    def item(self, collection: Any, child: object) -> str:
        kind = collection_type(collection)
        if kind is dict:
            key = self.key(collection, child)
            if type(key) is str and len(key) <= LONGEST_KEY and key.replace(".", "_").replace("/", "_").isidentifier():
                return f'["{key}"]'
        elif kind is tuple and tuple.__len__(collection) <= LONGEST_KEY:
            for index, value in enumerate(tuple.__iter__(collection)):
                if value is child:
                    return f"[{index}]"
        return ITEM


def is_own_namespace(parent: object, child: object) -> bool:
    """Whether `child` is the dictionary that holds `parent`'s attributes."""
    return type(child) is dict and (is_a(parent, type) or guest.attributes(parent) is child)


def closure_variable(function: Any, cell: object) -> str:
    for name, candidate in zip(function.__code__.co_freevars, function.__closure__):
        if candidate is cell:
            return f" → {name} in its closure"
    return ""
