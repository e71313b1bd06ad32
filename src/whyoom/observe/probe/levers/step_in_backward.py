"""Updates each parameter as soon as its gradient is there, and drops that. The job's own step finds nothing to do."""

from __future__ import annotations

import functools
import weakref

from ..internals import models, updates
from ..internals.gradients import Interval
from . import optimizers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .change import Change


def apply(change: Change) -> None:
    hooked: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
    places: dict[int, tuple[weakref.ref[Any], int]] = {}  # each parameter's optimizer, and its group there

    def update(parameter: Any) -> None:
        reference, group = places[id(parameter)]
        if (optimizer := reference()) is not None and parameter.grad is not None:
            updates.announce_change(optimizer)
            optimizers.update_alone(optimizer, optimizer.param_groups[group], parameter)
            parameter.grad = None

    def before_backward() -> None:
        for optimizer in filter(functools.partial(optimizers.is_named, change), updates.optimizers):
            optimizers.require_separable(change, optimizer)
            for number, group in enumerate(optimizer.param_groups):
                for parameter in group["params"]:
                    places[id(parameter)] = weakref.ref(optimizer), number
                    if parameter.requires_grad and id(parameter) not in hooked:
                        hooked[id(parameter)] = parameter
                        parameter.register_post_accumulate_grad_hook(update)

    def around_call(module: Any, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        interval.note_model_call(module)
        return call(module, *args, **kwargs)

    interval = Interval(lambda reason: change.refuse(f"the step cannot move into backward: {reason}"), before_backward)
    models.intercept_calls(around_call)
    optimizers.around_updates(change, lambda optimizer: None, lambda optimizer: None)
