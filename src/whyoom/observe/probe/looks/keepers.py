"""What kind of object keeps an array, where that decides the cure, and the line that set it up."""

from __future__ import annotations

from .. import guest
from ..objects import FUNCTION, ancestors, is_a, length, module_of_class, name_of_class
from .links import Links
from .strays import CALLBACK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .chains import Node
    from .roots import Roots
    from .stores import Store, Stores

LEAST_HOOKS = 3  # on one module, to count as never removed
_BY_CLASS = {
    ("itertools", "cycle"): "cycle",
    ("itertools", "_tee"): "tee",
    ("functools", "_lru_cache_wrapper"): "cached-function",
    ("torch.autograd.function", "FunctionCtx"): "context",
    ("threading", "Thread"): "thread",
    ("queue", "Queue"): "queue",
    ("_queue", "SimpleQueue"): "queue",
    ("asyncio.queues", "Queue"): "queue",
}
_CLASSES = {name for _, name in _BY_CLASS}
_HOOKS = ("register_forward_hook", "register_forward_pre_hook", "register_full_backward_hook", "register_backward_hook")
# The calls by which a user makes each.
_MADE_BY = {"cycle": ("cycle",), "tee": ("tee",), "hook": _HOOKS, "hooks": _HOOKS, "callback": ("register",)}
_MADE_BY["thread"] = ("Thread",)


def keeper_of(example: Node, shape: tuple[int, ...]) -> tuple[str, Node]:
    """As `record.events.Keeper`, with the object itself. The first on the chain counts."""
    lineage = example.lineage()
    if example.root.name.startswith(CALLBACK):
        return "callback", lineage[0]
    for node, child in zip(lineage, [*lineage[1:], None]):
        kind = _by_class(node.value)
        if kind == "cached-function" and _is_a_method(_wrapped(node.value)):
            kind = "cached-method"
        elif node.link.endswith("_hooks") and is_a(node.value, dict):
            kind = "hooks" if (length(node.value) or 0) >= LEAST_HOOKS else "hook"
        elif node.parent and node.namespace and child is example and _is_the_buffers(node):
            kind = "buffer"
        elif node is example.holder and child and _is_keyed_by(node.value, child.value, shape):
            kind = "by-shape"
        if kind:
            return kind, node
    if example.root.is_in_threads:
        return "thread", lineage[0]
    return "", example


def made_at(kind: str, keeper: Node, roots: Roots, stores: Stores) -> list[Store]:
    if kind.startswith("cached-"):
        code = getattr(_wrapped(keeper.value), "__code__", None)
        return [(code, code.co_firstlineno, "binds")] if code and roots.is_users(code.co_filename) else []
    if kind not in _MADE_BY:
        return []
    return stores.mentioning(roots.users_code([type(node.value) for node in keeper.lineage()]), _MADE_BY[kind])


def _by_class(value: object) -> str:
    for kind in ancestors(type(value)):
        if name_of_class(kind) in _CLASSES and (found := _BY_CLASS.get((module_of_class(kind), name_of_class(kind)))):
            return found
    return ""


def _wrapped(cache: object) -> object:
    function = vars(cache).get("__wrapped__")  # its class is the standard library's own
    return function if type(function) is FUNCTION else None


def _is_a_method(function: object) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and code.co_varnames[:1] == ("self",)


def _is_the_buffers(namespace: Node) -> bool:
    attributes = namespace.parent.value if namespace.parent else None
    owners = attributes if type(attributes) is dict else guest.attributes(attributes) or {}
    return owners.get("_buffers") is namespace.value


def _is_keyed_by(collection: Any, item: object, shape: tuple[int, ...]) -> bool:
    """Whether its key has one of the array's own sizes."""
    if not is_a(collection, dict):
        return False
    key = Links().key(collection, item)
    sizes = {size for size in shape if size > 1}
    return bool(sizes & _numbers_in(key))


def _numbers_in(key: Any) -> set[int]:
    if is_a(key, tuple):
        return {number for part in tuple.__iter__(key) for number in _numbers_in(part)}
    return {key} if type(key) is int else set()
