"""Shadows: tensors on the host with the values of tensors on the card.

The card keeps the bytes by address (native/card/values.c), so views, copies back and collectives all see them.
"""

from __future__ import annotations

import ctypes
import sys

from ..placeholders import GUESSED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

torch: Any = sys.modules["torch"]
unpatched = torch._C._VariableFunctions  # DeepSpeed replaces `torch.empty` and its kin, to put each tensor on the card

_DOUBT, _MISSING, _ALIKE = 3, 4, 8  # as in card.h

PLACEHOLDER = 0.75  # not zero, since jobs divide by it; and a probability that passes the usual threshold

# In elements. The first holds a batch of segmentation labels, and an operator on that many takes
# a fraction of a second. The second holds boxes, scales, and masks that are summed as floats.
MOST_INTEGERS, MOST_FLOATS = 1 << 24, 1 << 16

INTEGERS = {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
INDICES = {torch.int32, torch.int64}  # the types from which sizes are read
FLOATS = {torch.float16, torch.bfloat16, torch.float32, torch.float64}

card = ctypes.PyDLL("libcuda.so.1")
_WORD = ctypes.c_uint64
card.whyoom_card_read.argtypes = [_WORD] * 4
card.whyoom_card_write.argtypes = [_WORD] * 5
card.whyoom_card_forget.argtypes = card.whyoom_card_plant.argtypes = [_WORD] * 2


class Shadow:
    """What is known of one tensor. Nothing is copied until its values are asked for."""

    __slots__ = ("_values", "alike", "doubt", "extent", "known", "tensor")

    def __init__(self, tensor: Any) -> None:
        self.tensor, self.extent = tensor, _extent(tensor)
        self._values: Any = None
        if tensor.is_cuda:
            item = tensor.element_size()
            state = card.whyoom_card_read(0, tensor.data_ptr(), self.extent * item, item)
        else:
            state = _ALIKE if self.extent == 1 else 0
        self.alike = bool(state & _ALIKE)  # all its elements are equal
        self.known = not state & _MISSING and (self.alike or self.extent <= most_of(tensor))
        self.doubt = state & _DOUBT if self.known else GUESSED
        self.alike |= not self.known

    def values(self) -> Any:
        """With the tensor's shape. Equal elements share one place."""
        tensor = self.tensor
        if self._values is not None:
            return self._values
        if not self.known:
            self._values = placeholder(tensor).expand(tensor.shape)
        elif not tensor.is_cuda:
            self._values = tensor
        elif self.alike:
            self._values = _read(tensor, 1).view(()).expand(tensor.shape)
        else:
            self._values = _read(tensor, self.extent).as_strided(tensor.shape, tensor.stride())
        return self._values

    def one(self) -> Any:
        """One element, in as many dimensions, since a scalar promotes types by other rules."""
        rank = self.tensor.dim()
        return self.values().as_strided((1,) * rank, (1,) * rank)


def placeholder(tensor: Any) -> Any:
    return unpatched.full((), 0 if tensor.dtype in INTEGERS else PLACEHOLDER, dtype=tensor.dtype)


def most_of(tensor: Any) -> int:
    return MOST_INTEGERS if tensor.dtype in INTEGERS else MOST_FLOATS if tensor.dtype in FLOATS else -1


def forget(tensor: Any) -> None:
    if tensor.is_cuda and tensor.layout is torch.strided and not tensor.is_nested:
        card.whyoom_card_forget(tensor.data_ptr(), _extent(tensor) * tensor.element_size())


def store(tensor: Any, values: Any, doubt: int) -> None:
    """`values` has the tensor's shape, or one element for all."""
    address, extent, item = tensor.data_ptr(), _extent(tensor), tensor.element_size()
    is_dense = extent <= tensor.numel()
    state = 0 if is_dense else card.whyoom_card_read(0, address, extent * item, item)
    if values.numel() == 1 and is_dense:
        one = values.to(tensor.dtype)
        card.whyoom_card_write(address, extent * item, one.data_ptr(), item, doubt)
    # Between a view's elements, missing integers are ones yet to be written. Missing floats are placeholders.
    elif extent > most_of(tensor) or (state & _MISSING and tensor.dtype in FLOATS):
        forget(tensor)
    else:
        whole = unpatched.empty(extent, dtype=tensor.dtype) if is_dense else _read(tensor, extent)
        whole.as_strided(tensor.shape, tensor.stride()).copy_(values)
        card.whyoom_card_write(address, extent * item, whole.data_ptr(), extent * item, max(doubt, state & _DOUBT))


def _read(tensor: Any, count: int) -> Any:
    values, item = unpatched.empty(count, dtype=tensor.dtype), tensor.element_size()
    card.whyoom_card_read(values.data_ptr(), tensor.data_ptr(), count * item, item)
    return values


def _extent(tensor: Any) -> int:
    """The elements from its first to its last."""
    count: int = tensor.numel()
    if not count or tensor.is_contiguous():
        return count
    return int(1 + sum([(size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride())]))
