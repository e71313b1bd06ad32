"""Finds the optimizers that a plan names, and updates their parameters one at a time."""

from __future__ import annotations

import weakref

from ..internals import updates

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .change import Change


class Keeper:
    """Keeps the state of some parameters in another place or form, between their updates."""

    def keeps(self, parameter: Any) -> bool:
        raise NotImplementedError

    def fetch(self, optimizer: Any, parameter: Any) -> None:
        raise NotImplementedError

    def put_away(self, optimizer: Any, parameter: Any) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """After a whole update."""


_keepers: weakref.WeakKeyDictionary[Any, Keeper] = weakref.WeakKeyDictionary()


def is_named(change: Change, optimizer: Any) -> bool:
    return bool(type(optimizer).__name__ == change.settings["optimizer"])


def around_updates(change: Change, before: Callable[[Any], None], after: Callable[[Any], None]) -> None:
    """Of the optimizers that the change names."""
    change.due, change.target = "update", f"optimizer of the class {change.settings['optimizer']}"

    def before_any(optimizer: Any) -> None:
        if any(is_named(change, each) for each in (optimizer, *updates.optimizers)):
            change.applied()
        if is_named(change, optimizer):
            before(optimizer)

    updates.around_updates(before_any, lambda optimizer: after(optimizer) if is_named(change, optimizer) else None)


def require_separable(change: Change, optimizer: Any) -> None:
    if not updates.is_separable(optimizer):
        change.refuse(f"this {type(optimizer).__name__} cannot update one parameter at a time")


def update_alone(optimizer: Any, group: dict[str, Any], parameter: Any) -> None:
    """Past the optimizer's hooks and its scheduler's count, which the job's own call of `step` sees to."""
    keeper, groups = _keepers.get(optimizer), optimizer.param_groups
    keeper = keeper if keeper and keeper.keeps(parameter) else None
    if keeper:
        keeper.fetch(optimizer, parameter)
    optimizer.param_groups = [{**group, "params": [parameter]}]
    try:
        type(optimizer).step.__wrapped__(optimizer)
    finally:
        optimizer.param_groups = groups
    if keeper:
        keeper.put_away(optimizer, parameter)


def keep_state(change: Change, keeper_for: Callable[[Any], Keeper]) -> None:
    """The parameters whose state is kept are updated first, and hidden from the rest of the step."""
    hidden: list[tuple[dict[str, Any], list[Any]]] = []

    def attach(optimizer: Any) -> Keeper:
        if optimizer not in _keepers:
            require_separable(change, optimizer)
            _keepers[optimizer] = keeper_for(optimizer)
        return _keepers[optimizer]

    def loaded(optimizer: Any) -> None:
        keeper = attach(optimizer)
        for parameter in filter(keeper.keeps, updates.parameters_of(optimizer)):
            keeper.put_away(optimizer, parameter)
        keeper.finish()

    def created(optimizer: Any) -> None:
        if is_named(change, optimizer):
            optimizer.register_load_state_dict_post_hook(loaded)

    def before(optimizer: Any) -> None:
        keeper = attach(optimizer)
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None and keeper.keeps(parameter):
                    update_alone(optimizer, group, parameter)
            hidden.append((group, group["params"]))
            group["params"] = [parameter for parameter in group["params"] if not keeper.keeps(parameter)]

    def after(optimizer: Any) -> None:
        while hidden:
            group, parameters = hidden.pop()
            group["params"] = parameters
        attach(optimizer).finish()

    updates.on_creation.append(created)
    updates.before_any_change.append(lambda optimizer: attach(optimizer) if is_named(change, optimizer) else None)
    around_updates(change, before, after)
