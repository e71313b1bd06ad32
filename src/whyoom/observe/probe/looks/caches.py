"""Tells the keys and values that generation keeps from other arrays: by a library's class, or by their form."""

from __future__ import annotations

from ..objects import ancestor_named, collection_type, module_of_class
from .chains import owner_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .arrays import Array
    from .chains import Node

LEAST_DIMENSIONS, LEAST_LAYERS = 3, 2
WITH_HEADS = 4  # dimensions: sequences, heads, tokens, and a head's width
_IN_VLLM = ("kv_cache", "kv_caches")  # as its own classes and functions call it


def is_in_a_cache(array: Array, node: Node) -> bool:
    """Whole caches that gather in a list are outputs that pile up."""
    if not _may_be_cached(array):
        return False
    for each in node.lineage():
        if _is_of_transformers(each.value) or _is_of_vllm(each) or _is_fed_back(array, each):
            return True
        if collection_type(each.value) not in (None, dict, tuple):
            return False
    return False


def kept_by_layers(attributes: list[tuple[Node, Array]]) -> set[int]:
    """The ids of the arrays of which each of a model's layers has one pair, with an axis for the heads.

    `attributes` are the arrays that are attributes of some object, in a job that has not trained. What has the shape of
    a weight is a mask or a copy. A table of positions has no heads and no sequences, and layers often share one.
    """
    weights = {array.shape for _, array in attributes if array.role == "parameter"}
    by_owner: dict[tuple[int, int, tuple[int, ...], str], list[Node]] = {}
    for node, array in attributes:
        has_heads = len(array.shape) == WITH_HEADS and array.shape.count(1) < 2
        if has_heads and _may_be_cached(array) and array.shape not in weights and _is_in_a_layer(node):
            owner = (owner_of(node) or node).value
            by_owner.setdefault((id(owner), id(type(owner)), array.shape, array.dtype), []).append(node)
    by_kind: dict[object, list[Node]] = {}
    for key, nodes in by_owner.items():
        if len(nodes) == 2:
            by_kind.setdefault(key[1:], []).extend(nodes)
    return {id(node.value) for nodes in by_kind.values() if len(nodes) >= 2 * LEAST_LAYERS for node in nodes}


def _may_be_cached(array: Array) -> bool:
    return array.graph is None and len(array.shape) >= LEAST_DIMENSIONS and array.role != "parameter"


def _is_in_a_layer(node: Node) -> bool:
    """Within a model, and not in a list that has gathered there."""
    is_in_a_model = False
    for each in node.lineage():
        if is_in_a_model and collection_type(each.value) and not each.namespace:
            return False
        is_in_a_model |= _has_class(each.value, ("Module",), "torch.nn.modules.module")
    return is_in_a_model


def _has_class(value: object, names: tuple[str, ...], module: str) -> bool:
    kind = ancestor_named(value, names)
    return kind is not None and module_of_class(kind) == module


def _is_of_transformers(value: object) -> bool:
    return _has_class(value, ("Cache", "CacheLayerMixin"), "transformers.cache_utils")


def _is_of_vllm(node: Node) -> bool:
    if node.parent is None:
        code = node.root.code
        return node.root.name in _IN_VLLM and code is not None and "/vllm/" in code.co_filename
    owner = owner_of(node) if node.link[1:] in _IN_VLLM else None
    return owner is not None and module_of_class(type(owner.value)).startswith("vllm.")


def _is_fed_back(array: Array, node: Node) -> bool:
    """The model is given a pair of arrays for each layer, with an axis for the heads."""
    if not node.fed or len(array.shape) < WITH_HEADS or type(node.value) not in (list, tuple):
        return False
    return len(node.value) >= LEAST_LAYERS and all(
        type(each) in (list, tuple) and len(each) == 2 for each in node.value
    )
