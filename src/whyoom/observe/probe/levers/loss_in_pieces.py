"""Computes an output layer and its cross-entropy for a piece of the rows at a time, so the logits never exist whole.

The layer returns a stand-in, which goes along with reshaping and casting. If the job does anything else with it, the
real logits are computed after all. So the results are the same either way.
"""

from __future__ import annotations

import weakref

from ..internals import updates
from ..internals.pytorch import is_compiling, is_plain, torch
from . import modules
from .logits import Layer, stand_in_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .change import Change


def apply(change: Change) -> None:
    pending: weakref.WeakSet[Layer] = weakref.WeakSet()

    def around(module: Any, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if is_compiling() or torch.jit.is_tracing() or len(args) != 1 or args[0].dim() < 2 or not is_plain(args[0]):
            return forward(module, *args, **kwargs)
        if not isinstance(module.weight, torch.nn.Parameter) or not is_plain(module.weight):
            change.refuse("the output layer's weights are sharded or quantized")
        layer = Layer(change, args[0], module.weight, module.bias)
        pending.add(layer)
        return stand_in_for(layer)

    def attach(module: Any) -> None:
        if type(module).forward is not torch.nn.Linear.forward:
            change.refuse(f"the output layer is a {type(module).__name__}, and no plain Linear")
        modules.wrap(change, module, around)

    def keep_weights(optimizer: object) -> None:
        for layer in list(pending):
            layer.keep_weights()
        pending.clear()

    modules.for_each(change, attach)
    updates.before_any_change.append(keep_weights)
