"""Keeps what a module saves for the backward pass on the host."""

from __future__ import annotations

import weakref

from ....record.terms import LEAST_OFFLOADED
from ..internals.pytorch import is_compiling, is_plain, on_the_host_like, torch
from . import modules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .change import Change


def apply(change: Change) -> None:
    modules.for_each(change, lambda module: modules.wrap(change, module, _offloading))


class _Stored:
    """A whole storage, so that views of it share one copy and come back with their strides."""

    def __init__(self, tensor: Any) -> None:
        whole = tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
        self.version, self._device = tensor._version, tensor.device
        self._copy = on_the_host_like(whole).copy_(whole, non_blocking=True)
        self._fetched: Callable[[], Any] = lambda: None

    def storage(self) -> Any:
        storage = self._fetched()
        if storage is None:
            storage = self._copy.to(self._device, non_blocking=True, copy=True).untyped_storage()
            self._fetched = weakref.ref(storage)
        return storage


def _offloading(module: Any, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if not torch.is_grad_enabled() or is_compiling():
        return forward(module, *args, **kwargs)
    stored: weakref.WeakKeyDictionary[Any, _Stored] = weakref.WeakKeyDictionary()
    weights = {id(weight.untyped_storage()) for weight in module.parameters() if is_plain(weight)}

    def pack(tensor: Any) -> Any:
        is_simple = is_plain(tensor) and not tensor.is_conj() and not tensor.is_neg()
        storage = tensor.untyped_storage() if is_simple else None
        if storage is None or id(storage) in weights or storage.nbytes() < LEAST_OFFLOADED:
            return tensor.detach()
        if storage not in stored or stored[storage].version != tensor._version:
            stored[storage] = _Stored(tensor)
        return stored[storage], tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride()

    try:
        with torch.autograd.graph.saved_tensors_hooks(pack, _unpack):
            return forward(module, *args, **kwargs)
    finally:
        stored.clear()


def _unpack(packed: Any) -> Any:
    if not isinstance(packed, tuple):
        return packed
    stored, dtype, offset, shape, strides = packed
    storage = stored.storage()
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage, offset, shape, strides)
