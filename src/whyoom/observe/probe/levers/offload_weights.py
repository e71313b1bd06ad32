"""Keeps a module's frozen weights on the host, and brings them to the device for each call."""

from __future__ import annotations

import functools
import weakref

from ..internals.pytorch import is_plain, on_the_host_like, tensors_in, torch
from . import modules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .change import Change

_devices: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()  # where the job put each module


def apply(change: Change) -> None:
    def around(module: Any, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        weights = list(module.parameters())
        if torch.is_grad_enabled() and any(each.requires_grad for each in (*weights, *tensors_in((args, kwargs)))):
            change.refuse(f"a backward pass needs the weights of {type(module).__name__}, so they are not idle")
        if module not in _devices:  # a copy, which the job has made since
            return forward(module, *args, **kwargs)
        kept = [weight.data for weight in weights]
        with torch.inference_mode(False):
            for weight in weights:
                weight.data = weight.data.to(_devices[module], non_blocking=True, copy=True)
        try:
            return forward(module, *args, **kwargs)
        finally:
            for weight, data in zip(weights, kept):
                weight.data = data

    def attach(module: Any) -> None:
        if not all(map(is_plain, module.parameters())):
            change.refuse(f"the weights of {type(module).__name__} are sharded or quantized")
        if module not in _devices:
            _put_away(module)
        modules.wrap(change, module, around)

    _follow_moves()
    modules.for_each(change, attach, before_it_moves=True)


def _put_away(module: Any) -> None:
    with torch.inference_mode(False):
        for weight in module.parameters():
            _devices[module] = weight.device
            if weight.is_cuda:
                weight.data = on_the_host_like(weight.data).copy_(weight.data)


def _follow_moves() -> None:
    """When a model moves to the card, each such module goes back at once. So one that is larger than the card loads."""
    move = torch.nn.Module._apply

    @functools.wraps(move)
    def move_and_put_away(module: Any, *args: Any, **kwargs: Any) -> Any:
        if module not in _devices:
            return move(module, *args, **kwargs)
        for weight in module.parameters():
            weight.data = weight.data.to(_devices[module])
        move(module, *args, **kwargs)
        _put_away(module)
        return module

    torch.nn.Module._apply = move_and_put_away
