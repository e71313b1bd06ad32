"""Asks about the job's objects without running any of their code.

`isinstance`, `len`, `vars` and `getattr` can all be overridden, so none of them is used on an
object of unknown type.
"""

from __future__ import annotations

import gc
import sys

from . import guest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator, Mapping
    from typing import Any


def _example() -> Iterator[None]:
    yield


FUNCTION, CODE, GENERATOR, MODULE = type(_example), type(_example.__code__), type(_example()), type(sys)
METHOD = type(_example.__get__(0))
_MEMBER = type(FUNCTION.__dict__["__globals__"])
_BUILT_IN_COLLECTIONS = (list, dict, tuple, set)
_MANAGED_DICTIONARY, _MOST_METHODS = 1 << 4, 16
_WITHOUT_ARRAYS = (type, MODULE, FUNCTION, int, float, str, type(None))

name_of_class = type.__dict__["__name__"].__get__
ancestors = type.__dict__["__mro__"].__get__


def is_a(value: object, kind: type | tuple[type, ...]) -> bool:
    return issubclass(type(value), kind)


def type_name(value: object) -> str:
    return str(name_of_class(type(value)))


def namespace_of_class(kind: type) -> Mapping[str, Any]:
    namespace: Mapping[str, Any] = type.__dict__["__dict__"].__get__(kind)
    return namespace


def module_of_class(kind: type) -> str:
    try:
        module = type.__dict__["__module__"].__get__(kind)
    except AttributeError:  # native code can make a class without one
        return ""
    return module if type(module) is str else ""


def ancestor_named(value: object, names: Container[str]) -> type | None:
    """The nearest of its classes that has one of these names. So a library's class is known without importing it."""
    return next((kind for kind in ancestors(type(value)) if name_of_class(kind) in names), None)


def collection_type(value: object) -> Any:
    """The built-in collection that `value` is an instance of, if any."""
    collections = sys.modules.get("_collections")
    for kind in (*_BUILT_IN_COLLECTIONS, collections.deque) if collections else _BUILT_IN_COLLECTIONS:
        if is_a(value, kind):
            return kind
    return None


def length(value: object) -> int | None:
    kind = collection_type(value)
    return kind.__len__(value) if kind else None


def bound(value: object) -> int | None:
    kind = collection_type(value)
    return kind.maxlen.__get__(value) if kind and kind not in _BUILT_IN_COLLECTIONS else None


def fields(value: object) -> list[tuple[str, object]]:
    """An instance's attributes, from its dictionary and its slots."""
    if is_a(value, type):
        return []
    found = [(name, item) for name, item in list((guest.attributes(value) or {}).items()) if type(name) is str]
    for kind in ancestors(type(value)):
        for name, descriptor in list(namespace_of_class(kind).items()):
            if type(descriptor) is _MEMBER:
                try:  # noqa: SIM105 (contextlib may not be loaded)
                    found.append((name, descriptor.__get__(value)))
                except AttributeError:
                    pass
    return found


def inline_fields(value: object, names: list[str]) -> list[tuple[str, object]]:
    """Those of `names` that are attributes of an instance, without asking for its dictionary.

    From 3.11 there is none until it is asked for. One made for the probe would later join a free
    list, and move the job's next collection.
    """
    found = []
    for name in names:
        try:  # noqa: SIM105 (contextlib may not be loaded)
            found.append((name, object.__getattribute__(value, name)))
        except AttributeError:
            pass
    return found


def likely_fields(kind: type) -> list[str]:
    """The names that a class's first methods mention, less any that could run code when looked up."""
    if not type.__dict__["__flags__"].__get__(kind) & _MANAGED_DICTIONARY:
        return []
    namespaces = [namespace_of_class(ancestor) for ancestor in ancestors(kind)]
    methods = [member for namespace in namespaces for member in namespace.values() if type(member) is FUNCTION]
    names = {name for method in methods[:_MOST_METHODS] for name in method.__code__.co_names}
    return sorted(name for name in names if not any(name in namespace for namespace in namespaces))


def leaves(value: Any, kinds: tuple[type, ...], depth: int = 4, most: int = 32) -> list[Any]:
    """The arrays in a batch, which may be nested in tuples, lists, mappings and plain objects."""
    kind = type(value)
    if issubclass(kind, kinds):
        return [value]
    if not depth or issubclass(kind, _WITHOUT_ARRAYS):
        return []
    if issubclass(kind, (tuple, list)):
        items = (tuple if issubclass(kind, tuple) else list).__getitem__(value, slice(most))
    elif issubclass(kind, dict):
        items = list(dict.values(value)) if dict.__len__(value) <= most else []
    else:
        items = [] if length(value) else gc.get_referents(value)[:most]
    found = []
    for item in items:
        found += leaves(item, kinds, depth - 1, most)
    return found
