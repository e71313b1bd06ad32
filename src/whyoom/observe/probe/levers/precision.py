"""Runs a model under autocast, and perhaps keeps its weights in that type too. This changes the results."""

from __future__ import annotations

from ..internals.pytorch import part, torch
from . import modules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .change import Change

trees = part("utils._pytree")


def apply(change: Change) -> None:
    dtype = getattr(torch, change.settings["dtype"])

    def widened(value: Any) -> Any:
        return value.float() if isinstance(value, torch.Tensor) and value.dtype is dtype else value

    def around(module: Any, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        weights = list(module.parameters())
        if dtype is torch.float16 and torch.is_grad_enabled() and any(weight.requires_grad for weight in weights):
            change.refuse("training in float16 needs a GradScaler, which a plan cannot add")
        with torch.autocast(weights[0].device.type, dtype):
            return trees.tree_map(widened, forward(module, *args, **kwargs))

    def attach(module: Any) -> None:
        if next(module.parameters(), None) is None:
            change.refuse(f"{type(module).__name__} has no weights")
        for weight in module.parameters() if change.settings["weights"] else ():
            if weight.dtype is torch.float32 and weight.dim() > 1:  # norms and biases need their precision
                weight.data = weight.data.to(dtype)
        modules.wrap(change, module, around)

    modules.for_each(change, attach, before_it_moves=change.settings["weights"])
