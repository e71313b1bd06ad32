"""Has an optimizer update without a copy of all the weights: with its fused kernel, or one tensor at a time."""

from __future__ import annotations

from ..internals import updates
from . import optimizers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .change import Change


def apply(change: Change) -> None:
    """The settings hold only during an update, so a checkpoint has the job's own."""
    is_fused = change.settings["method"] == "fused"
    wanted = {"foreach": False, "fused": True} if is_fused else {"foreach": False}
    own: list[tuple[dict[str, Any], dict[str, Any]]] = []

    def before(optimizer: Any) -> None:
        has_the_settings = all(name in group for group in optimizer.param_groups for name in wanted)
        if not has_the_settings or (is_fused and not updates.can_be_fused(optimizer)):
            change.refuse(f"this {type(optimizer).__name__} has no {change.settings['method']} form")
        for group in optimizer.param_groups:
            own.append((group, {name: group[name] for name in wanted}))
            group.update(wanted)
        for parameter, state in optimizer.state.items() if is_fused else ():
            if "step" in state:  # from a checkpoint, it is on the host
                state["step"] = state["step"].to(parameter.device)

    def after(optimizer: Any) -> None:
        while own:
            group, settings = own.pop()
            group.update(settings)

    optimizers.around_updates(change, before, after)
