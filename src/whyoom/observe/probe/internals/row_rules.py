"""For each of PyTorch's operators: where in its result the rows of one operand end up.

An operator that is not listed counts as mixing the rows. That may forgo a lever, and never allows a wrong one.
"""

from __future__ import annotations

from .pytorch import torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ELEMENTWISE = {
    *("clone", "copy", "_to_copy", "where", "masked_fill", "native_dropout", "_prelu_kernel", "log_sigmoid_forward"),
    *("hardtanh", "hardswish", "hardsigmoid", "leaky_relu", "elu", "gelu", "silu", "mish", "softplus", "threshold"),
    *("rsub", "floor_divide", "polar", "complex", "__and__", "__or__", "mse_loss", "smooth_l1_loss", "huber_loss"),
    *("binary_cross_entropy", "binary_cross_entropy_with_logits"),
}
# These work on each index of the first dimension by itself.
_BY_SAMPLE = (
    *("convolution", "cudnn_convolution", "_conv_depthwise", "native_group_norm", "native_batch_norm"),
    *("cudnn_batch_norm", "_native_batch_norm", "max_pool", "avg_pool", "_adaptive_avg_pool", "adaptive_"),
    *("upsample_", "_upsample_", "reflection_pad", "replication_pad", "im2col", "col2im", "pixel_", "grid_sampler"),
    *("_scaled_dot_product_", "_native_multi_head_attention", "_transformer_encoder_layer_fwd", "nll_loss"),
)
_NORMS = ("native_layer_norm", "_fused_rms_norm")
_ALONG = {
    *("_softmax", "_safe_softmax", "_log_softmax", "cumsum", "cumprod", "sort", "topk", "roll", "flip", "gather"),
    *("scatter", "scatter_add", "index_select", "cat", "glu"),
}
_REDUCING = {
    *("sum", "mean", "amax", "amin", "max", "min", "argmax", "argmin", "any", "all", "prod", "var", "std", "var_mean"),
    *("logsumexp", "linalg_vector_norm", "norm"),
}
_DEFAULT_DIMENSION = {"cat": 0, "stack": 0, "sort": -1, "topk": -1, "glu": -1}
# The dimensions of each operand that are kept, and not summed over.
_PRODUCTS: dict[str, dict[str, tuple[int, ...]]] = {
    "mm": {"self": (0,), "mat2": (1,)},
    "addmm": {"mat1": (0,), "mat2": (1,)},
    "_addmm_activation": {"mat1": (0,), "mat2": (1,)},
    "bmm": {"self": (0, 1), "mat2": (0, 2)},
    "baddbmm": {"batch1": (0, 1), "batch2": (0, 2)},
    "mv": {"self": (0,), "vec": ()},
}


def name_of(operator: Any) -> str:
    """An operator that works in place has the name of the one that does not."""
    name: str = operator.overloadpacket.__name__
    return name if name.endswith("__") else name.rstrip("_")


def destination(
    operator: Any, named: dict[str, Any], role: str, operand: Any, dimension: int, result: Any
) -> int | None:
    """None if the rows are mixed. They lie along `dimension` of the operand, which is the argument `role`."""
    name, rank = name_of(operator), operand.dim()
    if name in _PRODUCTS and role in _PRODUCTS[name]:
        return dimension if dimension in _PRODUCTS[name][role] else None
    if name in _PRODUCTS or name in _ELEMENTWISE or torch.Tag.pointwise in operator.tags:
        return int(dimension + result.dim() - rank) if result.dim() else None
    if name.startswith(_BY_SAMPLE):
        uses_the_batch = "batch_norm" in name and named.get("training")
        return 0 if dimension == 0 and role != "weight" and result.dim() and not uses_the_batch else None
    if name in _NORMS:
        return dimension if role == "input" and dimension < rank - len(named["normalized_shape"]) else None
    if name == "embedding":
        return dimension if role == "indices" else None
    if name == "constant_pad_nd":
        return dimension if not any(named["pad"][2 * (rank - 1 - dimension) :][:2]) else None
    if name in ("tril", "triu"):
        return dimension if dimension < rank - 2 else None
    if name == "repeat":
        added = len(named["repeats"]) - rank
        return dimension + added if named["repeats"][dimension + added] == 1 else None
    if name == "index":
        return _indexed(named["indices"], role, operand, dimension)
    if name == "index_select" and role == "index":
        return int(named["dim"] % result.dim())
    if name == "stack":
        return int(dimension + (named.get("dim", 0) % result.dim() <= dimension))
    if name not in _ALONG and name not in _REDUCING:
        return None
    along = _dimensions(name, named, rank)
    if dimension in along:
        return None
    return dimension if result.dim() == rank else dimension - len([each for each in along if each < dimension])


def _dimensions(name: str, named: dict[str, Any], rank: int) -> list[int]:
    given = named.get("dim", named.get("dims", _DEFAULT_DIMENSION.get(name)))
    listed = [given] if isinstance(given, int) else given
    return [each % rank for each in listed or range(rank)]


def _indexed(indices: list[Any], role: str, operand: Any, dimension: int) -> int | None:
    places = [place for place, index in enumerate(indices) if index is not None]
    are_adjacent = places[-1] - places[0] + 1 == len(places)
    if not are_adjacent or any(indices[place].dtype is torch.bool for place in places):
        return None
    rank = max([indices[place].dim() for place in places])
    if role == "indices":
        return int(places[0] + rank - operand.dim() + dimension)
    if dimension in places:
        return None
    return dimension if dimension < places[0] else int(dimension + rank - len(places))
