"""Tells the keys and values that generation keeps from other arrays."""

from __future__ import annotations

from ..objects import ancestor_named, collection_type, namespace_of_class

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .arrays import Array
    from .chains import Node

LEAST_DIMENSIONS, LEAST_LAYERS = 3, 2
# As vLLM, LitGPT, gpt-fast, Llama's own code and many that follow them call it.
_NAMES = {"kv_cache", "kv_caches", "k_cache", "v_cache", "cache_k", "cache_v", "key_cache", "value_cache"}
_NAMES |= {"past_key_values"}


def is_in_a_cache(array: Array, node: Node) -> bool:
    """Whole caches that gather in a list are outputs that pile up."""
    if array.graph is not None or len(array.shape) < LEAST_DIMENSIONS or array.role == "parameter":
        return False
    for each in node.lineage():
        name = each.link[1:] if each.parent else each.root.name
        if name in _NAMES or _is_of_transformers(each.value) or _is_fed_back(array, each):
            return True
        if collection_type(each.value) not in (None, dict, tuple):
            return False
    return False


def _is_of_transformers(value: object) -> bool:
    kind = ancestor_named(value, ("Cache", "CacheLayerMixin"))
    return kind is not None and namespace_of_class(kind).get("__module__") == "transformers.cache_utils"


def _is_fed_back(array: Array, node: Node) -> bool:
    """The model is given a pair of arrays for each layer, with an axis for the heads."""
    if not node.fed or len(array.shape) <= LEAST_DIMENSIONS or type(node.value) not in (list, tuple):
        return False
    return len(node.value) >= LEAST_LAYERS and all(
        type(each) in (list, tuple) and len(each) == 2 for each in node.value
    )
