"""Keeps only a module's inputs for the backward pass, and runs it again there."""

from __future__ import annotations

from itertools import islice

from ..internals.models import has_hooks_inside
from ..internals.pytorch import is_compiling, part, tensors_in, torch
from . import modules
from .earlier_state import EarlierState

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .change import Change

checkpoint = part("utils.checkpoint").checkpoint


def apply(change: Change) -> None:
    has_run: set[int] = set()

    def around(module: Any, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if not torch.is_grad_enabled() or torch.jit.is_tracing():
            return forward(module, *args, **kwargs)
        if is_compiling():  # the compiler itself keeps side effects out of what it repeats
            return checkpoint(forward, module, *args, use_reentrant=False, **kwargs)
        if has_hooks_inside(module):
            if id(module) not in has_run:
                change.refuse(f"the job has hooks within {type(module).__name__}, which would fire twice")
            change.notice("Some calls were not recomputed, since the job had put hooks within those modules.")
            return forward(module, *args, **kwargs)
        has_run.add(id(module))
        return recomputed(change, module, forward, args, kwargs)

    modules.for_each(change, lambda module: modules.wrap(change, module, around))


def recomputed(change: Change, module: Any, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    earlier, has_run = EarlierState(module, (args, kwargs)), False
    inputs = tensors_in([*args, *kwargs.values()])
    versions = _versions(inputs)

    def run(*anchors: Any) -> Any:
        nonlocal has_run
        if not has_run:
            has_run = True
            return forward(module, *args, **kwargs)
        if not earlier.is_restorable():
            change.refuse(f"{type(module).__name__} changes a large buffer, so it cannot be run again")
        if _versions(inputs) != versions:
            change.refuse(f"the job changes an input of {type(module).__name__} in place, so it cannot be run again")
        with earlier.restored():
            return forward(module, *args, **kwargs)

    # PyTorch keeps the random state and the autocast of the devices that it finds among the arguments.
    devices = {tensor.device for tensor in (*inputs, *islice(module.parameters(), 1))}
    return checkpoint(run, *[torch.empty(0, device=device) for device in devices], use_reentrant=False)


def _versions(tensors: list[Any]) -> list[int]:
    return [tensor._version for tensor in tensors if not tensor.is_inference()]
