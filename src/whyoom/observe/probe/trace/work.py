"""How much arithmetic a kernel does, in which precision, and how many bytes it reads and writes."""

from __future__ import annotations

from ..internals.pytorch import torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PRODUCTS = {"mm": "self", "bmm": "self", "addmm": "mat1", "_addmm_activation": "mat1", "baddbmm": "batch1"}
_CONVOLUTIONS = ("cudnn_convolution", "_conv_depthwise", "conv_depthwise", "convolution_backward")
_ATTENTION, _RECURRENT = "_scaled_dot_product_", "_cudnn_rnn"
_LOOKUPS = ("index_select", "index", "gather")  # these read only as much as they write
BACKWARD_OF_ATTENTION = 2.5  # times its forward pass: five products in place of two


def does_arithmetic(name: str) -> bool:
    return name in _PRODUCTS or name.startswith((*_CONVOLUTIONS, _ATTENTION, _RECURRENT))


def operations(name: str, named: dict[str, Any], results: list[Any]) -> int:
    """A multiplication and its addition count as two, as on a data sheet."""
    if name in _PRODUCTS:
        return int(2 * results[0].numel() * named[_PRODUCTS[name]].shape[-1])
    if name.startswith(_CONVOLUTIONS):
        is_transposed = named.get("transposed") or name.endswith("transpose")
        source, output = named.get("input", named.get("self")), named.get("grad_output", results[0])
        passes = sum(named["output_mask"][:2]) if "output_mask" in named else 1
        weight = named["weight"]
        swept: Any = source if is_transposed else output
        return int(2 * passes * swept.numel() * weight.numel() // len(weight))
    if name.startswith(_ATTENTION) and "query" in named:
        forward = 4 * named["query"].numel() * named["key"].shape[-2] // (2 if named.get("is_causal") else 1)
        return int(forward * BACKWARD_OF_ATTENTION if "backward" in name else forward)
    if name.startswith(_RECURRENT) and "weight" in named:
        tokens = named["input"].numel() // named["input"].shape[-1]
        return int((4 if "backward" in name else 2) * tokens * sum([weight.numel() for weight in named["weight"]]))
    return 0


def precision(name: str, tensor: Any) -> str:
    if tensor.element_size() < 4:
        return "half"
    library = torch.backends.cuda.matmul if name in _PRODUCTS else torch.backends.cudnn.conv
    return "tf32" if library.fp32_precision == "tf32" and not name.startswith(_ATTENTION) else "single"


def traffic(name: str, inputs: list[Any], results: list[Any]) -> int:
    tensors = results + results if name in _LOOKUPS else list({id(each): each for each in inputs + results}.values())
    return sum([min(tensor.nbytes, tensor.untyped_storage().nbytes()) for tensor in tensors])
