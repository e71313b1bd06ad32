"""Turns on a switch in each `TrainingArguments`, as if the job had given it."""

from __future__ import annotations

import functools

from ..internals.imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .change import Change

_LATER_NAMES = {"gradient_checkpointing": "activation_checkpointing"}  # which win over the earlier


def apply(change: Change) -> None:
    name = change.settings["name"]
    change.due, change.target = "update", f"Trainer with the option {name}"

    def change_settings(module: Any) -> None:
        complete = module.TrainingArguments.__post_init__

        @functools.wraps(complete)
        def switch_and_complete(settings: Any, *args: Any) -> None:
            for known in {name, _LATER_NAMES.get(name)} & settings.__dataclass_fields__.keys():
                setattr(settings, known, True)
                change.applied()
            complete(settings, *args)

        module.TrainingArguments.__post_init__ = switch_and_complete

    when_imported("transformers.training_args", change_settings)
