"""An optimizer's update: when it begins and ends, and whether it can be made for one parameter at a time."""

from __future__ import annotations

import functools
import weakref

from .pytorch import is_compiling, is_plain, part, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# PyTorch's own, whose update of one parameter depends on no other.
_SEPARABLE = {"Adadelta", "Adafactor", "Adagrad", "Adam", "Adamax", "AdamW", "ASGD", "Muon", "NAdam", "RAdam"}
_SEPARABLE |= {"RMSprop", "Rprop", "SGD"}

optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
on_creation: list[Callable[[Any], None]] = []
before_any_change: list[Callable[[Any], object]] = []  # to the weights, also where a lever brings that forward
_listeners: list[tuple[Callable[[Any], None], Callable[[Any], None]]] = []


def is_pytorchs(optimizer: Any) -> bool:
    kind = type(optimizer)
    return kind.__module__.startswith("torch.optim") and kind.__name__ in _SEPARABLE


def is_separable(optimizer: Any) -> bool:
    return is_pytorchs(optimizer) and all(map(is_plain, parameters_of(optimizer)))


def can_be_fused(optimizer: Any) -> bool:
    if not is_pytorchs(optimizer) or type(optimizer).__name__ not in ("Adam", "AdamW"):
        return False
    return all(parameter.is_floating_point() for parameter in parameters_of(optimizer))


def parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def state_of(optimizer: Any, parameter: Any) -> dict[str, Any]:
    """Its tensors, without counters."""
    state = optimizer.state.get(parameter, {})
    return {key: value for key, value in state.items() if isinstance(value, torch.Tensor) and value.numel() > 1}


def around_updates(before: Callable[[Any], None], after: Callable[[Any], None]) -> None:
    """A step may be given a closure that runs the model, as Lightning's is. The update then begins after that."""
    _listeners.append((before, after))


def announce_change(optimizer: Any) -> None:
    for callback in before_any_change:
        callback(optimizer)


def _begin(optimizer: Any) -> None:
    announce_change(optimizer)
    for before, _ in _listeners:
        before(optimizer)


def _before_step(optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if is_compiling():
        return None
    closure = args[1] if len(args) > 1 else kwargs.get("closure")
    if not callable(closure) or not is_pytorchs(optimizer):
        _begin(optimizer)
        return None

    def closure_then_update() -> Any:
        loss = closure()
        _begin(optimizer)
        return loss

    return args[:1], {**kwargs, "closure": closure_then_update}


def _after_step(optimizer: Any, args: object, kwargs: object) -> None:
    if not is_compiling():
        for _, after in reversed(_listeners):
            after(optimizer)


def _follow_optimizers() -> None:
    module = part("optim.optimizer")
    create = module.Optimizer.__init__

    @functools.wraps(create)
    def create_and_note(optimizer: Any, *args: Any, **kwargs: Any) -> None:
        create(optimizer, *args, **kwargs)
        optimizers.add(optimizer)
        for callback in on_creation:
            callback(optimizer)

    module.Optimizer.__init__ = create_and_note
    module.register_optimizer_step_pre_hook(_before_step)
    module.register_optimizer_step_post_hook(_after_step)


_follow_optimizers()
